"""The small map that tells a trained relighter what the light is (IC-Light's supplement, figure 4).

It is the half of the convolved map that camera-facing normals index: the colour that a white, matte surface has at
each of them. It reads as a ball does in the picture. Its top row is up, its right column is +X, and its centre is +Z,
which is lit from behind the camera.
"""

import math
from functools import cache

import torch
from torch import Tensor

from chromeball.estimators.shading import SIDE, facing
from chromeball.light.camera import pixel_centres
from chromeball.light.frame import angles, directions, sample
from chromeball.light.shading import cosine_transport, shade

_CELLS = 4


def conditioning_map(radiance: Tensor) -> Tensor:
    """`(..., SIDE, SIDE, 3)`, from lat-long maps of any size in the camera's frame. A sky of 1 gives 1."""
    return shade(_transport().to(radiance.device), radiance).unflatten(-2, (SIDE, SIDE))


def map_normals() -> Tensor:
    """The normal of each texel, `(SIDE, SIDE, 3)`."""
    return as_seen(facing(directions(SIDE)))


def as_seen(half: Tensor) -> Tensor:
    """A lat-long map's facing half, whose columns run from right to left, mirrored to match the picture."""
    return half.flip(-2)


def shading_at(light: Tensor, normals: Tensor) -> Tensor:
    """A conditioning map's values at `(*shape, 3)` normals. Those that face away take its rim's."""
    azimuth, elevation = angles(normals * torch.tensor([1, 1, -1]))
    return sample(light, torch.stack([azimuth, -elevation], -1) * (2 / math.pi))


def split(light: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Two maps whose sum is `light`, divided by a random 4x4 mask that is enlarged smoothly."""
    cells = torch.rand(_CELLS, _CELLS, 1, generator=random).round()
    first = light * sample(cells, pixel_centres(SIDE, SIDE)).clamp(0, 1)
    second = light - first
    return light - second, second  # in this order, the sum is exact in floating point


@cache
def _transport() -> Tensor:
    return cosine_transport(map_normals().flatten(0, 1), SIDE) / math.pi
