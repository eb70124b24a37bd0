"""What can be inserted: the built-in balls, and meshes with their colours and textures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.frame import directions

Wrap = Literal["repeat", "clamp", "mirror"]

GLASS_IOR = 1.5
BALL_RADIUS = 0.5
BALLS = {"balls": ("chrome", "grey", "glass"), "chrome": ("chrome",), "grey": ("grey",), "glass": ("glass",)}


@dataclass(frozen=True)
class Sphere:
    """One unit wide."""

    material: str
    centre: Tensor

    @property
    def corners(self) -> Tensor:
        """Of a polyhedron that just holds it."""
        return self.centre + (0.5005 * directions(64).view(-1, 3)).clamp(-0.5, 0.5)

    def spun(self, rotation: Tensor) -> "Sphere":
        return replace(self, centre=rotation @ self.centre)


@dataclass(frozen=True)
class PbrMaterial:
    """Each value is linear: a constant `(channels,)`, a row for each corner, or a `(height, width, channels)` map."""

    colour: Tensor
    roughness: Tensor | None = None
    """Without it the surface is matte."""
    metalness: Tensor | None = None
    opacity: Tensor | None = None
    transmission: Tensor | None = None
    """How far it is glass."""
    emission: Tensor | None = None
    """Radiance, where 1 is white in the photo."""
    normal: Tensor | None = None
    """A map of vectors: to the map's right, to its top, and out of the surface."""
    ior: float = GLASS_IOR
    solid: bool = False
    """Whether its glass fills the mesh and bends light, or is a thin wall."""
    two_sided: bool = True
    """If not, the camera sees through it from behind."""

    @property
    def is_solid_glass(self) -> bool:
        return self.solid and self.transmission is not None

    @property
    def lets_light_through(self) -> bool:
        return self.opacity is not None or self.transmission is not None

    def values(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def with_values(self, values: Mapping[str, Any]) -> "PbrMaterial":
        return replace(self, **values)


@dataclass(frozen=True)
class Part:
    """Triangles of one material, each with three corners of its own."""

    corners: Tensor
    normals: Tensor
    material: PbrMaterial
    uv: Tensor | None = None
    """From the top left of the material's maps."""
    wrap: Wrap = "repeat"
    nearest: bool = False
    """Whether texels show as squares."""

    def spun(self, rotation: Tensor) -> "Part":
        return replace(self, corners=self.corners @ rotation.T, normals=self.normals @ rotation.T)

    def taken(self, triangles: Tensor) -> "Part":
        """Only the triangles where a mask is true."""
        rows = triangles.repeat_interleave(3)
        at_corners = {name: value[rows] for name, value in self.material.values().items() if value.ndim == 2}
        return replace(
            self,
            corners=self.corners[rows],
            normals=self.normals[rows],
            material=self.material.with_values(at_corners),
            uv=None if self.uv is None else self.uv[rows],
        )


Shapes = Sequence[Sphere | Part]


def row_of_balls(name: str) -> list[Sphere]:
    """A name in `BALLS`, side by side about the origin."""
    row = BALLS[name]
    return [Sphere(material, torch.tensor([1.3 * (at - len(row) // 2), 0.5, 0])) for at, material in enumerate(row)]


def hull(shapes: Shapes) -> Tensor:
    """Points that enclose them all."""
    return torch.cat([shape.corners for shape in shapes])


def extremes(shapes: Shapes) -> Tensor:
    """The lowest and highest corner of the box around them all, `(2, 3)`."""
    return torch.stack(hull(shapes).aminmax(dim=0))


def lamps(shapes: Shapes) -> list[Part]:
    """Those that give off light."""
    return [shape for shape in shapes if isinstance(shape, Part) and shape.material.emission is not None]


def face_normals(corners: Tensor) -> Tensor:
    """One for every three corners, as long as twice the triangle's area."""
    first, second, third = corners.view(-1, 3, 3).unbind(1)
    return torch.linalg.cross(second - first, third - first)


def matched(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Two values of a material, ready to combine: if both are maps, the second is resized to the first."""
    if first.ndim == second.ndim == 3 and first.shape[:2] != second.shape[:2]:
        second = F.interpolate(second.permute(2, 0, 1)[None], first.shape[:2], mode="bilinear")[0].permute(1, 2, 0)
    return first, second
