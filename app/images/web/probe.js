
// One row of the correlation matrix, redrawn under the pointer. `factor` holds the rows of
// lrd.exploring.correlation_factor as 16-bit fractions.

const UNIT = 32767 ** 2;
const STRONG = 0.3;

function correlationRow(factor, rank, size, entry) {
  const own = Float64Array.from(factor.subarray(entry * rank, (entry + 1) * rank));
  const row = new Float32Array(size);
  for (let i = 0, at = 0; i < size; i++, at += rank) {
    // Four running sums, because one would make each addition wait for the last.
    let a = 0, b = 0, c = 0, d = 0, k = 0;
    for (; k + 3 < rank; k += 4) {
      a += factor[at + k] * own[k];
      b += factor[at + k + 1] * own[k + 1];
      c += factor[at + k + 2] * own[k + 2];
      d += factor[at + k + 3] * own[k + 3];
    }
    for (; k < rank; k++) a += factor[at + k] * own[k];
    row[i] = (a + b + c + d) / UNIT;
  }
  return row;
}

class Probe {
  constructor(root, { picture, maps, diagonal, help }) {
    const contents = [picture, ...maps, ...(diagonal ? [diagonal] : [])];
    const parent = grid(root, contents.length);
    this.panels = contents.map((content) => new Panel(parent, content));
    for (const panel of this.panels) {
      panel.frame.classList.add("box");
      panel.frame.onpointerdown = panel.frame.onpointermove = (event) => this.moveTo(panel.pixelAt(event));
      panel.frame.onpointerup = () => this.pin();
      panel.frame.onpointerleave = () => this.moveTo(this.pinned);
    }
    const step = (move) => this.moveTo(this.cursor.map((at, axis) => at + move[axis]));
    this.panels[0].takeKeys(help, step, () => this.pin());
    this.status = add(root, "p", { className: "readout", role: "status" });
    this.touched = -Infinity;
  }

  update(data) {
    this.data = data;
    if (performance.now() - this.touched > ECHO_MS && `${data.pixel}` !== `${this.pinned}`) {
      this.cursor = this.pinned = data.pixel;
    }
    data.maps.forEach((content, channel) => this.panels[1 + channel].show(content));
    if (data.diagonal) this.panels.at(-1).show(data.diagonal);
    this.draw();
  }

  pin() {
    this.pinned = this.cursor;
    this.touched = performance.now();
    this.send(this.pinned.join("_"));
  }

  moveTo(pixel) {
    const cursor = within(pixel, this.data.bounds);
    if (`${cursor}` === `${this.cursor}`) return;
    this.cursor = cursor;
    this.draw();
  }

  draw() {
    const { factor, stddev, channel, maps, diagonal, bounds } = this.data;
    const [top, bottom, left, right] = bounds;
    const area = (bottom - top) * (right - left);
    const entry = channel * area + (this.cursor[0] - top) * (right - left) + this.cursor[1] - left;
    const row = correlationRow(factor, factor.length / stddev.length, stddev.length, entry);
    row[entry] = stddev[entry] > 0 ? 1 : 0;
    maps.forEach((content, index) => this.colour(this.panels[1 + index], content, row.subarray(index * area)));
    if (diagonal) {
      const alone = new Float32Array(area);
      alone[entry % area] = row[entry];
      this.colour(this.panels.at(-1), diagonal, alone);
    }
    for (const panel of this.panels) panel.mark([["cursor", boxOf(this.cursor)]]);

    let [together, against] = [-row[entry], 0];
    for (let i = channel * area; i < (channel + 1) * area; i++) {
      if (row[i] > STRONG) together++;
      else if (row[i] < -STRONG) against++;
    }
    this.status.textContent =
      `Row ${this.cursor[0]}, column ${this.cursor[1]} has sd ${stddev[entry].toPrecision(2)}. ` +
      `${Math.abs(together)} other pixels move with it and ${against} against it (correlation beyond ±${STRONG}).`;
  }

  colour(panel, content, correlations) {
    const { table, bounds: [top, bottom, left, right] } = this.data;
    const { pixels, width } = content;
    for (let row = top, i = 0; row < bottom; row++) {
      for (let at = 4 * (row * width + left); at < 4 * (row * width + right); at += 4, i++) {
        const shade = 3 * ((127.5 + 127 * clamp(correlations[i], -1, 1)) | 0);
        pixels[at] = table[shade];
        pixels[at + 1] = table[shade + 1];
        pixels[at + 2] = table[shade + 2];
        pixels[at + 3] = 255;
      }
    }
    paint(panel.canvas, content);
  }
}

export default component(Probe, ({ scene }) => scene);
