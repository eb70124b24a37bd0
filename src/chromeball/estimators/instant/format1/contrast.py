"""A regressed map is an average of many, so it is too flat. These give it the contrast that the head expects."""

import torch
from torch import Tensor

from chromeball.light.frame import directions, resize, spot
from chromeball.light.lights import Light
from chromeball.light.measures import SUN_DEGREES, contrast_stops, received, stops_within


def sun_for_contrast(radiance: Tensor, towards: Tensor, colour: Tensor, contrast: float) -> Light:
    """The sun of this direction and colour that brings a map to `contrast` stops."""
    sun = spot(towards, SUN_DEGREES / 2, len(radiance))[..., None]
    soft, hard = received(torch.stack([resize(radiance, 16), resize(sun, 16) * colour]), 16)
    strengths = soft.max() * torch.logspace(-2, 5, 113, base=2)
    miss = (stops_within(soft + strengths[:, None] * hard) - contrast).abs()
    irradiance = strengths[miss.argmin()] * colour
    return Light(tuple(towards.tolist()), tuple(irradiance.tolist()), SUN_DEGREES)


def deepen_shade(radiance: Tensor, towards: Tensor, contrast: float) -> Tensor:
    """Darkens the half that faces away from the key light, which invents no lamp."""

    def shaded(maps: Tensor, depths: Tensor) -> Tensor:
        return maps * (depths[..., None, None] * (directions(len(maps)) @ towards).clamp(max=0)).exp()[..., None]

    depths = torch.linspace(0, 1.5, 31)
    return shaded(radiance, depths[(contrast_stops(shaded(resize(radiance, 16), depths)) - contrast).abs().argmin()])
