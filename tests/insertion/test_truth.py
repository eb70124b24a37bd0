"""A scene rendered with and without an object, against inserting it. `pytest -s` prints the errors."""

import math

import mitsuba as mi
import numpy as np
import pytest
import torch
import trimesh

import chromeball
from chromeball import Camera, Probe
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import directions, spot
from chromeball.light.shading import irradiance

WIDTH, HEIGHT, PITCH, FOV = 128, 96, -28, 55
FOOT = np.array([0.25, 0, -2.9])
SIZE = 0.7
TILES = np.array([[0.4, 0.3, 0.2], [0.3, 0.3, 0.28]])
BSDFS = {
    "chrome": {"type": "conductor"},
    "grey": {"type": "diffuse", "reflectance": 0.18},
    "glass": {"type": "dielectric", "int_ior": 1.5, "ext_ior": 1.0},
    "box": {"type": "diffuse", "reflectance": {"type": "rgb", "value": [0.8, 0.2, 0.1]}},
}


def panorama():
    """A sky, a broad sun, and the ground as they light it."""
    rays = directions(128)
    sun = spot(torch.tensor([0.7, 0.7, -0.2]), 12, 128)[..., None] * torch.tensor([3.0, 2.6, 2])
    sky = torch.tensor([0.2, 0.3, 0.45]) * (1 + 0.5 * rays[..., 2:]) + sun
    ground = irradiance(sky, torch.tensor([[0.0, 1, 0]]), 128) * torch.tensor(TILES.mean(0)) / math.pi
    return torch.where(rays[..., 1:2] > 0, sky, ground).float().numpy()


def render(name, samples):
    mi.set_variant("scalar_rgb")
    transform, centre = mi.ScalarTransform4f, (FOOT + np.array([0, SIZE / 2, 0])).tolist()
    tiles = {f"color{index}": {"type": "rgb", "value": colour.tolist()} for index, colour in enumerate(TILES)}
    scene = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": 8},
        "sky": {"type": "envmap", "bitmap": mi.Bitmap(panorama()), "to_world": transform().rotate([0, 1, 0], 180)},
        "ground": {
            "type": "rectangle",
            "to_world": transform().rotate([1, 0, 0], -90).scale(500),
            "bsdf": {
                "type": "diffuse",
                "reflectance": {"type": "checkerboard", "to_uv": transform().scale(800), **tiles},
            },
        },
        "camera": {
            "type": "perspective",
            "fov": FOV,
            "to_world": transform().translate([0, 1.5, 0]).rotate([1, 0, 0], PITCH).rotate([0, 1, 0], 180),
            "sampler": {"type": "multijitter", "sample_count": samples},
            "film": {"type": "hdrfilm", "width": WIDTH, "height": HEIGHT, "rfilter": {"type": "box"}},
        },
    }
    if name == "box":
        pose = transform().translate(centre).rotate([0, 1, 0], 25).scale(SIZE / 2)
        scene["object"] = {"type": "cube", "to_world": pose, "bsdf": BSDFS[name]}
    elif name:
        scene["object"] = {"type": "sphere", "center": centre, "radius": SIZE / 2, "bsdf": BSDFS[name]}
    return to_bytes(linear_to_srgb(torch.from_numpy(np.array(mi.render(mi.load_dict(scene)))))).numpy()


@pytest.fixture(scope="module")
def photo():
    return render(None, 256)


@pytest.mark.parametrize("name", BSDFS)
def test_inserting_matches_rendering(photo, name, tmp_path):
    camera, thing = Camera(FOV, WIDTH / HEIGHT, PITCH), name
    foot = camera.project(torch.tensor(FOOT - [0, 1.5, 0]).float() @ camera.to_level())
    if name == "box":
        box, thing = trimesh.creation.box(), tmp_path / "box.glb"
        box.visual.vertex_colors = [204, 51, 26, 255]
        box.export(thing)
    at = ((foot + 1) * torch.tensor([WIDTH, HEIGHT]) / 2).tolist()
    underexposed = Probe(panorama() / 37)
    result = chromeball.insert(
        photo, thing, underexposed, at=at, size=SIZE, spin=25, pitch=PITCH, fov=FOV, plane=True
    ).pixels
    truth = render(name, 256).astype(float)
    affected = np.abs(truth - photo).max(-1) > 8
    before, after = (np.abs(picture - truth)[affected].mean() for picture in (photo, result))
    elsewhere = np.abs(result - truth)[~affected].mean()
    print(
        f"\n{name}: {after:.1f} levels where it has effect ({before:.1f} without inserting), {elsewhere:.2f} elsewhere"
    )
    assert affected.sum() > 500
    assert after < (8 if name == "glass" else 4)
    assert elsewhere < 1
