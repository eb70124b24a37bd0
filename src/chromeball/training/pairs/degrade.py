"""A picture of the same subject under other, made-up light (IC-Light's supplement, section 2)."""

import random
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from chromeball.estimators.shading import SIDE
from chromeball.light.colour import luminance
from chromeball.light.exposure import percentile
from chromeball.light.frame import oriented
from chromeball.light.shading import ggx, shade, transport
from chromeball.relighting.trained.maps import conditioning_map, map_normals, shading_at

ALBEDOS = {"original": 30, "learned": 20 + 10 + 10, "l1": 15, "l0": 15}
"""With their probabilities. One model stands in for the supplement's three learned methods."""
DROPPED = 0.7
_ROUGHNESSES = (0.3, 0.4, 0.5)


def degrade(
    albedo: Tensor,
    normals: Tensor,
    mask: Tensor,
    light: Callable[[], Tensor],
    shadow: Callable[[], Tensor],
    rng: random.Random,
) -> Tensor:
    """Linear colours. Each call of `light` gives a random map of radiance, and each of `shadow` a random mask."""
    subject = mask >= mask.max() / 2

    def turned() -> Tensor:
        return oriented(light(), rng.uniform(0, 360), rng.random() < 0.5)

    def shading(least: float, most: float) -> Tensor:
        """Each map has its own photo's exposure, so its brightness on this subject is drawn afresh."""
        colours = shading_at(conditioning_map(turned()), normals)
        level = percentile(luminance(colours[subject]), 75).clamp(min=1e-20)
        return colours * (least * (most / least) ** rng.random() / level)

    soft = shading(0.5, 1.3)
    hard = torch.lerp(shading(0.05, 0.4), shading(0.8, 1.8), shadow())
    matte = albedo * soft.lerp(hard, rng.uniform(0.3, 1))
    return matte + keep_some(highlights(turned(), normals, subject, rng) * shadow(), rng)


def highlights(radiance: Tensor, normals: Tensor, subject: Tensor, rng: random.Random) -> Tensor:
    """The brightest tenth of a glossy reflection, which falls into separate spots."""
    reflection = shade(_gloss(rng.choice(_ROUGHNESSES)), radiance).view(SIDE, SIDE, 3)
    reflection = shading_at(reflection, normals) * subject[..., None]
    level = luminance(reflection).clamp(min=1e-20)
    excess = (level - 1.001 * percentile(level[subject], 90)).clamp(min=0)
    brightness = rng.uniform(0.2, 1) * excess / excess.max().clamp(min=1e-20)
    return reflection / level[..., None] * brightness[..., None]


def keep_some(shine: Tensor, rng: random.Random) -> Tensor:
    """Each connected region is kept or dropped whole."""
    from scipy import ndimage  # an extra, which rendered pairs do without

    regions, count = ndimage.label((shine.amax(-1) > 0).numpy(), [[1] * 3] * 3)
    kept = torch.tensor([False] + [rng.random() >= DROPPED for _ in range(count)])
    return shine * kept[torch.from_numpy(regions)][..., None]


@cache
def _gloss(roughness: float) -> Tensor:
    normals = map_normals().flatten(0, 1)
    views = torch.tensor([0.0, 0, 1]).expand_as(normals)
    return transport(normals, views, SIDE, lambda cosines: ggx(cosines, roughness))
