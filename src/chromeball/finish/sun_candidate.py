"""The brightest blob in a painted map, and the features that tell a sun from a lamp, a window or a cloud."""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.exposure import percentile
from chromeball.light.frame import cosines_to, directions, energy, resize, rotated, rows_near, solid_angles
from chromeball.light.measures import brightest_source, received

_HEIGHT = 128
_BLOB_DEGREES = 10
_RING_DEGREES = 18
"""The outer radius of the ring that counts as a blob's surroundings."""
_NEAR_CEILING = 25
"""The paper's bracket ends at a radiance of 32."""


class SunCandidate(NamedTuple):
    towards: Tensor
    """In the level frame."""
    surroundings: float
    """The luminance around it."""
    energy: Tensor
    """RGB, above its surroundings."""
    ambient: float
    """The map's peak irradiance without it."""
    features: dict[str, float]
    """Mostly natural logarithms of ratios."""

    @property
    def is_lone_and_round(self) -> bool:
        """It is not a strip, nor one of several equal lamps."""
        return self.features["elongation"] < 2.5 and self.features["rivals"] < 0

    @property
    def looks_outdoors(self) -> bool:
        """It stands in a blue sky, or is a point that even the darkest ball clips."""
        sky, ground = self.features["sky_blueness"], self.features["ground_blueness"]
        is_clipped_point = self.features["at_ceiling"] > 0 and self.features["width"] < -8.5
        return sky > 0.45 or sky - ground > 0.6 or is_clipped_point


def find_candidate(radiance: Tensor, to_level: Tensor) -> SunCandidate:
    small = rotated(resize(radiance, _HEIGHT), to_level) + 1e-6
    brightness = luminance(small)
    towards = _blob_centre(small)
    surroundings = float(_ring(brightness, towards, _BLOB_DEGREES, _RING_DEGREES).quantile(0.75))
    blob = blob_light(small, towards, surroundings)
    blob_energy = energy(blob)
    ambient = received(small - blob, 16).max()
    red, green, blue = (blob_energy + 1e-3 * ambient).log()
    features = {
        **_blob_features(brightness, towards, surroundings),
        **_scene_features(resize(small, _HEIGHT // 2), towards, ambient),
        "strength": (luminance(blob_energy) / ambient + 0.01).log(),
        "redness": red - green,
        "blueness": blue - green,
        "constant": torch.ones(()),
    }
    numbers = {name: float(value) for name, value in features.items()}
    return SunCandidate(towards, surroundings, blob_energy, float(ambient), numbers)


def blob_light(radiance: Tensor, towards: Tensor, surroundings: float) -> Tensor:
    """A map of a blob's light above its surroundings, but for a soft glow."""
    rows, light = blob_rows(radiance, towards, surroundings)
    blob = torch.zeros_like(radiance)
    blob[rows] = light
    return blob


def blob_rows(radiance: Tensor, towards: Tensor, surroundings: float) -> tuple[slice, Tensor]:
    """The rows of `blob_light` that hold any light, and that light."""
    rows = rows_near(towards, math.radians(_RING_DEGREES), len(radiance))
    cosines = cosines_to(towards, len(radiance), rows)
    inner, outer = _cosine(_BLOB_DEGREES), _cosine(_RING_DEGREES)
    inside = ((cosines - outer) / (inner - outer)).clamp(0, 1)
    kept = (surroundings / luminance(radiance[rows]).clamp(min=1e-12)) ** 0.7
    return rows, radiance[rows] * ((1 - kept).clamp(min=0) * inside)[..., None]


def _blob_centre(radiance: Tensor) -> Tensor:
    """A capped blob is flat, so its brightest spot may be anywhere in it."""
    brightness = luminance(radiance)
    towards = brightest_source(radiance, 6).towards
    for _ in range(4):
        near = brightness * (_rays() @ towards > _cosine(_BLOB_DEGREES))
        top = (near - 0.5 * near.max()).clamp(min=0) * solid_angles(_HEIGHT)
        towards = F.normalize(top.flatten() @ _rays().flatten(0, 1), dim=0)
    return towards


def _blob_features(brightness: Tensor, towards: Tensor, surroundings: float) -> dict[str, Tensor]:
    """A sun is bright, small, round, alone, and above the horizon."""
    areas = solid_angles(_HEIGHT)
    peak = _ring(brightness, towards, 0, _BLOB_DEGREES).max()
    far = _rays() @ towards < _cosine(_RING_DEGREES)
    hot = brightness > (peak + peak.clamp(max=surroundings)) / 2 * 0.999

    offsets, weights = (_rays() - towards)[hot & ~far], areas[hot & ~far]
    covariance = (offsets.T * weights) @ offsets / weights.sum()
    _, across, along = torch.linalg.eigvalsh(covariance).clamp(min=0) + 5e-5

    rings = [_ring(brightness, towards, *radii).log().mean() for radii in ((3, 6), (6, 10), (10, 18), (25, 45))]
    falloffs = torch.stack([peak.log(), *rings]).diff().clamp(-5, 1)
    brightest_around = _ring(brightness, towards, _BLOB_DEGREES, _RING_DEGREES).max()
    brightest_below = percentile(brightness[_HEIGHT // 2 :].flatten(), 99.8)
    return {
        "elongation": (along / across).log(),
        "rivals": (areas[hot & far].sum() / weights.sum() + 0.05).log(),
        "width": across.log(),
        "at_ceiling": (peak > _NEAR_CEILING).float(),
        "peak": peak.log().clamp(0, 4),
        "over_surroundings": (peak / surroundings).log().clamp(max=5),
        "over_median": (peak / brightness.median()).log().clamp(max=6),
        "brightest_far": (brightness[far].max() / peak).log().clamp(-2.5, 0),
        "brightest_around": (brightest_around / peak).log().clamp(-2.5, 0),
        "brightest_below": (brightest_below / peak).log().clamp(min=-6),
        **{f"falloff_{index}": falloff for index, falloff in enumerate(falloffs)},
        "height": towards[1].clamp(min=-0.1),
        "height_near_horizon": towards[1].clamp(-0.1, 0.2),
    }


def _scene_features(radiance: Tensor, towards: Tensor, ambient: Tensor) -> dict[str, Tensor]:
    """Under a sun the sky is blue and even, the ground is too bright for it, and shadows are blue."""
    height = len(radiance)
    sky = slice(int(0.05 * height), int(0.4 * height))
    horizon = slice(sky.stop, int(0.57 * height))
    ground = slice(int(0.6 * height), int(0.88 * height))

    radiance = radiance.clamp(min=0.01 * float(luminance(radiance).median()))
    logs = luminance(radiance).log()
    blueness = (radiance[..., 2] / radiance[..., 0]).log().clamp(-2, 2)
    rays = directions(height)
    from_above = (logs.exp() * solid_angles(height) * rays[..., 1].clamp(min=0)).sum().log()
    sunward = logs * (rays @ F.normalize(towards * torch.tensor([1, 0, 1]), dim=0))
    shading = logs[ground] - logs[ground].mean()
    steps = logs[:, ::2].diff().abs()
    return {
        "sky_blueness": blueness[sky].median(),
        "ground_blueness": blueness[ground].median(),
        "ground_median": logs[ground].median() - ambient.log(),
        "ground_mean": logs[ground].mean() - from_above,
        "ground_highlights": percentile(logs[ground].flatten(), 90) - from_above,
        "sky_highlights": percentile(logs[sky].flatten(), 95) - from_above,
        "sky_over_ground": logs[sky].mean() - logs[ground].mean(),
        "lit_ground_blueness": (shading * blueness[ground]).mean() / (shading.var() + 0.05),
        "sky_sunward": sunward[sky].mean(),
        "horizon_sunward": sunward[horizon].mean(),
        "sky_spread": logs[sky].std(),
        "ground_spread": logs[ground].std(),
        "sky_roughness": (steps[sky].mean() + 0.02).log(),
        "ground_roughness": (steps[ground].mean() + 0.02).log(),
    }


def _ring(brightness: Tensor, towards: Tensor, inner_degrees: float, outer_degrees: float) -> Tensor:
    cosines = _rays() @ towards
    return brightness[(cosines > _cosine(outer_degrees)) & (cosines <= _cosine(inner_degrees) + 1e-5)]


@cache
def _rays() -> Tensor:
    return directions(_HEIGHT)


def _cosine(degrees: float) -> float:
    return math.cos(math.radians(degrees))
