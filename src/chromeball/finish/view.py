"""The photo as it lies in a map."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.finish.highlights import highlights
from chromeball.light.camera import Camera
from chromeball.light.exposure import clipping
from chromeball.light.frame import Texels, resize_part, sample

_FEATHER = 0.12
"""The share of the way from the photo's edge to its centre over which it fades in."""
PICTURE_SIDE = 320
"""The longer side, in pixels, at which a photo is searched for lights. `instant` reads it at this size."""


class View(NamedTuple):
    camera: Camera
    picture: Tensor
    """The photo's linear light up to its white, at one small size whatever the map's."""
    height: int
    """Of the map."""
    texels: Texels
    """Where the photo lies in it. Each of the following covers them."""
    shown: Tensor
    """The photo's linear light, up to its white."""
    weight: Tensor
    """1 in the middle of the photo, fading to 0 at its edges."""
    excess: Tensor | None
    """The light above white in a linear, RAW or gain-map photo."""
    clipped: Tensor
    """1 where the photo is only a lower bound, since its picture, sensor or gain map ran out."""

    def on_map(self, values: Tensor, height: int) -> Tensor:
        """A whole map of any height, with these values in `texels` and 0 elsewhere."""
        return resize_part(values, self.texels, self.height, height)

    def outside(self, height: int) -> Tensor:
        """The share of each texel of a map that the photo leaves as it is, `(height, 2 * height, 1)`."""
        return (1 - self.on_map(self.weight[..., None], height)).clamp(min=0)

    def sun_allowed(self, height: int) -> Tensor:
        """For each texel of a map, 1 where the photo leaves room for a sun: outside it, and where it clips."""
        return 1 - self.on_map((self.weight * (1 - self.clipped))[..., None], height)[..., 0]


def project_photo(photo: Photo, camera: Camera, height: int) -> View:
    """Where a photo falls in a map `height` high, and what it shows there."""
    texels = texels_around(camera, height)
    points = points_of(texels, camera, height)
    texels_across = 2 * max(camera.half_extent) * height / math.pi  # at the photo's centre, where they are widest
    linear = photo.linear(max(photo.image.size)).clamp(max=1)  # whole, since averaging encoded values loses light
    shown = sample(shrunk(linear, texels_across), points)
    weight = edge_fade(points)
    excess, clipped = None, clipping(shown.amax(-1))
    if photo.hdr is not None:
        excess, clipped = highlights(photo, camera, texels, height)
    return View(camera, shrunk(linear, PICTURE_SIDE), height, texels, shown, weight, excess, clipped)


def edge_fade(points: Tensor) -> Tensor:
    """1 at `(..., 2)` points in the middle of a photo, and 0 from its edges outwards."""
    fade = ((1 - points.abs()) / _FEATHER).clamp(0, 1)
    across, down = (fade.square() * (3 - 2 * fade)).unbind(-1)
    return across * down


def show_photo(radiance: Tensor, view: View, behind: Tensor) -> None:
    """Draws the photo into a map, in place. Where the photo clips, the texels `behind` it may know more."""
    shown = view.shown if view.excess is None else view.shown + view.excess
    shown = torch.lerp(shown, shown.maximum(behind), view.clipped[..., None])
    blended = torch.lerp(radiance[view.texels], shown, view.weight[..., None])
    if view.excess is not None:
        blended = blended.maximum(view.excess)  # a light at the photo's edge does not fade
    radiance[view.texels] = blended


def texels_around(camera: Camera, height: int, zoom: float = 1.0) -> Texels:
    """The rows and columns of a map that hold a camera's picture, or one `zoom` times as large."""
    across, down = (math.ceil(math.atan(zoom * half) / math.pi * height) for half in camera.half_extent)
    top = max(height // 2 - down, 0)
    return slice(top, height - top), slice(height - across, height + across)


def points_of(texels: Texels, camera: Camera, height: int) -> Tensor:
    """`camera.project` of some texels in the front half of a map `height` high, `(rows, columns, 2)`."""
    rows, columns = texels
    rightward, downward = _tangents(height)
    half_width, half_height = camera.half_extent
    right = rightward[columns]
    down = (downward[rows, None] / half_height) * (1 + right.square()).sqrt()
    return torch.view_as_real(torch.complex((right / half_width).expand_as(down), down))  # faster than a stack


def horizon_share(camera: Camera) -> float:
    """How far down the picture its horizon lies. Below 0 or above 1, it is out of the frame."""
    pitch = math.radians(max(-85, min(camera.pitch_degrees, 85)))
    return 0.5 + 0.5 * math.tan(pitch) / camera.half_extent[1]


def shrunk(picture: Tensor, longest: float) -> Tensor:
    """Averaged down until its longer side is about `longest`, if it is longer."""
    shrink = max(picture.shape[:2]) / longest
    if shrink <= 1:
        return picture
    rows, columns = (math.ceil(side / shrink) for side in picture.shape[:2])
    return resampled(picture.permute(2, 0, 1), rows, columns).permute(1, 2, 0)


def resampled(planes: Tensor, rows: int, columns: int) -> Tensor:
    """`(channels, rows, columns)` planes at another size, filtered so that they do not alias."""
    return F.interpolate(planes[None], (rows, columns), mode="bilinear", antialias=True)[0]


@lru_cache(maxsize=4)
def _tangents(height: int) -> tuple[Tensor, Tensor]:
    """Of each column's angle to the right of the view, and of each row's angle below it."""
    radians = (torch.arange(2 * height, dtype=torch.float64) + 0.5) * (math.pi / height)
    return radians.tan().float(), (radians[:height] - math.pi / 2).tan().float()
