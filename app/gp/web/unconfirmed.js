// What the visitor has changed and the page has yet to confirm: moved sliders, and edits made in the figure.

const TIMEOUT_MS = 15000; // After this long without a confirmation, the page's own state is shown again.
const MAX_EDITS = 30;

class Unconfirmed {
  // `onSlide` is called when one of the page's sliders moves, and `expired` when the page has not answered.
  constructor(onSlide, expired) {
    Object.assign(this, { expired, sliders: {}, sent: [], queue: [] });
    // Streamlit's sliders report only on release, but their elements hold the position all along.
    this.observer = new MutationObserver((records) => {
      const moved = records.filter(({ target, oldValue }) => oldValue !== target.value && this.recordSlider(target));
      if (moved.length) onSlide();
    });
  }

  get edits() {
    return [...this.sent, ...this.queue];
  }

  get isEmpty() {
    return !this.edits.length && !Object.keys(this.sliders).length;
  }

  recordSlider(input) {
    const name = Object.keys(this.page.sliders).find((name) => input.closest(`.${name}`));
    if (!name) return false;
    this.sliders[name] = Number(input.value);
    this.dropConfirmedSliders();
    this.wait();
    return true;
  }

  dropConfirmedSliders() {
    for (const [name, position] of Object.entries(this.sliders)) {
      const confirmed = this.page.sliders[name];
      const isThere = Math.abs(position - confirmed) <= 1e-12 * Math.abs(position);
      if (confirmed === undefined || isThere) delete this.sliders[name];
    }
  }

  // The page has run, and sent `page`.
  confirm(page, setTriggerValue) {
    Object.assign(this, { page, setTriggerValue });
    this.observer.observe(document.body, { subtree: true, attributeFilter: ["value"], attributeOldValue: true });
    this.dropConfirmedSliders();
    if (page.answered === this.sentId) this.sent = [];
    this.flush();
  }

  commit(edit) {
    if (edit.input) this.queue = this.queue.filter(({ input }) => !input);
    this.queue.push(edit);
    this.flush();
  }

  // One message is in flight at a time, because Streamlit drops a trigger that another overtakes.
  flush() {
    if (this.sent.length || !this.queue.length) return;
    [this.sentId, this.sent] = [Math.random(), this.queue.splice(0, MAX_EDITS)];
    this.setTriggerValue("edits", { id: this.sentId, edits: this.sent });
    this.wait();
  }

  wait() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      if (document.querySelector("[data-testid=stSlider]:active")) return this.wait();
      [this.sliders, this.sent] = [{}, []];
      this.flush();
      this.expired();
    }, TIMEOUT_MS);
  }

  close() {
    this.observer.disconnect();
    clearTimeout(this.timer);
  }
}
