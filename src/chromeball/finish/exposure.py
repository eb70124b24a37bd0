"""Brings a map into agreement with its photo."""

from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.finish.view import View
from chromeball.light.colour import PAPER_GAMMA, luminance
from chromeball.light.exposure import clipping
from chromeball.light.frame import directions, resize

_HEIGHT = 32
"""Of the maps that are compared."""
_SHARPNESS = 70
"""Of the local gain. It reaches about 7 degrees past the photo's edge."""


class Overlap(NamedTuple):
    """The coarse texels where the photo is unclipped, and what the map and the photo say of each."""

    rays: Tensor
    ours: Tensor
    theirs: Tensor
    weight: Tensor


def overlap(radiance: Tensor, view: View) -> Overlap:
    usable = (view.weight.ceil() * (1 - clipping(view.shown.amax(-1))))[..., None]
    whole = torch.zeros(*radiance.shape[:2], 7)
    whole[view.texels] = torch.cat([radiance[view.texels] * usable, view.shown * usable, usable], -1)
    coarse = resize(whole, _HEIGHT)
    seen = coarse[..., -1] > 0
    ours, theirs, weight = coarse[seen].split([3, 3, 1], -1)
    return Overlap(directions(_HEIGHT)[seen], ours / weight + 1e-5, theirs / weight + 1e-5, weight[:, 0])


def overall_gain(shared: Overlap) -> float:
    """The one factor that gives the map the photo's mean brightness, as a display would show them."""
    ours = luminance(shared.ours) ** (1 / PAPER_GAMMA) @ shared.weight + 1e-3
    theirs = luminance(shared.theirs) ** (1 / PAPER_GAMMA) @ shared.weight + 1e-3
    return float(theirs / ours) ** PAPER_GAMMA


def local_gain(shared: Overlap, gain: float) -> Tensor:
    """A small map of what `gain` leaves to correct near the photo, so that the photo's edges leave no frame."""
    cosines = shared.rays @ directions(_HEIGHT).flatten(0, 1).T
    nearness = (_SHARPNESS * (cosines - 1)).clamp_(min=-30).exp_() * shared.weight[:, None]
    log_ratios = (shared.theirs / (gain * shared.ours)).log().clamp(-2.5, 2.5)
    means = nearness.T @ log_ratios / (nearness.sum(0)[:, None] + 0.5)
    return means.exp().view(_HEIGHT, -1, 3)
