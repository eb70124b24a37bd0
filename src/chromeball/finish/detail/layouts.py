"""The fixed shapes of invented scenery: where each texel of a level map falls on the ground, backdrop and sky."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.frame import angles, directions

TEXTURE_SIZE = (48, 96)
"""A patch's texture is brought to this size, so that each texel's place in it can be worked out once."""
_TURNS_DEGREES = (-205, -150, -90, -32, 32, 88, 155, 210)
"""The azimuths at which the backdrop reaches a side of the photo, and turns back."""


class Plane(NamedTuple):
    """A level plane above or below the camera. Each tensor covers that half of the map."""

    places: Tensor
    """Indices into a flattened texture, for each of two copies that lie askew and so hide each other's repeats."""
    strengths: Tensor
    """Of each copy. They fall to 0 where the plane is too far away for it to show."""
    mottling: Tensor
    """Broad changes of brightness, of about unit deviation."""


class Layout(NamedTuple):
    """Where the backdrop stands. Each tensor has a value for each column of the map."""

    across: Tensor
    """From 0 to 1, the place in the backdrop."""
    distance: Tensor
    skyline: Tensor
    """The share of the backdrop's height at which it is cut off."""
    shade: Tensor


@lru_cache(maxsize=4)
def plane(height: int, overhead: bool) -> Plane:
    rays = directions(height, rows=slice(height // 2) if overhead else slice(height // 2, None))
    steepness = rays[..., 1].abs()
    points = rays[..., ::2] / (steepness[..., None] + 0.1)
    seed = 10 * overhead

    places, strengths = [], []
    for copy, (repeats, radians) in enumerate(((0.5, 0.3), (0.8, 1.3)) if overhead else ((1.3, -0.5), (2.6, 0.6))):
        warp = torch.stack([noise(points * repeats, seed + 2 * copy + axis) for axis in range(2)], -1)
        place = (points @ _turning(radians) * repeats + 0.12 * warp) * torch.tensor([1.6, 1.0]) + 0.3
        rows, columns = (_mirrored(place) * (torch.tensor(TEXTURE_SIZE) - 1)).round().long().unbind(-1)
        places.append((rows * TEXTURE_SIZE[1] + columns).int())
        strengths.append(0.7 * (steepness * 6 / repeats).clamp(max=1))

    mottling = torch.zeros_like(steepness)
    for octave in range(5):
        resolved = (steepness * 24 / 2**octave).clamp(max=1)
        mottling += noise(points * 2**octave, seed + 4 + octave) * 0.7**octave * resolved
    return Plane(torch.stack(places), torch.stack(strengths), mottling)


@lru_cache(maxsize=4)
def landscape(height: int) -> Layout:
    """Things stand nearer and farther, under a ragged skyline."""
    around = headings(height)
    distance = 1.15 * (0.25 * noise(around * 1.6, 20)).exp()
    ragged = torch.stack([noise(around * 2.5 * 2**octave, 21 + octave) * 0.6**octave for octave in range(6)])
    skyline = (0.75 + 0.14 * ragged.sum(0)).clamp(0.3, 0.98)
    return Layout(sweeps(height), distance, skyline, torch.ones(2 * height))


@lru_cache(maxsize=4)
def slopes(height: int) -> Tensor:
    """The tangent of each row's elevation, `(height, 1)`."""
    return angles(directions(height)[:, :1])[1].tan()


def noise(points: Tensor, seed: int) -> Tensor:
    """Smooth noise at `(..., 2)` points, of about unit deviation, which changes over about one unit."""
    values = _noise_values(seed)
    grid = points.reshape(1, 1, -1, 2) / 32
    return F.grid_sample(values, grid, padding_mode="reflection", align_corners=False).view(points.shape[:-1]) * 1.3


def above(heights: Tensor, level: Tensor | float, texel: Tensor) -> Tensor:
    """How much of each texel lies above a level."""
    return ((heights - level) / texel).add_(0.5).clamp_(0, 1)


def texel_height(slope: Tensor, distance: Tensor, height: int) -> Tensor:
    """On an upright surface at that distance."""
    return (1 + slope.square()) * (distance * (math.pi / height))


def sweeps(height: int) -> Tensor:
    """From 0 to 1 and back, for each column."""
    azimuths = (torch.arange(2 * height) + 0.5) * (180 / height) - 180
    turns = torch.tensor(_TURNS_DEGREES, dtype=torch.float32)
    sweep = torch.bucketize(azimuths, turns) - 1
    progress = (azimuths - turns[sweep]) / turns.diff()[sweep]
    return torch.where(sweep % 2 == 1, progress, 1 - progress)


def headings(height: int) -> Tensor:
    """X and Z of each column."""
    return F.normalize(directions(height, rows=slice(height // 2, height // 2 + 1))[0, :, ::2], dim=-1)


@lru_cache(maxsize=4)
def _noise_values(seed: int) -> Tensor:
    return torch.randn(1, 1, 64, 64, generator=torch.Generator().manual_seed(seed))


def _mirrored(values: Tensor) -> Tensor:
    """Folded back and forth between 0 and 1."""
    return (values % 2 - 1).abs()


def _turning(radians: float) -> Tensor:
    cosine, sine = math.cos(radians), math.sin(radians)
    return torch.tensor([[cosine, sine], [-sine, cosine]])
