"""The part of a picture that its subject fills."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.borders import Box
from chromeball.files.subjects import Subject
from chromeball.light.camera import pixel_centres
from chromeball.light.frame import sample
from chromeball.models.surfaces import Passes
from chromeball.relighting.composite import Rows

_CUT_SHARE = 0.25
"""A subject that covers this much of one side of its box, at the picture's edge, goes on beyond the picture."""
_CUT_SHARE_IF_TRIMMED = 0.9
"""The same for a picture that was trimmed to its subject, which touches every edge."""


@dataclass(frozen=True, eq=False)
class Cutout:
    passes: Passes
    """Cropped to the box."""
    box: Box
    """Left, top, right and bottom, in the picture's pixels."""
    frame: tuple[int, int]
    """The picture's width and height."""

    @classmethod
    def of(cls, passes: Passes) -> "Cutout":
        subject, plate = passes.subject, passes.subject.plate
        left, top, right, bottom = box = bounding_box(subject.matte > 0)
        window = slice(top, bottom), slice(left, right)
        parts = subject.alpha, subject.found, passes.normals, passes.albedo
        alpha, found, normals, albedo = (None if part is None else part[window] for part in parts)
        cropped = Subject(replace(plate, pixels=plate.pixels[window]), subject.name, alpha, found)
        return cls(Passes(cropped, normals, albedo), box, plate.size)

    @classmethod
    def whole(cls, passes: Passes) -> "Cutout":
        size = passes.subject.plate.size
        return cls(passes, (0, 0, *size), size)

    @property
    def subject(self) -> Subject:
        return self.passes.subject

    @property
    def size(self) -> tuple[int, int]:
        return self.subject.plate.size

    @property
    def cut_sides(self) -> tuple[bool, ...]:
        """Whether the picture's edge cuts through the subject: on the left, at the top, on the right and below."""
        matte = self.subject.matte
        edges = matte[:, 0], matte[0], matte[:, -1], matte[-1]
        touches = [side == limit for side, limit in zip(self.box, (0, 0, *self.frame), strict=True)]
        least = _CUT_SHARE_IF_TRIMMED if all(touches) else _CUT_SHARE
        return tuple(touching and float(edge.mean()) > least for touching, edge in zip(touches, edges, strict=True))

    def within(self, field: Tensor) -> Tensor:
        """The box's part of a field that spans the picture, at about the field's own resolution."""
        columns, rows = (math.ceil(self.size[axis] * field.shape[1 - axis] / self.frame[axis]) for axis in (0, 1))
        return sample(field, points_in(self.box, self.frame, rows, columns))

    def in_frame(self, light: Rows) -> Rows:
        """From rows of the box to rows of the picture, which is black around it."""
        (left, top, right, bottom), (width, _) = self.box, self.frame

        def framed(rows: slice) -> Tensor:
            first, last = max(rows.start, top), min(rows.stop, bottom)
            if first >= last:
                return self.subject.matte.new_zeros(rows.stop - rows.start, width, 3)
            inside = light(slice(first - top, last - top))
            return F.pad(inside, (0, 0, left, width - right, first - rows.start, rows.stop - last))

        return framed


def points_in(box: Box, size: tuple[int, int], rows: int, columns: int) -> Tensor:
    """A `(rows, columns, 2)` grid over a box of a picture of this size, whose edges are at -1 and 1."""
    low, high = torch.tensor(box).view(2, 2) / torch.tensor(size) * 2 - 1
    return torch.lerp(low, high, (pixel_centres(rows, columns) + 1) / 2)


def bounding_box(mask: Tensor) -> Box:
    """Around what is true in a `(height, width)` mask, which something must be."""
    columns, rows = (mask.any(axis).nonzero()[:, 0] for axis in (0, 1))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
