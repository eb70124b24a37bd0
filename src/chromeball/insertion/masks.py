"""Masks over the photo, at any resolution."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.files.inputs import PhotoSource, label
from chromeball.files.passes import read_matte
from chromeball.files.plates import Plate
from chromeball.light.frame import sample


@dataclass(frozen=True)
class Mask:
    values: Tensor
    """`(height, width)` from 0 to 1. It spans the whole picture."""
    picture_size: tuple[int, int]

    def patch(self, rows: slice, columns: slice) -> Tensor:
        """At some of the picture's pixels, `(rows, columns, 1)`."""
        width, height = self.picture_size
        if self.values.shape == (height, width):
            return self.values[rows, columns, None]
        across = (torch.arange(columns.start, columns.stop) + 0.5) * (2 / width) - 1
        down = (torch.arange(rows.start, rows.stop) + 0.5) * (2 / height) - 1
        return sample(self.values[..., None], torch.stack(torch.meshgrid(across, down, indexing="xy"), -1))


def read_holdout(source: PhotoSource, picture_size: tuple[int, int]) -> Mask:
    """White, or opaque, where something in the photo is in front of the object."""
    values = read_matte(source).nan_to_num().clamp(0, 1)
    (height, width), (photo_width, photo_height) = values.shape, picture_size
    require(
        math.isclose(width / height, photo_width / photo_height, rel_tol=0.02),
        f"{label(source, 'the holdout mask')}: is {width}x{height}, but the photo is {photo_width}x{photo_height}; "
        "they must have one shape",
    )
    return Mask(values, picture_size)


def behind_border(holdout: Mask | None, plate: Plate, foot: tuple[float, float]) -> Mask | None:
    """Adds the photo's border, which hides an object and its shadow, unless the object stands out there."""
    if plate.photo.scene is None:
        return holdout
    (left, top, right, bottom), (width, height) = plate.photo.scene, plate.size
    if not (left <= foot[0] <= right and top <= foot[1] <= bottom):
        return holdout
    values = torch.ones(height, width)
    inside = slice(top, bottom), slice(left, right)
    values[inside] = holdout.patch(*inside)[..., 0] if holdout else 0
    return Mask(values, plate.size)
