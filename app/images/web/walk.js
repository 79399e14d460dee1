
// The mean plus a mix of directions, redrawn as a slider moves.

const PERIOD_MS = 4000;

class Walk {
  constructor(root, { picture, directions, large }) {
    root.classList.add("walk");
    const stage = add(root, "div");
    this.panel = new Panel(stage, picture);
    const reset = { textContent: "Back to the mean", title: "Set every slider to zero", className: "wide" };
    add(stage, "button", reset).onclick = () => {
      this.play(null);
      this.set([]);
      this.commit();
    };
    root.classList.toggle("large", large);
    const parent = grid(root, 5);
    this.cards = directions.map((content, index) => this.card(parent, content, index));
  }

  card(parent, content, index) {
    const panel = new Panel(parent, content);
    const row = add(panel.node, "div", { className: "row" });
    const name = `direction ${index + 1}`;
    const button = add(row, "button", { className: "play", ariaLabel: `Play ${name}`, ariaPressed: "false" });
    button.title = `Swing along ${name}, or stop`;
    const slider = add(row, "input", { type: "range", min: -3, max: 3, step: 0.1, value: 0 });
    slider.ariaLabel = slider.title = `Standard deviations along ${name}`;
    button.onclick = panel.frame.onclick = () => {
      this.play(this.playing === index ? null : index);
      if (this.playing === null) this.commit();
    };
    slider.oninput = () => {
      if (this.playing === index) this.play(null);
      this.distances[index] = slider.valueAsNumber;
      this.isTouched = true;
      this.draw();
    };
    slider.onchange = () => this.commit();
    return { panel, button, slider };
  }

  update(data) {
    this.data = data;
    this.mixing ??= Mixer.of(data.mix).then((mixer) => {
      this.mixer = mixer;
      this.draw();
    });
    data.directions.forEach((content, index) => this.cards[index].panel.show(content));
    this.set(this.isTouched ? this.distances : data.distances); // The page's may be from before the last move.
  }

  set(distances) {
    this.distances = this.cards.map(({ slider }, index) => (slider.value = distances[index] ?? 0));
    this.draw();
  }

  commit() {
    this.set(this.cards.map(({ slider }) => slider.valueAsNumber));
    this.isTouched = true;
    clearTimeout(this.timer);
    const used = this.distances.slice(0, this.distances.findLastIndex(Boolean) + 1);
    this.timer = setTimeout(() => this.send(used.join("_")), 250); // a held arrow key commits at every step
  }

  play(index) {
    this.playing = index;
    this.cards.forEach(({ button }, other) => (button.ariaPressed = String(other === index)));
    cancelAnimationFrame(this.animation);
    if (index === null) return;
    const [began, phase] = [performance.now(), Math.asin(this.distances[index] / 3)];
    const frame = () => {
      this.isTouched = true;
      this.set(this.distances.with(index, 3 * Math.sin(phase + (2 * Math.PI * (performance.now() - began)) / PERIOD_MS)));
      if (this.root.isConnected) this.animation = requestAnimationFrame(frame);
    };
    frame();
  }

  draw() {
    this.distances.forEach((distance, index) => {
      const moved = distance ? `${index + 1}: ${signed(distance, 1)} sd` : this.data.directions[index].title;
      this.cards[index].panel.title.textContent = moved;
    });
    this.mixer?.draw(this.panel.canvas, this.distances);
  }
}

export default component(Walk, ({ scene }) => scene);
