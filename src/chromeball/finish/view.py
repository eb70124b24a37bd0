"""The photo as it lies in a map."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.finish.highlights import highlights
from chromeball.light.camera import Camera
from chromeball.light.exposure import clipping
from chromeball.light.frame import directions, sample

_FEATHER = 0.12
"""The share of the way from the photo's edge to its centre over which it fades in."""


class View(NamedTuple):
    """Each tensor covers `texels`."""

    texels: tuple[slice, slice]
    """The rows and columns of the map that hold the photo."""
    shown: Tensor
    """The photo's linear light, up to its white."""
    weight: Tensor
    """1 in the middle of the photo, fading to 0 at its edges."""
    excess: Tensor | None
    """The light above white in a linear, RAW or gain-map photo."""
    clipped: Tensor
    """1 where the photo is only a lower bound, since its picture, sensor or gain map ran out."""


def project_photo(photo: Photo, camera: Camera, height: int) -> View:
    """Where a photo falls in a map `height` high, and what it shows there."""
    across, down = (math.ceil(math.atan(half) / math.pi * height) for half in camera.half_extent)
    rows = slice(max(height // 2 - down, 0), height // 2 + down + 1)
    columns = slice(height - across, height + across)
    points = camera.project(directions(height, rows=rows)[:, columns])

    shown = sample(_at_texel_size(photo.linear(height).clamp(max=1), camera, height), points)
    fade = ((1 - points.abs()) / _FEATHER).clamp(0, 1)
    weight = (fade.square() * (3 - 2 * fade)).prod(-1)
    if photo.hdr is None:
        return View((rows, columns), shown, weight, None, clipping(shown.amax(-1)))
    excess, clipped = highlights(photo, camera, (rows, columns), height)
    return View((rows, columns), shown, weight, excess, clipped)


def show_photo(radiance: Tensor, view: View) -> None:
    """Draws the photo into a map, in place."""
    behind = radiance[view.texels]
    shown = view.shown if view.excess is None else view.shown + view.excess
    shown = torch.lerp(shown, shown.maximum(behind), view.clipped[..., None])  # where it clips, the map knows more
    blended = torch.lerp(behind.sqrt(), shown.sqrt(), view.weight[..., None]).square()
    if view.excess is not None:
        blended = blended.maximum(view.excess)  # a light at the photo's edge does not fade
    radiance[view.texels] = blended


def sun_allowed(view: View, height: int) -> Tensor:
    """For each texel of the map, 1 where the photo leaves room for a sun: outside it, and where it clips."""
    allowed = torch.ones(height, 2 * height)
    allowed[view.texels] = 1 - view.weight * (1 - view.clipped)
    return allowed


def _at_texel_size(picture: Tensor, camera: Camera, height: int) -> Tensor:
    """Reduced until a pixel at its centre is as large as a texel, so that sampling it skips nothing."""
    texels_across = 2 * max(camera.half_extent) * height / math.pi
    shrink = max(picture.shape[:2]) / texels_across
    if shrink <= 1:
        return picture
    size = [math.ceil(side / shrink) for side in picture.shape[:2]]
    return F.interpolate(picture.permute(2, 0, 1)[None], size, mode="bilinear", antialias=True)[0].permute(1, 2, 0)
