"""DatasetSource folders of shaded balls, whose light is known."""

import math

import numpy as np
import torch
from PIL import Image

from chromeball.files.hdr import write_hdr
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import spot
from chromeball.light.shading import irradiance
from tests.relighting.standins import sphere

SIDES = {"right": (1.0, 0.0, 0.3), "left": (-1.0, 0.0, 0.3), "top": (0.0, 1.0, 0.3)}


def lamp(side, strength=2.0):
    return 0.1 + strength * spot(torch.tensor(SIDES[side]), 15, 32)[..., None] * torch.tensor([1.0, 0.9, 0.7])


def ball(radiance, albedo=1.0, size=32):
    """Linear colours, and normals."""
    normals = torch.from_numpy(sphere(size))
    return albedo * irradiance(radiance, normals) / math.pi, normals


def save(path, linear, normals=None):
    """With `normals`, it has an alpha."""
    alpha = [] if normals is None else [255 * normals.any(-1).numpy()]
    Image.fromarray(np.dstack([to_bytes(linear_to_srgb(linear)).numpy(), *alpha]).astype(np.uint8)).save(path)


def write_subject(folder, albedo=1.0):
    folder.mkdir(parents=True)
    for side in SIDES:
        save(folder / f"{side}.png", *ball(lamp(side), albedo))
        write_hdr(folder / f"{side}.light.exr", lamp(side).numpy(), ".exr")


def write_photos(folder, sides=SIDES, passes=True):
    folder.mkdir(parents=True, exist_ok=True)
    albedo = torch.tensor([[0.8, 0.5, 0.3], [0.3, 0.6, 0.7]]).repeat_interleave(16, 0)[:, None].expand(32, 32, 3)
    for side in sides:
        picture, normals = ball(lamp(side, 4.0 if not passes else 2.0), albedo)
        save(folder / f"{side}.png", picture)
        if passes:
            write_hdr(folder / f"{side}.normals.exr", normals.numpy(), ".exr")
            write_hdr(folder / f"{side}.albedo.exr", albedo.numpy(), ".exr")
    return folder
