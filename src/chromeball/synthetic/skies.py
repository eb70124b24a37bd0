"""Distant light: panoramas with their sun taken apart, and skies of our own. All are in a level frame."""

import math
import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.frame import angles, direction, directions, energy, resize, rows_near, sample, spot
from chromeball.light.measures import SUN_DEGREES, Source, brightest_source, received
from chromeball.synthetic.textures import folded, fractal_noise

_SUN_RADIUS_DEGREES = 2.5
"""A lens spreads the sun about this far."""
_LEAST_SUN_SHARE = 0.1
_RAYLEIGH_DEPTH = torch.tensor([0.04, 0.1, 0.25])
"""The clear atmosphere's optical depth straight up, in red, green and blue."""


@dataclass(frozen=True)
class Sky:
    radiance: Tensor
    """Without the sun."""
    sun: Source | None = None

    @classmethod
    def from_panorama(cls, panorama: Tensor) -> "Sky":
        """Any small source that gives much of the light counts as its sun."""
        towards = brightest_source(panorama, _SUN_RADIUS_DEGREES).towards
        radius = max(math.radians(_SUN_RADIUS_DEGREES), 1.5 * math.pi / len(panorama))
        rows = rows_near(towards, 2 * radius, len(panorama))
        cosines = directions(len(panorama), rows=rows) @ towards
        inside = cosines > math.cos(radius)
        around = panorama[rows][(cosines > math.cos(2 * radius)) & ~inside].median(0).values
        rest = panorama.clone()
        rest[rows] = torch.where(inside[..., None], panorama[rows].minimum(around), panorama[rows])
        sun = Source(towards, energy(panorama - rest))
        if luminance(sun.energy) <= _LEAST_SUN_SHARE * received(resize(panorama, 16), 16).max():
            return cls(panorama)
        return cls(rest, sun)

    def whole(self) -> Tensor:
        """The panorama with its sun."""
        if self.sun is None:
            return self.radiance
        return self.radiance + spot(self.sun.towards, SUN_DEGREES / 2, len(self.radiance))[..., None] * self.sun.energy

    def scaled(self, gain: float | Tensor, sun_gain: float | Tensor = 1.0) -> "Sky":
        sun = self.sun and Source(self.sun.towards, self.sun.energy * gain * sun_gain)
        return Sky(self.radiance * gain, sun)

    def normalised(self) -> "Sky":
        """With a mean luminance of 1 above the horizon, leaving out the sun."""
        return self.scaled(1 / float(luminance(resize(self.radiance, 2)[0].mean(0)) + 1e-12))

    def with_sun_at(self, elevation: float) -> "Sky":
        """Stretches the sky up or down, so that the sun's glow moves with it. The elevation is in radians."""
        assert self.sun is not None
        azimuth, old = angles(self.sun.towards)
        half = len(self.radiance) // 2
        wanted = (torch.arange(half, 0, -1) - 0.5) * (math.pi / 2 / half)
        above = old + (wanted - elevation) * (math.pi / 2 - old) / (math.pi / 2 - elevation)
        taken = torch.where(wanted < elevation, wanted * old / elevation, above)
        rows = (half - taken * (2 * half / math.pi)).long().clamp(0, half - 1)
        radiance = torch.cat([self.radiance[rows], self.radiance[half:]])
        return Sky(radiance, Source(direction(azimuth, torch.tensor(elevation)), self.sun.energy))

    def is_open(self) -> bool:
        """Whether it seems to be outdoors: what is overhead is blue, or much brighter than the ground."""
        logs = (resize(self.radiance, 64) + 1e-9).log()
        overhead, below = logs[2:24].flatten(0, 1), logs[38:60].flatten(0, 1)
        brighter = overhead[:, 1].quantile(0.75) - below[:, 1].median()
        blueness = (overhead[:, 2] - overhead[:, 0]).quantile(0.75)
        return bool(0.6 * brighter + 3.3 * blueness > 0.9)


def daylight(towards_sun: Tensor, haze: float, cloud_cover: float, rng: random.Random, height: int = 256) -> Sky:
    """Sunlight scattered once by air and haze, with clouds and a skyline. A cover near 1 hides the sun.

    `haze` is the aerosols' optical depth: 0.02 in mountains, and 0.4 on a sultry day.
    """
    rays = directions(height, rows=slice(height // 2))
    cosine = (rays @ towards_sun)[..., None]
    haze_depth = haze * torch.tensor([0.85, 1.0, 1.2])
    depth = _RAYLEIGH_DEPTH + haze_depth
    sunlight = (-0.6 * depth * _air_mass(towards_sun[1])).exp() * torch.tensor([0.94, 1.0, 1.08])
    air = _RAYLEIGH_DEPTH * rng.uniform(0.08, 0.14) * (1.7 + cosine.square())  # more than one scattering gives
    scattering = air + haze_depth * (0.06 + _henyey_greenstein(cosine, 0.7))
    opacity = 1 - (-depth * _air_mass(rays[..., 1:2])).exp()
    reddening = 0.1 + 0.7 * opacity * ((1 + cosine) / 2).square()  # high air, far from the sun, is lit by whiter light
    clear = scattering / depth * opacity * sunlight**reddening * luminance(sunlight) ** 0.4

    noise = fractal_noise(256, rng, rng.uniform(1.4, 1.9))[..., None]
    overhead = rays[..., ::2] / (rays[..., 1:2] + 0.12) * rng.uniform(0.08, 0.25)
    density = sample(noise, folded(overhead))
    sunward = sample(noise, folded(overhead + 0.012 * towards_sun[::2]))
    thickness = density + 7 * (cloud_cover - 0.5)
    hidden = cloud_cover > 0.75
    if hidden:
        glow = 1 + rng.uniform(0, 2.5) * (rng.uniform(2, 10) * (cosine - 1)).exp()
        tint = torch.tensor([1 - rng.uniform(0, 0.2), 1, 1 + rng.uniform(0, 0.3)])
        cloud = 0.05 * tint * glow * (1 + rng.uniform(0, 2) * rays[..., 1:2]) * (rng.uniform(0, 0.3) * -density).exp()
    else:
        lit = (1.2 * (density - sunward) - 0.3 * thickness + 1).sigmoid()
        cloud = sunlight * lit * (0.25 + 0.5 * _henyey_greenstein(cosine, 0.6)) + clear.mean((0, 1))
        thickness = thickness - 6 * (300 * (cosine - 1)).exp()
    above = torch.lerp(clear, cloud, (1.5 * thickness).clamp(0, 1))

    sun = None if hidden else Source(towards_sun, sunlight * rng.uniform(0.6, 1))
    on_ground = math.pi * above.mean((0, 1)) + (sun.energy * towards_sun[1] if sun else 0)
    land = torch.tensor([rng.uniform(0.05, 0.16), 0.11, rng.uniform(0.04, 0.1)]) * on_ground / math.pi
    return Sky(_with_skyline(above, land, rng), sun)


def random_daylight(rng: random.Random) -> Sky:
    elevation = math.radians(rng.triangular(2, 80, 30))
    towards = direction(torch.tensor(rng.uniform(-math.pi, math.pi)), torch.tensor(elevation))
    cover = rng.choices([0, rng.uniform(0.2, 0.6), rng.uniform(0.8, 1.2)], [4, 4, 2.2])[0]
    return daylight(towards, math.exp(rng.uniform(-4.5, -1.4)), cover, rng)


def _with_skyline(above: Tensor, land: Tensor, rng: random.Random) -> Tensor:
    """The whole map: the sky, far hills or woods fading into it, and plain land below."""
    rows, columns = above.shape[:2]
    noise = F.interpolate(fractal_noise(256, rng, rng.uniform(1.3, 2))[None, :1], columns, mode="linear")[0, 0]
    ridge = rng.uniform(0, 0.06) * (1.5 + noise)
    elevations = (torch.arange(rows, 0, -1)[:, None] - 0.5) * (math.pi / 2 / rows)
    hills = torch.lerp(land, above[-rows // 6], rng.uniform(0.05, 0.6))
    cover = ((ridge - elevations) * rows).clamp(0, 1)[..., None]
    return torch.cat([torch.lerp(above, hills, cover), land.expand_as(above)])


def _air_mass(up: Tensor) -> Tensor:
    """Rozenberg's (1966) path through the atmosphere, against that straight up, from the sine of the elevation."""
    return 1 / (up + 0.025 * (-11 * up).exp())


def _henyey_greenstein(cosine: Tensor, asymmetry: float) -> Tensor:
    return (1 - asymmetry**2) / (4 * math.pi) / (1 + asymmetry**2 - 2 * asymmetry * cosine) ** 1.5
