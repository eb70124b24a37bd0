"""The pictures of docs/guides/fix-the-light.md.

Each remedy starts from the true light of a rendered yard, spoiled in one way. Clicks come from the yard's geometry.
"""

import mitsuba as mi
import numpy as np
import torch
from PIL import Image

import chromeball
from benchmarks.edits import Yard, developed, ground, pole, rgb
from benchmarks.pictures.drawing import beside, captioned, marked, save
from chromeball.light.frame import directions, lookup
from chromeball.probe.record import Record

_SUN, _SLABS = (4.2, 3.7, 3.0), ((0.36, 0.33, 0.29), (0.31, 0.29, 0.26))
_FOOT, _BALLS = np.array([-1.2, 0, -4.2]), np.array([0.3, 0, -2.9])
_CRATES = (((1.9, -6.5), 0.45, (0.5, 0.14, 0.08)), ((-3.2, -9), 0.7, (0.6, 0.55, 0.45)))


def level_sky(yard):
    """A blue sky with a glow, over the ground as it and the sun light it."""
    rays = directions(256)
    haze = (-5 * rays[..., 1:2].abs()).exp()
    sky = torch.lerp(torch.tensor([0.12, 0.24, 0.55]), torch.tensor([0.55, 0.65, 0.78]), haze)
    sky += (60 * (rays @ torch.tensor(yard.sun).float() - 1)).exp()[..., None]
    lit = torch.tensor(_SUN) * yard.sun[1] / np.pi + torch.tensor([0.19, 0.3, 0.59])
    return torch.where(rays[..., 1:2] > 0, sky, lit * torch.tensor(_SLABS).mean(0))


def true_probe(yard):
    camera = chromeball.Camera(yard.fov, 4 / 3, yard.pitch, yard.roll, size=yard.size)
    sun = chromeball.Light(tuple(yard.sun), _SUN, 0.53).rotated(camera.to_level().T)
    ambient = lookup(level_sky(yard), directions(256) @ camera.to_level().T)
    return chromeball.Probe.from_parts(ambient, sun, camera, Record())


def photograph(yard):
    def paint(colour):
        return {"type": "diffuse", "reflectance": rgb(colour)}

    scene, transform = {"type": "scene", "camera": yard.camera(64)}, mi.ScalarTransform4f
    slabs = {"type": "checkerboard", "color0": rgb(_SLABS[0]), "color1": rgb(_SLABS[1])}
    scene["ground"] = ground({"type": "diffuse", "reflectance": slabs | {"to_uv": transform().scale(4000)}})
    scene["pole"] = pole(_FOOT, paint((0.1, 0.2, 0.5)))
    for number, ((x, z), half, colour) in enumerate(_CRATES):
        pose = transform().translate([x, half, z]).rotate([0, 1, 0], 30).scale(half)
        scene[f"crate{number}"] = {"type": "cube", "to_world": pose, "bsdf": paint(colour)}
    turned = transform().rotate([0, 1, 0], 180)
    sky = {"type": "envmap", "bitmap": mi.Bitmap(level_sky(yard).numpy()), "to_world": turned}
    sun = {"type": "directional", "direction": (-yard.sun).tolist(), "irradiance": rgb(_SUN)}
    scene["integrator"] = {"type": "path", "max_depth": 3}
    return Image.fromarray(
        developed(sum(np.array(mi.render(mi.load_dict(scene | {"l": each}))) for each in (sky, sun)))
    )


def remedy(name, yard, photo, fault, cure, marks=None):
    """`fault` and `cure` are edits, and `marks` names the pixels that the cure clicks on."""
    spoiled = chromeball.edit(true_probe(yard), **fault)
    spoiled = chromeball.Probe.from_parts(*spoiled.parts(), spoiled.camera, Record())
    cured = chromeball.edit(spoiled, photo=photo, **cure)
    before, after = (
        chromeball.insert(photo, "balls", probe, at=yard.pixel(_BALLS), size=0.45, expose=False).image
        for probe in (spoiled, cured)
    )
    options = " ".join(f"--{option.replace('_', '-')}" for option in cure)
    pair = beside(captioned(marked(before, marks or {}), "Before"), captioned(after, f"After {options}"))
    save(pair, f"edit_{name}")


def main():
    yard = Yard(-110, 36, fov=62, pitch=-16, roll=0, width=440)
    photo, clicks = photograph(yard), yard.clicks(_FOOT)
    shaded = np.array([_CRATES[0][0][0], 0, _CRATES[0][0][1]]) + 0.85 * yard.reach
    lit_and_shaded = [yard.pixel(shaded + np.array([-0.6, 0, 1.8])), yard.pixel(shaded)]
    horizon = [yard.pixel(np.array([side * 3e5, 0, -1e6])) for side in (-1, 1)]

    marks = dict(zip(("foot", "tip", "shadow's tip"), map(tuple, clicks), strict=True))
    remedy("shadow", yard, photo, {"key": (130, 60)}, {"shadow": clicks}, marks)
    marks = dict(zip(("lit", "shaded"), lit_and_shaded, strict=True))
    remedy(
        "match_shadow",
        yard,
        photo,
        {"key_strength": 0.25, "key_kelvin": 14000},
        {"match_shadow": lit_and_shaded},
        marks,
    )
    remedy("key_size", yard, photo, {"key_size": 50}, {"key_size": 0.53})
    remedy("key_kelvin", yard, photo, {"key_kelvin": 20000}, {"key_kelvin": 5300})
    marks = dict(zip(("first", "second"), horizon, strict=True))
    remedy("horizon", yard, photo, {"pitch": -2, "roll": 12}, {"horizon": horizon}, marks)

    evening = Yard(14, 11, fov=75, pitch=-11, roll=0, width=440)
    sun = evening.pixel(1e6 * evening.sun)
    remedy("key_at", evening, photograph(evening), {"key": (-50, 30)}, {"key_at": sun}, {"sun": sun})
