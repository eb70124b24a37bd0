// Just enough to draw a sketch and follow a pointer. The frame is the library's level one: +Y up, heading along -Z.

export const RADIANS = Math.PI / 180;
const LEAST_DIP = Math.sin(1 * RADIANS);
const NEAREST = 0.02;

export const add = (a, b) => [a[0] + b[0], a[1] + b[1], a[2] + b[2]];
export const subtract = (a, b) => [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
export const scale = (a, factor) => [a[0] * factor, a[1] * factor, a[2] * factor];
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
export const normalise = (a) => scale(a, 1 / (Math.sqrt(dot(a, a)) || 1));
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function direction(azimuthDegrees, elevationDegrees) {
  const [azimuth, elevation] = [azimuthDegrees * RADIANS, elevationDegrees * RADIANS];
  return [Math.cos(elevation) * Math.sin(azimuth), Math.sin(elevation), -Math.cos(elevation) * Math.cos(azimuth)];
}

/** Azimuth and elevation in degrees. */
export const bearing = ([x, y, z]) => [Math.atan2(x, -z) / RADIANS, Math.atan2(y, Math.hypot(x, z)) / RADIANS];

/** Two unit vectors across a direction. */
export function tangents(towards) {
  const first = normalise(cross(towards, Math.abs(towards[1]) < 0.9 ? [0, 1, 0] : [1, 0, 0]));
  return [first, cross(towards, first)];
}

/** The colour of a lat-long map, given as rows of RGB, in a direction. */
export function lookUp(map, [x, y, z]) {
  const rows = Math.sqrt(map.length / 6);
  const row = clamp((Math.acos(clamp(y, -1, 1)) / Math.PI) * rows - 0.5, 0, rows - 1.001);
  const column = (Math.atan2(x, -z) / Math.PI + 3) * rows - 0.5;
  const colour = [0, 0, 0];
  for (let corner = 0; corner < 4; corner++) {
    const [down, right] = [corner >> 1, corner & 1];
    const weight = (down ? row % 1 : 1 - (row % 1)) * (right ? column % 1 : 1 - (column % 1));
    const at = 3 * ((Math.floor(row) + down) * 2 * rows + ((Math.floor(column) + right) % (2 * rows)));
    for (let channel = 0; channel < 3; channel++) colour[channel] += weight * map[at + channel];
  }
  return colour;
}

/** Linear light as an 8-bit level, near enough to sRGB's. */
export const toLevel = (linear) => 255 * Math.max(linear, 0) ** (1 / 2.2);

/** The photo's camera, at the origin. Points are in metres, and pixels are the full photo's. */
export class Lens {
  constructor({ toLevel, halfExtent, height }, size) {
    [this.right, this.up, this.back] = [0, 1, 2].map((axis) => toLevel.map((row) => row[axis]));
    this.focalPixels = size[0] / 2 / halfExtent[0];
    this.height = height;
    this.size = size;
  }

  ray([across, down]) {
    const sideways = add(scale(this.right, across - this.size[0] / 2), scale(this.up, this.size[1] / 2 - down));
    return normalise(add(sideways, scale(this.back, -this.focalPixels)));
  }

  depth(point) {
    return -dot(point, this.back);
  }

  /** What is behind the camera lands far outside the picture. */
  pixel(point) {
    const zoom = this.focalPixels / Math.max(this.depth(point), NEAREST * this.height);
    return [this.size[0] / 2 + zoom * dot(point, this.right), this.size[1] / 2 - zoom * dot(point, this.up)];
  }

  shows(point) {
    return this.depth(point) > 0 && this.pixel(point).every((place, axis) => place >= 0 && place <= this.size[axis]);
  }

  /** The point of the ground at a pixel, or null for one near or above the horizon. */
  ground(pixel) {
    const ray = this.ray(pixel);
    return -ray[1] > LEAST_DIP ? scale(ray, this.height / -ray[1]) : null;
  }

  /** Where a point's shadow meets the ground. */
  shadowOf(point, towards) {
    return subtract(point, scale(towards, (point[1] + this.height) / Math.max(towards[1], LEAST_DIP)));
  }
}

/** A function from the sketch of an object to where it stands, or null if it has no place on the ground. */
export function standing(lens, { at, size, spin }) {
  const foot = at && size && lens.ground(at);
  if (!foot) return null;
  const [cosine, sine] = [Math.cos(spin * RADIANS), Math.sin(spin * RADIANS)];
  return ([x, y, z]) => add(foot, scale([x * cosine + z * sine, y, z * cosine - x * sine], size));
}
