"""Brings a map into agreement with its photo."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.finish.evidence import PixelMaps
from chromeball.finish.view import View
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import PAPER_GAMMA, luminance
from chromeball.light.exposure import clipping, percentile
from chromeball.light.frame import directions, resize, sample, solid_angles
from chromeball.light.lights import Light

HEIGHT = 32
"""Of the maps that are compared."""
SHARPNESS = 70
"""Of the local gain. It reaches about 7 degrees past the photo's edge."""
_HIDDEN_RADIANS = math.radians(13)
"""Around the view's centre, where a ball in the middle of the photo shows nothing sharp."""
GROUND_SAMPLES = (36, 48)
"""The rows and columns of places at which the photo's ground is read."""
WHITEST_ALBEDO = 0.93
LIT_GROUND = 0.9
"""The quantile of the ground's pixels that counts as lit. Brighter ones may be glints."""
LIT_LOWER_PART = 0.75
"""The same where it is not known which pixels are ground."""


class _Overlap(NamedTuple):
    """The coarse texels where the photo is unclipped, and what the map and the photo say of each."""

    rays: Tensor
    ours: Tensor
    theirs: Tensor
    weight: Tensor


def matching_gain(radiance: Tensor, view: View, calibrated: bool) -> tuple[Tensor, float]:
    """A small map of the gain with which a map meets the photo without a step, and that gain far from the photo.

    The second is 1 for a map that is `calibrated`.
    """
    overlap = _overlap(resize(radiance, min(len(radiance), view.height)), view)
    gain = 1.0 if calibrated else _overall_gain(overlap)
    return gain * _local_gain(overlap, gain), gain


def ball_gain(radiance: Tensor, view: View, calibrated: bool) -> Tensor:
    """The first of `matching_gain`, for a ball's map.

    Its rim smears lights across the view, and it hides the middle. So a median sets the gain, and the middle and
    whatever is above white have no say.
    """
    overlap = _overlap(radiance, view)
    is_seen = -overlap.rays[:, 2] < math.cos(_HIDDEN_RADIANS)
    gain = 1.0
    if len(is_seen) and not calibrated:
        ratios, order = (luminance(overlap.theirs) / luminance(overlap.ours)).sort()
        reached = (overlap.weight * (is_seen + 1e-3))[order].cumsum(0)
        gain = float(ratios[(reached < reached[-1] / 2).sum()])
    is_dim = gain * luminance(overlap.ours) < 0.8
    return gain * _local_gain(overlap._replace(weight=overlap.weight * is_dim), gain)


def explain_ground(radiance: Tensor, key: Light | None, view: View, ground: Tensor) -> tuple[Tensor, Light | None]:
    """The same light, or more from above, so that `ground`, as `lit_ground` gives it, needs no albedo over 1."""
    needed = math.pi / WHITEST_ALBEDO * ground
    up = view.camera.to_level()[1]
    rise = directions(len(radiance)) @ up
    upward = (rise.clamp(min=0) * solid_angles(len(radiance)))[..., None]
    from_photo = (view.on_map(view.shown * view.weight[..., None], len(radiance)) * upward).sum((0, 1))
    from_outside = radiance * view.outside(len(radiance)) * upward

    adjustable = (4 * rise).clamp(0, 1)[..., None]
    spare = (from_outside * adjustable).sum((0, 1))
    present = from_photo + from_outside.sum((0, 1))
    if key:
        from_key = torch.tensor(key.irradiance) * max(float(torch.tensor(key.direction) @ up), 0)
        spare, present = spare + from_key, present + from_key
    growth = float(((needed - present) / spare.clamp(min=0.1 * float(spare.max()) + 1e-6)).max())
    if growth <= 0:
        return radiance, key
    return radiance * (1 + growth * adjustable), key and key.scaled(1 + growth)


def lit_ground(picture: Tensor, camera: Camera, pixels: PixelMaps | None) -> Tensor:
    """The RGB radiance of the brighter ground in the photo, or else of its lower part; 0 if it looks only up."""
    points = pixel_centres(*GROUND_SAMPLES)
    is_below = camera.rays(points) @ camera.to_level()[1] < -0.03
    is_ground, quantile = is_below & (points[..., 1] > 1 / 3), LIT_LOWER_PART
    if pixels is not None:
        found = is_below & (sample(pixels.ground[..., None], points)[..., 0] > 0.5)
        if found.float().mean() > 0.03:
            is_ground, quantile = found, LIT_GROUND
    if not is_ground.any():
        return torch.zeros(3)
    return percentile(sample(picture, points[is_ground]).T, 100 * quantile)


def _overlap(radiance: Tensor, view: View) -> _Overlap:
    usable = (view.weight.ceil() * (1 - clipping(view.shown.amax(-1))))[..., None]
    photo = view.on_map(torch.cat([view.shown * usable, usable], -1), len(radiance))
    ours = resize(radiance * photo[..., 3:], HEIGHT)
    photo = resize(photo, HEIGHT)
    seen = photo[..., 3] > 0
    theirs, weight = photo[seen].split([3, 1], -1)
    return _Overlap(directions(HEIGHT)[seen], ours[seen] / weight + 1e-5, theirs / weight + 1e-5, weight[:, 0])


def _overall_gain(overlap: _Overlap) -> float:
    """The one factor that gives the map the photo's mean brightness, as a display would show them."""
    ours = luminance(overlap.ours) ** (1 / PAPER_GAMMA) @ overlap.weight + 1e-3
    theirs = luminance(overlap.theirs) ** (1 / PAPER_GAMMA) @ overlap.weight + 1e-3
    return float(theirs / ours) ** PAPER_GAMMA


def _local_gain(overlap: _Overlap, gain: float) -> Tensor:
    """A small map of what `gain` leaves to correct near the photo."""
    cosines = overlap.rays @ directions(HEIGHT).flatten(0, 1).T
    nearness = cosines.sub_(1).mul_(SHARPNESS).clamp_(min=-30).exp_()
    log_ratios = (overlap.theirs / (gain * overlap.ours)).log().clamp(-2.5, 2.5)
    means = (log_ratios.T * overlap.weight) @ nearness / (overlap.weight @ nearness + 0.5)
    return means.exp().T.reshape(HEIGHT, -1, 3)
