"""What the network sees of a photo, besides DINOv2's tokens: each patch's colour and place."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import pixel_centres
from chromeball.models.dinov2 import PATCH

TOKENS = 192
"""About how many patches a photo is cut into."""
FINE_TOKENS = 432
"""The same, where the pixel maps' detail is worth the time."""
APPEARANCE = 27


class Patches(NamedTuple):
    """Each is `(photos, ...)`."""

    appearance: Tensor
    """`(patches, APPEARANCE)`: what DINOv2 has learnt to ignore, such as exact colours and clipping."""
    colours: Tensor
    """Each patch's log RGB, less `level`."""
    level: Tensor
    """The photo's typical log brightness."""
    points: Tensor
    """(right, down) of each patch's centre, with the ends of the photo's longer side at -1 and 1."""


def input_size(aspect: float, tokens: int = TOKENS) -> tuple[int, int]:
    """The width and height, in whole patches, at which the backbone sees a photo."""
    elongation = max(aspect, 1 / aspect)
    shorter = round(math.sqrt(tokens / elongation))
    longer = min(tokens // shorter, round(shorter * elongation))
    return (longer * PATCH, shorter * PATCH) if aspect >= 1 else (shorter * PATCH, longer * PATCH)


def patch_points(rows: int, columns: int, aspects: Tensor) -> Tensor:
    half_extents = torch.stack([aspects.clamp(max=1), aspects.reciprocal().clamp(max=1)], -1)
    return pixel_centres(rows, columns, aspects.device).flatten(0, 1) * half_extents[:, None]


def describe_patches(linear: Tensor, aspects: Tensor) -> Patches:
    """Of `(photos, 3, height, width)` linear pictures, whose true shapes may differ a little from that."""
    rows, columns = (side // PATCH for side in linear.shape[2:])
    quarters = F.avg_pool2d(linear, PATCH // 2) + 1e-3
    level = quarters.sqrt().mean((1, 2, 3)).log() * 2

    def by_patch(planes: Tensor) -> Tensor:
        return planes.flatten(2).mT

    colours = by_patch(F.avg_pool2d(quarters, 2).log()) - level[:, None, None]
    brightness = by_patch(F.pixel_unshuffle(quarters[:, 1:2].log(), 2)) - level[:, None, None]
    brightest = by_patch((F.max_pool2d(linear[:, 1:2], PATCH) + 1e-3).log()) - level[:, None, None]
    clipped = by_patch(F.avg_pool2d((linear > 0.93).float(), PATCH))
    tint = 3 * (colours - colours.mean(-1, keepdim=True))
    overall = torch.cat([tint.mean(1), level[:, None] + 2], -1)[:, None].expand(-1, rows * columns, -1)
    points = patch_points(rows, columns, aspects)
    appearance = torch.cat([brightness, brightest, clipped, tint, overall, points.abs(), waves(points)], -1)
    return Patches(appearance, colours, level, points)


def waves(values: Tensor) -> Tensor:
    """Coordinates with a few sines and cosines of them: five numbers for each."""
    return torch.cat([values, *(wave(values * rate) for wave in (torch.sin, torch.cos) for rate in (2, 5))], -1)
