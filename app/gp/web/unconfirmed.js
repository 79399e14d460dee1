// What the visitor has changed and the page has yet to confirm: moved sliders, and edits made in the figure.

const TIMEOUT_MS = 15000; // After this long without a confirmation, the page's own state is shown again.

class Unconfirmed {
  // `onSlide` is called when one of the page's sliders moves, and `expired` when the page has not answered.
  constructor(onSlide, expired) {
    Object.assign(this, { expired, sliders: {}, sent: [] });
    // Streamlit's sliders report only on release, but their elements hold the position all along.
    this.observer = new MutationObserver((records) => {
      const moved = records.filter(({ target, oldValue }) => oldValue !== target.value && this.recordSlider(target));
      if (moved.length) onSlide();
    });
  }

  get edits() {
    return this.sent.map(({ edit }) => edit);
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
  confirm(page) {
    this.page = page;
    this.observer.observe(document.body, { subtree: true, attributeFilter: ["value"], attributeOldValue: true });
    this.dropConfirmedSliders();
    this.sent = this.sent.filter(({ id }) => id > page.delivered);
  }

  commit(edit) {
    if (edit.input) this.sent = this.sent.filter((earlier) => !earlier.edit.input);
    this.sent.push({ id: outbox.send("joined_figure", { ...edit, table: this.page.table }), edit });
    this.wait();
  }

  wait() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      if (document.querySelector("[data-testid=stSlider]:active")) return this.wait();
      [this.sliders, this.sent] = [{}, []];
      this.expired();
    }, TIMEOUT_MS);
  }

  close() {
    this.observer.disconnect();
    clearTimeout(this.timer);
  }
}
