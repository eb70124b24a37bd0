// All that the user has chosen for one photo, with its undo history. Everything else on the page follows from it.

const PLACEMENT = { at: null, size: null, spin: 0, plane: false, holdout: null };

class Scene extends EventTarget {
  /** `{ticket, name, size, picture}`, where `size` is the full photo's and `picture` a small bitmap. */
  photo = null;
  /** The ticket of the photo's estimate. */
  probe = null;
  /** The keywords of `chromeball.edit`, applied to the estimate as one edit. */
  edits = {};
  /** `mesh` and `holdout` are `{ticket, name}`. Where `at` or `size` is null, the library chooses. */
  object = { kind: "balls", mesh: null, up: "y", ...PLACEMENT };
  #history = [];
  #position = 0;

  /** Nothing of the photo before survives, but for which object is shown. */
  start(photo) {
    Object.assign(this, { photo, probe: null, edits: {}, object: { ...this.object, ...PLACEMENT } });
    this.#history = [this.#choices];
    this.#position = 0;
    this.dispatchEvent(new Event("start"));
    this.#announce();
  }

  setEstimate(ticket) {
    this.probe = ticket;
    this.#announce();
  }

  /** An edit that is given as undefined is taken back. Call `settle` when the gesture is over. */
  edit(changes) {
    const entries = Object.entries({ ...this.edits, ...changes }).filter(([, value]) => value !== undefined);
    this.edits = Object.fromEntries(entries.sort(([first], [second]) => first.localeCompare(second)));
    this.#announce();
  }

  /** Takes back the named edits, as one step to undo. */
  takeBack(names) {
    this.edit(without(names));
    this.settle();
  }

  changeObject(changes) {
    this.object = { ...this.object, ...changes };
    this.#announce();
  }

  /** `changeObject` as one step to undo. */
  settleObject(changes) {
    this.changeObject(changes);
    this.settle();
  }

  /** Keeps the place and size that the library chose, with no step to undo. */
  adopt({ at, size }) {
    const wasSettled = this.isSettled;
    this.object = { ...this.object, at: this.object.at ?? at, size: this.object.size ?? size };
    if (wasSettled) this.#history[this.#position] = this.#choices;
    this.#announce();
  }

  /** Makes all the changes since the last call one step to undo. */
  settle() {
    if (this.isSettled) return;
    this.#history.splice(++this.#position, Infinity, this.#choices);
    this.#announce();
  }

  undo() {
    if (this.canUndo) this.#goTo(this.#position - 1);
  }

  redo() {
    if (this.canRedo) this.#goTo(this.#position + 1);
  }

  /** Takes back a step that proved impossible, for good. */
  reject() {
    if (!this.canUndo) return;
    this.#history.length = this.#position;
    this.#goTo(this.#position - 1);
  }

  get isSettled() {
    return !this.photo || this.#choices === this.#history[this.#position];
  }

  get canUndo() {
    return this.#position > 0;
  }

  get canRedo() {
    return this.#position < this.#history.length - 1;
  }

  /** As the server takes it. */
  get light() {
    return this.probe && { photo: this.photo.ticket, probe: this.probe, edits: this.edits };
  }

  get thing() {
    const { kind, mesh, up } = this.object;
    return kind === "mesh" ? { kind, mesh: mesh.ticket, up } : { kind };
  }

  get composite() {
    const { at, size, spin, plane, holdout } = this.object;
    const object = { ...this.thing, at, size, spin, plane, holdout: holdout?.ticket };
    return this.probe && { light: this.light, object };
  }

  get #choices() {
    return JSON.stringify({ edits: this.edits, object: this.object });
  }

  #goTo(position) {
    this.#position = position;
    Object.assign(this, JSON.parse(this.#history[position]));
    this.#announce();
  }

  #announce() {
    this.dispatchEvent(new Event("change"));
  }
}

export const scene = new Scene();

/** The changes with which `scene.edit` takes back the named edits. */
export const without = (names) => Object.fromEntries(names.map((name) => [name, undefined]));

export const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
