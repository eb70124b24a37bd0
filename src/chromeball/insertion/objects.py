"""What can be inserted: the built-in balls, and meshes with their colours and textures."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from chromeball.light.frame import directions
from chromeball.light.rotation import yaw

GLASS_IOR = 1.5
BALLS = {"balls": ("chrome", "grey", "glass"), "chrome": ("chrome",), "grey": ("grey",), "glass": ("glass",)}


@dataclass(frozen=True)
class Ball:
    """One unit wide."""

    material: str
    centre: Tensor

    @property
    def corners(self) -> Tensor:
        """Of a polyhedron that just holds it."""
        return self.centre + (0.5005 * directions(64).view(-1, 3)).clamp(-0.5, 0.5)

    def spun(self, rotation: Tensor) -> "Ball":
        return replace(self, centre=rotation @ self.centre)


@dataclass(frozen=True)
class Part:
    """Triangles of one material, each with three corners of its own. Colours are linear."""

    corners: Tensor
    normals: Tensor
    colour: Tensor
    """`(3,)`, `(corners, 3)`, or a `(height, width, 3)` texture."""
    uv: Tensor | None = None
    """From the top left of the textures."""
    finish: Tensor | None = None
    """Roughness and metalness, `(2,)` or a `(height, width, 2)` texture. Without it the part is matte."""

    def spun(self, rotation: Tensor) -> "Part":
        return replace(self, corners=self.corners @ rotation.T, normals=self.normals @ rotation.T)


Shapes = list[Ball] | list[Part]


def load_object(source: str | os.PathLike[str], up: str = "y", spin_degrees: float = 0.0) -> Shapes:
    """A name in `BALLS` or a mesh file, standing at the origin and spun anticlockwise as seen from above."""
    if isinstance(source, str) and source in BALLS:
        row = BALLS[source]
        balls = [Ball(name, torch.tensor([1.3 * (at - len(row) // 2), 0.5, 0])) for at, name in enumerate(row)]
        return [ball.spun(yaw(-spin_degrees)) for ball in balls]
    from chromeball.insertion.meshes import read_mesh  # trimesh is slow to import

    return [part.spun(yaw(-spin_degrees)) for part in read_mesh(Path(source), up)]


def hull(shapes: Shapes) -> Tensor:
    """Points that enclose them all."""
    return torch.cat([shape.corners for shape in shapes])


def extremes(shapes: Shapes) -> Tensor:
    """The lowest and highest corner of the box around them all, `(2, 3)`."""
    return torch.stack(hull(shapes).aminmax(dim=0))
