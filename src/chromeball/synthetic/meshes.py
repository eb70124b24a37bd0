"""Triangle meshes with their materials, and the simple solids that scenes are built from. Lengths are metres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.frame import direction
from chromeball.light.rotation import yaw

Triple = Sequence[float] | Tensor

COLOUR, TEXTURE, REFLECTANCE, SHININESS, EMISSION, SUPPORT = slice(0, 3), 3, 4, 5, 6, 7
"""The columns of `Mesh.materials`."""


@dataclass(frozen=True)
class Material:
    colour: Triple = (0.5, 0.5, 0.5)
    """Linear RGB, which multiplies the texture."""
    texture: int = 0
    """Its number in the `TextureAtlas`, where 0 is white."""
    tile_metres: float = 1.0
    reflectance: float = 0.0
    """The share of light that it mirrors head-on: 0.04 for paint or plastic, and 0 for no gloss at all."""
    shininess: float = 30.0
    """The Blinn-Phong exponent."""
    emission: float = 0.0
    """The radiance that it shows, over its colour. It lights nothing: that is a `Lamp`'s job."""
    support: bool = False
    """Whether things can stand on it where it is level, as on ground or a table."""

    @classmethod
    def glowing(cls, radiance: Tensor) -> "Material":
        return cls(radiance / radiance.max(), emission=float(radiance.max()))

    def row(self) -> Tensor:
        rest = (self.texture, self.reflectance, self.shininess, self.emission, self.support)
        return torch.tensor([float(value) for value in (*self.colour, *rest)])


@dataclass(frozen=True)
class Mesh:
    corners: Tensor
    """`(triangles, 3 corners, 3)`."""
    normals: Tensor
    uvs: Tensor
    materials: Tensor
    """A `Material.row` for each triangle."""

    @classmethod
    def flat(cls, corners: Tensor) -> "Mesh":
        """Grey triangles with sharp edges."""
        normals = F.normalize(face_normals(corners), dim=-1)[:, None].expand_as(corners)
        return cls.smooth(corners, normals)

    @classmethod
    def smooth(cls, corners: Tensor, normals: Tensor) -> "Mesh":
        return cls(corners, normals, corners[..., :2], Material().row().expand(len(corners), -1))

    @property
    def bounds(self) -> tuple[Tensor, Tensor]:
        points = self.corners.reshape(-1, 3)
        return points.amin(0), points.amax(0)

    def scaled(self, factors: float | Triple) -> "Mesh":
        scale = torch.as_tensor(factors, dtype=torch.float32)
        return replace(self, corners=self.corners * scale, normals=self.normals / scale * scale.min())

    def turned(self, yaw_degrees: float, tilt_degrees: float = 0.0) -> "Mesh":
        """Tilted about X, and then turned anticlockwise as seen from above."""
        cos, sin = math.cos(math.radians(tilt_degrees)), math.sin(math.radians(tilt_degrees))
        rotation = yaw(yaw_degrees).T @ torch.tensor([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        return replace(self, corners=self.corners @ rotation.T, normals=self.normals @ rotation.T)

    def moved(self, offset: Triple) -> "Mesh":
        return replace(self, corners=self.corners + torch.as_tensor(offset, dtype=torch.float32))

    def standing(self) -> "Mesh":
        """With the middle of its base at the origin, and a longest side of 1."""
        low, high = self.bounds
        base = (low + high) / 2
        base[1] = low[1]
        return self.moved(-base).scaled(1 / float((high - low).max()))

    def painted(self, material: Material) -> "Mesh":
        """Each triangle takes the texture from the axis that it faces most."""
        facing = face_normals(self.corners).abs().argmax(-1)
        axes = torch.tensor([[2, 1], [0, 2], [0, 1]])[facing]
        uvs = self.corners.gather(2, axes[:, None].expand(-1, 3, -1)) / material.tile_metres
        return replace(self, uvs=uvs, materials=material.row().expand(len(uvs), -1))


def merge(meshes: Sequence[Mesh]) -> Mesh:
    return Mesh(*(torch.cat([getattr(mesh, field.name) for mesh in meshes]) for field in fields(Mesh)))


def face_normals(corners: Tensor) -> Tensor:
    """Each as long as twice its triangle's area."""
    return torch.linalg.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def triangulate(grid: Tensor) -> Tensor:
    """Values at `(rows, columns)` grid points, as those at the corners of two triangles a cell."""
    first = torch.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:]], 2)
    second = torch.stack([grid[:-1, :-1], grid[1:, 1:], grid[:-1, 1:]], 2)
    return torch.cat([first, second]).flatten(0, 1)


def smooth_surface(grid: Tensor) -> Mesh:
    """Through `(rows, columns, 3)` points."""
    down, across = torch.gradient(grid, dim=(0, 1))
    normals = F.normalize(torch.linalg.cross(down, across), dim=-1)
    return Mesh.smooth(triangulate(grid), triangulate(normals))


def lathe(radii: Triple, heights: Triple, sides: int = 16) -> Mesh:
    """A profile, from the top down, swept around the vertical. A point given twice makes a sharp edge."""
    ring = direction(torch.linspace(0, -2 * math.pi, sides + 1), torch.zeros(1))
    grid = torch.as_tensor(radii, dtype=torch.float32).clamp(min=1e-4)[:, None, None] * ring
    grid[..., 1] = torch.as_tensor(heights, dtype=torch.float32)[:, None]
    return smooth_surface(grid)


def box(low: Triple, high: Triple) -> Mesh:
    start, end = (torch.as_tensor(corner, dtype=torch.float32) for corner in (low, high))
    cube = _unit_cube()
    return replace(cube, corners=start.minimum(end) + cube.corners * (end - start).abs())


def block(width: float, height: float, depth: float) -> Mesh:
    """A box that stands on the origin."""
    return box((-width / 2, 0, -depth / 2), (width / 2, height, depth / 2))


def cylinder(radius: float, height: float, top_radius: float | None = None) -> Mesh:
    """It stands on the origin. Another radius at the top makes a cone."""
    top = radius if top_radius is None else top_radius
    return lathe((0, top, top, radius), (height, height, height, 0), 12)


@cache
def sphere(rows: int = 8) -> Mesh:
    """Of radius 1, around the origin."""
    polar = torch.linspace(0, math.pi, rows + 1)
    corners = lathe(polar.sin(), polar.cos(), 2 * rows).corners
    return Mesh.smooth(corners, corners)


@cache
def _unit_cube() -> Mesh:
    square = triangulate(torch.tensor([[[0.0, 0, 0], [0, 0, 1]], [[0, 1, 0], [0, 1, 1]]]))
    opposite = torch.cat([square.flip(1), square + torch.tensor([1.0, 0, 0])])
    return Mesh.flat(torch.cat([opposite.roll(axis, -1) for axis in range(3)]))
