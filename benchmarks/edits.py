"""How well clicks recover a known sun: `python -m benchmarks.edits`.

Mitsuba renders poles on level ground, and its own camera gives the pixels to click, so none of chromeball's geometry
takes part in the truth.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import mitsuba as mi
import numpy as np
import trimesh

import chromeball

ELEVATIONS = (10, 20, 30, 45, 60, 75)
POLE_HEIGHT, POLE_RADIUS = 1.0, 0.05
_SKY, _SUN, _GROUND = (0.22, 0.3, 0.45), (3.2, 2.8, 2.2), (0.42, 0.38, 0.33)
_UP = np.array([0, 1.0, 0])


@dataclass(frozen=True)
class Yard:
    """Angles are degrees, and the camera is 1.5 m above the origin."""

    azimuth: float
    elevation: float
    fov: float = 65
    pitch: float = -18
    roll: float = 2
    width: int = 800

    @property
    def size(self):
        return self.width, self.width * 3 // 4

    @property
    def sun(self):
        azimuth, elevation = np.radians([self.azimuth, self.elevation])
        return np.array([np.cos(elevation) * np.sin(azimuth), np.sin(elevation), -np.cos(elevation) * np.cos(azimuth)])

    @property
    def reach(self):
        """From a pole's foot to its shadow's tip."""
        return POLE_HEIGHT * (_UP - self.sun / self.sun[1])

    @property
    def pose(self):
        mi.set_variant("scalar_rgb")
        raised = mi.ScalarTransform4f().translate([0, 1.5, 0])
        return raised.rotate([1, 0, 0], self.pitch).rotate([0, 0, 1], -self.roll).rotate([0, 1, 0], 180)

    def pixel(self, point):
        seen = self.pose.inverse() @ mi.ScalarPoint3f(*point.tolist())
        if seen.z <= 0:
            return math.inf, math.inf
        to_film = mi.perspective_projection(self.size, self.size, [0, 0], self.fov, 0.01, 1000)
        across, down, _ = to_film @ seen
        return across * self.size[0], down * self.size[1]

    def clicks(self, foot):
        """A pole's foot, its tip and its shadow's tip."""
        return np.array([self.pixel(point) for point in (foot, foot + POLE_HEIGHT * _UP, foot + self.reach)])

    def horizon(self):
        return [self.pixel(np.array([side * 4e5, 0, -1e6])) for side in (-1, 1)]

    def foot_near(self, x, z):
        """The foot of the pole whose shadow has its middle there."""
        return np.array([x, 0, z]) - self.reach / 2

    def camera(self, samples):
        """As Mitsuba describes one."""
        film = {"type": "hdrfilm", "width": self.size[0], "height": self.size[1], "rfilter": {"type": "box"}}
        sampler = {"type": "multijitter", "sample_count": samples}
        return {"type": "perspective", "fov": self.fov, "to_world": self.pose, "film": film, "sampler": sampler}

    def photograph(self, feet):
        """The sun and the sky are rendered apart, which leaves no noise on open ground."""
        paint = {"type": "diffuse", "reflectance": rgb(_GROUND)}
        scene = {"type": "scene", "camera": self.camera(4), "ground": ground(paint)}
        scene |= {f"pole{number}": pole(foot, paint) for number, foot in enumerate(feet)}
        by_sun = {
            "light": {"type": "directional", "direction": (-self.sun).tolist(), "irradiance": rgb(_SUN)},
            "integrator": {"type": "direct", "emitter_samples": 1, "bsdf_samples": 0},
        }
        by_sky = {
            "light": {"type": "constant", "radiance": rgb(_SKY)},
            "integrator": {"type": "direct", "emitter_samples": 0, "bsdf_samples": 8},
        }
        return developed(sum(np.array(mi.render(mi.load_dict(scene | light))) for light in (by_sun, by_sky)))

    def miss(self, probe):
        """Degrees between the probe's key light and the sun."""
        found = chromeball.info(probe)["key"]["direction"]
        return math.degrees(math.atan2(np.linalg.norm(np.cross(found, self.sun)), found @ self.sun))


def click_errors(elevation, poles, pixels_off, trials, seed=0):
    """Degrees, for random cameras, azimuths and poles that are in view. Every click misses by `pixels_off`."""
    random, errors = np.random.default_rng([seed, elevation]), []
    while len(errors) < trials:
        azimuth, fov, pitch, roll = random.uniform([-180, 45, -30, -5], [180, 80, -5, 5])
        yard = Yard(azimuth, elevation, fov, pitch, roll)
        clicks = np.array([yard.clicks(yard.foot_near(*random.uniform([-2, -8], [2, -3]))) for _ in range(poles)])
        if not ((clicks > 5) & (clicks < np.array(yard.size) - 5)).all():
            continue
        turns = random.uniform(0, 2 * math.pi, clicks.shape[:2])
        clicks += pixels_off * np.stack([np.cos(turns), np.sin(turns)], -1)
        camera = chromeball.Camera(fov, 4 / 3, pitch, roll, size=yard.size)
        errors.append(yard.miss(chromeball.edit(chromeball.Probe(np.ones((4, 8, 3)), camera), shadow=clicks)))
    return np.array(errors)


def shadow_errors(yard, estimate):
    """An inserted pole's shadow against a rendered one: its length as a share of the true one, and 8-bit levels.

    `estimate` gives the photo's first probe. Only the field of view is typed in; all else comes from clicks.
    """
    sideways = yard.reach[::-1] * [1, 0, -1] / np.linalg.norm(yard.reach)
    middle = np.array([0, 0, -3.4 - np.abs(yard.reach).max() / 2])
    standing, added = (middle - yard.reach / 2 + side * 0.5 * sideways for side in (1, -1))
    photo, truth = yard.photograph([standing]), yard.photograph([standing, added])

    shaded = standing + 0.7 * yard.reach
    lit_and_shaded = [yard.pixel(shaded + 0.4 * sideways), yard.pixel(shaded)]
    clicks = {"horizon": yard.horizon(), "shadow": yard.clicks(standing), "match_shadow": lit_and_shaded}
    probe = chromeball.edit(estimate(photo), photo=photo, fov=yard.fov, **clicks)
    with TemporaryDirectory() as folder:
        mesh = Path(folder, "pole.ply")
        cylinder = trimesh.creation.cylinder(POLE_RADIUS, POLE_HEIGHT)
        cylinder.visual.vertex_colors = [0, 0, 0, 255]  # the true scene has no bounced light
        cylinder.export(mesh)
        inserted = chromeball.insert(photo, mesh, probe, at=yard.pixel(added), size=POLE_HEIGHT, up="z").pixels

    shares = np.linspace(0.4, 1.6, 481)
    columns, rows = np.array([yard.pixel(added + share * yard.reach) for share in shares]).T
    in_view = (columns >= 0) & (columns < yard.size[0]) & (rows >= 0) & (rows < yard.size[1])
    lengths, colours = [], []
    for picture in (inserted, truth):
        along = picture[rows[in_view].astype(int), columns[in_view].astype(int)].astype(float)
        colours.append(along[(shares[in_view] > 0.55) & (shares[in_view] < 0.85)].mean(0))
        halfway = (colours[-1].sum() + along[-1].sum()) / 2
        lengths.append(shares[in_view][along.sum(1) < halfway].max())
    return abs(lengths[0] / lengths[1] - 1), np.abs(colours[0] - colours[1]).max()


def rgb(colour):
    return {"type": "rgb", "value": list(colour)}


def ground(paint):
    return {"type": "rectangle", "to_world": mi.ScalarTransform4f().rotate([1, 0, 0], -90).scale(3000), "bsdf": paint}


def pole(foot, paint):
    ends = {"p0": foot.tolist(), "p1": (foot + POLE_HEIGHT * _UP).tolist()}
    return {"type": "cylinder", "radius": POLE_RADIUS, "bsdf": paint, **ends}


def developed(linear):
    """As 8-bit sRGB."""
    return np.array(mi.Bitmap(linear).convert(mi.Bitmap.PixelFormat.RGB, mi.Struct.Type.UInt8, True))


def main():
    estimator = chromeball.Estimator("instant")
    print("| Sun's elevation | Exact, worst | 2 px off, one shadow | Three shadows | Shadow's length | Its colour |")
    print("|---|---|---|---|---|---|")
    for elevation, azimuth in zip(ELEVATIONS, (-150, 125, -60, 100, -110, 70), strict=True):
        exact = click_errors(elevation, 1, 0, 20).max()
        one, three = (np.median(click_errors(elevation, poles, 2, 100)) for poles in (1, 3))
        length, levels = shadow_errors(Yard(azimuth, elevation), estimator)
        print(f"| {elevation}° | {exact:.3f}° | {one:.1f}° | {three:.1f}° | {length:.1%} | {levels:.1f} |", flush=True)


if __name__ == "__main__":
    main()
