"""Brackets of clipped pictures, merged into linear light."""

from collections.abc import Sequence

import torch
from torch import Tensor

from chromeball.light.colour import PAPER_GAMMA, luminance


def merge_luminance(bracket: Tensor, evs: Sequence[float]) -> Tensor:
    """The paper's merge (Algorithm 2) of `(exposures, ..., 3)` display values, in any order.

    Clipped pixels take their luminance from darker pictures, and keep the brightest picture's colour.
    The result is exposed as the brightest picture is.
    """
    linear, gains = _darkest_first(bracket, evs)
    levels = luminance(linear)
    merged = levels[0]
    for level, gain in zip(levels[1:], gains[1:], strict=True):
        clipped = ((level * gain - 0.9) / 0.1).clamp(0, 1) * (merged > level)
        merged = torch.lerp(level, merged, clipped)
    return linear[-1] * (merged / (levels[-1] + 1e-10))[..., None]


def merge_colour(bracket: Tensor, evs: Sequence[float]) -> Tensor:
    """As `merge_luminance`, but a pixel clipped in any channel takes its colour from darker pictures too.

    Painted pictures disagree about their content. A light that a darker one lacks is kept as it is.
    """
    linear, gains = _darkest_first(bracket, evs)
    merged = linear[0]
    for picture, gain in zip(linear[1:], gains[1:], strict=True):
        clipped = clipping(picture * gain)
        # While a channel is unclipped it sets the level, which then does not depend on how dark the darker ones are.
        sound = (1 - clipped) * (1 - ((luminance(picture) * gain - 0.9) / 0.1).clamp(0, 1))[..., None]
        ours, theirs = ((sound * each).sum(-1, keepdim=True) + 0.02 / gain for each in (picture, merged))
        merged = merged * (ours / theirs)
        agrees = (luminance(merged) / (luminance(picture) + 1e-10) * 5 - 4).clamp(0, 1)
        merged = torch.lerp(picture, merged, (clipped.amax(-1) * agrees)[..., None])
    return merged


def clipping(linear: Tensor) -> Tensor:
    """From 0 to 1 as a picture's linear values near white."""
    return ((linear - 0.85) / 0.13).clamp(0, 1)


def percentile(values: Tensor, percent: float) -> Tensor:
    """Along the last axis, interpolating as NumPy does, without a full sort."""
    position = percent / 100 * (values.shape[-1] - 1)
    top = values.topk(values.shape[-1] - int(position), sorted=False).values
    lowest = top.topk(min(2, top.shape[-1]), largest=False).values
    return torch.lerp(lowest[..., 0], lowest[..., -1], position % 1)


def gain_to(linear: Tensor, percent: float, level: float) -> float:
    """The factor that brings a percentile of the values above zero to `level`; 1 if there are none."""
    lit = linear[linear > 0]
    return level / float(percentile(lit, percent)) if len(lit) else 1.0


def _darkest_first(bracket: Tensor, evs: Sequence[float]) -> tuple[Tensor, list[float]]:
    order = sorted(range(len(evs)), key=evs.__getitem__)
    gains = [2.0 ** (evs[index] - max(evs)) for index in order]
    return torch.stack([bracket[index] ** PAPER_GAMMA / gain for index, gain in zip(order, gains, strict=True)]), gains
