"""The light above white in a linear, RAW or gain-map photo, on its way into the map."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.exposure import clipping
from chromeball.light.frame import direction, resize, sample
from chromeball.light.measures import SUNNY_SHARE, brightest_source, received

_MOST_SAMPLES = 2000
"""Along a side of the view."""


class Highlights(NamedTuple):
    view: tuple[slice, slice]
    """The rows and columns of the map that hold the photo."""
    excess: Tensor
    """What the photo shows there above its white."""
    clipped: Tensor
    """1 where even that is only a lower bound, since the sensor or the gain map ran out."""

    @classmethod
    def of(cls, photo: Photo, camera: Camera, view: tuple[slice, slice], height: int) -> "Highlights":
        """Each texel averages every pixel that it covers, so that a sun of one pixel keeps its energy."""
        assert photo.hdr is not None
        values = torch.dstack([(photo.hdr - 1).clamp(min=0), clipping(photo.hdr.amax(-1) / photo.ceiling)])
        texel, (across, down) = math.pi / height, camera.half_extent
        rows, columns = range(height)[view[0]], range(2 * height)[view[1]]
        widest = texel * (1 + across**2 + down**2) * values.shape[1] / (2 * across)  # in pixels, at a corner
        fine = max(1, min(math.ceil(1.5 * widest), _MOST_SAMPLES // max(len(rows), len(columns))))
        polar, azimuth = (
            (torch.arange(at.start * fine, at.stop * fine) + 0.5) * texel / fine for at in (rows, columns)
        )
        points = camera.project(direction(azimuth - math.pi, math.pi / 2 - polar[:, None]))
        seen = sample(values, points) * (points.abs() <= 1).all(-1, keepdim=True)
        texels = F.avg_pool2d(seen.movedim(-1, 0), fine).movedim(0, -1)
        return cls(view, texels[..., :3], (4 * texels[..., 3]).clamp(max=1))

    def hardened(self, radiance: Tensor, unseen: Tensor, harden: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """No guess at a sun may change what the photo measured, or stand beside a sun that it measured."""
        radiance[self.view] = radiance[self.view].maximum(self.excess)  # a light at the photo's edge does not fade
        measured = torch.zeros_like(radiance)
        measured[self.view] = self.excess * (1 - self.clipped[..., None])
        if luminance(brightest_source(measured).energy) > SUNNY_SHARE * received(resize(radiance, 16), 16).max():
            return radiance
        return torch.where(unseen[..., None] < 0.5, radiance, harden(radiance, unseen))
