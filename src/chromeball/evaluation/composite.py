"""What a composite shows of a map: its brightness, its colour, its sun and that sun's shadow.

All is in linear light and no scale is fitted. The functions take batches, on any device.
"""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, directions, resize, solid_angles

SUNNY, SUNLESS = 0.4, 0.15
"""True scenes whose sun's share is above the first are sunny, and below the second sunless. Others are neither."""
_HEIGHT = 128
"""Of the map in which the sun is found."""
_AMBIENT_HEIGHT = 32
_NORMALS_HEIGHT = 24
_SUN_RADIUS_DEGREES = 2.5
_TINY = 1e-30


class Composite(NamedTuple):
    """In the level frame. Each begins with the maps' batch dimensions."""

    ball: Tensor
    """RGB irradiance over a diffuse ball, `(normals, 3)`, weighted by how much of each normal the camera sees."""
    key: Tensor
    """The direction from which a flat surface gets most light."""
    sun_direction: Tensor
    sun: Tensor
    """The RGB energy within 2.5 degrees of the brightest spot."""
    sun_share: Tensor
    """Its share of the peak irradiance."""
    ground: Tensor
    """RGB irradiance of level ground."""
    shadow_stops: Tensor
    """How much darker that ground is without the sun."""


def measure(radiance: Tensor, to_level: Tensor | None = None) -> Composite:
    """Of `(..., height, width, 3)` maps. `to_level` is `(..., 3, 3)`, and is not needed for level maps."""
    device = radiance.device
    to_level = torch.eye(3, device=device) if to_level is None else to_level.to(device)
    radiance = resize(radiance, _HEIGHT)
    towards, in_sun = _find_sun(radiance)
    sun = (radiance * (in_sun * solid_angles(_HEIGHT, device))[..., None]).sum((-3, -2))
    sun_direction = (to_level @ towards[..., None])[..., 0]

    ambient = resize(radiance * ~in_sun[..., None], _AMBIENT_HEIGHT)
    flux = (ambient * solid_angles(_AMBIENT_HEIGHT, device)[..., None]).flatten(-3, -2)
    rays = to_level @ _rays(_AMBIENT_HEIGHT, device).T
    normals = _rays(_NORMALS_HEIGHT, device)
    sunward = (sun_direction @ normals.T).clamp(min=0)
    irradiance = (normals @ rays).clamp_(min=0) @ flux + sunward[..., None] * sun[..., None, :]
    peak, best = luminance(irradiance).max(-1)

    shade = (rays[..., 1:2, :].clamp(min=0) @ flux)[..., 0, :]
    ground = shade + sun * sun_direction[..., 1:2].clamp(min=0)
    visible = solid_angles(_NORMALS_HEIGHT, device).flatten() * normals[:, 2].clamp(min=0)
    return Composite(
        ball=irradiance * visible[:, None],
        key=normals[best],
        sun_direction=sun_direction,
        sun=sun,
        sun_share=luminance(sun) / peak.clamp(min=_TINY),
        ground=ground,
        shadow_stops=_stops(ground) - _stops(shade),
    )


def errors(guess: Composite, truth: Composite) -> dict[str, Tensor]:
    """A value for each map; NaN where the true scene is not of the kind that an error is about."""
    found = guess.sun_share > (SUNNY + SUNLESS) / 2
    sunny, sunless = truth.sun_share > SUNNY, truth.sun_share < SUNLESS
    shadow_caster = torch.where(found[..., None], guess.sun_direction, guess.key)
    difference = (guess.ball - truth.ball).abs().sum((-2, -1))
    mean = (guess.ball + truth.ball).sum((-2, -1)) / 2
    return {
        "brightness_stops": (_stops(guess.ball.sum(-2)) - _stops(truth.ball.sum(-2))).abs(),
        "ball_error": difference / mean.clamp(min=_TINY),
        "light_colour_degrees": _degrees(guess.ground, truth.ground),
        "key_light_degrees": _degrees(guess.key, truth.key),
        "sun_degrees": _degrees(shadow_caster, truth.sun_direction).where(sunny, math.nan),
        "sun_colour_degrees": _degrees(guess.sun, truth.sun).where(sunny, math.nan),
        "shadow_stops": (guess.shadow_stops - truth.shadow_stops).abs().where(sunny, math.nan),
        "sun_missed": (~found).float().where(sunny, math.nan),
        "sun_invented": found.float().where(sunless, math.nan),
    }


def _find_sun(radiance: Tensor) -> tuple[Tensor, Tensor]:
    """The centre of the light around each map's brightest texel, and a mask of the texels near that centre."""
    rays = _rays(_HEIGHT, radiance.device)
    brightness = luminance(radiance).flatten(-2)
    flux = brightness * solid_angles(_HEIGHT, radiance.device).flatten()
    towards = rays[brightness.argmax(-1)]
    for _ in range(2):
        near = towards @ rays.T > math.cos(math.radians(_SUN_RADIUS_DEGREES))
        towards = F.normalize((flux * near) @ rays + 1e-18 * towards, dim=-1, eps=_TINY)
    return towards, near.unflatten(-1, (_HEIGHT, -1))


@cache
def _rays(height: int, device: torch.device) -> Tensor:
    return directions(height, device).flatten(0, 1)


def _stops(colour: Tensor) -> Tensor:
    return luminance(colour).clamp(min=_TINY).log2()


def _degrees(guess: Tensor, truth: Tensor) -> Tensor:
    """Between directions or colours. No light at all is as wrong as a colour can be."""
    return angle_between(guess, truth).rad2deg().where(guess.any(-1), 90)
