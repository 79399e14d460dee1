// Presses take their turn behind what the visitor did before them.

const BUTTON = "[class*=st-key-press-] button:enabled";
const DOWNLOAD = "[class*=st-key-download-] button:enabled";
const SWITCH = "[role=tab], .stButtonGroup button"; // These can take a download's button off the page.
const PRESS_SLIP = 5; // A pointer that moves fewer pixels than this has pressed, not dragged.

const keyOf = (button) => button.closest("[class*=st-key-]").className.match(/st-key-(\S+)/)[1];
const isOtherPage = (url) => new URL(url, location).pathname !== location.pathname;
let isReplaying = false;
let waitingDownloads = 0;

function replay(node) {
  isReplaying = true;
  node?.click();
  isReplaying = false;
}

// The file is made from the run that drew its button, so that run must be the answer to everything so far.
async function download(button) {
  const [key, popover] = [keyOf(button), document.querySelector("[data-testid=stPopoverButton][aria-expanded=true]")];
  const find = () => document.querySelector(`.st-key-${key} button`);
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  waitingDownloads++;
  outbox.send();
  await until(() => isAnswered(outbox.count)); // Also any sent meanwhile, since each run revokes the last one's files.
  button.ariaBusy = null;
  if (popover?.isConnected && !find()) {
    replay(popover);
    await until(() => find() || popover.ariaExpanded !== "true");
  }
  replay(find());
  await new Promise((resolve) => setTimeout(resolve));
  await until(() => !find()?.disabled); // Streamlit disables it until the server has made the file.
  waitingDownloads--;
}

// Streamlit drops the widgets' values when the page changes. The tab remembers where each page was left.
async function leave(link) {
  const id = outbox.send("resume", sessionStorage.getItem(new URL(link.href).pathname));
  await until(() => outbox.delivered >= id && !waitingDownloads);
  sessionStorage.setItem(location.pathname, location.search);
  replay(link.isConnected ? link : [...document.links].find(({ href }) => href === link.href));
}

function press(target, event) {
  // A box reports when it is left, and on an iPhone a tap on a button does not leave it.
  if (target.closest(`${BUTTON}, ${DOWNLOAD}, a`) && document.activeElement.matches("input, textarea")) document.activeElement.blur();
  const link = target.closest("a[href]:not([target=_blank], [download])");
  const opensTab = event.ctrlKey || event.metaKey || event.shiftKey;
  if (target.closest(BUTTON)) outbox.send(keyOf(target));
  else if (target.closest(DOWNLOAD)) download(target.closest(DOWNLOAD));
  else if (link?.origin === location.origin && isOtherPage(link.href) && !opensTab) leave(link);
  else if (waitingDownloads && target.closest(SWITCH)) until(() => !waitingDownloads).then(() => replay(target.closest(SWITCH)));
  else return;
  event.preventDefault();
  event.stopImmediatePropagation();
}

function takePresses() {
  let down;
  addEventListener("click", (event) => isReplaying || press(event.target, event), true);
  // A tab opens before its click, which alone can be replayed.
  for (const type of ["pointerdown", "keydown"]) {
    addEventListener(type, (event) => waitingDownloads && event.target.closest(SWITCH) && event.stopPropagation(), true);
  }
  // Leaving a box starts a run, whose answer can move or rebuild the button before the pointer is lifted.
  addEventListener("pointerdown", (event) => (down = event), true);
  addEventListener("pointerup", (event) => {
    const button = down?.button === 0 && down.target.closest(`${BUTTON}, ${DOWNLOAD}`);
    if (!button || Math.hypot(event.x - down.x, event.y - down.y) > PRESS_SLIP) return;
    if (!button.contains(document.elementFromPoint(event.x, event.y))) press(button, event);
  }, true);
}
