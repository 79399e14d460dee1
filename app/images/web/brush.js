
// Painting over a panel. A stroke is its radius and then each point's x and y, in thousandths of the longer
// side, as the `strokes` parameter has them.

const KEY_STEP = 12;
const CLOSEST_POINTS = 8;

class Brush {
  constructor(panel, send) {
    const { frame, canvas } = panel;
    Object.assign(this, { panel, send, layer: add(frame, "canvas", { className: "paint", ariaHidden: "true" }) });
    frame.append(panel.marks);
    const [width, height] = [canvas.width, canvas.height].map((side) =>
      Math.round((1000 * side) / Math.max(canvas.width, canvas.height)));
    Object.assign(this.layer, { width, height });
    panel.grid = [height, width];
    this.at = [height / 2, width / 2].map(Math.round);
    frame.classList.add("box");
    frame.onpointerdown = (event) => {
      frame.setPointerCapture(event.pointerId);
      this.moveTo(panel.pixelAt(event));
      this.lower();
    };
    frame.onpointermove = (event) => this.moveTo(panel.pixelAt(event));
    frame.onpointerup = () => this.stroke && this.lift();
    frame.onpointerleave = () => panel.mark([]);
    const step = (move) => this.moveTo(this.at.map((at, axis) => at + KEY_STEP * move[axis]));
    const help = "Brush. The arrow keys move it, and Enter lowers or lifts it.";
    panel.takeKeys(help, step, () => (this.stroke ? this.lift() : this.lower()));
  }

  // The page has answered, so its picture shows the strokes that were waiting.
  update({ radius, strokes }) {
    Object.assign(this, { radius, strokes: strokes ? strokes.split("~") : [] });
    if (!this.stroke) this.layer.getContext("2d").reset();
  }

  lower() {
    this.stroke = [this.at];
    this.moveTo(this.at);
  }

  lift() {
    if (`${this.stroke.at(-1)}` !== `${this.at}`) this.stroke.push(this.at);
    this.strokes.push([this.radius, ...this.stroke.flatMap(([row, column]) => [column, row])].join("_"));
    this.stroke = null;
    this.send(this.strokes.join("~"));
  }

  moveTo(pixel) {
    const [rows, columns] = this.panel.grid;
    const [[row, column], radius] = [within(pixel, [0, rows, 0, columns]), this.radius];
    if (this.stroke) {
      const pen = Object.assign(this.layer.getContext("2d"), { lineWidth: 2 * radius, lineCap: "round", strokeStyle: "#e69f00" });
      pen.stroke(new Path2D(`M${this.at[1]},${this.at[0]}L${column + 0.01},${row}`));
      const [lastRow, lastColumn] = this.stroke.at(-1);
      const far = Math.hypot(row - lastRow, column - lastColumn) > Math.max(CLOSEST_POINTS, radius / 2);
      if (far) this.stroke.push([row, column]);
    }
    this.at = [row, column];
    this.panel.mark([["brush", [row - radius, row + radius, column - radius, column + radius]]]);
  }
}
