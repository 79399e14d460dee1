
// A grid of pictures. With `action` "pick" a click sends pixels, and with "box" a drag sends a box; both
// stay within `bounds`. `marks` are drawn on every picture, and the keyboard's cursor begins at `start`.
// `note` and `help` are written below. A `featured` first picture is drawn large. With a `token`, clicks are
// answered over the live channel, with new `panels`, `marks` and `note`, before the page has run.

const MARK_RADIUS = 4; // in CSS pixels
const LIVE_ANSWER_MS = 500; // the longest that the page's run waits, since it would slow the live answer
const CANNOT_REVEAL = "The model has already seen that pixel, or its truth is unknown. Choose another.";

class Board {
  constructor(root, { panels, columns, action, help, featured }) {
    const parent = grid(root, columns);
    parent.classList.toggle("featured", Boolean(featured));
    this.channel = new Channel(({ answer }) => {
      if (answer) this.show(answer);
      requestAnimationFrame(() => setTimeout(() => outbox.release()));
    });
    this.panels = panels.map((content) => new Panel(parent, content));
    this.pending = [];
    for (const panel of action ? this.panels : []) {
      panel.frame.classList.add(action);
      panel.frame.onpointermove = (event) => this.moveTo(panel.pixelAt(event));
      panel.frame.onpointerleave = () => this.anchor || this.moveTo(null);
      if (action === "pick") panel.frame.onclick = (event) => this.pick(this.snapped(panel.pixelAt(event), panel));
      else panel.takeDrags((pixel) => this.startBox(pixel), (pixel) => this.moveTo(pixel), () => this.anchor && this.corner());
    }
    if (action) {
      const step = (move) => this.moveTo((this.cursor ?? this.data.start).map((at, axis) => at + move[axis]));
      const press = () => (action === "pick" ? this.pick(this.cursor ?? this.data.start) : this.corner());
      this.panels[0].takeKeys(help, step, press);
      const line = add(root, "p", { className: "readout" });
      this.note = add(line, "strong");
      this.status = add(line, "span", { role: "status" });
    }
  }

  startBox(pixel) {
    this.anchor = null;
    this.moveTo(pixel);
    this.corner();
  }

  update(data) {
    if (data.scene !== this.data?.scene) this.pending = [];
    if (data.token) this.channel.open(data.token);
    this.data = data;
    this.wasRefused = this.pending.some(({ pixel }) => this.isRefused(pixel));
    this.pending = this.pending.filter(({ id }) => id > data.delivered);
    this.sentBox = null;
    // While clicks are still unanswered by the page, the live channel's pictures are the newer ones.
    if (this.pending.length && this.channel.isOpen) return this.draw();
    this.channel.drop();
    this.show(data);
  }

  show(shown) {
    this.shown = shown;
    shown.panels.forEach((content, index) => this.panels[index].show(content));
    this.draw();
  }

  close() {
    this.channel.close();
  }

  isRefused(pixel) {
    return this.data.refused?.some((other) => `${other}` === `${pixel}`);
  }

  // A photograph's pixels are too small to hit twice, so a click on a mark counts as one on its pixel.
  snapped(pixel, panel) {
    const reach = (MARK_RADIUS * panel.grid[1]) / panel.canvas.clientWidth;
    const isNear = ([name, box]) => name === "revealed" && Math.hypot(box[0] - pixel[0], box[2] - pixel[1]) <= reach;
    const [, [row, , column]] = this.shown.marks.find(isNear) ?? [, boxOf(pixel)];
    return [row, column];
  }

  moveTo(pixel) {
    this.wasRefused = false;
    this.cursor = pixel && within(pixel, this.data.bounds);
    this.draw();
  }

  pick(pixel) {
    if (`${within(pixel, this.data.bounds)}` !== `${pixel}`) {
      this.status.textContent = CANNOT_REVEAL;
    } else {
      if (this.channel.isOpen) this.channel.ask({ pixels: [...this.pending.map((each) => each.pixel), pixel] });
      this.pending.push({ id: this.send([pixel], this.channel.isOpen ? LIVE_ANSWER_MS : 0), pixel });
      this.draw();
    }
  }

  corner() {
    this.cursor ??= this.data.start;
    if (this.anchor) {
      this.sentBox = boxOf(this.anchor, this.cursor);
      this.send(this.sentBox.join("_"));
    }
    this.anchor = this.anchor ? null : this.cursor;
    this.draw();
  }

  draw() {
    if (!this.data.action) return;
    const box = this.anchor ? boxOf(this.anchor, this.cursor) : this.sentBox;
    const marks = box ? [["region", box]] : [...this.shown.marks];
    marks.push(...this.pending.map(({ pixel }) => ["revealed", boxOf(pixel)]));
    if (this.cursor) marks.push(["cursor", boxOf(this.cursor)]);
    for (const panel of this.panels) panel.mark(marks);
    this.note.textContent = this.shown.note ? `${this.shown.note} ` : "";
    const place = this.cursor ? `Row ${this.cursor[0]}, column ${this.cursor[1]}` : this.data.help;
    this.status.textContent = this.wasRefused ? CANNOT_REVEAL : place;
  }
}

export default component(Board, ({ panels, columns, action, bounds }) => [panels.length, columns, action, bounds]);
