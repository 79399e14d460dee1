
// Thumbnails to choose from, as a radio group. A tile without a picture shows its label.

class Gallery {
  constructor(root, { tiles }) {
    const group = add(root, "div", { className: "gallery", role: "radiogroup", ariaLabel: "Image" });
    this.buttons = tiles.map(({ name, title, label, picture }, index) => {
      const button = add(group, "button", { role: "radio", title, ariaLabel: label ?? title, value: name });
      if (picture) paint(add(button, "canvas"), picture);
      else Object.assign(button, { textContent: label, className: "wide" });
      button.onclick = () => {
        this.check(name);
        this.send(name);
      };
      button.onkeydown = (event) => {
        if (!(event.key in ARROWS)) return;
        event.preventDefault();
        const [down, right] = ARROWS[event.key];
        const next = this.buttons.at((index + down + right) % tiles.length);
        next.focus();
        next.click();
      };
      return button;
    });
  }

  update({ chosen }) {
    this.check(chosen);
  }

  check(name) {
    for (const button of this.buttons) {
      button.ariaChecked = String(button.value === name);
      button.tabIndex = button.value === name ? 0 : -1;
    }
  }
}

export default component(Gallery, ({ tiles }) => tiles.map(({ name }) => name));
