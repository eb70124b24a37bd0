"""The finish step: ties a map's exposure to the photo, and shows the photo where the camera looks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.finish.highlights import Highlights
from chromeball.light.camera import Camera
from chromeball.light.colour import PAPER_GAMMA, luminance
from chromeball.light.exposure import clipping
from chromeball.light.frame import directions, resize, sample

_COARSE = 32
_FEATHER = 0.12
"""The share of the way from the photo's edge to its centre over which it fades in."""

View = tuple[slice, slice]
Harden = Callable[[Tensor, Tensor], Tensor]
"""Adds a sun to a finished map. Its second argument, `unseen`, is 1 where the photo allows one."""


def unchanged(radiance: Tensor, unseen: Tensor) -> Tensor:
    return radiance


@dataclass(frozen=True)
class Evidence:
    """What an estimator saw."""

    radiance: Tensor
    camera: Camera
    """That of the part of the photo that it looked at."""
    harden: Harden = unchanged
    balls: dict[str, Image.Image] = field(default_factory=dict)
    confidence: float | None = None


def finish(evidence: Evidence, photo: Photo | None) -> Tensor:
    """Without a photo, only the sun is added."""
    radiance = evidence.radiance
    if photo is None:
        return evidence.harden(radiance, torch.ones(radiance.shape[:2]))
    view, shown, inside = _project(photo.linear(len(radiance)).clamp(max=1), evidence.camera, len(radiance))
    clipped = clipping(shown.amax(-1))
    radiance = _correction(radiance, view, shown, inside.ceil() * (1 - clipped)).mul_(radiance)
    harden = evidence.harden
    if photo.hdr is not None:
        highlights = Highlights.of(photo, evidence.camera, view, len(radiance))
        shown, clipped = shown + highlights.excess, highlights.clipped
        harden = partial(highlights.hardened, harden=harden)
    # Where the photo clips it is only a lower bound, and the map knows more.
    shown = torch.lerp(shown, shown.maximum(radiance[view]), clipped[..., None])
    radiance[view] = torch.lerp(radiance[view].sqrt(), shown.sqrt(), inside[..., None]).square()
    unseen = torch.ones(radiance.shape[:2])
    unseen[view] = 1 - inside * (1 - clipped)
    return harden(radiance, unseen) * photo.scale


def _project(photo: Tensor, camera: Camera, height: int) -> tuple[View, Tensor, Tensor]:
    """The part of a map that holds the photo, the photo there, and its weight: 1 in the middle, 0 at its edges."""
    shrink = max(photo.shape[:2]) / (2 * max(camera.half_extent) * height / math.pi)
    if shrink > 1:
        size = [math.ceil(side / shrink) for side in photo.shape[:2]]
        photo = F.interpolate(photo.permute(2, 0, 1)[None], size, mode="bilinear", antialias=True)[0].permute(1, 2, 0)
    across, down = (math.ceil(math.atan(half) / math.pi * height) for half in camera.half_extent)
    view = slice(max(height // 2 - down, 0), height // 2 + down + 1), slice(height - across, height + across)
    points = camera.project(directions(height, rows=view[0])[:, view[1]])
    fade = ((1 - points.abs()) / _FEATHER).clamp(0, 1)
    return view, sample(photo, points), (fade.square() * (3 - 2 * fade)).prod(-1)


def _correction(radiance: Tensor, view: View, shown: Tensor, usable: Tensor) -> Tensor:
    """One gain for the whole map, times a smooth one near the photo's edges, so that it leaves no frame."""
    height, whole = min(_COARSE, len(radiance)), torch.zeros(radiance.shape)

    def coarse(values: Tensor | float) -> Tensor:
        whole[view] = values * usable[..., None]
        return resize(whole, height).flatten(0, 1).clone()

    ours, theirs, weight = coarse(radiance[view]), coarse(shown), coarse(1.0)[:, :1]
    seen = weight[:, 0] > 0
    ours, theirs, weight = ours[seen] / weight[seen] + 1e-5, theirs[seen] / weight[seen] + 1e-5, weight[seen]
    ours_level, their_level = ((luminance(each) ** (1 / PAPER_GAMMA)) @ weight[:, 0] + 1e-3 for each in (ours, theirs))
    gain = (their_level / ours_level) ** PAPER_GAMMA
    rays = directions(height).view(-1, 3)
    nearness = (70 * rays[seen] @ rays.T).sub_(70).clamp_(min=-30).exp_()
    local = (((theirs / (gain * ours)).log().clamp(-2.5, 2.5) * weight).T @ nearness / (weight.T @ nearness + 0.5)).T
    down, across = _enlarging(height, len(radiance))
    wide = (gain * local.exp()).reshape(height, -1, 3).mT.reshape(3 * height, -1) @ across
    return (down @ wide.view(height, 3, -1).mT.flatten(1)).view_as(radiance)


@lru_cache(maxsize=4)
def _enlarging(rows: int, height: int) -> tuple[Tensor, Tensor]:
    """`lookup` at every texel of a larger map, as a product on each side."""
    places, nodes = (torch.arange(2 * height) + 0.5) * (rows / height) - 0.5, torch.arange(2 * rows)
    down = places[:height, None].clamp(0, rows - 1) - nodes[:rows]
    across = (places - nodes[:, None] + rows) % (2 * rows) - rows
    return (1 - down.abs()).clamp(min=0), (1 - across.abs()).clamp(min=0)
