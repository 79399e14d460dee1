
// A grid of pictures. With `action` "pick" a click sends pixels, and with "box" a drag sends a box; both
// stay within `bounds`. `marks` are drawn on every picture, and the keyboard's cursor begins at `start`.
// `note` and `help` are written below.

class Board {
  constructor(root, { panels, columns, action, help }) {
    const parent = grid(root, columns);
    this.panels = panels.map((content) => new Panel(parent, content));
    this.pending = [];
    for (const panel of action ? this.panels : []) {
      panel.frame.classList.add(action);
      panel.frame.onpointermove = (event) => this.moveTo(panel.pixelAt(event));
      panel.frame.onpointerleave = () => this.anchor || this.moveTo(null);
      if (action === "pick") panel.frame.onclick = (event) => this.pick(panel.pixelAt(event));
      else this.takeDrags(panel);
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

  takeDrags(panel) {
    panel.frame.onpointerdown = (event) => {
      panel.frame.setPointerCapture(event.pointerId);
      this.anchor = null;
      this.moveTo(panel.pixelAt(event));
      this.corner();
    };
    panel.frame.onpointerup = () => this.anchor && this.corner();
  }

  update(data) {
    if (data.scene !== this.data?.scene) this.pending = [];
    this.data = data;
    this.pending = this.pending.filter((pixel) => !this.isRevealed(pixel));
    this.sentBox = null;
    data.panels.forEach((content, index) => this.panels[index].show(content));
    this.draw();
  }

  isRevealed(pixel) {
    return this.data.marks.some(([name, box]) => name === "revealed" && `${box}` === `${boxOf(pixel)}`);
  }

  moveTo(pixel) {
    this.cursor = pixel && within(pixel, this.data.bounds);
    this.draw();
  }

  // Streamlit keeps only the last message of a busy moment, so each one repeats the unanswered clicks.
  pick(pixel) {
    if (`${within(pixel, this.data.bounds)}` !== `${pixel}`) {
      this.status.textContent = "The model has already seen that pixel. Choose one that was hidden from it.";
    } else if (!this.isRevealed(pixel)) {
      this.pending.push(pixel);
      this.send(this.pending);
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
    const marks = box ? [["region", box]] : [...this.data.marks];
    marks.push(...this.pending.map((pixel) => ["revealed", boxOf(pixel)]));
    if (this.cursor) marks.push(["cursor", boxOf(this.cursor)]);
    for (const panel of this.panels) panel.mark(marks);
    this.note.textContent = this.data.note ? `${this.data.note} ` : "";
    this.status.textContent = this.cursor ? `Row ${this.cursor[0]}, column ${this.cursor[1]}` : this.data.help;
  }
}

export default component(Board, ({ panels, columns, action, bounds }) => [panels.length, columns, action, bounds]);
