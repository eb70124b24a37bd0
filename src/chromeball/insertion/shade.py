"""The shadows that the photo already has: where they lie, and how deep and how blue they are.

Ground shows `albedo * (sky + sunlit * sun)`. So a new shadow can take away only the sunlight that is still there.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.detail.swatches import ramp
from chromeball.insertion.filters import gaussian_blur
from chromeball.insertion.site import Site
from chromeball.light.colour import luminance
from chromeball.light.fields import average, enlarged, reduced

_LEAST_SUNLIT = 0.02
"""If the model finds the sun on less of the photo than this, the probe's sun is not the photo's, and casts no shade."""
_LEAST_LIT_GROUND = 0.005
"""The share of the picture that it takes to tell how bright sunlit ground is."""
_COARSE = 4
"""Pixels of the site along a cell of the smooth fields."""
_ACROSS_EDGE = 0.012
"""How far from a shadow's edge its two sides are compared, as a share of the longer side."""
_FAIR_EVIDENCE = 0.002
"""The share of the picture along shadows' edges at which they count as much as the probe does."""
_OPEN_SKY = 0.88
"""The share of the sky that reaches the edge of a typical shadow. Whatever casts it hides the rest."""
_SKY_SHARES = (0.015, 0.8)
_EDGE_DOUBT = 0.008
"""How far from the model's edge a shadow's true one may lie, as a share of the longer side."""


@dataclass(frozen=True)
class Shade:
    sky_share: Tensor
    """Of the light on open, sunlit ground, in RGB."""
    sunlit: Tensor
    """The share of the sun that reaches the ground, `(rows, columns)`, continued behind all that hides the ground."""
    bounds: Tensor
    """`(rows, columns, 3)`: the least and the most that this share can be, and the luminance of sunlit ground."""

    def sunlit_pixels(self, linear: Tensor, picture_size: tuple[int, int], rows: slice, columns: slice) -> Tensor:
        """The share for some of the photo's own pixels, `(rows, columns, 1)`.

        Near a shadow's edge, a pixel's brightness tells it. So old and new shadows join without a seam.
        """
        least, most, lit = enlarged(self.bounds, picture_size, rows)[:, columns].unbind(-1)
        by_brightness = ramp(luminance(linear) / lit, float(luminance(self.sky_share)), 1)
        return by_brightness.clamp(least, most)[..., None]


def find_shade(site: Site, sky_share: Tensor, match: bool) -> Shade | None:
    """None if the photo shows no sunlight. `sky_share` is the probe's; with `match`, the photo's shadows correct it."""
    if site.sunlit is None or (site.sunlit > 0.5).float().mean() < _LEAST_SUNLIT:
        return None
    picture = site.picture.clamp(min=0) + 1e-3 * site.picture.mean() + 1e-20
    measured = _measured_sky_share(picture, site.ground, site.sunlit, sky_share)

    on_ground, lit = _checked_by_brightness(luminance(picture), site.ground, site.sunlit, float(luminance(measured)))
    sunlit = torch.lerp(_local_mean(on_ground, site.ground, 0.01), on_ground, site.ground)

    reach = math.ceil(_EDGE_DOUBT * max(sunlit.shape))
    least, most = 1 - _grown(1 - sunlit, reach), _grown(sunlit, reach)
    bounds = torch.dstack([gaussian_blur(torch.dstack([least, most]), reach / 3), lit])
    return Shade(measured if match else sky_share, sunlit, bounds)


def _checked_by_brightness(
    brightness: Tensor, ground: Tensor, sunlit: Tensor, sky_share: float
) -> tuple[Tensor, Tensor]:
    """The model's sunlit share, and the brightness of sunlit ground around each pixel.

    The model misses thin and dappled shadows. Ground as dark as a shadow is taken for one, and the reverse.
    """
    log_odds = sunlit.logit(0.08)
    smooth = gaussian_blur(brightness[..., None], 1.5)[..., 0]
    checked = ramp(log_odds, -1, 1)
    for _ in range(2):  # the second mean leaves out the shadows that the first one finds
        lit = _local_mean(brightness, ground * checked, 0.05)
        if (ground * checked).mean() > _LEAST_LIT_GROUND:
            depth = (smooth / lit).log() / math.log(min(sky_share, 0.4))
            checked = ramp(log_odds + 9 * (0.4 - depth.clamp(0, 1)), -1, 1)
    return checked, lit


def _measured_sky_share(picture: Tensor, ground: Tensor, sunlit: Tensor, expected: Tensor) -> Tensor:
    """From the ground on either side of shadows' edges, where its albedo is most likely the same."""
    sigma = _ACROSS_EDGE * max(ground.shape) / _COARSE
    sure_ground = 1 - _grown(1 - ground, 2)
    sides = []
    for side in (sunlit, 1 - sunlit):
        weight = (sure_ground * ramp(side, 0.6, 0.85))[..., None]
        sides.append(gaussian_blur(_coarse(torch.dstack([picture * weight, weight])), sigma))
    lit, shaded = sides
    weight = lit[..., 3].minimum(shaded[..., 3])
    ratios = (shaded[..., :3] / shaded[..., 3:]) / (lit[..., :3] / lit[..., 3:])
    is_edge = (weight > 0.08) & (luminance(ratios) < 0.7)
    if not is_edge.any():
        return expected

    ratios = ratios[is_edge]
    depth = luminance(ratios).quantile(0.35)  # a wrong pixel on either side makes a shadow seem lighter
    colour = (ratios / luminance(ratios)[:, None]).median(0).values
    measured = (depth * colour / _OPEN_SKY).clamp(*_SKY_SHARES)
    evidence = float((weight * is_edge).mean())
    trust = evidence / (evidence + _FAIR_EVIDENCE)
    return measured**trust * expected ** (1 - trust)


def _local_mean(values: Tensor, weight: Tensor, share: float) -> Tensor:
    """`fields.average` of a `(rows, columns)` map, worked out on coarse cells."""
    weight = weight + 1e-9
    total, weight = _coarse(torch.dstack([values * weight, weight])).split(1, -1)
    height, width = values.shape
    return enlarged(average(total / weight, weight, share), (width, height), slice(None))[..., 0]


def _coarse(field: Tensor) -> Tensor:
    return reduced(field, (math.ceil(field.shape[1] / _COARSE), math.ceil(len(field) / _COARSE)))


def _grown(mask: Tensor, reach: int) -> Tensor:
    side = 2 * reach + 1
    across = F.max_pool2d(mask[None], (1, side), 1, (0, reach))
    return F.max_pool2d(across, (side, 1), 1, (reach, 0))[0]
