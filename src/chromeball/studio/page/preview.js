// The stand-in that is drawn while something is dragged: the object in direct light, and the key light's shadow.

import { add, cross, dot, lookUp, normalise, RADIANS, scale, standing, subtract } from "./geometry.js";
import { tangents, toLevel } from "./geometry.js";

const UP = [0, 1, 0];
const GREY_ALBEDO = 0.18;
const GLASS_IOR = 1.5;
const BALL_PIXELS = 96;
const OUTLINE_POINTS = 32;
const HARD_DEGREES = 3;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const scratch = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

/** `context` holds the photo, and is scaled to the full photo's pixels. */
export function drawPreview(context, light, sketch, object) {
  const place = standing(light.lens, object);
  if (!place) return;
  if (sketch.balls) {
    const balls = sketch.balls.map((ball) => ({ ...ball, centre: place(ball.centre), radius: object.size / 2 }));
    drawShadow(context, light, 12, (towards) => balls.map((ball) => silhouette(ball, towards)));
    balls.sort((first, second) => light.lens.depth(second.centre) - light.lens.depth(first.centre));
    for (const ball of balls) drawBall(context, light, ball);
  } else {
    const triangles = Array.from({ length: sketch.colours.length / 3 }, (_, index) => ({
      corners: [0, 3, 6].map((offset) => place(sketch.corners.subarray(9 * index + offset))),
      colour: sketch.colours.subarray(3 * index),
    }));
    drawShadow(context, light, 4, () => triangles.map((triangle) => triangle.corners));
    drawTriangles(context, light, triangles);
  }
}

const fromFill = (light, normal) => scale(lookUp(light.irradiance, normal), light.fillGain);
const fromKey = ({ key }, normal) => (key ? scale(key.irradiance, Math.max(dot(key.towards, normal), 0)) : [0, 0, 0]);
const matte = (light, normal) => scale(add(fromFill(light, normal), fromKey(light, normal)), 1 / Math.PI);
const cssColour = (linear) => `rgb(${linear.map(toLevel).join(" ")})`;

function silhouette({ centre, radius }, towards) {
  const [first, second] = tangents(towards);
  return Array.from({ length: OUTLINE_POINTS }, (_, index) => {
    const angle = (2 * Math.PI * index) / OUTLINE_POINTS;
    return add(centre, add(scale(first, radius * Math.cos(angle)), scale(second, radius * Math.sin(angle))));
  });
}

/** All clockwise, so that polygons which overlap add up in one path. */
function trace(context, pixels) {
  const [[ax, ay], [bx, by], [cx, cy]] = pixels;
  if ((bx - ax) * (cy - ay) < (by - ay) * (cx - ax)) pixels.reverse();
  context.moveTo(...pixels[0]);
  for (const pixel of pixels.slice(1)) context.lineTo(...pixel);
}

/** A wide light is a few beams from across its disc, drawn small so that enlarging blends them. */
function drawShadow(context, light, softBeams, polygonsAgainst) {
  const { key, lens } = light;
  if (!key || key.towards[1] <= 0) return;
  const beams = key.size > HARD_DEGREES ? softBeams : 1;
  const zoom = context.getTransform().a / (beams > 1 ? Math.min(1 + key.size / 4, 12) : 1);
  [scratch.canvas.width, scratch.canvas.height] = lens.size.map((side) => Math.ceil(side * zoom));
  const [fill, direct] = [fromFill(light, UP), fromKey(light, UP)];
  scratch.scale(zoom, zoom);
  scratch.fillStyle = cssColour(fill.map((each, channel) => each / (each + direct[channel]) || 0));
  scratch.globalCompositeOperation = "lighter";
  scratch.globalAlpha = 1 / beams;
  const [first, second] = tangents(key.towards);
  for (let beam = 0; beam < beams; beam++) {
    const reach = Math.tan((Math.min(key.size, 120) * RADIANS) / 2) * Math.sqrt(beam / beams);
    const offset = add(scale(first, Math.cos(beam * GOLDEN_ANGLE)), scale(second, Math.sin(beam * GOLDEN_ANGLE)));
    const towards = normalise(add(key.towards, scale(offset, reach)));
    if (towards[1] <= 0) continue;
    scratch.beginPath();
    for (const polygon of polygonsAgainst(towards)) {
      trace(scratch, polygon.map((point) => lens.pixel(lens.shadowOf(point, towards))));
    }
    scratch.fill();
  }
  context.globalCompositeOperation = "multiply";
  context.drawImage(scratch.canvas, 0, 0, scratch.canvas.width / zoom, scratch.canvas.height / zoom);
  context.globalCompositeOperation = "source-over";
}

function drawTriangles(context, light, triangles) {
  for (const triangle of triangles) triangle.depth = light.lens.depth(triangle.corners.reduce(add));
  triangles.sort((first, second) => second.depth - first.depth);
  context.lineWidth = 1 / context.getTransform().a;
  context.lineJoin = "round";
  for (const { corners, colour } of triangles) {
    const normal = normalise(cross(subtract(corners[1], corners[0]), subtract(corners[2], corners[0])));
    const lit = matte(light, dot(normal, corners[0]) > 0 ? scale(normal, -1) : normal);
    context.fillStyle = context.strokeStyle = cssColour(lit.map((each, channel) => each * colour[channel]));
    context.beginPath();
    trace(context, corners.map((point) => light.lens.pixel(point)));
    context.fill();
    context.stroke(); // closes the cracks between triangles
  }
}

function drawBall(context, light, ball) {
  const outline = silhouette(ball, normalise(ball.centre)).map((point) => light.lens.pixel(point));
  const [left, top] = [0, 1].map((axis) => Math.min(...outline.map((pixel) => pixel[axis])));
  const [right, bottom] = [0, 1].map((axis) => Math.max(...outline.map((pixel) => pixel[axis])));
  const image = new ImageData(BALL_PIXELS, BALL_PIXELS);
  const squaredDistance = dot(ball.centre, ball.centre);
  for (let at = 0; at < BALL_PIXELS ** 2; at++) {
    const across = left + ((right - left) * ((at % BALL_PIXELS) + 0.5)) / BALL_PIXELS;
    const down = top + ((bottom - top) * (Math.floor(at / BALL_PIXELS) + 0.5)) / BALL_PIXELS;
    const ray = light.lens.ray([across, down]);
    const along = dot(ray, ball.centre);
    const inside = ball.radius ** 2 - (squaredDistance - along ** 2);
    if (inside <= 0) continue;
    const normal = normalise(subtract(scale(ray, along - Math.sqrt(inside)), ball.centre));
    const colour = ballColour(ball.material, light, ray, normal);
    for (let channel = 0; channel < 3; channel++) image.data[4 * at + channel] = toLevel(colour[channel]);
    image.data[4 * at + 3] = (255 * inside * BALL_PIXELS) / (4 * ball.radius ** 2);
  }
  scratch.canvas.width = scratch.canvas.height = BALL_PIXELS;
  scratch.putImageData(image, 0, 0);
  context.drawImage(scratch.canvas, left, top, right - left, bottom - top);
}

function ballColour(material, light, ray, normal) {
  if (material === "grey") return scale(matte(light, normal), GREY_ALBEDO);
  const facing = -dot(ray, normal);
  const mirrored = add(ray, scale(normal, 2 * facing));
  const seen = material === "glass" ? throughGlass(ray, normal, facing) : mirrored;
  const colour = scale(lookUp(light.fill, seen), light.fillGain);
  const { key } = light;
  const radius = key && (Math.max(key.size, 10) * RADIANS) / 2;
  if (!key || dot(mirrored, key.towards) < Math.cos(radius)) return colour;
  return add(colour, scale(key.irradiance, (material === "glass" ? 0.04 : 1) / (Math.PI * radius ** 2)));
}

/** Bent towards the ball's centre as it enters, and as much again as it leaves. */
function throughGlass(ray, normal, facing) {
  const incidence = Math.acos(Math.min(facing, 1));
  const bend = 2 * (incidence - Math.asin(Math.sin(incidence) / GLASS_IOR));
  const outward = normalise(add(normal, scale(ray, facing)));
  return subtract(scale(ray, Math.cos(bend)), scale(outward, Math.sin(bend)));
}
