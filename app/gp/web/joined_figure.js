// What the pointer does to the joined figure. Python puts joined_drawing.js in front of this file.

const PATIENCE_MS = 4000;

const rounded = (value, [low, high]) => {
  const step = 10 ** Math.floor(Math.log10((high - low) / 300));
  return Number((Math.round(value / step) * step).toPrecision(13));
};

class JoinedFigure extends Drawing {
  constructor(parent) {
    super(parent);
    this.modelSurface.onpointermove = (event) => this.hover(event);
    this.modelSurface.onpointerleave = () => this.probe.replaceChildren();
    this.modelSurface.onclick = (event) => this.click(event);
    this.inputSurface.onpointerdown = (event) => this.grab(event);
    this.inputSurface.onpointermove = (event) => this.pull(event);
    this.inputSurface.onpointerup = this.inputSurface.onpointercancel = () => this.release();
    this.queue = [];
  }

  update({ data, setTriggerValue }) {
    Object.assign(this, { data, setTriggerValue });
    if (data.answered === this.awaited) this.answered();
    this.draw();
  }

  // One message is in flight at a time, because Streamlit drops a trigger that another overtakes.
  send(edit) {
    if (edit.kind === "input") this.queue = this.queue.filter(({ kind }) => kind !== "input");
    this.queue.push(edit);
    if (!this.awaited) this.flush();
  }

  flush() {
    this.awaited = Math.random();
    this.setTriggerValue("edits", { id: this.awaited, edits: this.queue.splice(0) });
    this.timer = setTimeout(() => (this.answered(), this.draw()), PATIENCE_MS);
  }

  answered() {
    clearTimeout(this.timer);
    this.awaited = undefined;
    if (this.queue.length) this.flush();
    else if (!this.drag) this.wanted = undefined;
  }

  pixel(event) {
    const box = this.root.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  nearestPoint([left, top]) {
    const distance = ([x, y]) => Math.hypot(this.x(x) - left, this.y(y) - top);
    return this.data.points.filter((point) => distance(point) < REACH).sort((a, b) => distance(a) - distance(b))[0];
  }

  click(event) {
    if (!this.data.editable) return;
    const [left, top] = this.pixel(event);
    const point = this.nearestPoint([left, top]);
    const [x, y] = point ?? [rounded(this.x.invert(left), this.xRange), rounded(this.y.invert(top), this.data.yRange)];
    this.send({ kind: point ? "remove" : "add", x, y });
    add(this.svg, "circle", { cx: this.x(x), cy: this.y(y), r: 7, fill: "none", stroke: "currentColor" });
  }

  hover(event) {
    const [left, top] = this.pixel(event);
    const { grid, mean, sd, editable, colours, yRange } = this.data;
    const point = editable && this.nearestPoint([left, top]);
    this.modelSurface.style.cursor = point ? "pointer" : editable ? "crosshair" : "default";
    const x = this.x.invert(left);
    const [centre, width] = [interpolate(grid, mean, x), interpolate(grid, sd, x)];
    const { right, bottom, outputLeft } = this.frame;
    const bell = Array.from({ length: 61 }, (_, i) => (i - 30) / 10).map((z) => [
      outputLeft + 0.4 * (this.width - outputLeft) * Math.exp(-(z * z) / 2),
      this.y(centre + z * width),
    ]);
    this.probe.replaceChildren();
    const ray = [[left, bottom], [left, this.y(centre)], [outputLeft, this.y(centre)]];
    add(this.probe, "path", { d: path(ray), class: "line", stroke: "currentColor", "stroke-dasharray": "2 4" });
    add(this.probe, "path", { d: path(bell), fill: colours.model, "fill-opacity": 0.45, stroke: colours.model });
    if (point) add(this.probe, "circle", { cx: this.x(point[0]), cy: this.y(point[1]), r: 9, class: "line", stroke: "currentColor" });
    const reading = `at ${label(rounded(x, this.xRange))}: ${label(rounded(centre, yRange))} ± ${label(Number(width.toPrecision(2)))}`;
    add(this.probe, "text", { x: right - 6, y: bottom - 8, "text-anchor": "end", class: "title" }, reading);
  }

  handleAt(left) {
    const { centre, spread } = this.wanted ?? this.data.input;
    const roomy = !this.data.input.known && this.x(centre + spread) - this.x(centre) > REACH;
    return roomy && [-1, 1].some((side) => Math.abs(this.x(centre + side * spread) - left) < REACH);
  }

  grab(event) {
    const [left] = this.pixel(event);
    const { centre, spread } = this.wanted ?? this.data.input;
    this.drag = { centre, spread, from: this.x.invert(left), widening: this.handleAt(left) };
    this.inputSurface.setPointerCapture(event.pointerId);
  }

  pull(event) {
    const [left] = this.pixel(event);
    this.inputSurface.style.cursor = (this.drag?.widening ?? this.handleAt(left)) ? "ew-resize" : "";
    if (!this.drag) return;
    const [low, high] = this.xRange;
    const x = Math.max(low, Math.min(high, this.x.invert(left)));
    let { centre, spread } = this.drag;
    if (this.drag.widening) spread = rounded(Math.max(Math.abs(x - centre), (high - low) / 250), this.xRange);
    else centre = rounded(centre + x - this.drag.from, this.xRange);
    this.wanted = { centre, spread };
    this.send({ kind: "input", centre, spread });
    this.draw();
  }

  release() {
    this.drag = undefined;
    if (!this.awaited) this.wanted = undefined;
    this.draw();
  }
}

export default function (component) {
  const { parentElement } = component;
  (parentElement.joinedFigure ??= new JoinedFigure(parentElement)).update(component);
}
