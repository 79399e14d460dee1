// Corrects how Streamlit writes to the browser's history.
// - It adds an entry for each change of the address, so Back would stop at a page's bare address, and at
//   every step of a held arrow key. Here one gesture makes at most one entry.
// - After a click on another page, it can write that page's parameters before its path, which gives them to
//   the page being left. Here they wait for the path, which Streamlit writes with the latest parameters.
function correctHistory() {
  let [acted, leaving] = [false, false];
  const notice = (event) => {
    const link = event.type === "click" && event.target.closest?.("a[href]");
    leaving = link ? isOtherPage(link.href) : leaving && !["pointerdown", "keydown"].includes(event.type);
    acted ||= !event.repeat;
  };
  for (const type of ["pointerdown", "pointerup", "click", "keydown", "change", "drop"]) {
    addEventListener(type, notice, true);
  }
  addEventListener("popstate", () => (acted = leaving = false));
  history.pushState = (state, title, url) => {
    if (leaving && !isOtherPage(url)) return;
    History.prototype[acted || isOtherPage(url) ? "pushState" : "replaceState"].call(history, state, title, url);
    acted = leaving = false;
  };
}
