"""Normals from four pictures that are lit from the sides: Figure 12 of IC-Light's supplement."""

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.relighting.settings import Side

SIDES: tuple[Side, ...] = ("left", "right", "bottom", "top")
LIFT = 16
"""Levels added to the subject before it is relit, so that dark parts have shading to compare."""


def blend(lit: Tensor) -> Tensor:
    """Unit normals, +X right, +Y up and +Z to the viewer, from `(4, height, width, 3)` display values by `SIDES`."""
    left, right, bottom, top = ((lit + 1e-5) / (lit.mean(0) + 1e-5)).mean(-1)
    across, up = (right - left) / 2, (top - bottom) / 2
    return F.normalize(torch.stack([across, up, (1 - across**2 - up**2).clamp(min=0) ** 5], -1), dim=-1)


def flattened(normals: Tensor, matte: Tensor) -> Tensor:
    """Facing the viewer outside the matte. At its edge they are shorter than 1."""
    return torch.lerp(torch.tensor([0.0, 0, 1]), normals, matte[..., None])
