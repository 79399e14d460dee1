
// Painting over a panel. A stroke is its radius and then each point's x and y, in thousandths of the longer
// side, as the `strokes` parameter has them.

const KEY_STEP = 12;
const CLOSEST_POINTS = 8;

class Brush {
  constructor(panel, tools, { radii }, send) {
    const { frame, canvas } = panel;
    Object.assign(this, { panel, send, layer: add(frame, "canvas", { className: "paint", ariaHidden: "true" }) });
    frame.append(panel.marks);
    const [width, height] = [canvas.width, canvas.height].map((side) =>
      Math.round((1000 * side) / Math.max(canvas.width, canvas.height)));
    Object.assign(this.layer, { width, height });
    panel.grid = [height, width];
    this.at = [height / 2, width / 2].map(Math.round);
    panel.takeDrags((pixel) => this.lower(pixel), (pixel) => this.moveTo(pixel), () => this.stroke && this.lift());
    frame.onpointerleave = () => panel.mark([]);
    const step = (move) => this.moveTo(this.at.map((at, axis) => at + KEY_STEP * move[axis]));
    const help = "Brush. The arrow keys move it, and Enter lowers or lifts it.";
    panel.takeKeys(help, step, () => (this.stroke ? this.lift() : this.lower()));

    const row = add(tools, "label", { className: "row", textContent: "Brush" });
    this.slider = add(row, "input", { type: "range", min: 0, max: radii.length - 1, title: "The brush's size" });
    this.slider.onchange = () => {
      this.radius = radii[this.slider.valueAsNumber];
      this.commit(this.strokes);
    };
    this.buttons = [["Undo", -1, "Take back the last stroke"], ["Clear", 0, "Take back all strokes"]].map(([textContent, end, title]) =>
      add(tools, "button", { textContent, title, className: "wide", onclick: () => this.commit(this.strokes.slice(0, end)) }));
    this.status = add(tools, "span", { role: "status" });
  }

  // The strokes are the brush's own until the page has answered the last of them: an earlier answer lacks some.
  update({ radius, radii, strokes, most }, isAnswered) {
    Object.assign(this, { most, shown: strokes ? strokes.split("~") : [] });
    if (isAnswered) {
      Object.assign(this, { radius, strokes: this.shown });
      this.slider.value = radii.indexOf(radius);
    }
    this.draw();
  }

  commit(strokes) {
    const isTooLong = strokes.join("").split("_").length - 1 > 2 * this.most;
    this.status.textContent = isTooLong ? `That stroke is past the limit of ${this.most} points. Undo some, or clear.` : "";
    if (!isTooLong) this.strokes = strokes;
    this.send({ strokes: this.strokes.join("~"), brush: this.radius });
    this.draw();
  }

  // The strokes that the picture does not show yet.
  draw() {
    const pen = this.layer.getContext("2d");
    pen.reset();
    const waiting = this.strokes.filter((stroke) => !this.shown.includes(stroke));
    for (const stroke of this.stroke ? [...waiting, this.written()] : waiting) {
      const [radius, ...path] = stroke.split("_");
      Object.assign(pen, { lineWidth: 2 * radius, lineCap: "round", lineJoin: "round", strokeStyle: "#e69f00" });
      pen.stroke(new Path2D(`M${path.join(" ")}l0.01 0`));
    }
    for (const button of this.buttons) button.disabled = !this.strokes.length;
  }

  written() {
    const points = `${this.stroke.at(-1)}` === `${this.at}` ? this.stroke : [...this.stroke, this.at];
    return [this.radius, ...points.flatMap(([row, column]) => [column, row])].join("_");
  }

  lower(pixel = this.at) {
    this.moveTo(pixel);
    this.stroke = [this.at];
    this.moveTo(this.at);
  }

  lift() {
    const strokes = [...this.strokes, this.written()];
    this.stroke = null;
    this.commit(strokes);
  }

  moveTo(pixel) {
    const [rows, columns] = this.panel.grid;
    const [[row, column], radius] = [within(pixel, [0, rows, 0, columns]), this.radius];
    this.at = [row, column];
    if (this.stroke) {
      const [lastRow, lastColumn] = this.stroke.at(-1);
      if (Math.hypot(row - lastRow, column - lastColumn) > Math.max(CLOSEST_POINTS, radius / 2)) this.stroke.push(this.at);
      this.draw();
    }
    this.panel.mark([["brush", [row - radius, row + radius, column - radius, column + radius]]]);
  }
}
