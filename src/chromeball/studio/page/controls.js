// The sliders and buttons of the light, the camera and the object. Each shows the scene, and changes it.

import { byId } from "./elements.js";
import { scene } from "./scene.js";
import { aimKey, onAnyChange, sketches } from "./sketches.js";

const wrapped = (degrees) => ((degrees + 540) % 360) - 180;
const keyBearing = () => sketches.light?.key?.bearing ?? [0, 45];

/** For each slider: `get` and `set` its value, and name the `edits` that a double click takes back. */
const SLIDERS = {
  azimuth: bearingSlider(0),
  elevation: bearingSlider(1),
  key_size: editSlider("key_size", ({ key }) => key?.size),
  key_kelvin: editSlider("key_kelvin", ({ key }) => key?.kelvin),
  key_strength: stopsSlider("key_strength"),
  fill: stopsSlider("fill"),
  strength: stopsSlider("strength"),
  turn: { ...editSlider("turn", () => 0), set: turnAll },
  fov: editSlider("fov", ({ camera }) => camera.fov),
  pitch: tiltSlider("pitch"),
  roll: tiltSlider("roll"),
  camera_height: editSlider("camera_height", ({ camera }) => camera.height),
  size: objectSlider("size", null),
  spin: objectSlider("spin", 0),
};

function editSlider(name, estimated) {
  return {
    get: () => scene.edits[name] ?? (sketches.light && estimated(sketches.light)),
    set: (value) => scene.edit({ [name]: value }),
    edits: [name],
  };
}

function stopsSlider(name) {
  return {
    get: () => Math.log2(scene.edits[name] ?? 1),
    set: (stops) => scene.edit({ [name]: stops ? 2 ** stops : undefined }),
    edits: [name],
  };
}

function bearingSlider(index) {
  return {
    get: () => sketches.light?.key?.bearing[index],
    set: (degrees) => aimKey(keyBearing().with(index, degrees)),
    edits: ["key", "key_at", "shadow"],
  };
}

/** Moving one of the two gives up a marked horizon, and keeps what it found for the other. */
function tiltSlider(name) {
  const set = (degrees) => {
    const { pitch, roll } = sketches.light.camera;
    scene.edit({ ...(scene.edits.horizon && { pitch, roll, horizon: undefined }), [name]: degrees });
  };
  return { ...editSlider(name, ({ camera }) => camera[name]), set, edits: [name, "horizon"] };
}

function objectSlider(name, initial) {
  return {
    get: () => scene.object[name],
    set: (value) => scene.changeObject({ [name]: value }),
    revert: () => scene.settleObject({ [name]: initial }),
    edits: [],
  };
}

/** A key light that was dragged has a direction of its own, which must turn with the rest. */
function turnAll(degrees) {
  const { key, turn = 0 } = scene.edits;
  scene.edit({ turn: degrees || undefined, key: key && [wrapped(key[0] + degrees - turn), key[1]] });
}

export function startControls() {
  for (const [id, { set, edits, revert = () => scene.takeBack(edits) }] of Object.entries(SLIDERS)) {
    const slider = byId(id);
    slider.addEventListener("slide", () => set(slider.value));
    slider.addEventListener("settle", () => scene.settle());
    slider.addEventListener("revert", revert);
  }
  byId("kind").onchange = ({ target }) => {
    const keepsSize = target.value !== "mesh" && scene.object.kind !== "mesh";
    scene.settleObject({ kind: target.value, size: keepsSize ? scene.object.size : null });
  };
  byId("z-up").onchange = ({ target }) => scene.settleObject({ up: target.checked ? "z" : "y" });
  byId("plane").onchange = ({ target }) => scene.settleObject({ plane: target.checked });
  byId("undo").onclick = () => scene.undo();
  byId("redo").onclick = () => scene.redo();
  byId("reset").onclick = () => scene.takeBack(Object.keys(scene.edits));
  addEventListener("keydown", undoByKey);
  onAnyChange(show);
  show();
}

function undoByKey(event) {
  const key = event.key.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key) || event.target.closest("form")) return;
  event.preventDefault();
  if (event.shiftKey || key === "y") scene.redo();
  else scene.undo();
}

function show() {
  for (const [id, { get, edits }] of Object.entries(SLIDERS)) {
    byId(id).value = get() ?? null;
    byId(id).classList.toggle("changed", edits.some((name) => name in scene.edits));
  }
  for (const fieldset of document.querySelectorAll(".needs-light")) fieldset.disabled = !sketches.light;
  const { kind, mesh, up, plane, holdout, at, size } = scene.object;
  byId("kind").querySelector(`[value=${kind}]`).checked = true;
  byId("kind").querySelector("[value=mesh]").disabled = !mesh;
  Object.assign(byId("z-up"), { checked: up === "z", disabled: kind !== "mesh" });
  for (const row of ["get-picture", "get-passes"]) byId(row).querySelector("button").disabled = !(at && size);
  byId("plane").checked = plane;
  byId("photo").show(scene.photo?.name);
  byId("mesh").show(mesh?.name);
  byId("holdout").show(holdout?.name);
  byId("undo").disabled = !scene.canUndo;
  byId("redo").disabled = !scene.canRedo;
  byId("reset").disabled = !Object.keys(scene.edits).length;
  byId("summary").textContent = sketches.light?.summary.replace(/ \(.*\)/, "") ?? ""; // the sliders have the degrees
}
