"""The key light that gives shadows on level ground a known depth and colour."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.light.discs import add_light
from chromeball.light.frame import angles, directions, energy
from chromeball.light.lights import Light

_POST_RADIUS = 0.04
"""As a share of its height. Few things that cast a shadow worth clicking on are thinner."""
_ALONG_SHADOW = 0.7
_WIDEST_POST = math.radians(15)
_POINT_LIGHT_DEGREES = 5.0


def matching_irradiance(contrast: Tensor, key: Light, fill: Tensor, to_level: Tensor) -> Tensor:
    """The key's RGB irradiance at which lit ground is `contrast` times as bright as shaded ground."""
    from_key = contrast * in_shade(fill, key, to_level) - on_ground(fill, to_level)
    reaching = (to_level @ torch.tensor(key.direction))[1]
    if key.angular_diameter_degrees > _POINT_LIGHT_DEGREES:  # the horizon may cut it
        unit_key = replace(key, irradiance=(1.0, 1.0, 1.0))
        reaching = on_ground(add_light(torch.zeros_like(fill), unit_key), to_level)
    return from_key.clamp(min=0) / reaching


def on_ground(radiance: Tensor, to_level: Tensor) -> Tensor:
    """The RGB irradiance of open, level ground."""
    slant = (directions(len(radiance)) @ to_level[1]).clamp(min=0)
    return energy(radiance * slant[..., None])


def in_shade(fill: Tensor, key: Light, to_level: Tensor) -> Tensor:
    """The same in the key light's shadow, from a map without that light.

    Whatever casts the shadow hides a strip of sky as well, and is taken to be a post. A rendered object hides its
    own strip, which must not be counted twice.
    """
    rays, towards = directions(len(fill)) @ to_level.T, to_level @ torch.tensor(key.direction)
    return on_ground(fill * (1 - _behind_post(rays, towards))[..., None], to_level)


def _behind_post(rays: Tensor, towards: Tensor) -> Tensor:
    """How much of each texel a post hides from a point in its shadow."""
    (azimuths, elevations), (azimuth, elevation) = angles(rays), angles(towards)
    distance = _ALONG_SHADOW / math.tan(elevation)
    half_width = min(math.atan2(_POST_RADIUS, abs(distance)), _WIDEST_POST)
    texel = math.pi / len(rays)
    aside = ((azimuths - azimuth + math.pi) % (2 * math.pi) - math.pi).abs()
    coverage = ((half_width - aside) / texel + 0.5).clamp(0, min(1, 2 * half_width / texel))
    return coverage * (elevations < math.atan2(1, distance))
