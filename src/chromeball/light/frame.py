"""The frame, and lat-long maps in it.

Right-handed, +X right, +Y up, the camera looking along -Z. A map's centre column is where the camera looks,
its top row is up, and texel centres sit at half-integers. Directions point towards the light.
"""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor


def direction(azimuth: Tensor, elevation: Tensor) -> Tensor:
    """Unit vectors `(..., 3)` from radians to the right of the view and above it."""
    level = elevation.cos()
    return torch.stack(torch.broadcast_tensors(level * azimuth.sin(), elevation.sin(), -level * azimuth.cos()), -1)


def angles(rays: Tensor) -> tuple[Tensor, Tensor]:
    """Azimuth and elevation, in radians, of vectors of any length: the inverse of `direction`."""
    x, y, z = rays.movedim(-1, 0).contiguous()
    return torch.atan2(x, -z), torch.atan2(y, torch.hypot(x, z))


def angle_between(a: Tensor, b: Tensor) -> Tensor:
    """Radians between vectors of any length; accurate near zero, and zero where either vanishes."""
    a, b = torch.broadcast_tensors(a, b)
    return torch.atan2(torch.linalg.cross(a, b).norm(dim=-1), (a * b).sum(-1))


def directions(height: int, device: torch.device | str | None = None) -> Tensor:
    """The direction of every texel of a map, `(height, 2 * height, 3)`."""
    ticks = (torch.arange(2 * height, device=device) + 0.5) * (math.pi / height)
    return direction(ticks - math.pi, math.pi / 2 - ticks[:height, None])


def solid_angles(height: int, device: torch.device | str | None = None) -> Tensor:
    """The solid angle of every texel, `(height, 2 * height)`. They sum to 4 pi."""
    bands = _row_edges(height).diff() * (math.pi / height)
    return bands.float().to(device)[:, None].expand(height, 2 * height)


def energy(radiance: Tensor) -> Tensor:
    """Radiance integrated over all directions, `(..., channels)`."""
    return (radiance * solid_angles(radiance.shape[-3], radiance.device)[..., None]).sum((-3, -2))


def sample(pictures: Tensor, points: Tensor) -> Tensor:
    """Bilinear values of `(..., height, width, channels)` pictures at `(*shape, 2)` points.

    Points are (right, down), with the picture's edges at -1 and 1; beyond them the edge repeats.
    The result is `(..., *shape, channels)`.
    """
    *batch, height, width, channels = pictures.shape
    planes = pictures.movedim(-1, -3).reshape(1, -1, height, width)
    values = F.grid_sample(planes, points.reshape(1, 1, -1, 2), padding_mode="border", align_corners=False)
    return values.reshape(*batch, channels, *points.shape[:-1]).movedim(len(batch), -1)


def lookup(radiance: Tensor, rays: Tensor) -> Tensor:
    """Bilinear values of maps along `(*shape, 3)` rays, across the seam too: `(..., *shape, channels)`."""
    width = radiance.shape[-2]
    azimuth, elevation = angles(rays)
    wrapped = torch.cat([radiance[..., -1:, :], radiance, radiance[..., :1, :]], -2)
    return sample(wrapped, torch.stack([azimuth * (width / (width + 2) / math.pi), elevation * (-2 / math.pi)], -1))


def resize(radiance: Tensor, height: int) -> Tensor:
    """Maps at another size, with their energy unchanged: each new texel averages the solid angle it covers."""
    *_, rows, columns, _ = radiance.shape
    if (rows, columns) == (height, 2 * height):
        return radiance
    down, across = (matrix.to(radiance.device) for matrix in _overlaps(rows, columns, height))
    return _apply(across, _apply(down, radiance, -3), -2).contiguous()


def turn(radiance: Tensor, yaw_degrees: float) -> Tensor:
    """Maps as seen after the camera turns to the right, to the nearest column."""
    return radiance.roll(-round(yaw_degrees / 360 * radiance.shape[-2]), -2)


def spot(towards: Tensor, radius_degrees: float, height: int) -> Tensor:
    """A round, soft-edged source of unit energy, `(height, 2 * height)`; never narrower than the map resolves."""
    radius = max(math.radians(radius_degrees), 0.75 * math.pi / height)
    distance = (directions(height, towards.device) - F.normalize(towards, dim=-1)).norm(dim=-1)
    profile = (1 - (distance / radius) ** 2).clamp(min=0)
    return profile / energy(profile[..., None])


def _row_edges(height: int) -> Tensor:
    return -torch.linspace(0, math.pi, height + 1, dtype=torch.float64).cos()


@lru_cache(maxsize=16)
def _overlaps(rows: int, columns: int, height: int) -> tuple[Tensor, Tensor]:
    def shares(old: Tensor, new: Tensor) -> Tensor:
        cuts = torch.cat([old, new]).unique()
        middles = (cuts[1:] + cuts[:-1]) / 2
        target, source = (torch.bucketize(middles, edges[1:-1]) for edges in (new, old))
        share = (cuts.diff() / new.diff()[target]).float()
        size = (len(new) - 1, len(old) - 1)
        with torch.sparse.check_sparse_tensor_invariants():
            return torch.sparse_coo_tensor(torch.stack([target, source]), share, size).coalesce()

    old, new = (torch.linspace(0, 1, count + 1, dtype=torch.float64) for count in (columns, 2 * height))
    return shares(_row_edges(rows), _row_edges(height)), shares(old, new)


def _apply(matrix: Tensor, values: Tensor, dim: int) -> Tensor:
    moved = values.movedim(dim, 0)
    return torch.sparse.mm(matrix, moved.reshape(len(moved), -1)).view(-1, *moved.shape[1:]).movedim(0, dim)
