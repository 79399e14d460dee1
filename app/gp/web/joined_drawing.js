// The input's density below, the Gaussian process above it and the output's density beside that, on shared
// axes. Python sends every number; this file only draws them.

const GRIP = 11; // How near, in pixels, the pointer must be to take a point or a handle.

function add(parent, tag, attributes = {}, text = "") {
  const isHtml = parent.namespaceURI.endsWith("xhtml") && tag !== "svg";
  const node = isHtml ? document.createElement(tag) : document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text; // Never innerHTML: labels are the visitor's column names.
  return parent.appendChild(node);
}

function scale([low, high], [from, to]) {
  const map = (value) => from + ((value - low) / (high - low)) * (to - from);
  map.invert = (pixel) => low + ((pixel - from) / (to - from)) * (high - low);
  return map;
}

function ticks([low, high], count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= count);
  const first = Math.ceil(low / step);
  const length = Math.min(count + 1, Math.floor(high / step) - first + 1);
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(13)));
}

const label = (value) => (Math.abs(value) >= 1e7 && value.toExponential().length < 9 ? value.toExponential() : String(value)).replace("-", "−");
const path = (points) => "M" + points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L");
// Histograms have equal bins between their `ends`, and curves equal steps along their `range`.
function steps({ ends, density }) {
  const edge = scale([0, density.length], ends);
  return density.flatMap((height, i) => [[edge(i), height], [edge(i + 1), height]]);
}

function curve({ ends, density }) {
  const edge = scale([0, density.length], ends);
  return density.map((height, i) => [edge(i + 0.5), height]);
}

function interpolate(range, values, x) {
  const place = Math.max(0, Math.min(values.length - 1, scale(range, [0, values.length - 1])(x)));
  const i = Math.min(values.length - 2, Math.floor(place));
  return values[i] + (place - i) * (values[i + 1] - values[i]);
}

class Drawing {
  constructor(parent) {
    this.root = parent.appendChild(document.createElement("div"));
    this.svg = add(this.root, "svg", { role: "img" });
    this.legend = add(this.root, "table", { class: "legend" });
    // The pointer talks to these two, which outlive every redraw.
    this.modelSurface = add(this.root, "div", { class: "surface", "data-testid": "gp-model" });
    this.inputSurface = add(this.root, "div", { class: "surface input-surface", "data-testid": "gp-input" });
    new ResizeObserver(() => this.root.clientWidth !== this.width && this.draw()).observe(this.root);
  }

  draw() {
    this.width = this.root.clientWidth;
    if (!this.data || !this.width) return;
    const narrow = this.width < 600;
    const bottom = narrow ? 260 : Math.max(260, Math.min(460, window.innerHeight - 400));
    const outputLeft = this.width - (narrow ? 0.27 * this.width : Math.max(296, 0.28 * this.width));
    // The axes must not slide under the pointer.
    if (!this.drag) [this.xRange, this.yRange] = [this.data.xRange, this.data.yRange];
    const yTicks = ticks(this.yRange, 7);
    const left = 12 + 7 * Math.max(...yTicks.map((value) => label(value).length));
    this.frame = { left, right: outputLeft - 10, top: 22, bottom, outputLeft, inputTop: bottom + 22, end: bottom + 108 };
    const { right, top, end } = this.frame;
    this.x = scale(this.xRange, [left, right]);
    this.y = scale(this.yRange, [bottom, top]);

    this.root.className = narrow ? "figure narrow" : "figure";
    this.root.dataset.stamp = this.data.stamp;
    this.root.dataset.preview = Boolean(this.data.isPreview);
    this.svg.setAttribute("height", end);
    this.svg.setAttribute("aria-label", this.data.description);
    this.svg.replaceChildren();
    const place = (surface, from, to) =>
      (surface.style.cssText = `left:${left}px;top:${from}px;width:${right - left}px;height:${to - from}px`);
    place(this.modelSurface, top, bottom);
    place(this.inputSurface, bottom, end);

    this.drawAxes(yTicks, narrow);
    this.drawModel(this.panel(left, top, right, bottom));
    this.drawInput(this.panel(left, top, outputLeft, end));
    this.drawOutputs(this.panel(outputLeft, top, this.width, bottom));
    this.drawLegend();
    this.probe = add(this.panel(left, top, this.width, bottom), "g");
  }

  // A nested svg clips; its viewBox keeps the figure's own coordinates.
  panel(x, y, right, bottom) {
    const [width, height] = [right - x, bottom - y];
    return add(this.svg, "svg", { x, y, width, height, viewBox: `${x} ${y} ${width} ${height}` });
  }

  drawAxes(yTicks, narrow) {
    const { svg, data, frame: { left, right, top, bottom, outputLeft, end } } = this;
    for (const value of ticks(this.xRange, narrow ? 5 : 10)) {
      add(svg, "path", { d: `M${this.x(value)},${top}V${bottom}`, class: "grid" });
      add(svg, "text", { x: this.x(value), y: bottom + 15, "text-anchor": "middle", class: "tick" }, label(value));
    }
    for (const value of yTicks) {
      add(svg, "path", { d: `M${left},${this.y(value)}H${this.width}`, class: "grid" });
      add(svg, "text", { x: left - 6, y: this.y(value) + 4, "text-anchor": "end", class: "tick" }, label(value));
    }
    add(svg, "path", { d: `M${left},${bottom}H${right}M${outputLeft},${top}V${bottom}`, class: "line axis" });
    const title = (x, y, text, hint) => {
      const node = add(svg, "text", { x, y });
      add(node, "tspan", { class: "title" }, text);
      add(node, "tspan", { class: "hint", dx: 8 }, hint);
    };
    const short = (name) => (name.length > 24 ? name.slice(0, 23) + "…" : name);
    title(left, end - 4, `① Input: ${short(data.xName)}`, narrow ? "drag it" : "drag it along; drag a ring to widen it");
    title(left, 13, "② Gaussian process", narrow ? "" : data.hint);
    title(outputLeft, 13, narrow ? "③ Output" : `③ Output: ${short(data.yName)}`, "");
  }

  drawModel(panel) {
    const { xRange, mean, sd, scatter, paths, points, bars, editable, colours } = this.data;
    const grid = scale([0, mean.length - 1], xRange);
    const along = (values) => values.map((value, i) => [this.x(grid(i)), this.y(value)]);
    const edge = (sds, side) => along(mean.map((value, i) => value + 2 * side * sds[i]));
    const band = (sds) => path([...edge(sds, 1), ...edge(sds, -1).reverse()]);
    if (scatter.length) add(panel, "path", { d: band(scatter), fill: colours.model, opacity: 0.12 });
    add(panel, "path", { d: band(sd), fill: colours.model, opacity: 0.22 });
    for (const values of paths)
      add(panel, "path", { d: path(along(values)), class: "line sample-path", stroke: colours.paths, opacity: 0.6 });
    const size = points.length > 400 ? 2.5 : points.length > 50 ? 4.5 : bars.length ? 6 : 9;
    const dots = points.map(([x, y]) => `M${this.x(x).toFixed(1)},${this.y(y).toFixed(1)}h0`).join("");
    const opacity = editable && size > 5 ? 1 : editable ? 0.6 : 0.25;
    add(panel, "path", { d: path(along(mean)), class: "line", stroke: colours.model, "stroke-width": 2.5 });
    const cross = ([x, y], [across, up]) =>
      path([[this.x(x - across), this.y(y)], [this.x(x + across), this.y(y)]]) +
      path([[this.x(x), this.y(y - up)], [this.x(x), this.y(y + up)]]);
    const crosses = bars.map((sds, i) => cross(points[i], sds)).join("");
    if (crosses) add(panel, "path", { d: crosses, class: "line", stroke: "currentColor", opacity: 0.7 * opacity, "data-bars": bars.length });
    add(panel, "path", { d: dots, class: "line", stroke: "currentColor", "stroke-width": size, opacity, "data-points": points.length });
  }

  drawInput(panel) {
    const { input, xRange, mean, colours } = this.data;
    const { inputTop, bottom, outputLeft, end } = this.frame;
    // While the server catches up with a drag, stretch and shift the shape that it last sent.
    const [centre, spread] = this.drag?.edit?.input ?? [input.centre, input.spread];
    const moved = (x) => centre + ((x - input.centre) * spread) / input.spread;
    for (const x of input.rays.map(moved).filter((x) => x > this.xRange[0] && x < this.xRange[1])) {
      const level = Math.min(bottom, this.y(interpolate(xRange, mean, x)));
      const ray = [[this.x(x), bottom], [this.x(x), level], [outputLeft, level]];
      add(panel, "path", { d: path(ray), class: "line", stroke: colours.input, opacity: 0.4 });
    }
    const base = end - 22;
    const height = scale([0, Math.max(...input.density) || 1], [base, inputTop]);
    const outline = (input.smooth ? curve : steps)(input).map(([x, value]) => [this.x(moved(x)), height(value)]);
    const shape = [[outline[0][0], base], ...outline, [outline.at(-1)[0], base]];
    const below = this.panel(this.frame.left, bottom, this.frame.right, end);
    add(below, "path", { d: `M0,${base}H${this.width}`, class: "axis" });
    add(below, "path", { d: path(shape), fill: colours.input, "fill-opacity": 0.35, stroke: colours.input, "stroke-width": 1.5 });
    for (const side of [-1, 1]) {
      const cx = this.x(centre + side * spread);
      if (!input.known && Math.abs(cx - this.x(centre)) > GRIP) add(below, "circle", { cx, cy: base - 16, r: 5, class: "handle", stroke: colours.input });
    }
  }

  drawOutputs(panel) {
    const { outputLeft } = this.frame;
    const peak = Math.max(...this.data.outputs.flatMap(({ density }) => density));
    const across = scale([0, peak || 1], [outputLeft, this.width - 4]);
    for (const output of this.data.outputs) {
      const { style, colour, ends, name } = output;
      const outline = (style === "bars" || style === "steps" ? steps : curve)(output);
      const d = path([[ends[0], 0], ...outline, [ends[1], 0]].map(([y, value]) => [across(value), this.y(y)]));
      const look = style === "bars" ? { fill: colour, opacity: 0.55 } : { class: "line", stroke: colour, "stroke-width": 1.6 };
      add(panel, "path", { d, ...look, "stroke-dasharray": style === "dashed" ? "6 4" : "none", "data-method": name });
    }
  }

  drawLegend() {
    this.legend.replaceChildren();
    this.legend.style.top = `${this.frame.bottom + 6}px`;
    this.legend.style.minWidth = `${this.width - this.frame.outputLeft}px`;
    const head = add(this.legend, "tr");
    add(head, "th");
    add(head, "th", { title: "The Wasserstein-1 distance: the area between this CDF and the true one" }, "error (W1)");
    add(head, "th", { title: "Measured on the server, for this very problem" }, "time");
    for (const { name, size, colour, style, error, time } of this.data.outputs) {
      const row = add(this.legend, "tr");
      const cell = add(row, "td");
      add(cell, "i", { class: style }).style.color = colour;
      cell.append(name);
      add(cell, "span", { class: "hint" }, ` ${size}`);
      add(row, "td", {}, error);
      add(row, "td", {}, time);
    }
  }
}
