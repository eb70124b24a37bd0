// Calls to the server. Aborting one, or leaving the page, stops its work there.

import { warn } from "./messages.js";

const POLL_MILLISECONDS = 400;

/** Keeps only the newest of a kind of call alive, so that no older answer can arrive after it. */
export class Latest {
  #controller = new AbortController();

  /** Aborts the call before, and gives the signal for the next. */
  restart() {
    this.#controller.abort();
    this.#controller = new AbortController();
    return this.#controller.signal;
  }
}

/** Gives `{blob, name, facts}` for a file, and else the JSON. `onProgress` gets `{activity, done}` now and then. */
export async function call(route, body, { signal, onProgress } = {}) {
  const job = crypto.randomUUID();
  const isForm = body instanceof FormData;
  const headers = { "Chromeball-Job": job, ...(isForm ? {} : { "Content-Type": "application/json" }) };
  const finished = new AbortController();
  if (onProgress) poll(job, onProgress, finished.signal);
  try {
    const request = { method: "POST", body: isForm ? body : JSON.stringify(body), headers, signal };
    const result = await read(await fetch(`studio/${route}`, request));
    signal?.throwIfAborted();
    return result;
  } catch (error) {
    signal?.throwIfAborted();
    if (!(error instanceof TypeError)) throw error;
    throw new Error(isForm ? "that cannot be read as a file, or the studio has stopped" : "the studio has stopped");
  } finally {
    finished.abort();
  }
}

/** Gives `{ticket, name}`. Later calls name the file by its ticket. */
export function upload(files, signal) {
  const form = new FormData();
  for (const file of files) form.append("files", file);
  return call("files", form, { signal });
}

/** The numbers in the base64 of little-endian float32. */
export function unpack(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return new Float32Array(bytes.buffer);
}

async function read(response) {
  const header = (name) => response.headers.get(name);
  JSON.parse(header("Chromeball-Warnings") ?? "[]").forEach(warn);
  const isJson = header("Content-Type") === "application/json";
  if (!response.ok) {
    const { detail } = isJson ? await response.json() : { detail: "the studio failed; its terminal has the details" };
    throw new Error(Array.isArray(detail) ? `${detail[0].loc.at(-1)}: ${detail[0].msg}` : detail);
  }
  if (isJson) return response.json();
  const [, encodedName, plainName] = header("Content-Disposition")?.match(/utf-8''(.+)|filename="(.+)"/) ?? [];
  const name = encodedName ? decodeURIComponent(encodedName) : plainName;
  return { blob: await response.blob(), name, facts: JSON.parse(header("Chromeball-Facts")) };
}

async function poll(job, onProgress, signal) {
  try {
    while (true) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
      const progress = await (await fetch(`studio/progress/${job}`, { signal })).json();
      signal.throwIfAborted();
      onProgress(progress);
    }
  } catch {
    // The call is over, and reports its own failure.
  }
}
