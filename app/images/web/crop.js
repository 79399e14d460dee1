
// A square to drag over an uploaded picture. It sends the x, y and size of lrd's crop_square.

class Crop {
  constructor(root, { picture, crop, guides }) {
    const panel = (this.panel = new Panel(grid(root, 1), picture));
    [this.x, this.y, this.size] = crop ?? [0.5, 0.5, 1];
    this.guides = guides;
    const { width, height } = panel.canvas;
    const follow = ([row, column]) => this.moveTo(column / width - this.grip[0], row / height - this.grip[1]);
    // The square is held where it was grabbed. A press outside brings its centre there.
    const grab = ([row, column]) => {
      const [across, down] = [column - this.x * width, row - this.y * height];
      const inside = Math.max(Math.abs(across), Math.abs(down)) <= (this.size * Math.min(width, height)) / 2;
      this.grip = inside ? [across / width, down / height] : [0, 0];
      follow([row, column]);
    };
    panel.takeDrags(grab, (pixel, isDown) => isDown && follow(pixel), () => this.commit());
    const step = ([down, right]) => {
      this.moveTo(this.x + right / 50, this.y + down / 50);
      this.commit();
    };
    panel.takeKeys("Crop. The arrow keys move the square.", step, () => this.commit());

    const row = add(root, "label", { className: "row", textContent: "Size" });
    const slider = add(row, "input", { type: "range", min: 0.05, max: 1, step: 0.01, value: this.size });
    slider.title = "The side of the square that is kept";
    slider.oninput = () => {
      this.size = slider.valueAsNumber;
      this.moveTo(this.x, this.y);
    };
    slider.onchange = () => this.commit();
    if (crop) this.moveTo(this.x, this.y);
  }

  commit() {
    this.send([this.x, this.y, this.size]);
  }

  moveTo(x, y) {
    const { width, height } = this.panel.canvas;
    const side = this.size * Math.min(width, height);
    const left = clamp(x * width - side / 2, 0, width - side);
    const top = clamp(y * height - side / 2, 0, height - side);
    [this.x, this.y] = [(left + side / 2) / width, (top + side / 2) / height];
    const guides = this.guides.map(([across, down]) => ["cursor", boxOf([top + down * side, left + across * side])]);
    this.panel.mark([["region crop", [top, top + side, left, left + side]], ...guides]);
  }
}

export default component(Crop, ({ upload }) => upload);
