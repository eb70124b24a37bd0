"""Normals from four pictures that are lit from the sides: Figure 12 of IC-Light's supplement."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import require
from chromeball.files.inputs import PhotoSource, label
from chromeball.files.pictures import to_image, to_tensor
from chromeball.files.subjects import Subject, read_subject
from chromeball.light.colour import to_bytes
from chromeball.light.fields import enlarged, strips
from chromeball.relighting.conditions import cover, truncated
from chromeball.relighting.settings import Side

SIDES: tuple[Side, ...] = ("left", "right", "bottom", "top")
LIFT = 16
"""Levels added to the subject before it is relit, so that dark parts have shading to compare."""


def read_lit(subject: Subject, sources: Sequence[PhotoSource]) -> Tensor:
    """The user's own four pictures, as display values."""
    require(len(sources) == len(SIDES), f"--lit takes four pictures, lit from the {', '.join(SIDES)}")
    pictures = [to_tensor(read_subject(source).image) for source in sources]
    for source, side, picture in zip(sources, SIDES, pictures, strict=True):
        subject.check_fits(picture, label(source, f"the picture lit from the {side}"))
    return torch.stack(pictures) / 255


def normal_map(lit: Tensor, subject: Subject, raw: bool) -> np.ndarray:
    """(n + 1) / 2 in 8 bits, at the subject's size. With `raw` it is the authors' map, at the size of `lit`."""
    normals = blend(lit)
    if raw:
        height, width = normals.shape[:2]
        matte = to_tensor(cover(to_image(truncated(subject.matte)), (width, height))) / 255
        return truncated(_flattened(normals, matte) / 2 + 0.5).numpy()
    size = subject.plate.size
    levels = np.empty((*subject.matte.shape, 3), np.uint8)
    for rows in strips(size):
        full = _flattened(enlarged(normals, size, rows), subject.matte[rows])
        levels[rows] = to_bytes(F.normalize(full, dim=-1) / 2 + 0.5).numpy()
    return levels


def blend(lit: Tensor) -> Tensor:
    """Unit normals, +X right, +Y up and +Z to the viewer, from `(4, height, width, 3)` display values by `SIDES`."""
    left, right, bottom, top = ((lit + 1e-5) / (lit.mean(0) + 1e-5)).mean(-1)
    across, up = (right - left) / 2, (top - bottom) / 2
    towards_viewer = (1 - across**2 - up**2).clamp(min=0) ** 5
    return F.normalize(torch.stack([across, up, towards_viewer], -1), dim=-1)


def _flattened(normals: Tensor, matte: Tensor) -> Tensor:
    """Facing the viewer outside the matte. At its edge they are shorter than 1."""
    return torch.lerp(torch.tensor([0.0, 0, 1]), normals, matte[..., None])
