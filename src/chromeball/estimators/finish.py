"""The finish step: ties a map's exposure to the photo, and shows the photo where the camera looks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.light.camera import Camera
from chromeball.light.colour import PAPER_GAMMA, luminance
from chromeball.light.exposure import clipping
from chromeball.light.frame import directions, lookup, resize, sample

_COARSE = 32
_FEATHER = 0.12
"""The share of the way from the photo's edge to its centre over which it fades in."""

Harden = Callable[[Tensor, Tensor], Tensor]
"""Adds a sun to a finished map. Its second argument, `unseen`, is 1 where the photo allows one."""


def unchanged(radiance: Tensor, unseen: Tensor) -> Tensor:
    return radiance


@dataclass(frozen=True)
class Sighting:
    """What an estimator saw."""

    radiance: Tensor
    camera: Camera
    """That of the part of the photo that it looked at."""
    harden: Harden = unchanged
    balls: dict[str, Image.Image] = field(default_factory=dict)
    confidence: float | None = None


def finish(sighting: Sighting, photo: Photo | None) -> Tensor:
    """Without a photo, only the sun is added."""
    radiance = sighting.radiance
    if photo is None:
        return sighting.harden(radiance, torch.ones(radiance.shape[:2]))
    shown, inside = _project(photo.linear(len(radiance)), sighting.camera, len(radiance))
    clipped = clipping(shown.amax(-1))
    radiance = radiance * _correction(radiance, shown, inside.ceil() * (1 - clipped))
    # Where the photo clips it is only a lower bound, and the map knows more.
    shown = torch.lerp(shown, shown.maximum(radiance), clipped[..., None])
    radiance = torch.lerp(radiance.sqrt(), shown.sqrt(), inside[..., None]).square()
    return sighting.harden(radiance, 1 - inside * (1 - clipped)) * photo.scale


def _project(photo: Tensor, camera: Camera, height: int) -> tuple[Tensor, Tensor]:
    """The photo as a map, and its weight there: 1 in the middle, fading to 0 at its edges."""
    shrink = max(photo.shape[:2]) / (2 * max(camera.half_extent) * height / math.pi)
    if shrink > 1:
        size = [math.ceil(side / shrink) for side in photo.shape[:2]]
        photo = F.interpolate(photo.permute(2, 0, 1)[None], size, mode="bilinear", antialias=True)[0].permute(1, 2, 0)
    across, down = (math.ceil(math.atan(half) / math.pi * height) for half in camera.half_extent)
    view = slice(max(height // 2 - down, 0), height // 2 + down + 1), slice(height - across, height + across)
    points = camera.project(directions(height)[view])
    fade = ((1 - points.abs()) / _FEATHER).clamp(0, 1)
    shown, inside = torch.zeros(height, 2 * height, 3), torch.zeros(height, 2 * height)
    shown[view], inside[view] = sample(photo, points), (fade.square() * (3 - 2 * fade)).prod(-1)
    return shown, inside


def _correction(radiance: Tensor, shown: Tensor, usable: Tensor) -> Tensor:
    """One gain for the whole map, times a smooth one near the photo's edges, so that it leaves no frame."""
    height = min(_COARSE, len(radiance))
    ours, theirs, weight = (
        resize(values, height).flatten(0, 1)
        for values in (radiance * usable[..., None], shown * usable[..., None], usable[..., None])
    )
    seen = weight[:, 0] > 0
    ours, theirs, weight = ours[seen] / weight[seen] + 1e-5, theirs[seen] / weight[seen] + 1e-5, weight[seen]
    ours_level, their_level = ((luminance(each) ** (1 / PAPER_GAMMA)) @ weight[:, 0] + 1e-3 for each in (ours, theirs))
    gain = (their_level / ours_level) ** PAPER_GAMMA
    rays = directions(height).view(-1, 3)
    nearness = (70 * (rays @ rays[seen].T - 1)).clamp(min=-30).exp() * weight.T
    local = nearness @ (theirs / (gain * ours)).log().clamp(-2.5, 2.5) / (nearness.sum(1, keepdim=True) + 0.5)
    return lookup(gain * local.exp().view(height, -1, 3), directions(len(radiance)))
