
// The mean, its spread and the leading directions. Whatever is pointed at is shown on the `stage`, in place of
// the mean. The stage, and any `brush` on it, last as long as the picture; the rest is drawn for each `scene`.

const THUMBNAIL_WIDTH = 320;
const SWING_MS = 2400;

class Alternatives {
  constructor(root, { stage, brush, hint }) {
    this.figure = add(root, "div", { className: "alternatives" });
    this.sections = ["mean", "spread", "directions"].map((className) => {
      const section = add(this.figure, "section", { className });
      return { heading: add(section, "p"), tiles: add(section, "div") };
    });
    this.stage = new Panel(this.sections[0].tiles, stage);
    const aside = add(this.sections[0].tiles, "aside");
    this.stills = add(aside, "div", { className: "stills" });
    const tools = add(aside, "div", { className: "tools" });
    if (brush) this.brush = new Brush(this.stage, tools, brush, (fields) => this.report(fields));
    if (hint) {
      const title = "Tell the model one pixel's colour, and see what follows it";
      const onclick = () => this.report({ view: "reveal", choose: 1 });
      add(tools, "button", { textContent: "Give a colour hint", title, className: "wide primary", onclick });
    }
    const title = "All ten directions, and their singular values";
    this.more = add(tools, "button", { title, className: "wide", onclick: () => this.report({ more: 1 - this.data.more }) });
    this.further = add(root, "div", { className: "further" });
  }

  report(fields) {
    this.sent = this.send({ ...fields, picture: this.data.picture });
  }

  update(data) {
    const isNew = !this.data || `${data.scene}` !== `${this.data.scene}`;
    const hasGrown = this.data && data.more && !this.data.more;
    this.data = data;
    if (isNew) this.draw(data);
    if (hasGrown) this.further.scrollIntoView({ block: "nearest", behavior: "smooth" });
    this.brush?.update(data.brush, data.delivered >= (this.sent ?? 0));
  }

  close() {
    cancelAnimationFrame(this.animation);
  }

  draw({ stage, marks = [], sections, stills = [], maps = [], directions = [], style, leading, mix, more }) {
    const aspect = stage.width / stage.height;
    this.figure.className = `alternatives ${aspect >= 3 ? "strip" : aspect >= 1.2 ? "landscape" : "upright"} ${style}`;
    this.root.style.setProperty("--aspect", aspect);
    this.further.className = `further ${style}`;
    this.sections.forEach(({ heading }, index) => {
      const [name, sentence] = sections[index];
      heading.replaceChildren(add(heading, "strong", { textContent: name }), ` ${sentence}`);
    });
    const brushGrid = this.brush && this.stage.grid;
    this.stage.show(stage);
    this.stage.mark(marks);
    this.stage.grid = brushGrid ?? this.stage.grid;
    this.rest();
    Object.assign(this.more, { textContent: more ? "Fewer directions" : "More directions", hidden: !directions.length });

    const [, spread, ways] = this.sections.map(({ tiles }) => tiles);
    for (const place of [this.stills, spread, ways, this.further]) place.replaceChildren();
    for (const still of stills) this.tile(this.stills, still);
    for (const map of maps) this.closeUp(this.tile(spread, map));
    const mixing = directions.length ? Mixer.of(mix) : null;
    const narrowing = mixing?.then((mixer) => mixer.narrowed(THUMBNAIL_WIDTH));
    directions.forEach((direction, index) => this.addDirection(index < leading ? ways : this.further, direction, index, mixing, narrowing));
  }

  addDirection(parent, { label, help, difference }, index, mixing, narrowing) {
    const { distance, style, stage } = this.data;
    const group = add(parent, "div", { className: "pair" });
    add(group, "span", { textContent: label, title: help });
    const along = (sd) => [...Array(index).fill(0), sd];
    const titleAt = (sd) => `Direction ${index + 1} at ${signed(sd, Number.isInteger(sd) ? 0 : 1)} sd`;
    // A difference swings the stage from one end of its direction to the other.
    const show = (position, swings) => async () => {
      const [turn, began, mixer] = [(this.turn = Symbol()), performance.now(), await mixing];
      const frame = () => {
        if (this.turn !== turn) return;
        const sd = swings ? position * Math.sin((2 * Math.PI * (performance.now() - began)) / SWING_MS) : position;
        this.stage.title.textContent = titleAt(sd);
        mixer.draw(this.stage.canvas, along(sd));
        if (swings && this.root.isConnected) this.animation = requestAnimationFrame(frame);
      };
      frame();
    };
    const addEnd = (sd) => {
      const blank = { title: titleAt(sd), width: stage.width, height: stage.height };
      const { canvas, frame } = this.closeUp(this.tile(group, blank, show(sd)));
      frame.dataset.corner = `${signed(sd, 0)} sd`;
      narrowing.then((mixer) => mixer.draw(canvas, along(sd)));
    };
    if (style !== "difference") addEnd(-distance);
    if (difference) this.closeUp(this.tile(group, difference, show(distance, true)));
    if (style !== "difference") addEnd(distance);
  }

  tile(parent, content, feature = () => this.feature(content)) {
    const panel = new Panel(parent, content);
    Object.assign(panel.frame, { tabIndex: 0, onpointerenter: feature, onfocus: feature, onblur: () => this.rest() });
    panel.frame.onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.rest();
    return panel;
  }

  // Holes can be a small part of a picture, so its maps and directions show only their surroundings.
  closeUp(panel) {
    if (!this.data.holes) return panel;
    const { canvas } = panel;
    const [[top, bottom, left, right], [rows, columns]] = [this.data.holes, this.data.stage.grid];
    const share = clamp(1.2 * Math.max((bottom - top) / rows, (right - left) / columns), 0.15, 1);
    const start = (low, high, length) => -100 * clamp((low + high) / 2 / length - share / 2, 0, 1 - share);
    canvas.style.transformOrigin = "0 0";
    canvas.style.transform = `scale(${1 / share}) translate(${start(left, right, columns)}%, ${start(top, bottom, rows)}%)`;
    return panel;
  }

  feature(content) {
    this.turn = null;
    this.stage.title.textContent = content.title;
    paint(this.stage.canvas, content);
  }

  rest() {
    this.feature(this.data.stage);
  }
}

export default component(Alternatives, ({ picture, brush, hint }) => [picture, Boolean(brush), hint]);
