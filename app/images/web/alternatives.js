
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
