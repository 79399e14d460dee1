// What the visitor has changed and the page has yet to confirm: moved sliders, and edits made in the figure.

const PATIENCE_MS = 15000; // After this long without a confirmation, the page's own state is shown again.
const MOST_EDITS = 30;

class Unconfirmed {
  // `slid` is called when one of the page's sliders moves, and `expired` when the page has not answered.
  constructor(slid, expired) {
    Object.assign(this, { expired, sliders: {}, sent: [], queue: [] });
    // Streamlit's sliders report only on release, but their elements hold the position all along.
    this.observer = new MutationObserver((records) => {
      const moved = records.filter(({ target, oldValue }) => oldValue !== target.value && this.note(target));
      if (moved.length) slid();
    });
  }

  get edits() {
    return [...this.sent, ...this.queue];
  }

  get isEmpty() {
    return !this.edits.length && !Object.keys(this.sliders).length;
  }

  note(input) {
    const name = Object.keys(this.page.sliders).find((name) => input.closest(`.${name}`));
    if (!name) return false;
    this.sliders[name] = Number(input.value);
    this.forgetSlidersAtRest();
    this.wait();
    return true;
  }

  forgetSlidersAtRest() {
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
    this.forgetSlidersAtRest();
    if (page.answered === this.awaited) this.sent = [];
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
    [this.awaited, this.sent] = [Math.random(), this.queue.splice(0, MOST_EDITS)];
    this.setTriggerValue("edits", { id: this.awaited, edits: this.sent });
    this.wait();
  }

  wait() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      if (document.querySelector("[data-testid=stSlider]:active")) return this.wait();
      [this.sliders, this.sent] = [{}, []];
      this.flush();
      this.expired();
    }, PATIENCE_MS);
  }

  close() {
    this.observer.disconnect();
    clearTimeout(this.timer);
  }
}
