"""A distant light drawn into a map as an even disc, and taken out again."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.frame import cosines_to, rows_near, solid_angles
from chromeball.light.lights import Light

WIDEST_CRISP = math.radians(8)
SOFTEST = math.radians(40)
SOFTNESS = 1.7
"""A wider disc stands for a window or a bright patch of sky. Its edge is blurred by this times its further radius."""


def add_light(radiance: Tensor, light: Light, in_place: bool = False) -> Tensor:
    """The map with the light in it. The energy that it gains does not depend on its size."""
    rows, disc = _disc(light, len(radiance))
    whole = radiance if in_place else radiance.clone()
    whole[rows] += disc
    return whole


def remove_light(radiance: Tensor, light: Light, rounding: float = 0.0, in_place: bool = False) -> Tensor:
    """The inverse of `add_light`.

    `rounding` is the relative error of the map's texels. Behind a sun that error can be far larger than the sky,
    which is then taken from around the disc.
    """
    rows, disc = _disc(light, len(radiance))
    rest = (radiance[rows] - disc).clamp_(min=0)
    covered = disc.amax(-1) > 0
    around = (covered.roll(1, 1) | covered.roll(-1, 1)) & ~covered
    if rounding and around.any():
        sky = rest[around].mean(0)
        lost = (rest - sky).abs() < rounding * disc.amax(-1, keepdim=True)
        rest = torch.where(lost, sky, rest)
    ambient = radiance if in_place else radiance.clone()
    ambient[rows] = rest
    return ambient


def energy_per_irradiance(diameter_degrees: float) -> float:
    """Above 1 for a wide disc, whose rim falls at a slant on a surface that faces its centre."""
    radius = math.radians(diameter_degrees) / 2
    edge = _soft_edge(radius)
    if edge <= 0:
        return 2 / (1 + math.cos(radius))
    offsets = torch.linspace(0, radius + edge / 2, 256, dtype=torch.float64)
    rings = _coverage(offsets, radius, edge) * offsets.sin()
    return float(rings.sum() / (rings @ offsets.cos().clamp(min=0)))


def _soft_edge(radius: float) -> float:
    return min(SOFTNESS * (radius - WIDEST_CRISP), SOFTEST)


def _coverage(offsets: Tensor, radius: float, edge: float) -> Tensor:
    """From 1 to 0, as the angle from a disc's centre crosses its edge."""
    return ((radius - offsets) / edge + 0.5).clamp(0, 1)


def _disc(light: Light, height: int) -> tuple[slice, Tensor]:
    """The rows that the light covers, and its radiance in them.

    It is worked out in double precision, so that one machine can subtract what another added.
    """
    texel = math.pi / height
    radius = max(math.radians(light.angular_diameter_degrees) / 2, 0.6 * texel)
    towards = F.normalize(torch.tensor(light.direction, dtype=torch.float64), dim=0)
    edge = max(texel, _soft_edge(radius))
    rows = rows_near(towards, radius + max(texel, edge / 2), height)
    offsets = cosines_to(towards, height, rows).clamp_(-1, 1).acos_()
    coverage = _coverage(offsets, radius, edge)
    area = (coverage * solid_angles(height)[rows]).sum()
    profile = coverage * (energy_per_irradiance(light.angular_diameter_degrees) / area)
    return rows, profile.float()[..., None] * torch.tensor(light.irradiance, dtype=torch.float32)
