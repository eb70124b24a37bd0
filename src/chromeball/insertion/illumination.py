"""The light that the object stands in."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from chromeball.light.frame import directions
from chromeball.light.lights import Light, split
from chromeball.light.shading import irradiance
from chromeball.probe.probe import Probe

_WIDEST_SUN_DEGREES = 8.0
"""A wider light has no hard shadow to keep."""
_GLOW_DEGREES = 15.0
_LOWEST_SUN = math.sin(math.radians(1))


@dataclass(frozen=True)
class Illumination:
    """Level, and in the units of the photo's pixels."""

    radiance: Tensor
    """The whole map."""
    suns: list[Light]
    """Its lights that cast hard shadows."""
    sky: Tensor
    """The map without them."""
    white: float
    """The radiance of white in the photo."""

    @staticmethod
    def of(levelled: Probe, gain: float, white: float) -> "Illumination":
        radiance = levelled.tensor
        rest, key = levelled.parts()
        if key:
            suns = [key] if _is_sun(key) else []
            sky = rest if suns else radiance
        else:
            lights, rest = split(radiance, 4)
            suns, sky = list(filter(_is_sun, lights)), radiance
            for sun in suns:
                around = directions(len(sky)) @ torch.tensor(sun.direction) > math.cos(math.radians(_GLOW_DEGREES))
                sky = torch.where(around[..., None], rest, sky)
        return Illumination(radiance * gain, [sun.scaled(gain) for sun in suns], sky * gain, white)

    @property
    def on_open_ground(self) -> Tensor:
        """The RGB irradiance from the sky and the suns."""
        return on_level_ground(self.sky) + sum(map(on_level_ground, self.suns))

    @property
    def sky_share(self) -> Tensor:
        """Of the light on open ground, in RGB."""
        return on_level_ground(self.sky) / self.on_open_ground

    def shaded(self, sunlit: float) -> "Illumination":
        """With only a share of its suns."""
        suns = [sun.scaled(sunlit) for sun in self.suns if sunlit > 0]
        return replace(self, radiance=torch.lerp(self.sky, self.radiance, sunlit), suns=suns)


def on_level_ground(light: Light | Tensor) -> Tensor:
    """The RGB irradiance from a light or a map."""
    if isinstance(light, Light):
        return torch.tensor(light.irradiance) * light.direction[1]
    return irradiance(light, torch.tensor([[0.0, 1, 0]]), 128)[0].clamp(min=1e-9)


def _is_sun(light: Light) -> bool:
    return light.angular_diameter_degrees <= _WIDEST_SUN_DEGREES and light.direction[1] > _LOWEST_SUN
