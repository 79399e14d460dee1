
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
    panel.takeDrags((pixel) => this.lower(pixel), (pixel) => this.moveTo(pixel), () => this.stroke && this.lift());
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

  lower(pixel = this.at) {
    this.moveTo(pixel);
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

// Each direction as the two pictures at ∓`distance` sd. With a `stage`, the picture that is pointed at is shown
// large in place of the mean, `stills` come before the pairs, and a `brush` can paint on it.

const THUMBNAIL_WIDTH = 280;

class Alternatives {
  constructor(root, data) {
    const { stage, stills, labels, brush } = data;
    root.classList.add("alternatives");
    if (stage) this.stage = new Panel(root, stage);
    if (brush) this.brush = new Brush(this.stage, (strokes) => this.send(strokes));
    this.pairs = add(root, "div", { className: "pairs" });
    this.pairs.classList.toggle("blocky", !stage);
    this.pairs.style.setProperty("--pair", `${data.narrowest}px`);
    for (let at = 0; at < stills.length; at += 2) {
      const two = stills.slice(at, at + 2);
      const pair = this.pair(two.map(({ title }) => title).join(" | "));
      for (const still of two) paint(this.thumbnail(pair, still.title, (canvas) => paint(canvas, still)), still);
    }
    if (labels.length) Mixer.of(data.mix).then((mixer) => this.addDirections(mixer, data));
  }

  addDirections(mixer, { labels, distance }) {
    const small = mixer.narrowed(THUMBNAIL_WIDTH);
    labels.forEach((label, index) => {
      const pair = this.pair(label);
      for (const side of [-distance, distance]) {
        const distances = labels.map((_, other) => (other === index ? side : 0));
        const title = `Direction ${index + 1} at ${signed(side, 0)} sd`;
        small.draw(this.thumbnail(pair, title, (canvas) => mixer.draw(canvas, distances)), distances);
      }
    });
  }

  pair(label) {
    const node = add(this.pairs, "div", { className: "pair" });
    add(node, "span", { textContent: label });
    return node;
  }

  thumbnail(pair, title, draw) {
    const button = add(pair, "button", { title, tabIndex: this.stage ? 0 : -1 });
    if (this.stage) {
      button.onpointerenter = button.onfocus = button.onclick = () => this.feature(title, draw);
      button.onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.rest();
      button.onblur = () => this.rest();
    }
    return add(button, "canvas", { role: "img", ariaLabel: title });
  }

  feature(title, draw) {
    this.stage.title.textContent = title;
    draw(this.stage.canvas);
  }

  rest() {
    this.feature(this.data.stage.title, (canvas) => paint(canvas, this.data.stage));
  }

  update(data) {
    this.data = data;
    this.brush?.update(data.brush);
  }
}

export default component(Alternatives, ({ scene }) => scene);
