"""The glow that haze and lenses spread around a light, told apart from the scenery behind it.

Far from its light, a sky changes mostly with elevation. A glow is what rises above that sky, by the same amount all
round the light. Both are measured as quantiles, which a cloud, a tree or a wall does not move far.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.fields import from_strips
from chromeball.light.frame import directions, energy, resize

_REACH = math.radians(60)
_RINGS = 32
"""Around the light. They widen outwards, since a glow changes fastest near its light."""
_BANDS = 60
"""Of elevation, from straight down to straight up."""
_MEASURED_HEIGHT = 256
_CORE = math.radians(4)
"""This near its light a glow is too steep for rings to measure, and outshines any scenery."""
_FEWEST_TEXELS = 4
_SKY_QUANTILE = 0.7
"""Above the median, since what hides a sky is mostly darker than it."""
_HORIZON_FADE = 0.1
"""The sine of the angle over which a glow ends at the horizon."""
_MOST_GATHERING = 3.0
"""A glow that is partly hidden is brightened by up to this much to keep its energy."""


@dataclass(frozen=True)
class Glow:
    """Directions, such as `towards` the light and `up`, are unit vectors in the map's frame."""

    profile: Tensor
    """The luminance in each ring, `(rings, 1)`. It falls to zero."""
    sky: Tensor
    """RGB in each band, away from the light."""

    @classmethod
    def around(cls, towards: Tensor, up: Tensor, radiance: Tensor) -> "Glow":
        small = resize(radiance, min(len(radiance), _MEASURED_HEIGHT))
        rays = directions(len(small))
        rings, bands = _ring_places(rays, towards), _band_places(rays, up)
        far = rings >= _RINGS
        sky = _quantiles(small[far], bands[far], _BANDS, _SKY_QUANTILE)
        near = ~far & (_above_horizon(rays, towards, up) > 0)
        excess = luminance(small[near] - _interpolated(sky, bands[near]))
        profile = _quantiles(excess[:, None], rings[near], _RINGS, 0.5)
        profile = (profile - profile[-1].clamp(min=0)).clamp(min=0)
        return cls(profile.cummin(0).values, sky)

    def along(self, rays: Tensor, towards: Tensor) -> Tensor:
        """Its luminance in `(..., 3)` directions, where nothing hides it, `(..., 1)`."""
        return _interpolated(self.profile, _ring_places(rays, towards))

    def within(self, radiance: Tensor, towards: Tensor, up: Tensor) -> Tensor:
        """The part of a map that is this glow. Without it a texel lies between its own colour and the sky's."""
        height = len(radiance)

        def glowing(rays: Tensor, texels: Tensor) -> Tensor:
            glow, sky = self._glow_and_sky(rays, towards, up, lift=_HORIZON_FADE)
            excess = (texels - sky).clamp_(min=0)
            share = glow / luminance(excess).clamp_(min=1e-20)[..., None]
            if self.profile.any():
                share = share.maximum(_in_core(rays, towards, texel_radians=math.pi / height))
            is_brighter = luminance(texels) > luminance(sky)
            return excess.mul_(share.clamp_(max=1) * is_brighter[..., None])

        return _drawn_within_reach(towards, radiance, glowing)

    def over(self, scenery: Tensor, towards: Tensor, up: Tensor, total: Tensor) -> Tensor:
        """This glow around another direction, with the RGB energy `total`.

        It fades over what is darker than the sky, such as a building.
        """

        def unhidden(rays: Tensor, texels: Tensor) -> Tensor:
            glow, sky = self._glow_and_sky(rays, towards, up, lift=0)
            openness = (2 * luminance(texels) / luminance(sky).clamp(min=1e-20)).clamp(0.1, 1)
            return glow * openness[..., None]

        glow = _drawn_within_reach(towards, scenery, unhidden)
        drawn = max(float(energy(glow)), float(luminance(total)) / _MOST_GATHERING, 1e-20)
        return glow * (total / drawn)

    def _glow_and_sky(self, rays: Tensor, towards: Tensor, up: Tensor, lift: float) -> tuple[Tensor, Tensor]:
        """In `(..., 3)` directions. `lift` lets the glow reach that far below the horizon."""
        glow = self.along(rays, towards) * _above_horizon(rays + lift * up, towards, up)[..., None]
        return glow, _interpolated(self.sky, _band_places(rays, up))


def _drawn_within_reach(towards: Tensor, radiance: Tensor, draw: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The map that `draw` makes of directions and their texels. It is black where no glow reaches, which is most."""
    height = len(radiance)

    def strip(rows: slice) -> Tensor:
        rays = directions(height, rows=rows)
        is_reached = rays @ towards > math.cos(_REACH)
        columns = is_reached.any(0).nonzero()[:, 0]
        drawn = draw(rays.index_select(1, columns), radiance[rows].index_select(1, columns))
        black = drawn.new_zeros(len(rays), 2 * height, drawn.shape[-1])
        return black.index_copy_(1, columns, drawn)

    return from_strips((2 * height, height), strip)


def _in_core(rays: Tensor, towards: Tensor, texel_radians: float) -> Tensor:
    """1 in a glow's core, which is never smaller than the texels around its light, and 0 away from it."""
    radius = max(_CORE, 1.5 * texel_radians)
    return (2 - (rays - towards).norm(dim=-1, keepdim=True) / radius).clamp(0, 1)


def _ring_places(rays: Tensor, towards: Tensor) -> Tensor:
    offsets = 2 * ((rays - towards).norm(dim=-1) / 2).clamp(max=1).asin()
    return _RINGS * (offsets / _REACH) ** 0.6


def _band_places(rays: Tensor, up: Tensor) -> Tensor:
    return ((rays @ up).clamp(-1, 1).asin() / math.pi + 0.5) * _BANDS


def _above_horizon(rays: Tensor, towards: Tensor, up: Tensor) -> Tensor:
    """From 0 on the ground to 1 in the sky. A light that is itself below the horizon glows all round."""
    height = rays @ up
    return (height / _HORIZON_FADE).clamp(0, 1) if towards @ up > -_HORIZON_FADE else torch.ones_like(height)


def _quantiles(values: Tensor, places: Tensor, count: int, quantile: float) -> Tensor:
    """Of the rows whose places lie in each of `count` bins. A bin with too few takes its nearest neighbour's."""
    bins = places.long().clamp(max=count - 1)
    sizes = bins.bincount(minlength=count)
    filled = (sizes >= _FEWEST_TEXELS).nonzero()[:, 0]
    if not len(filled):
        return torch.zeros(count, values.shape[1])
    groups = values[bins.argsort()].split(sizes.tolist())
    found = [groups[index].kthvalue(math.ceil(quantile * sizes[index]), 0).values for index in filled]
    return torch.stack(found)[(torch.arange(count)[:, None] - filled).abs().argmin(1)]


def _interpolated(bins: Tensor, places: Tensor) -> Tensor:
    """Between the centres of bins."""
    places = (places - 0.5).clamp(0, len(bins) - 1)
    below, above = (F.embedding(index.long(), bins) for index in (places.floor(), places.ceil()))
    return torch.lerp(below, above, places.frac()[..., None])
