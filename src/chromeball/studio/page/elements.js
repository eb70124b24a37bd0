// The page's two controls of its own, and helpers for building others.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}

/** Calls `move` with each pointer event of the drag that `down` starts, and `end` when it is over. */
export function followDrag(surface, down, move, end) {
  const dragging = new AbortController();
  const options = { signal: dragging.signal };
  surface.setPointerCapture(down.pointerId);
  surface.addEventListener("pointermove", move, options);
  const finish = () => {
    dragging.abort();
    end();
  };
  surface.addEventListener("pointerup", finish, options);
  surface.addEventListener("pointercancel", finish, options);
}

const SLIDER_STEPS = 720;

/** A slider beside a number. It sends "slide" while it moves, "settle" at rest, and "revert" on a double click. */
class NumberSlider extends HTMLElement {
  connectedCallback() {
    const label = this.getAttribute("label");
    const scale = this.hasAttribute("logarithmic") ? Math.log : Number;
    const unscale = this.hasAttribute("logarithmic") ? Math.exp : Number;
    const [low, high] = ["min", "max"].map((name) => scale(this.getAttribute(name)));
    this.positionOf = (value) => (SLIDER_STEPS * (scale(value) - low)) / (high - low);
    this.range = element("input", { type: "range", max: SLIDER_STEPS, ariaLabel: `${label} slider`, tabIndex: -1 });
    this.number = element("input", { type: "number", step: "any", ariaLabel: label });
    const caption = element("span", { title: "Double-click to take this back" }, label);
    this.append(caption, this.range, this.number, element("small", {}, this.getAttribute("unit") ?? ""));
    this.value = Number(this.getAttribute("value"));

    this.range.oninput = () => {
      this.value = this.rounded(unscale(low + ((high - low) * this.range.value) / SLIDER_STEPS));
      this.send("slide");
    };
    this.range.onchange = this.range.onpointerup = () => this.send("settle");
    this.number.oninput = () => (this.isTyping = true);
    this.number.onblur = () => (this.isTyping = false);
    this.number.onchange = () => {
      this.isTyping = false;
      if (!Number.isFinite(this.number.valueAsNumber)) return void (this.value = this.current);
      this.value = this.number.valueAsNumber;
      this.send("slide");
      this.send("settle");
    };
    caption.ondblclick = this.range.ondblclick = () => this.send("revert");
  }

  get value() {
    return this.current;
  }

  /** Null leaves it blank. */
  set value(value) {
    this.current = value;
    this.range.value = value === null ? 0 : this.positionOf(value);
    if (!this.isTyping) this.number.value = value === null ? "" : this.rounded(value);
  }

  rounded(value) {
    const factor = 10 ** Number(this.getAttribute("digits"));
    return Number((Math.round(value * factor) / factor).toPrecision(10));
  }

  send(name) {
    this.dispatchEvent(new Event(name, { bubbles: true }));
  }
}

/** A box that takes files by a click or a drop, filled or not. Set `onfiles`, and `onremove` if it is removable. */
class FileSlot extends HTMLElement {
  connectedCallback() {
    this.input = element("input", { type: "file", hidden: true, multiple: this.hasAttribute("multiple") });
    this.button = element("button", { type: "button", onclick: () => this.input.click() });
    this.remover = element("button", { type: "button", ariaLabel: "Remove", onclick: () => this.onremove() }, "×");
    this.append(this.input, this.button, this.remover);
    this.input.onchange = () => {
      const files = [...this.input.files];
      this.input.value = ""; // so that the same file can be chosen again
      if (files.length) this.onfiles(files);
    };
    this.show(null);
  }

  show(fileName) {
    this.button.textContent = fileName ?? this.getAttribute("prompt");
    this.button.title = this.getAttribute("prompt");
    this.classList.toggle("filled", Boolean(fileName));
    this.remover.hidden = !(fileName && this.hasAttribute("removable"));
  }
}

customElements.define("number-slider", NumberSlider);
customElements.define("file-slot", FileSlot);
