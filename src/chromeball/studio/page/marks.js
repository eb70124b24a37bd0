// Points clicked in the photo. The library works out the light or the camera from them.

import { byId } from "./elements.js";
import { hideObject } from "./picture.js";
import { scene, without } from "./scene.js";

/** By the edit that each sets: what to ask for at each click, and the edits that it takes the place of. */
const MARKS = {
  shadow: {
    prompts: ["the foot of something upright", "its top", "the tip of its shadow"],
    replaces: ["key", "key_at"],
  },
  match_shadow: {
    prompts: ["ground in full light", "the same ground in shade"],
    replaces: ["key_strength", "key_kelvin", "fill"],
  },
  key_at: { prompts: ["the sun or lamp"], replaces: ["key", "shadow"] },
  horizon: { prompts: ["a point on the horizon", "another, far from the first"], replaces: ["pitch", "roll"] },
};
const HINT = "Drag the yellow dot until the shadow matches the photo's. Click the ground to move the object.";
const buttons = document.querySelectorAll("[data-mark]");

/** The mark that is being made, if any, and its points so far. */
export const marking = Object.assign(new EventTarget(), { kind: null, points: [] });

export const roundedPixel = (pixel) => pixel.map((place) => Math.round(place * 10) / 10);

export function startMarks() {
  for (const button of buttons) {
    button.onclick = () => setMarking(marking.kind === button.dataset.mark ? null : button.dataset.mark);
  }
  addEventListener("keydown", (event) => event.key === "Escape" && setMarking(null));
  scene.addEventListener("start", () => setMarking(null));
  scene.addEventListener("change", showState);
  byId("clear-marks").onclick = () => scene.takeBack(Object.keys(MARKS));
}

export function placeMark(pixel) {
  const kind = marking.kind;
  const points = [...marking.points, pixel];
  if (points.length < MARKS[kind].prompts.length) return setMarking(kind, points);
  setMarking(null);
  const groups = kind === "shadow" ? [...groupsOf(kind), points] : [points];
  scene.edit({ ...without(MARKS[kind].replaces), [kind]: asEdit(kind, groups) });
  scene.settle();
}

export function markHandles() {
  const placed = Object.entries(MARKS).flatMap(([kind, { prompts }]) =>
    groupsOf(kind).flatMap((points, group) =>
      points.map((pixel, index) => ({
        kind: kind === "horizon" ? "horizon" : "mark",
        name: `Marked: ${prompts[index]}`,
        pixel,
        move: (to) => movePoint(kind, group, index, to),
      })),
    ),
  );
  return [...placed, ...marking.points.map((pixel) => ({ kind: "mark", pixel }))];
}

/** From the first point of each mark to its others. */
export function markLines() {
  const groups = [...groupsOf("shadow"), ...groupsOf("match_shadow"), marking.points];
  return groups.flatMap(([first, ...others]) => others.map((other) => ({ kind: "marked", ends: [first, other] })));
}

/** Each mark of a kind as a list of points. Only shadows may be several. */
function groupsOf(kind) {
  const value = scene.edits[kind];
  if (!value) return [];
  return kind === "shadow" ? value : kind === "key_at" ? [[value]] : [value];
}

const asEdit = (kind, groups) => (kind === "shadow" ? groups : kind === "key_at" ? groups[0][0] : groups[0]);

function movePoint(kind, group, index, pixel) {
  const groups = structuredClone(groupsOf(kind));
  groups[group][index] = pixel;
  scene.edit({ [kind]: asEdit(kind, groups) });
}

function setMarking(kind, points = []) {
  Object.assign(marking, { kind, points });
  hideObject(Boolean(kind));
  showState();
  marking.dispatchEvent(new Event("change"));
}

function showState() {
  const { kind, points } = marking;
  for (const button of buttons) button.ariaPressed = button.dataset.mark === kind;
  byId("clear-marks").disabled = !Object.keys(MARKS).some((name) => scene.edits[name]);
  byId("hint").classList.toggle("asking", Boolean(kind));
  const prompts = kind && MARKS[kind].prompts;
  const asking = kind && `Click ${prompts[points.length]} (${points.length + 1} of ${prompts.length}). Esc cancels.`;
  byId("hint").textContent = asking || (scene.probe ? HINT : "");
}
