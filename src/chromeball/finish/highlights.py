"""The light above white in a linear, RAW or gain-map photo, on its way into the map."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.light.camera import Camera
from chromeball.light.exposure import clipping
from chromeball.light.frame import Texels, sample, texel_direction

_MOST_SAMPLES = 2000
"""Along a side of the view."""


def highlights(photo: Photo, camera: Camera, texels: Texels, height: int) -> tuple[Tensor, Tensor]:
    """In some texels of a map: the photo's light above white, and 1 where even that is only a lower bound.

    Each texel averages every pixel that it covers, so that a sun of one pixel keeps its energy.
    """
    assert photo.hdr is not None
    excess = (photo.hdr - 1).clamp(min=0)
    clipped = clipping(photo.hdr.amax(-1) / photo.ceiling)
    rows, columns = range(height)[texels[0]], range(2 * height)[texels[1]]

    across, down = camera.half_extent
    pixels_per_radian = (1 + across**2 + down**2) * excess.shape[1] / (2 * across)  # at a corner, where it is most
    wanted = math.ceil(1.5 * pixels_per_radian * math.pi / height)
    samples = max(1, min(wanted, _MOST_SAMPLES // max(len(rows), len(columns))))

    fine_rows = torch.arange(rows.start * samples, rows.stop * samples) + 0.5
    fine_columns = torch.arange(columns.start * samples, columns.stop * samples) + 0.5
    points = camera.project(texel_direction(fine_rows[:, None], fine_columns, height * samples))
    inside = (points.abs() <= 1).all(-1, keepdim=True)
    seen = sample(torch.dstack([excess, clipped]), points) * inside
    means = F.avg_pool2d(seen.movedim(-1, 0), samples).movedim(0, -1)
    return means[..., :3], (4 * means[..., 3]).clamp(max=1)
