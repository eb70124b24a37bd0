// What is drawn over the photo and can be dragged there: the object, its shadow, the key light and the user's marks.

import { byId, followDrag, setAttributes } from "./elements.js";
import { add, bearing, clamp, direction, dot, RADIANS, scale, standing, subtract } from "./geometry.js";
import { markHandles, marking, markLines, placeMark, roundedPixel } from "./marks.js";
import { complain } from "./messages.js";
import { scene } from "./scene.js";
import { aimKey, onAnyChange, sketches } from "./sketches.js";

const svg = byId("guides");
const RADII = { object: 5, shadow: 8, key: 15, mark: 6, horizon: 5 };
const FAR = 1e6;
const LEAST_SIZE_METRES = 0.001;

export function startGuides() {
  onAnyChange(draw);
  marking.addEventListener("change", draw);
  byId("show-guides").onchange = draw;
  new ResizeObserver(draw).observe(svg);
  svg.onpointerdown = press;
}

function pixelAt(event) {
  const box = svg.getBoundingClientRect();
  const shares = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  return shares.map((share, axis) => share * scene.photo.size[axis]);
}

const inPhoto = (pixel) => roundedPixel(pixel.map((place, axis) => clamp(place, 0, scene.photo.size[axis])));

/** A press on no handle stands the object there. */
function press(down) {
  if (down.button !== 0 || !sketches.light) return;
  const start = pixelAt(down);
  if (marking.kind) return placeMark(inPhoto(start));
  const { pixel, move } = down.target.handle ?? { pixel: start, move: moveObject };
  if (!down.target.handle && !moveObject(inPhoto(start))) {
    return complain(new Error("that point is above the horizon, so not on the ground; if it is, mark the horizon"));
  }
  const follow = (event) => move(inPhoto(pixelAt(event).map((place, axis) => place + pixel[axis] - start[axis])));
  followDrag(svg, down, follow, () => scene.settle());
}

function moveObject(pixel) {
  const isGround = sketches.light.lens.ground(pixel) !== null;
  if (isGround) scene.changeObject({ at: pixel });
  return isGround;
}

/** Lines are `{kind, ends}`. Handles are `{kind, name, pixel, move}`. */
function objectGuides({ lens, key }) {
  const place = sketches.object && standing(lens, scene.object);
  if (!place) return { lines: [], handles: [] };
  const [foot, top] = [place([0, 0, 0]), place([0, sketches.object.height, 0])];
  const [footPixel, topPixel, size] = [lens.pixel(foot), lens.pixel(top), scene.object.size];
  const handles = [{ kind: "object", name: "Move the object", pixel: footPixel, move: moveObject }];
  if (footPixel[1] - topPixel[1] > 0.02 * lens.size[1]) {
    const resize = (pixel) => {
      const factor = (footPixel[1] - pixel[1]) / (footPixel[1] - topPixel[1]);
      scene.changeObject({ size: Math.max(Number((size * factor).toPrecision(3)), LEAST_SIZE_METRES) });
    };
    handles.push({ kind: "object", name: "Size the object", pixel: topPixel, move: resize });
  }
  if (!key || key.towards[1] <= 0) return { lines: [], handles };

  const { base, tip, bearingFor } = ballShadow(lens, key, place, size) ?? poleShadow(lens, key, foot, top);
  const dragShadow = (pixel) => lens.ground(pixel) && aimKey(bearingFor(lens.ground(pixel)));
  handles.push({ kind: "shadow", name: "Drag the shadow", pixel: lens.pixel(tip), move: dragShadow });
  return { lines: [{ kind: "ray", ends: [lens.pixel(base), lens.pixel(tip)] }], handles };
}

/** The far end of the shadow of the ball that stands furthest from the light, if the picture shows it. */
function ballShadow(lens, key, place, diameter) {
  const bases = sketches.object.balls?.map(({ centre: [x, , z] }) => place([x, 0, z]));
  if (!bases) return null;
  const [base] = bases.sort((first, second) => dot(first, key.towards) - dot(second, key.towards));
  const [azimuth, elevation] = key.bearing;
  const tip = subtract(base, scale(direction(azimuth, 0), diameter / 2 / Math.tan((elevation * RADIANS) / 2)));
  const bearingFor = (newTip) => {
    const [newAzimuth, centreElevation] = bearing(subtract(add(base, [0, diameter / 2, 0]), newTip));
    return [newAzimuth, Math.min(2 * centreElevation, 90)];
  };
  return lens.shows(tip) ? { base, tip, bearingFor } : null;
}

/** The shadow of the object's top, or of a lower point if that one leaves the picture. */
function poleShadow(lens, key, foot, top) {
  let caster = top;
  for (let tries = 0; tries < 40 && !lens.shows(lens.shadowOf(caster, key.towards)); tries++) {
    caster = add(foot, scale(subtract(caster, foot), 0.85));
  }
  const bearingFor = (tip) => bearing(subtract(caster, tip));
  return { base: foot, tip: lens.shadowOf(caster, key.towards), bearingFor };
}

/** Until it is marked, the horizon has a handle near each side, and dragging one marks it. */
function horizonGuides(lens) {
  const [[leftX, leftY], [rightX, rightY]] = [-80, 80].map((azimuth) => lens.pixel(scale(direction(azimuth, 0), FAR)));
  const at = (share) => {
    const across = share * lens.size[0];
    return roundedPixel([across, leftY + ((rightY - leftY) * (across - leftX)) / (rightX - leftX)]);
  };
  const points = [at(0.06), at(0.94)];
  const handles = points.map((pixel, index) => ({
    kind: "horizon",
    name: "Drag the horizon",
    pixel,
    move: (to) => scene.edit({ horizon: points.with(index, to), pitch: undefined, roll: undefined }),
  }));
  return { lines: [{ kind: "horizon", ends: [at(0), at(1)] }], handles: scene.edits.horizon ? [] : handles };
}

function allGuides(light) {
  const { lens, key } = light;
  const horizon = horizonGuides(lens);
  const lines = [...horizon.lines, ...markLines()];
  if (marking.kind) return { lines, handles: markHandles() };
  const object = objectGuides(light);
  const handles = [...horizon.handles, ...markHandles(), ...object.handles];
  const sun = key && scale(key.towards, FAR);
  if (sun && lens.shows(sun) && !scene.edits.key_at) {
    const move = (pixel) => aimKey(bearing(lens.ray(pixel)));
    handles.unshift({ kind: "key", name: "Drag the key light", pixel: lens.pixel(sun), move });
  }
  return { lines: [...lines, ...object.lines], handles };
}

function draw() {
  const light = sketches.light;
  svg.classList.toggle("marking", Boolean(marking.kind));
  if (!light || !(marking.kind || byId("show-guides").checked)) return svg.replaceChildren();
  const zoom = svg.getBoundingClientRect().width / scene.photo.size[0];
  const { lines, handles } = allGuides(light);
  const drawnLines = lines.map(({ kind, ends }) => {
    const [x1, y1, x2, y2] = ends.flat().map((place) => place * zoom);
    return shape("line", { class: kind, x1, y1, x2, y2 });
  });
  const drawnHandles = handles.map((handle) => {
    const [cx, cy] = handle.pixel.map((place) => place * zoom);
    const circle = shape("circle", { class: `handle ${handle.kind}`, cx, cy, r: RADII[handle.kind] });
    circle.append(Object.assign(shape("title"), { textContent: handle.name }));
    return Object.assign(circle, { handle });
  });
  svg.replaceChildren(...drawnLines, ...drawnHandles);
}

const shape = (tag, attributes = {}) => setAttributes(document.createElementNS(svg.namespaceURI, tag), attributes);
