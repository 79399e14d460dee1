
// The mean plus a mix of directions: lrd.exploring.walk, drawn as by lrd.screen.Screen. views/walk.py
// sends what it needs.

const signed = (value, digits) => `${value > 0 ? "+" : "−"}${Math.abs(value).toFixed(digits)}`;

// A (channels, height, width) image of numbers, from raw `values` or from a picture that spans `low` to `high`.
async function field({ values, url, low, high, channels, height, width }) {
  if (!values) {
    const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    pen.drawImage(await decoded(url), 0, 0);
    const [{ data }, count, unit] = [pen.getImageData(0, 0, width, height), width * height, (high - low) / 255];
    values = new Float32Array(channels * count);
    for (let c = 0; c < channels; c++) {
      for (let i = 0; i < count; i++) values[c * count + i] = low + unit * data[4 * i + c];
    }
  }
  return { values, channels, height, width };
}

// For each of `count` new positions along an axis of `length`: the two old ones around it, and the second's weight.
function neighbours(length, count) {
  const at = Float32Array.from({ length: count }, (_, i) => clamp(((i + 0.5) * length) / count - 0.5, 0, length - 1));
  const first = Int32Array.from(at);
  return { first, second: first.map((i) => Math.min(i + 1, length - 1)), weight: at.map((x, i) => x - first[i]) };
}

function resample({ values, channels, height, width }, newHeight, newWidth) {
  if (height === newHeight && width === newWidth) return values;
  const [down, { first, second, weight }] = [neighbours(height, newHeight), neighbours(width, newWidth)];
  const [result, line] = [new Float32Array(channels * newHeight * newWidth), new Float32Array(width)];
  for (let c = 0, at = 0; c < channels; c++) {
    for (let row = 0; row < newHeight; row++) {
      const [above, below] = [(c * height + down.first[row]) * width, (c * height + down.second[row]) * width];
      const share = down.weight[row];
      for (let i = 0; i < width; i++) line[i] = values[above + i] + share * (values[below + i] - values[above + i]);
      for (let i = 0; i < newWidth; i++) result[at++] = line[first[i]] + weight[i] * (line[second[i]] - line[first[i]]);
    }
  }
  return result;
}

function flowColour(u, v, wheel, limit, pixels, at) {
  const last = wheel.length / 3 - 1;
  const turn = ((Math.atan2(v, u) / (2 * Math.PI) + 1) % 1) * last;
  const below = Math.min(Math.floor(turn), last - 1);
  const strength = Math.min(Math.sqrt(u * u + v * v) / limit, 1);
  for (let c = 0; c < 3; c++) {
    const from = wheel[3 * below + c];
    pixels[at + c] = 255 * (1 - strength * (1 - from - (wheel[3 * below + 3 + c] - from) * (turn - below)));
  }
}

function tableColour(share, table, pixels, at) {
  const row = Math.round(clamp(share, 0, 1) * (table.length / 3 - 1));
  for (let c = 0; c < 3; c++) pixels[at + c] = table[3 * row + c];
}

// As lrd.rendering.mask_over: the picture, tinted where the logit is positive, and outlined.
function maskColour(logits, i, { values, width }, { colour, tint }, pixels) {
  const column = i % width;
  const sideways = (column > 0 && logits[i - 1] <= 0) || (column < width - 1 && logits[i + 1] <= 0);
  const share = logits[i] <= 0 ? 0 : sideways || logits[i - width] <= 0 || logits[i + width] <= 0 ? 1 : tint;
  for (let c = 0; c < 3; c++) pixels[4 * i + c] = 255 * (values[c * logits.length + i] * (1 - share) + colour[c] * share);
}

class Mixer {
  static async of({ mean, steps, predicted, under, gaps, ...colours }) {
    const fields = await Promise.all([mean, predicted, under, gaps, ...steps].map((each) => each && field(each)));
    const parts = { mean: fields[0], predicted: fields[1], under: fields[2], gaps: fields[3], steps: fields.slice(4) };
    return Object.assign(new Mixer(), parts, colours);
  }

  // The same at a smaller width, for thumbnails.
  narrowed(width) {
    if (width >= this.mean.width) return this;
    const height = Math.ceil((this.mean.height * width) / this.mean.width);
    const smaller = (whole) => whole && { ...whole, height, width, values: resample(whole, height, width) };
    const parts = ["mean", "predicted", "under", "gaps"].map((name) => [name, smaller(this[name])]);
    return Object.assign(new Mixer(), this, Object.fromEntries(parts));
  }

  departure(distances) {
    const values = new Float32Array(this.steps[0].values.length);
    distances.forEach((distance, index) => {
      const step = this.steps[index].values;
      for (let i = 0; distance && i < values.length; i++) values[i] += distance * step[i];
    });
    return resample({ ...this.steps[0], values }, this.mean.height, this.mean.width);
  }

  draw(canvas, distances) {
    const { values: mean, channels, height, width } = this.mean;
    const { low, high, wheel, table, gaps } = this;
    const [values, count, share] = [this.departure(distances), width * height, this.predicted?.values];
    for (let start = 0; start < values.length; start += count) {
      for (let i = 0, at = start; i < count; i++, at++) values[at] = mean[at] + (share ? share[i] : 1) * values[at];
    }
    const pixels = new Uint8ClampedArray(4 * count).fill(255);
    const [stride, gain] = [channels === 1 ? 0 : count, 255 / (high - low)];
    for (let i = 0; i < count; i++) {
      if (this.under) maskColour(values, i, this.under, this.mask, pixels);
      else if (gaps?.values[i] > 0.5) pixels.fill(255 * this.gapColour, 4 * i, 4 * i + 3);
      else if (table) tableColour((values[i] - low) / (high - low), table, pixels, 4 * i);
      else if (wheel) flowColour(values[i], values[count + i], wheel, high, pixels, 4 * i);
      else for (let c = 0; c < 3; c++) pixels[4 * i + c] = (values[c * stride + i] - low) * gain;
    }
    paint(canvas, { pixels, width, height });
  }
}
