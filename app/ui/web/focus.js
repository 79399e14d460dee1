// Streamlit rebuilds a control that has moved or been given a new value. If it was in use, its successor
// gets the focus, and any text that had yet to be entered.

const CONTROL = "input, textarea, button, [role=tab], [role=slider]";
const nameOf = (node) => `${node.tagName} ${node.role} ${node.ariaLabel ?? node.textContent}`;

function keepFocus() {
  let held;
  addEventListener("focusin", ({ target }) => {
    held = target.matches?.(CONTROL) ? { node: target, name: nameOf(target) } : undefined;
  }, true);
  addEventListener("input", ({ target, inputType }) => {
    if (inputType && target === held?.node && target.role !== "combobox") held.text = target.value;
  }, true);
  addEventListener("keydown", ({ key }) => key === "Enter" && held && delete held.text, true);
  addEventListener("pointerdown", ({ target }) => held?.node.contains(target) || (held = undefined), true);
  addEventListener("popstate", () => (held = undefined));

  new MutationObserver(() => {
    if (!held || held.node.isConnected || document.activeElement !== document.body) return;
    const { name, text } = held;
    const successor = [...document.querySelectorAll(CONTROL)].findLast((each) => nameOf(each) === name);
    successor?.focus({ preventScroll: true });
    if (text === undefined || document.activeElement !== successor) return;
    successor.select();
    document.execCommand("insertText", false, text); // React takes this for typing.
  }).observe(document.body, { childList: true, subtree: true });
}
