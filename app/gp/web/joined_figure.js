// What the pointer does to the joined figure. Python puts live.js, joined_drawing.js and unconfirmed.js first.
//
// The figure shows the page's data. While anything is unconfirmed, it shows the live channel's latest preview.

const CLICK_SLIP = 4; // A pointer that moves fewer pixels than this has clicked, not dragged.
const DOUBLE_CLICK_MS = 500;

const clamp = (value, [low, high]) => Math.max(low, Math.min(high, value));
const rounded = (value, [low, high]) => {
  const step = 10 ** Math.floor(Math.log10((high - low) / 300));
  return Number((Math.round(value / step) * step).toPrecision(13));
};
const distance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);

class JoinedFigure extends Drawing {
  constructor(parent) {
    super(parent);
    this.channel = new Channel(({ answer }) => answer && this.show({ ...this.page, ...answer, isPreview: true }));
    this.unconfirmed = new Unconfirmed(() => this.refresh(), () => this.refresh());
    const { modelSurface: model, inputSurface: input } = this;
    model.onpointerdown = (event) => this.pressModel(event);
    model.onpointermove = (event) => (this.drag ? this.pullPoint(event) : this.hover(event));
    model.onpointerleave = () => this.probe.replaceChildren();
    input.onpointerdown = (event) => this.pressInput(event);
    input.onpointermove = (event) => this.pullInput(event);
    for (const surface of [model, input]) {
      surface.onpointerup = (event) => this.release(event);
      surface.onpointercancel = () => ((this.drag = undefined), this.refresh());
    }
    // A finger on a point drags it. Anywhere else it scrolls the page.
    model.addEventListener("touchstart", (event) => this.drag?.point && event.preventDefault(), { passive: false });
  }

  update({ data }) {
    this.page = data;
    this.channel.open(data.token);
    this.unconfirmed.confirm(data);
    this.refresh();
  }

  // Streamlit also calls this before each update.
  closeIfRemoved() {
    setTimeout(() => {
      if (this.root.isConnected) return;
      this.channel.close();
      this.unconfirmed.close();
    });
  }

  show(data) {
    this.data = data;
    this.draw();
  }

  refresh() {
    const edit = this.drag?.edit;
    if (edit || !this.unconfirmed.isEmpty) {
      const { sliders, edits } = this.unconfirmed;
      const axes = this.drag && { x: this.xRange, y: this.yRange };
      this.channel.ask({ sliders, edits: [...edits, ...(edit ? [edit] : [])], axes });
      if (this.channel.isOpen) return;
    }
    this.channel.drop();
    this.show(this.page);
  }

  pixel(event) {
    const box = this.root.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  valueAt([left, top]) {
    const within = (value, range) => rounded(clamp(value, range), range);
    return [within(this.x.invert(left), this.xRange), within(this.y.invert(top), this.yRange)];
  }

  nearestPoint(pixel) {
    const away = ([x, y]) => distance([this.x(x), this.y(y)], pixel);
    return this.data.points.filter((point) => away(point) < GRIP).sort((a, b) => away(a) - away(b))[0];
  }

  ring([x, y]) {
    add(this.probe, "circle", { cx: this.x(x), cy: this.y(y), r: 9, class: "line", stroke: "currentColor" });
  }

  hover(event) {
    const [left, top] = this.pixel(event);
    const { xRange, mean, sd, editable, colours } = this.data;
    const point = editable && this.nearestPoint([left, top]);
    this.modelSurface.style.cursor = point ? "grab" : editable ? "crosshair" : "default";
    const x = this.x.invert(left);
    const [centre, width] = [interpolate(xRange, mean, x), interpolate(xRange, sd, x)];
    const { right, bottom, outputLeft } = this.frame;
    const bell = Array.from({ length: 61 }, (_, i) => (i - 30) / 10).map((z) => [
      outputLeft + 0.4 * (this.width - outputLeft) * Math.exp(-(z * z) / 2),
      this.y(centre + z * width),
    ]);
    this.probe.replaceChildren();
    const ray = [[left, bottom], [left, this.y(centre)], [outputLeft, this.y(centre)]];
    add(this.probe, "path", { d: path(ray), class: "line", stroke: "currentColor", "stroke-dasharray": "2 4" });
    add(this.probe, "path", { d: path(bell), fill: colours.model, "fill-opacity": 0.45, stroke: colours.model });
    if (point) this.ring(point);
    const reading = `at ${label(rounded(x, this.xRange))}: ${label(rounded(centre, this.yRange))} ± ${label(Number(width.toPrecision(2)))}`;
    add(this.probe, "text", { x: right - 6, y: bottom - 8, "text-anchor": "end", class: "title" }, reading);
  }

  pressModel(event) {
    if (!this.data.editable || event.button) return;
    const start = this.pixel(event);
    this.drag = { start, onModel: true, point: this.nearestPoint(start) };
    this.modelSurface.setPointerCapture(event.pointerId);
  }

  pullPoint(event) {
    const { start, point, edit } = this.drag;
    const pixel = this.pixel(event);
    if (!point || (!edit && distance(pixel, start) < CLICK_SLIP)) return;
    const to = this.valueAt([this.x(point[0]) + pixel[0] - start[0], this.y(point[1]) + pixel[1] - start[1]]);
    this.drag.edit = { remove: point, add: to };
    this.refresh();
    this.probe.replaceChildren();
    this.ring(to);
  }

  handleAt(left) {
    const { centre, spread, known } = this.data.input;
    const roomy = !known && this.x(centre + spread) - this.x(centre) > GRIP;
    return roomy && [-1, 1].some((side) => Math.abs(this.x(centre + side * spread) - left) < GRIP);
  }

  pressInput(event) {
    if (event.button) return;
    const [left] = this.pixel(event);
    const { centre, spread } = this.data.input;
    this.drag = { centre, spread, from: this.x.invert(left), widening: this.handleAt(left) };
    this.inputSurface.setPointerCapture(event.pointerId);
  }

  pullInput(event) {
    const [left] = this.pixel(event);
    this.inputSurface.style.cursor = (this.drag?.widening ?? this.handleAt(left)) ? "ew-resize" : "";
    if (!this.drag) return;
    const [low, high] = this.xRange;
    const x = clamp(this.x.invert(left), this.xRange);
    let { centre, spread } = this.drag;
    if (this.drag.widening) spread = rounded(Math.max(Math.abs(x - centre), (high - low) / 250), this.xRange);
    else centre = rounded(centre + x - this.drag.from, this.xRange);
    this.drag.edit = { input: [centre, spread] };
    if (!this.channel.isOpen) this.unconfirmed.commit(this.drag.edit); // The page redraws instead, more slowly.
    const isBehind = this.channel.isBusy;
    this.refresh();
    if (isBehind) this.draw();
  }

  // The edit that a click makes. The second click of a double click makes none.
  clicked({ start, point }, event) {
    const last = this.lastClick;
    if (distance(this.pixel(event), start) >= CLICK_SLIP) return;
    this.lastClick = { start, time: event.timeStamp };
    if (last && event.timeStamp - last.time < DOUBLE_CLICK_MS && distance(last.start, start) < GRIP) return;
    return point ? { remove: point } : { add: this.valueAt(start) };
  }

  release(event) {
    const { drag } = this;
    if (!drag) return;
    const edit = drag.edit ?? (drag.onModel && this.clicked(drag, event));
    this.drag = undefined;
    if (edit) this.unconfirmed.commit(edit);
    this.refresh();
    if (edit && drag.onModel) this.ring(edit.add ?? edit.remove);
  }
}

export default function (component) {
  const figure = (component.parentElement.joinedFigure ??= new JoinedFigure(component.parentElement));
  figure.update(component);
  return () => figure.closeIfRemoved();
}
