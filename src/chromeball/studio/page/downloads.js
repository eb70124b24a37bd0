// Files that the server makes. Each has its own row, and is offered only while what it was made from still holds.

import { call, Latest } from "./api.js";
import { byId, element } from "./elements.js";
import { complain } from "./messages.js";
import { showRender } from "./picture.js";
import { same, scene } from "./scene.js";

export class Download {
  #calls = new Latest();
  #output = element("output");
  /** `{asked, name, address}` */
  #file = null;

  /** `request` gives what would be asked for now. */
  constructor(row, route, request) {
    Object.assign(this, { route, request });
    row.append(this.#output);
  }

  /** Gives the server's answer, or null if it failed or was stopped. `share` turns its progress into 0 to 1. */
  async make(share = () => undefined) {
    this.clear();
    const signal = this.#calls.restart();
    const asked = this.request();
    const [bar, words] = [element("progress"), element("span", {}, "starting")];
    this.#output.append(bar, element("button", { onclick: () => this.clear() }, "Cancel"), words);
    const onProgress = (progress) => {
      words.textContent = progress.activity || "starting";
      if (share(progress) !== undefined) bar.value = Math.max(bar.value, share(progress));
    };
    try {
      const answer = await call(this.route, asked, { signal, onProgress });
      this.#file = { asked, name: answer.name, address: URL.createObjectURL(answer.blob) };
      this.show();
      return answer;
    } catch (error) {
      if (!signal.aborted) this.clear();
      complain(error);
      return null;
    }
  }

  get isOutOfDate() {
    return Boolean(this.#file) && !same(this.#file.asked, this.request());
  }

  show() {
    if (!this.#file) return;
    const { name, address } = this.#file;
    const link = this.isOutOfDate
      ? element("a", { title: name }, "Out of date: ", element("s", {}, name))
      : element("a", { href: address, download: name }, `↓ ${name}`);
    if (!link.isEqualNode(this.#output.firstChild)) this.#output.replaceChildren(link);
  }

  save() {
    this.#output.querySelector("a[href]")?.click();
  }

  /** Stops it, if it is being made. */
  clear() {
    this.#calls.restart();
    if (this.#file) URL.revokeObjectURL(this.#file.address);
    this.#file = null;
    this.#output.replaceChildren();
  }
}

export async function startDownloads() {
  const target = byId("target");
  const rows = {
    "get-picture": ["render", () => scene.composite],
    "get-passes": ["render", () => ({ ...scene.composite, passes: true })],
    "get-probe": ["probe", () => scene.light],
    "get-export": ["export", () => ({ light: scene.light, to: target.value })],
  };
  for (const [id, [route, request]] of Object.entries(rows)) {
    const download = new Download(byId(id), route, request);
    byId(id).querySelector("button").onclick = async () => {
      const asked = request();
      const answer = await download.make();
      if (!answer) return;
      download.save();
      if (answer.blob.type === "image/png") showRender(asked, answer.blob).catch(complain);
    };
    scene.addEventListener("start", () => download.clear());
    scene.addEventListener("change", () => download.show());
    target.addEventListener("change", () => download.show());
  }
  const targets = await call("targets", {});
  target.append(...targets.map((name) => new Option(name, name, false, name === "blender")));
}
