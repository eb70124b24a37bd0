// The tab that relights a subject. Long work is announced first, and starts only when the user agrees.

import { call, Latest, upload } from "./api.js";
import { Download } from "./downloads.js";
import { byId } from "./elements.js";
import { takeFiles } from "./files.js";
import { complain, whileShowing } from "./messages.js";
import { same, scene } from "./scene.js";

const SIDES = ["left", "right", "top", "bottom", "front", "back"];
const UNANNOUNCED_SECONDS = 10;
const DOWNLOAD_SHARE = 0.3; // of the one progress bar
const form = byId("relight-form");
const fields = form.elements;
const runs = new Latest();
/** Each `{ticket, name}`, by its slot. */
const files = {};
let download = null;
let subjectPicture = null;
let resultSize = null;
/** The request whose cost is on show. */
let announced = null;
/** The background's pixel that the subject stands on. Null leaves it to the library. */
let foot = null;

export function startRelight() {
  download = new Download(byId("get-relit"), "relight", request);
  takeFiles(byId("subject"), useSubject);
  for (const id of ["panorama", "background", "normals", "albedo"]) {
    takeFiles(byId(id), (file) => setFile(id, file), () => setFile(id, null));
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    relight().catch(complain);
  };
  form.addEventListener("input", show);
  scene.addEventListener("change", show);
  byId("relit").onclick = standAt;
  show();
}

function setFile(id, file) {
  files[id] = file;
  if (id === "subject" || id === "background") [foot, fields.metres.value] = [null, ""];
  byId(id).show(file?.name);
  show();
}

async function useSubject(file, signal) {
  subjectPicture = (await call("picture", { file: file.ticket }, { signal })).blob;
  stop();
  for (const id of ["normals", "albedo"]) setFile(id, null); // they were the last subject's
  setFile("subject", file);
}

/** Ends any run, and puts the subject as it came in place of any result. */
function stop() {
  const signal = runs.restart();
  download.clear();
  announced = null;
  showPicture(subjectPicture, "subject");
  show();
  return signal;
}

function showPicture(blob, shows) {
  const picture = byId("relit");
  URL.revokeObjectURL(picture.src);
  Object.assign(picture, { src: URL.createObjectURL(blob), hidden: false });
  picture.dataset.shows = shows;
}

/** Whether the subject is stood in the background, so that the result is the background's picture. */
function isStaged() {
  const hasProbe = ["photo", "panorama"].includes(fields.source.value);
  return fields.method.value === "physical" && Boolean(files.background) && !hasProbe && !fields.cutout.checked;
}

const takesClicks = () => isStaged() && byId("relit").dataset.shows !== "subject" && !download.isOutOfDate;

function standAt({ offsetX, offsetY, target }) {
  if (!takesClicks()) return;
  const zoom = Math.min(target.clientWidth / resultSize[0], target.clientHeight / resultSize[1]);
  const fromCentre = [offsetX - target.clientWidth / 2, offsetY - target.clientHeight / 2];
  foot = fromCentre.map((offset, axis) => Math.round(offset / zoom + resultSize[axis] / 2));
  form.requestSubmit();
}

/** Only what is in view counts. */
function request() {
  const [method, source] = [fields.method.value, fields.source.value];
  const ticket = (id) => (byId(id).closest("form [hidden]") ? undefined : files[id]?.ticket);
  const optional = (field) => (field.type === "number" && field.value ? field.valueAsNumber : field.value || undefined);
  const drawn = { prompt: fields.prompt.value, seed: optional(fields.seed), steps: optional(fields.steps) };
  const placed = isStaged() ? { at: foot, size: optional(fields.metres) } : {};
  const own = {
    "ic-light": { ...drawn, size: optional(fields.size) },
    physical: { roughness: byId("roughness").value, metallic: byId("metallic").value, ...placed },
  };
  return {
    subject: files.subject?.ticket,
    light: source === "photo" ? scene.light : undefined,
    files: {
      probe: ticket("panorama"),
      background: ticket("background"),
      normals: ticket("normals"),
      albedo: ticket("albedo"),
    },
    choices: {
      method,
      cutout: fields.cutout.checked || undefined,
      light: SIDES.includes(source) ? source : undefined,
      turn: source === "panorama" ? byId("panorama-turn").value : undefined,
      ...own[method],
    },
  };
}

function whatIsMissing() {
  const source = fields.source.value;
  if (!files.subject) return "drop a subject first";
  if (source === "photo" && !scene.light) return "drop a photo under Match light first, or choose another light";
  return ["panorama", "background"].includes(source) && !files[source] ? `drop a ${source} first` : null;
}

async function relight() {
  if (whatIsMissing()) throw new Error(whatIsMissing());
  const signal = stop();
  const asked = request();
  const cost = await whileShowing("working out what it takes", () => call("relight/cost", asked, { signal }));
  if (!same(asked, request())) return relight();
  if (cost.download_bytes || cost.seconds > UNANNOUNCED_SECONDS) await consentTo(asked, cost);
  const answer = await download.make(({ done }) => share(cost, done));
  if (!answer && !isStaged()) return;

  // Where no ground was found, the user needs the bare background to click on.
  const file = answer ? await keep(answer, signal) : files.background;
  const { blob, facts } = await call("picture", { file: file.ticket }, { signal });
  resultSize = facts.size;
  showPicture(blob, answer ? "result" : "background");
  show();
}

/** The result may be an EXR, which a browser cannot show, so it goes back for its picture. */
const keep = ({ blob, name }, signal) => upload([new File([blob], name)], signal);

/** Resolves only if the user presses Start. */
function consentTo(asked, { download_bytes: bytes, seconds }) {
  const size = bytes >= 1e9 ? `${(bytes / 1e9).toFixed(1)} GB` : `${Math.ceil(bytes / 1e6)} MB`;
  const time = seconds >= 90 ? `${Math.round(seconds / 60)} minutes` : `${Math.round(seconds)} seconds`;
  const sentences = [
    bytes && `This first downloads ${size} of models, once.`,
    seconds && `With no GPU, it takes about ${time}.`,
  ];
  byId("consent").querySelector("p").textContent = sentences.filter(Boolean).join(" ");
  announce(asked);
  return new Promise((resolve) => {
    byId("decline").onclick = () => announce(null);
    byId("start").onclick = () => {
      announce(null);
      resolve();
    };
  });
}

function announce(asked) {
  announced = asked;
  show();
}

/** Of the whole run, through the download and both passes. */
function share(cost, done) {
  if (!cost.steps && !cost.download_bytes) return undefined;
  const downloadShare = cost.download_bytes ? DOWNLOAD_SHARE : 0;
  const finished = (amount, total) => (total ? Math.min((amount ?? 0) / total, 1) : 0);
  const downloaded = finished(done.downloading, cost.download_bytes);
  return downloadShare * downloaded + (1 - downloadShare) * finished(done.denoising, cost.steps);
}

function show() {
  for (const part of form.querySelectorAll("[data-method]")) {
    part.hidden = part.disabled = part.dataset.method !== fields.method.value;
  }
  if (fields.source.selectedOptions[0].disabled) fields.source.value = "photo";
  const source = fields.source.value;
  byId("of-panorama").hidden = source !== "panorama";
  byId("background").hidden = fields.method.value === "ic-light" && [...SIDES, "prompt"].includes(source);
  byId("staging").hidden = !isStaged();
  if (!same(announced, request())) announced = null;
  byId("consent").hidden = !announced;
  download.show();
  byId("relit-hint").textContent = hint();
}

function hint() {
  if (!files.subject) return "";
  if (download.isOutOfDate) return "This result is out of date. Press Relight again.";
  if (takesClicks()) return "Click the ground to stand the subject there.";
  return { subject: "The subject as it came.", result: "The relit subject." }[byId("relit").dataset.shows] ?? "";
}
