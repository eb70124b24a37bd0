"""Three numbers that say how a map lights things: from where, how hard, and how much of it is a sun."""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.frame import directions, solid_angles
from chromeball.light.shading import cosine_transport, shade

SUN_DEGREES = 0.53
"""The angular diameter of the real sun."""
SUNNY_SHARE = 0.3
"""A scene is sunny when a source under 3 degrees wide gives more than this share of its peak irradiance."""


class Source(NamedTuple):
    towards: Tensor
    energy: Tensor
    """RGB."""


def received(radiance: Tensor, height: int) -> Tensor:
    """The luminous irradiance of surfaces that face each texel of a map `height` high, `(..., texels)`."""
    return shade(_facing(height, radiance.device), luminance(radiance)[..., None])[..., 0]


def key_light(radiance: Tensor) -> tuple[Tensor, Tensor]:
    """The way that a flat surface faces to receive most light, to about 3 degrees, and what it then receives."""
    peak, index = received(radiance, 32).max(-1)
    return directions(32, radiance.device).view(-1, 3)[index], peak


def key_direction(radiance: Tensor) -> Tensor:
    return key_light(radiance)[0]


def contrast_stops(radiance: Tensor) -> Tensor:
    """Between the best-lit and the worst-lit orientation of a diffuse surface."""
    return stops_within(received(radiance, 16))


def stops_within(irradiance: Tensor) -> Tensor:
    brightest = irradiance.amax(-1).clamp(min=1e-20)
    return (brightest / irradiance.amin(-1).maximum(brightest * 1e-9)).log2()


def brightest_source(radiance: Tensor, radius_degrees: float = 1.5) -> Source:
    """The small cone of one map that holds most light, around the brightest spot at that scale."""
    height, width = radiance.shape[:2]
    reach = int(radius_degrees / 180 * height / 1.5)
    brightness = luminance(radiance)[None]
    if reach:
        brightness = F.avg_pool2d(F.pad(brightness, (reach, reach), "circular"), (1, 2 * reach + 1), 1)
        brightness = F.avg_pool2d(brightness, (2 * reach + 1, 1), 1, (reach, 0))
    row, column = divmod(int(brightness.argmax()), width)
    margin = 2 * reach + 3
    rows = slice(max(row - margin, 0), row + margin + 1)
    step = math.pi / height
    rays = directions(height, rows=rows)
    light = radiance[rows] * solid_angles(height)[rows, :, None]
    towards, limit = rays[row - rows.start, column], math.cos(max(math.radians(radius_degrees), 1.25 * step))
    for _ in range(2):  # move to the centre of what is inside
        inside = light * (rays @ towards >= limit)[..., None]
        towards = F.normalize(((luminance(inside)[..., None]) * rays).sum((0, 1)) + 1e-20 * towards, dim=0, eps=1e-30)
    return Source(towards, inside.sum((0, 1)))


def sun_share(radiance: Tensor, key: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """The share of one map's peak irradiance that comes from its strongest source under 3 degrees wide."""
    source, (facing, peak) = brightest_source(radiance), key or key_light(radiance)
    return (luminance(source.energy) * (facing @ source.towards) / peak.clamp(min=1e-20)).clamp(0, 1)


@cache
def _facing(height: int, device: torch.device) -> Tensor:
    return cosine_transport(directions(height, device).view(-1, 3), height)
