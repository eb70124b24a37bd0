"""What every format's reader gives: triangles and their paint, as the file describes them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.insertion.objects import PbrMaterial, Wrap

MAX_TRIANGLES = 5_000_000


@dataclass(frozen=True, eq=False)
class Texture:
    texels: Tensor
    """Linear values, `(height, width, channels)`."""
    uv_set: int = 0
    transform: Tensor = field(default_factory=lambda: torch.eye(2, 3))
    """The affine map from the surface's coordinates to the texture's. Both start at the top left."""
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")
    """Across and down."""
    nearest: bool = False
    """Whether texels show as squares."""


@dataclass(frozen=True, eq=False)
class Paint:
    """A material whose values are constants, and the textures that multiply them."""

    factors: PbrMaterial = field(default_factory=lambda: PbrMaterial(torch.full((3,), 0.5)))
    textures: dict[str, Texture] = field(default_factory=dict)
    """By the name of the value in `PbrMaterial`."""
    alpha_cutoff: float | None = None
    """If set, the surface is solid where its opacity reaches this, and absent elsewhere."""


VERTEX_COLOURED = Paint(PbrMaterial(torch.ones(3)))
"""For a surface with vertex colours and no material."""
UNPAINTED = Paint()


@dataclass(frozen=True)
class Surface:
    """Triangles of one paint. Normals, coordinates and colours have a row for each corner of each triangle."""

    vertices: np.ndarray
    triangles: np.ndarray
    paint: Paint
    normals: np.ndarray | None = None
    uvs: dict[int, np.ndarray] = field(default_factory=dict)
    colours: np.ndarray | None = None
    """Linear RGB or RGBA, which multiplies the paint's colour and opacity."""
    poses: np.ndarray = field(default_factory=lambda: np.eye(4)[None])
    """A 4x4 matrix for each copy of it in the scene."""


def check_triangle_count(path: Path, count: int) -> None:
    require(count <= MAX_TRIANGLES, f"{path}: {count:,} triangles is past the limit of {MAX_TRIANGLES:,}")


def from_top_left(uv: np.ndarray) -> np.ndarray:
    """Texture coordinates that start at the bottom left, as those of OBJ and PLY do."""
    return uv * [1, -1] + [0, 1]
