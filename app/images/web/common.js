// What the explorer's components share. Python puts this file before each one's own.

const ARRAYS = { uint8: Uint8ClampedArray, int16: Int16Array, int32: Int32Array, float32: Float32Array };
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const BLOCKY_SIDE = 96; // Up to this size, a picture's pixels are meant to be seen.

function unpack(bytes) {
  const end = 4 + new DataView(bytes.buffer, bytes.byteOffset).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(bytes.subarray(4, end)), (_, value) => {
    if (!value?.$array) return value;
    const start = bytes.byteOffset + end + value.offset;
    return new ARRAYS[value.$array](bytes.buffer.slice(start, start + value.bytes));
  });
}

// Streamlit calls a component again for each new `data`. A view is rebuilt only when `identity` changes,
// so that the focus, a drag or an animation outlasts a rerun. After Back or Forward it starts afresh.
function component(View, identity) {
  return ({ data: bytes, parentElement: host }) => {
    const data = unpack(bytes);
    const id = JSON.stringify([data.navigations, identity(data)]);
    if (host.view?.id !== id) {
      host.view?.close?.();
      host.view?.root.remove();
      const root = add(host, "div", { className: "explorer" });
      host.view = Object.assign(new View(root, data), { id, root });
    }
    // Returns the message's id, which comes back as `data.delivered`: see ui/messages.py.
    host.view.send = (body, holdMs) => outbox.send(data.key, body, holdMs);
    host.view.update?.(data);
  };
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

async function decoded(url) {
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  return image;
}

// A picture is raw `pixels`, or the `url` of a compressed one.
function paint(canvas, { pixels, url, width, height }) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  canvas.wanted = url;
  if (pixels) return pen.putImageData(new ImageData(pixels, width, height), 0, 0);
  if (!url) return;
  decoded(url).then((image) => {
    if (canvas.wanted !== url) return;
    pen.clearRect(0, 0, width, height);
    pen.drawImage(image, 0, 0);
  });
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const within = ([row, column], [top, bottom, left, right]) =>
  [clamp(row, top, bottom - 1), clamp(column, left, right - 1)];
const boxOf = ([row, column], [otherRow, otherColumn] = [row, column]) =>
  [Math.min(row, otherRow), Math.max(row, otherRow) + 1, Math.min(column, otherColumn), Math.max(column, otherColumn) + 1];

// A titled picture with a colour key, and marks laid over it. Pixels are counted on its `grid` of rows and
// columns, which is the prediction's and need not be the canvas's.
class Panel {
  constructor(parent, content) {
    this.node = add(parent, "figure");
    this.title = add(this.node, "figcaption");
    this.frame = add(this.node, "div", { className: "frame" });
    this.canvas = add(this.frame, "canvas", { role: "img" });
    this.marks = add(this.frame, "div");
    this.key = add(this.node, "div", { className: "key" });
    this.show(content);
  }

  show(content) {
    this.title.textContent = this.canvas.ariaLabel = content.title;
    this.node.parentNode.style.setProperty("--aspect", content.width / content.height);
    this.grid = content.grid ?? [content.height, content.width];
    this.frame.classList.toggle("photo", Math.max(content.width, content.height) > BLOCKY_SIDE);
    paint(this.canvas, content);
    this.key.replaceChildren();
    const { wheel, text, colours, low, high } = content.legend ?? {};
    if (wheel) {
      paint(add(this.key, "canvas", { title: "The hue is the direction of motion" }), wheel);
      add(this.key, "span", { textContent: text });
    } else if (colours) {
      add(this.key, "span", { textContent: low });
      add(this.key, "i").style.background = `linear-gradient(to right, ${colours})`;
      add(this.key, "span", { textContent: high });
    }
  }

  // Each mark is a class name and a box in pixels.
  mark(marks) {
    const [height, width] = this.grid;
    this.marks.replaceChildren();
    for (const [name, [top, bottom, left, right]] of marks) {
      Object.assign(add(this.marks, "b", { className: name }).style, {
        top: `${(50 * (top + bottom)) / height}%`,
        left: `${(50 * (left + right)) / width}%`,
        height: `${(100 * (bottom - top)) / height}%`,
        width: `${(100 * (right - left)) / width}%`,
      });
    }
  }

  pixelAt({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const [rows, columns] = this.grid;
    return [Math.floor(((clientY - top) / height) * rows), Math.floor(((clientX - left) / width) * columns)];
  }

  // `press` and `move` get the pixel under the pointer, and `move` also whether the pointer is down.
  takeDrags(press, move, release) {
    const { frame } = this;
    frame.classList.add("box");
    frame.onpointerdown = (event) => {
      frame.setPointerCapture(event.pointerId);
      press(this.pixelAt(event));
    };
    frame.onpointermove = (event) => move(this.pixelAt(event), frame.hasPointerCapture(event.pointerId));
    frame.onpointerup = release;
  }

  // The arrow keys call `step` with a move in pixels, and Enter or the space bar calls `press`.
  takeKeys(help, step, press) {
    Object.assign(this.frame, { tabIndex: 0, role: "application", ariaLabel: help });
    this.frame.onkeydown = (event) => {
      const stride = (event.shiftKey ? 5 : 1) * (this.keyStride ?? 1);
      if (event.key in ARROWS) step(ARROWS[event.key].map((move) => move * stride));
      else if (event.key === "Enter" || event.key === " ") press();
      else return;
      event.preventDefault();
    };
  }
}

function grid(parent, columns) {
  const node = add(parent, "div", { className: "grid" });
  node.style.setProperty("--columns", columns);
  node.style.setProperty("--narrow-columns", columns > 5 ? 4 : columns % 3 ? Math.min(columns, 2) : 3);
  return node;
}
