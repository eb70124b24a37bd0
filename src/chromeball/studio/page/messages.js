// Warnings and errors, which stay until they are dismissed, and the line that says what is being done.

import { byId, element } from "./elements.js";

/** The library's messages name command-line options. These are the same things on this page. */
const CONTROLS = {
  "--albedo": "Albedo",
  "--at": "a click on the ground",
  "--background": "Background",
  "--camera-height": "Height",
  "--cutout": "Cut out",
  "--fill": "Fill",
  "--fov": "Lens",
  "--horizon": "the horizon mark",
  "--key": "the sky chart",
  "--key-at": "the light mark",
  "--key-kelvin": "Colour",
  "--key-size": "Softness",
  "--key-strength": "Key",
  "--light": "Light from",
  "--match-shadow": "the lit and shade mark",
  "--metallic": "Metallic",
  "--method": "Method",
  "--normals": "Normals",
  "--pitch": "Pitch",
  "--plane": "bare ground",
  "--probe": "Light from",
  "--prompt": "Prompt",
  "--roll": "Roll",
  "--roughness": "Roughness",
  "--scale": "Size",
  "--seed": "Seed",
  "--shadow": "the shadow mark",
  "--size": "Size",
  "--steps": "Steps",
  "--strength": "Strength",
  "--turn": "Turn",
};
const OPTION = /(?<=^|[\s(`])--[a-z][a-z-]*/g;
const OPTION_AND_PLACEHOLDERS = /(?<=^|[\s(`])(--[a-z][a-z-]*)(?: X Y| FILE)?/g;

/** Names controls in place of options, and leaves out any advice that cannot be followed here. */
export function inPageWords(message) {
  const named = message.replace(OPTION_AND_PLACEHOLDERS, (_, option) => CONTROLS[option] ?? option);
  const isForHere = (advice) => advice.search(OPTION) < 0 && !/`chromeball|estimate_clip/.test(advice);
  const [cause, ...remedies] = named.split("; ");
  const kept = remedies.map((remedy) => remedy.split(", or ").filter(isForHere).join(", or ")).filter(Boolean);
  return [cause.replace(OPTION, (option) => option.slice(2).replaceAll("-", " ")), ...kept].join("; ");
}

const dismissedWarnings = new Set();

/** A message replaces an earlier one that differs only in its numbers. */
function say(message, kind) {
  const text = inPageWords(message);
  const gist = text.replace(/-?[\d.]+/g, "");
  if (dismissedWarnings.has(gist)) return;
  const dismiss = element("button", { className: "quiet", ariaLabel: "Dismiss" }, "×");
  const item = element("li", { className: kind }, element("span", {}, text), dismiss);
  item.dataset.gist = gist;
  dismiss.onclick = () => {
    item.remove();
    if (kind === "warning") dismissedWarnings.add(gist); // or every draft would bring it back
  };
  const list = byId("messages");
  [...list.children].find((each) => each.dataset.gist === gist)?.remove();
  list.prepend(item);
  list.scrollTop = 0;
}

export const warn = (message) => say(message, "warning");

/** Work that the page itself stopped is no failure. */
export function complain(error) {
  if (error.name !== "AbortError") say(error.message, "error");
}

/** For a new file, which may deserve a warning that was dismissed for the last. */
export const allowAllWarnings = () => dismissedWarnings.clear();

const activities = new Map();

/** Shows what is being done until the promise from `work` settles. `work` is given a function to change the words. */
export async function whileShowing(words, work) {
  const token = Symbol();
  const show = () => (byId("status").textContent = [...activities.values()].at(-1) ?? "");
  const reword = (newWords) => {
    if (!activities.has(token)) return;
    activities.set(token, newWords || words);
    show();
  };
  activities.set(token, words);
  show();
  try {
    return await work(reword);
  } finally {
    activities.delete(token);
    show();
  }
}
