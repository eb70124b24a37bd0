"""The smooth gains that give one map the light of another."""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.frame import direction, directions, enlarge, resize, solid_angles
from chromeball.light.lights import Light
from chromeball.light.shading import cosine_transport

HEIGHT = 32
"""Of the maps that are compared."""
CHECKED_HEIGHT = 64
"""Of those whose irradiance is checked afterwards. A surface that faces away from a light is sensitive to its edge."""
_BLUR_HEIGHT = 16
_BLUR_SHARPNESS = 25
"""A blur of about 11 degrees."""
_DAMPING = 3e-4
_TINY = 1e-12


class _Tables(NamedTuple):
    blur: Tensor
    normals: Tensor
    """Of surfaces that face every way."""
    transport: Tensor
    """From texels to their irradiance, `(texels, normals)`."""
    coarse_transport: Tensor
    fine_transport: Tensor
    bumps: Tensor
    """Wide, overlapping bumps, `(bumps, texels)`, of which the last correction is a sum."""


def gain_through_a_blur(ours: Tensor, wanted: Tensor) -> Tensor:
    """A map `HEIGHT` high, times which the map `ours` looks like `wanted` when both are blurred."""
    blur = _tables().blur
    floor = 1e-6 * wanted.mean() + _TINY
    ours, wanted = (_channels(resize(each, _BLUR_HEIGHT)) + floor for each in (ours, wanted))
    wanted = wanted @ blur
    gain = torch.ones_like(ours)
    for _ in range(4):
        gain = gain * ((wanted / ((ours * gain) @ blur)).log() @ blur).exp()
    return enlarge(gain.T.reshape(_BLUR_HEIGHT, -1, 3), HEIGHT)


def gain_for_irradiance(ours: Tensor, wanted: Tensor) -> Tensor:
    """A map `HEIGHT` high, times which `ours` gives surfaces the irradiance that `wanted` does.

    Both are of that height too. It is a damped least-squares fit.
    """
    tables = _tables()
    irradiance, error = (torch.cat([_channels(ours), _channels(wanted - ours)]) @ tables.transport).split(3)
    irradiance = irradiance[:, None] + _TINY
    coarse = _channels(resize(ours, _BLUR_HEIGHT))
    slopes = (coarse[:, None] * tables.bumps) @ tables.coarse_transport / irradiance
    damping = _DAMPING * torch.eye(len(tables.bumps))
    steps = torch.linalg.solve(slopes @ slopes.mT + damping, slopes @ (error[:, None] / irradiance).mT)
    gain = (1 + steps[..., 0] @ tables.bumps).clamp(0.3, 3)
    return enlarge(gain.T.reshape(_BLUR_HEIGHT, -1, 3), HEIGHT)


def irradiance_error(ours: Tensor, wanted: Tensor, key: Light | None) -> float:
    """The largest relative error in the luminous irradiance of any surface, between two maps `CHECKED_HEIGHT` high.

    `key` shines beside both.
    """
    tables = _tables()
    error, irradiance = luminance(torch.stack([ours - wanted, wanted])).flatten(1) @ tables.fine_transport
    if key:
        irradiance = irradiance + key.illuminance * (tables.normals @ torch.tensor(key.direction)).clamp(min=0)
    return float((error.abs() / (irradiance + _TINY)).max())


def _channels(radiance: Tensor) -> Tensor:
    """`(3, texels)`."""
    return radiance.flatten(0, 1).T.contiguous()


@cache
def _tables() -> _Tables:
    coarse = directions(_BLUR_HEIGHT).flatten(0, 1)
    blur = (_BLUR_SHARPNESS * (coarse @ coarse.T - 1)).clamp(min=-30).exp() * solid_angles(_BLUR_HEIGHT).flatten()
    blur = blur / blur.sum(1, keepdim=True)
    bumps = (14 * _spread_evenly(6) @ coarse.T).softmax(0)
    normals = _spread_evenly(12)
    heights = HEIGHT, _BLUR_HEIGHT, CHECKED_HEIGHT
    transport, coarse_transport, fine_transport = (
        cosine_transport(normals, height).T.contiguous() for height in heights
    )
    return _Tables(blur.T.contiguous(), normals, transport, coarse_transport, fine_transport, bumps)


def _spread_evenly(rings: int) -> Tensor:
    """Unit vectors on level rings, with fewer on the smaller ones. Their mirror image is the same set."""
    vectors = []
    for elevation in (torch.arange(rings) + 0.5) * (math.pi / rings) - math.pi / 2:
        count = math.ceil(2 * rings * math.cos(elevation))
        vectors.append(direction(torch.arange(count) * (2 * math.pi / count), elevation))
    return torch.cat(vectors)
