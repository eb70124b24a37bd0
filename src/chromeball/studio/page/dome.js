// The sky seen from above, with the camera heading up the page: the zenith at the centre, and the horizon at the rim.

import { byId, followDrag, setAttributes } from "./elements.js";
import { clamp, direction, lookUp, RADIANS, toLevel } from "./geometry.js";
import { scene } from "./scene.js";
import { aimKey, onAnyChange, sketches } from "./sketches.js";

const RIM = 88; // of a view box that runs from -100 to 100
const SKY_GAIN = 0.45; // dim enough for the key light to stand out
const dome = byId("dome");
const part = (selector) => dome.querySelector(selector);
let skyShown = null;

export function startDome() {
  onAnyChange(draw);
  dome.onpointerdown = (down) => {
    if (down.button !== 0 || !sketches.light) return;
    aimAt(down);
    followDrag(dome, down, aimAt, () => scene.settle());
  };
}

/** From a point of the chart, in rims from its centre. */
function bearingAt(right, down) {
  return [Math.atan2(right, -down) / RADIANS, clamp(90 * (1 - Math.hypot(right, down)), 1, 90)];
}

const pointAt = (azimuth, reach) => [reach * Math.sin(azimuth * RADIANS), -reach * Math.cos(azimuth * RADIANS)];

function aimAt(event) {
  const box = dome.getBoundingClientRect();
  const inRims = (offset) => ((2 * offset) / box.width - 1) * (100 / RIM);
  aimKey(bearingAt(inRims(event.clientX - box.left), inRims(event.clientY - box.top)));
}

function draw() {
  const light = sketches.light;
  part("canvas").hidden = !light;
  if (!light) return;
  if (skyShown !== light.fill) drawSky(light.fill);
  skyShown = light.fill;
  const halfView = Math.atan(light.camera.halfExtent[0]) / RADIANS;
  part(".view").setAttribute("d", `M0 0L${pointAt(-halfView, RIM)}A${RIM} ${RIM} 0 0 1 ${pointAt(halfView, RIM)}Z`);
  part(".key").style.display = part(".cast").style.display = light.key ? "" : "none";
  if (!light.key) return;
  const [azimuth, elevation] = light.key.bearing;
  part(".key").setAttribute("transform", `translate(${pointAt(azimuth, RIM * Math.min(1 - elevation / 90, 1))})`);
  part(".disc").setAttribute("r", (RIM * light.key.size) / 180);
  const shadowLength = elevation > 0 ? Math.min(20 / Math.tan(elevation * RADIANS), RIM) : 0;
  const [x2, y2] = pointAt(azimuth, -shadowLength);
  setAttributes(part(".cast"), { x2, y2 });
}

function drawSky(fill) {
  const canvas = part("canvas");
  const side = canvas.width;
  const image = new ImageData(side, side);
  for (let at = 0; at < side * side; at++) {
    const [right, down] = [at % side, Math.floor(at / side)].map((place) => (2 * place + 1) / side - 1);
    const colour = lookUp(fill, direction(...bearingAt(right, down)));
    for (let channel = 0; channel < 3; channel++) {
      image.data[4 * at + channel] = toLevel((SKY_GAIN * colour[channel]) / (1 + SKY_GAIN * colour[channel]));
    }
    image.data[4 * at + 3] = 255;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}
