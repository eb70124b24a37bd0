"""What the photo shows around the object: where the ground is, and where the sun shines."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from chromeball.errors import DownloadError
from chromeball.estimators.instant.scene import scene_maps
from chromeball.files.photos import Photo, fitted_size
from chromeball.files.pictures import to_image
from chromeball.finish.detail.swatches import ramp
from chromeball.insertion.placement import Viewpoint
from chromeball.light.camera import pixel_centres
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.fields import reduced
from chromeball.light.frame import sample
from chromeball.models.devices import choose_device
from chromeball.progress import log

_LONGEST = 640
_BLANK = 2 / 255
"""A picture whose display values vary less than this shows the model nothing."""


@dataclass(frozen=True)
class Site:
    """Small maps that span the whole picture, each `(rows, columns)` from 0 to 1."""

    picture: Tensor
    """The photo at their size, in linear light."""
    ground: Tensor
    level: Tensor
    """Any surface that faces up, such as a bed or a seat."""
    sunlit: Tensor | None
    """None if it is not known."""

    def under(self, view: Viewpoint) -> "Site":
        """With the ground widened until it holds the object. Whoever chose its place knows better than the model."""
        across, along = (0.4 * pixel_centres(5, 5)).unbind(-1)
        base = view.project(torch.stack([across, torch.zeros_like(across), along], -1))
        ground = self.ground
        for wider in (self.level, torch.ones_like(ground)):
            doubt = ramp(sample(ground[..., None], base).mean(), 0.6, 0.35)
            ground = ground.maximum(doubt * wider)
        return replace(self, ground=ground)


def bare_plane(linear: Tensor, photo: Photo) -> Site:
    """The site of a photo that is taken to show nothing but ground. `linear` is a thumbnail of the whole file."""
    picture = reduced(linear, fitted_size(linear.shape[1], len(linear), min(_LONGEST, max(linear.shape[:2]))))
    ground = torch.zeros(picture.shape[:2])
    ground[_visible(picture, photo)] = 1
    return Site(picture, ground, ground, None)


def survey(linear: Tensor, photo: Photo, white: float, device: str | None, models: Path | None) -> Site:
    """The site by the scene model. `white` is the value that is white in `linear`."""
    plane = bare_plane(linear, photo)
    visible = _visible(plane.picture, photo)
    display = linear_to_srgb((plane.picture[visible] / white).clamp(0, 1))
    if (display - display.mean((0, 1))).abs().max() < _BLANK:
        return plane
    try:
        maps = scene_maps(replace(photo, image=to_image(to_bytes(display))), choose_device(device), models)
    except DownloadError as error:
        log.warning("the whole photo is taken for ground, as with --plane: %s", error)
        return plane

    def on_whole_picture(values: Tensor) -> Tensor:
        whole = torch.zeros_like(plane.ground)
        whole[visible] = values
        return whole

    ground = ramp(maps.ground, 0.2, 0.6)
    level = ramp(maps.normals @ maps.camera.to_level()[1], 0.5, 0.8)
    return Site(plane.picture, *map(on_whole_picture, (ground, level, maps.sunlit)))


def _visible(picture: Tensor, photo: Photo) -> tuple[slice, slice]:
    """The rows and columns that the model sees."""
    left, top, right, bottom = photo.visible_box
    height, width = picture.shape[:2]
    return slice(int(top * height), math.ceil(bottom * height)), slice(int(left * width), math.ceil(right * width))
