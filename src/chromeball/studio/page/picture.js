// The large picture: a preview in the next frame after any change, and the library's draft once changes rest.

import { call, Latest } from "./api.js";
import { byId } from "./elements.js";
import { complain, whileShowing } from "./messages.js";
import { drawPreview } from "./preview.js";
import { same, scene } from "./scene.js";
import { onAnyChange, sketches } from "./sketches.js";

const REST_MILLISECONDS = 150;
const canvas = byId("picture");
const context = canvas.getContext("2d", { willReadFrequently: true }); // in software, which fills paths sooner

/** The newest draft, as `{asked, bitmap}`. It is shown only while the scene is the one that was asked for. */
let draft = null;
let pending = null;
let restTimer = 0;
let isDrawQueued = false;
let isObjectHidden = false;
const drafts = new Latest();

/** While points are marked, the object must not cover them. */
export function hideObject(isHidden) {
  isObjectHidden = isHidden;
  queueDraw();
}

/** Puts a full-size render in its draft's place. */
export async function showRender(asked, blob) {
  const options = { resizeWidth: canvas.width, resizeHeight: canvas.height, resizeQuality: "high" };
  const bitmap = await createImageBitmap(blob, options);
  if (!same(asked, scene.composite)) return;
  draft = { asked, bitmap };
  queueDraw();
}

export function startPicture() {
  onAnyChange(queueDraw);
  onAnyChange(queueDraft);
  scene.addEventListener("start", fit);
  new ResizeObserver(fit).observe(byId("stage"));
}

function fit() {
  if (!scene.photo) return;
  const { picture, size } = scene.photo;
  const zoom = Math.min(byId("stage").clientWidth / size[0], byId("stage").clientHeight / size[1]);
  Object.assign(byId("frame").style, { width: `${size[0] * zoom}px`, height: `${size[1] * zoom}px` });
  byId("frame").hidden = false;
  [canvas.width, canvas.height] = [picture.width, picture.height];
  draw();
}

function queueDraw() {
  if (isDrawQueued) return;
  isDrawQueued = true;
  requestAnimationFrame(() => {
    isDrawQueued = false;
    draw();
  });
}

function draw() {
  if (!scene.photo) return;
  const { picture, size } = scene.photo;
  const hasDraft = !isObjectHidden && draft?.bitmap && same(draft.asked, scene.composite);
  const light = sketches.light;
  const hasPreview = !isObjectHidden && !hasDraft && light && sketches.object;
  context.reset();
  context.scale(canvas.width / size[0], canvas.height / size[1]);
  context.drawImage(hasDraft ? draft.bitmap : picture, 0, 0, ...size);
  if (hasPreview) drawPreview(context, light, sketches.object, scene.object);
  canvas.dataset.shows = hasDraft ? "draft" : hasPreview ? "preview" : "photo";
}

function queueDraft() {
  const asked = scene.composite;
  if (pending && same(pending, asked)) return;
  pending = null;
  clearTimeout(restTimer);
  const signal = drafts.restart();
  if (!asked || !sketches.isCurrent) return;
  if (!same(draft?.asked, asked)) {
    pending = asked;
    restTimer = setTimeout(() => renderDraft(asked, signal), REST_MILLISECONDS);
  } else if (draft.error && scene.isSettled) {
    complain(draft.error);
    draft.error = null;
  }
}

async function renderDraft(asked, signal) {
  try {
    const { blob, facts } = await whileShowing("refining", (reword) =>
      call("draft", asked, { signal, onProgress: ({ activity }) => reword(activity) }),
    );
    const bitmap = await createImageBitmap(blob);
    signal.throwIfAborted();
    draft?.bitmap?.close();
    const { at, size } = asked.object;
    draft = { bitmap, asked: { ...asked, object: { ...asked.object, at: at ?? facts.at, size: size ?? facts.size } } };
    scene.adopt(facts);
  } catch (error) {
    if (signal.aborted) return;
    draft = { asked, error };
    pending = null;
    queueDraft();
  }
}
