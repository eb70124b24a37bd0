// The server's quick descriptions of the light and of the object, kept up to date with the scene.

import { call, Latest, unpack } from "./api.js";
import { direction, Lens } from "./geometry.js";
import { complain } from "./messages.js";
import { same, scene } from "./scene.js";

class Sketches extends EventTarget {
  /** The newest that has arrived, with the request that it answers as `asked`. */
  #light = null;
  #failure = null;
  #isAsking = false;
  #thing = null;
  #objectCalls = new Latest();
  object = null;

  constructor() {
    super();
    scene.addEventListener("start", () => (this.#light = this.#failure = null));
    scene.addEventListener("change", () => this.#askForLight());
    scene.addEventListener("change", () => this.#askForObject());
  }

  get isCurrent() {
    return Boolean(this.#light) && same(this.#light.asked, scene.light);
  }

  /** The light to draw now. Where the scene is ahead of the server's last answer, its own numbers stand in. */
  get light() {
    if (!this.#light) return null;
    const { key, asked, ...rest } = this.#light;
    const gain = (name) => (scene.edits[name] ?? 1) / (asked.edits[name] ?? 1);
    const bearing = scene.edits.key ?? key?.bearing;
    return {
      ...rest,
      fillGain: gain("fill") * gain("strength"),
      key: bearing && {
        bearing,
        towards: direction(...bearing),
        size: scene.edits.key_size ?? key?.size ?? 1,
        kelvin: key?.kelvin,
        irradiance: (key?.irradiance ?? [0, 0, 0]).map((each) => each * gain("key_strength") * gain("strength")),
      },
    };
  }

  /** One call at a time: a drag that outruns the server skips the states in between. */
  async #askForLight() {
    const asked = scene.light;
    if (this.#isAsking || !asked || this.isCurrent) return;
    if (same(this.#failure?.asked, asked)) return this.#reportFailure();
    this.#isAsking = true;
    try {
      const sketch = await call("sketch/light", asked);
      if (asked.probe === scene.probe) {
        const lens = new Lens(sketch.camera, scene.photo.size);
        this.#light = { ...sketch, asked, lens, fill: unpack(sketch.fill), irradiance: unpack(sketch.irradiance) };
        this.dispatchEvent(new Event("change"));
      }
    } catch (error) {
      this.#failure = { asked, error };
    }
    this.#isAsking = false;
    this.#askForLight();
  }

  /** A drag may pass through the impossible. Only one that ends there is taken back. */
  #reportFailure() {
    if (!scene.isSettled) return;
    complain(this.#failure.error);
    this.#failure = null;
    scene.reject();
  }

  async #askForObject() {
    if (same(this.#thing, scene.thing)) return;
    this.#thing = scene.thing;
    this.object = null;
    try {
      const sketch = await call("sketch/object", this.#thing, { signal: this.#objectCalls.restart() });
      const mesh = sketch.balls ? {} : { corners: unpack(sketch.corners), colours: unpack(sketch.colours) };
      this.object = { ...sketch, ...mesh };
      this.dispatchEvent(new Event("change"));
    } catch (error) {
      complain(error);
    }
  }
}

export const sketches = new Sketches();

/** Calls `listener` whenever the scene or a sketch has changed. */
export function onAnyChange(listener) {
  scene.addEventListener("change", listener);
  sketches.addEventListener("change", listener);
}

/** The key light's direction is set in one way at a time. A marked light keeps the size that the mark gave it. */
export function aimKey(bearing) {
  const wasMarked = scene.edits.shadow || scene.edits.key_at;
  const key_size = wasMarked ? sketches.light.key?.size : scene.edits.key_size;
  const key = bearing.map((degrees) => Math.round(degrees * 10) / 10);
  scene.edit({ key, key_size, shadow: undefined, key_at: undefined });
}
