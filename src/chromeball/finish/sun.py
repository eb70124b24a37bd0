"""Gives a clipped or painted sun its energy back.

A bracket ends at a radiance of 32, and a sun is thousands of times that. What is left of it is a small bright blob,
which looks much like a lamp or a window. The rest of the map tells them apart: a blue, even sky above, and a ground
too bright for that sky alone. A linear model of such signs, fitted by `training.sun`, says whether and how strong.
"""

import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.exposure import percentile
from chromeball.light.frame import directions, energy, lookup, resize, rows_near, solid_angles
from chromeball.light.lights import Light
from chromeball.light.measures import SUN_DEGREES, brightest_source, received

PRIOR_FILE = Path(__file__).with_name("sun.json")
_HEIGHT = 128
_LEAST_ODDS = -0.25
"""A little under even, since the suspects that cannot be suns are ruled out apart."""
_BLOB_DEGREES, _RING_DEGREES = 10, 18


class Suspect(NamedTuple):
    """The brightest blob in a map."""

    towards: Tensor
    surroundings: float
    """The luminance around it."""
    energy: Tensor
    """RGB, above its surroundings."""
    ambient: float
    """The map's peak irradiance without it."""
    signs: Tensor
    possible: bool
    """It is not a strip, nor one of several equal lamps, and it either stands in a sky or is a clipped point."""


@cache
def shipped_prior() -> Tensor:
    return torch.tensor(json.loads(PRIOR_FILE.read_bytes()))


def restore_sun(radiance: Tensor, sun_allowed: Tensor, prior: Tensor | None = None) -> tuple[Tensor, Light | None]:
    """The map without its sun's remains, and that sun; or the same map and None.

    `prior` takes a suspect's signs to its log odds of being a sun, its log strength, and its log red and blue.
    """
    suspect = find_suspect(radiance)
    odds, strength, red, blue = suspect.signs @ (shipped_prior() if prior is None else prior)
    if odds <= _LEAST_ODDS or not suspect.possible or lookup(sun_allowed[..., None], suspect.towards) < 0.5:
        return radiance, None
    colour = torch.stack([red, torch.zeros(()), blue]).clamp(-2, 1).exp()
    missing = max(suspect.ambient * float(strength.clamp(-1, 3).exp()), float(luminance(suspect.energy)))
    cleared = radiance - _excess(radiance, suspect.towards, suspect.surroundings) * sun_allowed[..., None]
    irradiance = colour * missing / luminance(colour)
    return cleared, Light(tuple(suspect.towards.tolist()), tuple(irradiance.tolist()), SUN_DEGREES)


def find_suspect(radiance: Tensor) -> Suspect:
    small = resize(radiance, _HEIGHT) + 1e-6
    level, area, rays = luminance(small), solid_angles(_HEIGHT), _rays()
    towards = brightest_source(small, 6).towards
    for _ in range(4):  # a capped blob is flat, so its brightest spot may be anywhere in it
        near = level * (rays @ towards > _cosine(_BLOB_DEGREES))
        towards = F.normalize(((near - 0.5 * near.max()).clamp(min=0) * area).flatten() @ rays.flatten(0, 1), dim=0)
    surroundings = float(_ring(level, towards, _BLOB_DEGREES, _RING_DEGREES).quantile(0.75))
    excess = _excess(small, towards, surroundings)
    ambient = received(small - excess, 16).max()
    tint = (energy(excess) + 1e-3 * ambient).log()
    blob, scene = _blob_signs(level, towards, surroundings), _scene_signs(resize(small, _HEIGHT // 2), towards, ambient)
    elongation, rivals, width, at_ceiling = blob[:4]
    blue_above, blue_below = scene[:2]
    under_sky = blue_above > 0.45 or blue_above - blue_below > 0.6
    possible = elongation < 2.5 and rivals < 0 and (under_sky or (at_ceiling and width < -8.5))
    strength = (luminance(energy(excess)) / ambient + 0.01).log()
    signs = torch.stack([*blob, *scene, strength, tint[0] - tint[1], tint[2] - tint[1], torch.ones(())])
    return Suspect(towards, surroundings, energy(excess), float(ambient), signs, bool(possible))


def _blob_signs(level: Tensor, towards: Tensor, surroundings: float) -> list[Tensor]:
    """A sun is bright, small, round, alone, and above the horizon."""
    rays, area = _rays(), solid_angles(_HEIGHT)
    peak, beyond = _ring(level, towards, 0, _BLOB_DEGREES).max(), rays @ towards < _cosine(_RING_DEGREES)
    hot = level > (peak + peak.clamp(max=surroundings)) / 2 * 0.999
    offsets, weights = (rays - towards)[hot & ~beyond], area[hot & ~beyond]
    _, across, along = torch.linalg.eigvalsh((offsets.T * weights) @ offsets / weights.sum()).clamp(min=0) + 5e-5
    rings = [_ring(level, towards, *radii).log().mean() for radii in ((3, 6), (6, 10), (10, 18), (25, 45))]
    return [
        (along / across).log(),
        ((area * (hot & beyond)).sum() / weights.sum() + 0.05).log(),
        across.log(),
        (peak > 25).float(),
        peak.log().clamp(0, 4),
        (peak / surroundings).log().clamp(max=5),
        (peak / level.median()).log().clamp(max=6),
        (level[beyond].max() / peak).log().clamp(-2.5, 0),
        (_ring(level, towards, _BLOB_DEGREES, _RING_DEGREES).max() / peak).log().clamp(-2.5, 0),
        (percentile(level[_HEIGHT // 2 :].flatten(), 99.8) / peak).log().clamp(min=-6),
        *torch.stack([peak.log(), *rings]).diff().clamp(-5, 1),
        towards[1].clamp(min=-0.1),
        towards[1].clamp(-0.1, 0.2),
    ]


def _scene_signs(radiance: Tensor, towards: Tensor, ambient: Tensor) -> list[Tensor]:
    """Under a sun the sky is blue and even, the ground is too bright for it, and shadows are blue."""
    height, rays = len(radiance), directions(len(radiance))
    radiance = radiance.clamp(min=0.01 * float(luminance(radiance).median()))
    sky, horizon, ground = (slice(int(a * height), int(b * height)) for a, b in ((0.05, 0.4), (0.4, 0.57), (0.6, 0.88)))
    logs, blueness = luminance(radiance).log(), (radiance[..., 2] / radiance[..., 0]).log().clamp(-2, 2)
    from_above = (logs.exp() * solid_angles(height) * rays[..., 1].clamp(min=0)).sum().log()
    sunward, shading = rays @ F.normalize(towards * torch.tensor([1, 0, 1]), dim=0), logs[ground] - logs[ground].mean()
    return [
        *(blueness[part].median() for part in (sky, ground)),
        logs[ground].median() - ambient.log(),
        logs[ground].mean() - from_above,
        percentile(logs[ground].flatten(), 90) - from_above,
        percentile(logs[sky].flatten(), 95) - from_above,
        logs[sky].mean() - logs[ground].mean(),
        (shading * blueness[ground]).mean() / (shading.var() + 0.05),
        *((logs * sunward)[part].mean() for part in (sky, horizon)),
        *(logs[part].std() for part in (sky, ground)),
        *(logs[part, ::2].diff().abs().mean().add(0.02).log() for part in (sky, ground)),
    ]


def _ring(level: Tensor, towards: Tensor, inner_degrees: float, outer_degrees: float) -> Tensor:
    cosines = _rays() @ towards
    return level[(cosines > _cosine(outer_degrees)) & (cosines <= _cosine(inner_degrees) + 1e-5)]


@cache
def _rays() -> Tensor:
    return directions(_HEIGHT)


def _excess(radiance: Tensor, towards: Tensor, surroundings: float) -> Tensor:
    """The blob's light above its surroundings, but for a soft glow."""
    rows, excess = rows_near(towards, math.radians(_RING_DEGREES), len(radiance)), torch.zeros_like(radiance)
    cosines = directions(len(radiance), rows=rows) @ towards
    edge, outer = _cosine(_BLOB_DEGREES), _cosine(_RING_DEGREES)
    above = (1 - (surroundings / luminance(radiance[rows]).clamp(min=1e-12)) ** 0.7).clamp(min=0)
    excess[rows] = radiance[rows] * (above * ((cosines - outer) / (edge - outer)).clamp(0, 1))[..., None]
    return excess


def _cosine(degrees: float) -> float:
    return math.cos(math.radians(degrees))
