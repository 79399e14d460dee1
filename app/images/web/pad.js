
// A pad to draw a digit on. Each finished stroke sends the drawing as a PNG. It opens on the `strokes` that
// gave the present digit, or on the digit's own `picture` if that came from a link.

const SIDE = 224;
const PEN = 18;
const KEY_STEP = 8;

class Pad {
  constructor(root, { picture, strokes }) {
    const pixels = new Uint8ClampedArray(4 * SIDE * SIDE);
    const panel = new Panel(grid(root, 1), { title: "Draw a whole digit", pixels, width: SIDE, height: SIDE });
    const { frame, canvas } = (this.panel = panel);
    this.pen = canvas.getContext("2d");
    Object.assign(this.pen, { lineWidth: PEN, lineCap: "round", strokeStyle: "#fff", fillStyle: "#000" });
    this.wipe();
    const earlier = strokes ? `data:image/png;base64,${strokes}` : picture?.url;
    if (earlier) decoded(earlier).then((image) => this.pen.drawImage(image, 0, 0, SIDE, SIDE));
    this.at = [SIDE / 4, SIDE / 2];
    panel.takeDrags((pixel) => this.lower(pixel), (pixel) => this.down && this.moveTo(pixel), () => this.down && this.lift());
    const step = (move) => {
      this.moveTo(within(this.at.map((at, axis) => at + KEY_STEP * move[axis]), [0, SIDE, 0, SIDE]));
      panel.mark([["cursor", boxOf(this.at)]]);
    };
    const help = "Drawing pad. The arrow keys move the pen, and Enter lowers or lifts it.";
    panel.takeKeys(help, step, () => (this.down ? this.lift() : this.lower()));
    frame.title = help;
    add(root, "button", { textContent: "Clear", title: "Wipe the pad", className: "wide" }).onclick = () => {
      this.wipe();
      this.send("");
    };
  }

  wipe() {
    this.pen.fillRect(0, 0, SIDE, SIDE);
  }

  lower(pixel = this.at) {
    this.at = pixel;
    this.down = true;
    this.moveTo(pixel);
  }

  lift() {
    this.down = false;
    this.send(this.panel.canvas.toDataURL().split(",")[1]);
  }

  moveTo([row, column]) {
    if (this.down) {
      this.pen.beginPath();
      this.pen.moveTo(this.at[1], this.at[0]);
      this.pen.lineTo(column + 0.01, row);
      this.pen.stroke();
    }
    this.at = [row, column];
  }
}

export default component(Pad, () => "pad");
