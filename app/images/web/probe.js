
// One row of the correlation matrix, redrawn under the pointer. `factor` holds the rows of
// lrd.exploring.correlation_factor as 16-bit fractions, for the `cells` of a lattice (lrd.screen.thinned).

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
  constructor(root, { picture, blank, maps, diagonal, help, cells, stride, large }) {
    const titles = [...maps, ...(diagonal ? [diagonal] : [])];
    const parent = grid(root, large ? 4 : 1 + titles.length);
    parent.classList.toggle("featured", large);
    const contents = [picture, ...titles.map((title) => ({ ...blank, title }))];
    this.panels = contents.map((content) => new Panel(parent, content));
    this.places = new Map(Array.from(cells, (cell, place) => [cell, place]));
    for (const panel of this.panels) {
      panel.frame.classList.add("box");
      panel.frame.onpointerdown = panel.frame.onpointermove = (event) => this.moveTo(panel.pixelAt(event));
      panel.frame.onpointerup = () => this.pin();
      panel.frame.onpointerleave = () => this.moveTo(this.pinned);
    }
    const step = (move) => this.moveTo(this.cursor.map((at, axis) => at + move[axis]));
    this.panels[0].keyStride = stride;
    this.panels[0].takeKeys(help, step, () => this.pin());
    this.status = add(root, "p", { className: "readout", role: "status" });
  }

  update(data) {
    this.data = data;
    // Once the visitor has kept a pixel, the page's can only be that one or an earlier one.
    if (!this.isTouched && `${data.pixel}` !== `${this.pinned}`) this.cursor = this.pinned = this.onLattice(data.pixel);
    for (const panel of this.panels.slice(1)) panel.show({ ...data.blank, title: panel.title.textContent });
    this.draw();
  }

  pin() {
    if (this.placeOf(this.cursor) === undefined) return;
    this.pinned = this.cursor;
    this.isTouched = true;
    this.send(this.pinned.join("_"));
  }

  onLattice(pixel) {
    return within(pixel, this.data.bounds).map((at) => at - (at % this.data.stride));
  }

  placeOf([row, column]) {
    const { stride, blank } = this.data;
    return this.places.get((row / stride) * blank.width + column / stride);
  }

  moveTo(pixel) {
    const cursor = this.onLattice(pixel);
    if (`${cursor}` === `${this.cursor}`) return;
    this.cursor = cursor;
    this.draw();
  }

  draw() {
    const { factor, stddev, channel, maps, diagonal, cells, stride } = this.data;
    for (const panel of this.panels) panel.mark([["cursor", boxOf(this.cursor)]]);
    const [place, area] = [this.placeOf(this.cursor), cells.length];
    if (place === undefined) {
      this.status.textContent = "The model has seen this pixel. Point at one that was hidden from it.";
      return;
    }
    const entry = channel * area + place;
    const row = correlationRow(factor, factor.length / stddev.length, stddev.length, entry);
    row[entry] = stddev[entry] > 0 ? 1 : 0;
    maps.forEach((_, index) => this.colour(this.panels[1 + index], row.subarray(index * area)));
    if (diagonal) {
      const alone = new Float32Array(area);
      alone[place] = row[entry];
      this.colour(this.panels.at(-1), alone);
    }

    let [together, against] = [-row[entry], 0];
    for (let i = channel * area; i < (channel + 1) * area; i++) {
      if (row[i] > STRONG) together++;
      else if (row[i] < -STRONG) against++;
    }
    const counted = (count) => (stride > 1 ? `${Math.round((100 * count) / area)}% of the` : `${count} other`);
    this.status.textContent =
      `Row ${this.cursor[0]}, column ${this.cursor[1]} has sd ${stddev[entry].toPrecision(2)}. ` +
      `${counted(Math.abs(together))} pixels move with it, and ${counted(against)} pixels against it ` +
      `(correlation beyond ±${STRONG}).`;
  }

  colour(panel, correlations) {
    const { table, cells, blank } = this.data;
    const { pixels } = blank;
    for (let i = 0; i < cells.length; i++) {
      const [at, shade] = [4 * cells[i], 3 * ((127.5 + 127 * clamp(correlations[i], -1, 1)) | 0)];
      pixels[at] = table[shade];
      pixels[at + 1] = table[shade + 1];
      pixels[at + 2] = table[shade + 2];
      pixels[at + 3] = 255;
    }
    paint(panel.canvas, blank);
  }
}

export default component(Probe, ({ scene }) => scene);
