// The browser's end of messages.py, which joins this file with those that follow it in its list.

const RESENDING_MS = 60000;

class Outbox {
  messages = []; // Sent, and not yet acknowledged.
  count = 0;
  delivered = 0;

  // Returns the message's id. With no key, it only asks for a run.
  // A held message keeps its place, and goes with `release`, with the next message, or after `holdMs`.
  send(key = "", body = null, holdMs = 0) {
    this.messages.push({ id: ++this.count, key, body });
    if (holdMs) this.holding ??= setTimeout(() => this.post(), holdMs);
    else this.post();
    return this.count;
  }

  release() {
    if (this.holding) this.post();
  }

  // The messages are a component's state, which Streamlit repeats with every other action.
  post() {
    clearTimeout(this.holding);
    this.holding = undefined;
    if (!this.isPaused) this.setStateValue?.("sent", { token: this.token, messages: this.messages });
  }

  async acknowledge({ token, delivered }, setStateValue) {
    const isNewSession = token !== this.token;
    Object.assign(this, { token, setStateValue, delivered: Math.max(delivered, this.delivered) });
    this.messages = this.messages.filter(({ id }) => id > delivered);
    if (!isNewSession) return;
    if (this.isAfterDrop && keptFiles.size) {
      // The messages may be edits of a file, so they wait for it.
      const deadline = performance.now() + RESENDING_MS;
      this.isPaused = true;
      await until(() => (isAnswered(0) && !lostFiles().length) || performance.now() > deadline);
      this.isPaused = this.isAfterDrop = false;
    }
    if (this.messages.length) this.post();
  }
}

const app = () => document.querySelector("[data-testid=stApp]");

// Whether the page has finished a run that came after the message `id`.
function isAnswered(id) {
  const mark = document.querySelector(`[data-answered][data-token="${outbox.token}"]`);
  return Number(mark?.dataset.answered) >= id && app().dataset.testScriptState === "notRunning";
}

async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 20));
}

// Widgets report by themselves. While messages are waiting, a note among them keeps the order of the two.
function noteWidgets() {
  const note = ({ target }) => {
    const widget = target.closest?.("[data-testid=stElementContainer]:not(:has(.stBidiComponent, .stButton))");
    const name = [...(widget?.classList ?? [])].find((name) => name.startsWith("st-key-"));
    if (name && outbox.messages.length && outbox.messages.at(-1).key !== name) outbox.send(name);
  };
  for (const type of ["pointerdown", "keydown"]) addEventListener(type, note, true);
}

// Streamlit does not run the page after a reconnection, though an action or the whole session may be lost.
function runOnReconnection() {
  const observer = new MutationObserver(() => {
    outbox.isAfterDrop = true;
    if (app().dataset.testConnectionState === "CONNECTED") outbox.send();
  });
  observer.observe(app(), { attributeFilter: ["data-test-connection-state"] });
}

export default function ({ data, setStateValue }) {
  if (!window.outbox) {
    window.outbox = new Outbox();
    noteWidgets();
    runOnReconnection();
    takePresses();
    correctHistory();
    keepFocus();
    keepFiles();
    followDevice();
  }
  outbox.acknowledge(data, setStateValue);
  reportTheme(data.dark);
}
