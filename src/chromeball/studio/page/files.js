// Files that are dropped, pasted or chosen. One that cannot be read leaves the work so far as it was.

import { call, Latest, upload } from "./api.js";
import { byId } from "./elements.js";
import { allowAllWarnings, complain, warn, whileShowing } from "./messages.js";
import { scene } from "./scene.js";

const MESH = /\.(glb|gltf|obj|ply|stl)$/i;
const CLIP_NOTE =
  "this is one frame of the clip; exports for blender, usd and json carry the camera's turning, but not its travel";

/** Has a slot call `use` with `{ticket, name}` and a signal that a newer file, or a removal, aborts. */
export function takeFiles(slot, use, remove) {
  const calls = new Latest();
  slot.onremove = () => {
    calls.restart();
    remove();
  };
  slot.onfiles = (files) => {
    const signal = calls.restart();
    const taken = slot.hasAttribute("multiple") ? files : files.slice(0, 1);
    allowAllWarnings();
    const work = async (reword) => use(await upload(taken, signal), signal, reword);
    whileShowing(`reading ${taken[0].name}`, work).catch(complain);
  };
}

export function startFiles() {
  takeFiles(byId("photo"), usePhoto);
  takeFiles(byId("mesh"), useMesh);
  const useHoldout = (holdout) => scene.settleObject({ holdout });
  takeFiles(byId("holdout"), useHoldout, () => useHoldout(null));
  for (const button of document.querySelectorAll("[data-opens]")) {
    button.onclick = () => byId(button.dataset.opens).input.click();
  }

  const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    event.preventDefault(); // or the browser would leave the page for what is dropped
    document.body.classList.toggle("dropping", carriesFiles(event));
  });
  addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    document.body.classList.remove("dropping");
    receive([...event.dataTransfer.files], event.target.closest?.("file-slot"));
  });
  addEventListener("paste", (event) => receive([...event.clipboardData.files]));
}

/** A mesh is the object wherever it lands. Another file fills the box under it, or is the large picture. */
function receive(files, slot) {
  if (!files.length) return;
  if (files.some((file) => MESH.test(file.name))) return byId("mesh").onfiles(files);
  const main = byId(document.body.dataset.mode === "insert" ? "photo" : "subject");
  (slot && slot.id !== "mesh" ? slot : main).onfiles(files);
}

const estimates = new Latest();

/** A photo shows at once. Which frame of a clip to show is known only with its light. */
async function usePhoto(file, signal, reword) {
  const words = file.isClip ? "following the clip" : "estimating the light";
  const onProgress = ({ activity }) => reword(activity || words);
  const estimate = (until) => {
    reword(words);
    return call("estimate", { file: file.ticket }, { signal: until, onProgress });
  };
  const ofClip = file.isClip ? await estimate(signal) : null;

  const ticket = ofClip?.photo ?? file.ticket;
  const { blob, facts } = await call("picture", { file: ticket }, { signal });
  const picture = await createImageBitmap(blob);
  signal.throwIfAborted();
  const untilNextPhoto = estimates.restart();
  scene.start({ ticket, name: file.name, size: facts.size, picture });
  scene.setEstimate((ofClip ?? (await estimate(untilNextPhoto))).probe);
  if (file.isClip) warn(CLIP_NOTE);
}

async function useMesh(mesh, signal) {
  await call("sketch/object", { kind: "mesh", mesh: mesh.ticket }, { signal }); // refuses a damaged one
  scene.settleObject({ kind: "mesh", mesh, up: "y", size: null, spin: 0 });
}
