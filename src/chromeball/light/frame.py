"""The frame, and lat-long maps in it.

Right-handed, +X right, +Y up, the camera looking along -Z. A map's centre column is where the camera looks,
its top row is up, and texel centres sit at half-integers. Directions point towards the light.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.fields import from_strips, strips

Texels = tuple[slice, slice]
"""Some rows and columns of a map."""
_ALL = slice(None)
_MOST_ROWS_BY_MATRIX = 1024
_MOST_TEXELS_TO_COPY = 2**22
_MOST_ROWS_BY_ARCSINE = 256
"""Near the poles, an arcsine in single precision is too coarse for finer maps."""
_DENSE_HEIGHT = 64
_KEPT_HEIGHT = 256
"""The directions of maps up to this height are worked out once."""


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


def texel_direction(rows: Tensor, columns: Tensor, height: int) -> Tensor:
    """The directions of places in a map `height` high. They broadcast, and the first texel's centre is at 0.5."""
    texel = math.pi / height
    return direction(columns * texel - math.pi, math.pi / 2 - rows * texel)


def directions(
    height: int, device: torch.device | str | None = None, rows: slice = _ALL, columns: slice = _ALL
) -> Tensor:
    """The direction of every texel of a map, `(height, 2 * height, 3)`, or of some of them."""
    if device is None and height <= _KEPT_HEIGHT:
        return _kept_directions(height)[rows, columns].clone()
    centres = torch.arange(2 * height, device=device) + 0.5
    return texel_direction(centres[:height, None][rows], centres[columns], height)


def cosines_to(towards: Tensor, height: int, rows: slice = _ALL) -> Tensor:
    """`directions(height, rows=rows) @ towards.T`, several times as fast, for `(..., 3)` vectors on the CPU.

    The result is `(..., rows, columns)`, in the precision of `towards`.
    """
    by_row, by_column = _axes(height, towards.dtype)
    x, y, z = towards[..., None].unbind(-2)
    level = x * by_column[0] + z * by_column[1]
    return by_row[rows] @ torch.stack([level, y.expand_as(level)], -2)


def from_directions(height: int, colour: Callable[[Tensor], Tensor], device: torch.device | None = None) -> Tensor:
    """The maps that `colour` makes of their `directions`, which it is given a few rows at a time to save memory."""
    return from_strips((2 * height, height), lambda rows: colour(directions(height, device, rows)))


def rows_near(towards: Tensor, radians: float, height: int) -> slice:
    """The rows of a map that hold every texel within an angle of a direction."""
    x, y, z = towards.tolist()
    polar = math.atan2(math.hypot(x, z), y)
    return slice(max(int((polar - radians) / math.pi * height) - 1, 0), int((polar + radians) / math.pi * height) + 2)


def solid_angles(height: int, device: torch.device | str | None = None) -> Tensor:
    """The solid angle of every texel, `(height, 2 * height)`. They sum to 4 pi."""
    return _bands(height).to(device, copy=True)[:, None].expand(height, 2 * height)


def energy(radiance: Tensor) -> Tensor:
    """Radiance integrated over all directions, `(..., channels)`."""
    height, width = radiance.shape[-3:-1]
    areas = solid_angles(height, radiance.device)[..., None]
    parts = [(radiance[..., rows, :, :] * areas[rows]).sum((-3, -2)) for rows in strips((width, height))]
    return torch.stack(parts).sum(0) if len(parts) > 1 else parts[0]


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
    height, width = radiance.shape[-3:-1]
    if height * width <= _MOST_TEXELS_TO_COPY:
        return lookup_in(radiance)(rays)
    azimuth, elevation = angles(rays)
    right, down = azimuth / math.pi, elevation * (-2 / math.pi)
    inside = sample(radiance, torch.stack([right, down], -1))
    columns_from_seam = (right - right.sign()) * (width / 2)
    at_seam = sample(radiance[..., [-1, 0], :], torch.stack([columns_from_seam, down], -1))
    return torch.where((right.abs() > 1 - 1 / width)[..., None], at_seam, inside)


def lookup_in(radiance: Tensor) -> Callable[[Tensor], Tensor]:
    """`lookup` for several sets of rays, with the maps copied only once."""
    width = radiance.shape[-2]
    wrapped = torch.cat([radiance[..., -1:, :], radiance, radiance[..., :1, :]], -2)

    def along(rays: Tensor) -> Tensor:
        azimuth, elevation = angles(rays)
        return sample(wrapped, torch.stack([azimuth * (width / (width + 2) / math.pi), elevation * (-2 / math.pi)], -1))

    return along


def rotated(radiance: Tensor, rotation: Tensor, ceiling: Tensor | None = None) -> Tensor:
    """One map with no small, bright lights, with what came from `d` now coming from `rotation @ d`.

    It is `lookup(radiance, directions(height) @ rotation)` in half the time, of the light up to any `ceiling`.
    `light.rotation.rotate` also keeps a sun's energy.
    """
    height, width, _ = radiance.shape
    planes = radiance.permute(2, 0, 1)
    wrapped = torch.cat([planes[..., -1:], planes, planes[..., :1]], -1)
    if ceiling is not None:
        wrapped.clamp_(max=ceiling[:, None, None])
    last_row = 1 - 1 / height  # a clamp to it is faster than padding by the border

    def strip(rows: slice) -> Tensor:
        x, y, z = cosines_to(rotation.T, height, rows)
        if height > _MOST_ROWS_BY_ARCSINE:
            elevation = y.atan2_(x.square().addcmul_(z, z).sqrt_())
        else:
            elevation = y.clamp_(-1, 1).asin_()
        down = elevation.mul_(-2 / math.pi).clamp_(-last_row, last_row)
        right = x.atan2_(z.neg_()).mul_(width / (width + 2) / math.pi)
        points = torch.view_as_real(torch.complex(right, down))  # several times as fast as a stack
        return F.grid_sample(wrapped[None], points[None], align_corners=False)[0].permute(1, 2, 0)

    return strip(_ALL) if height <= _KEPT_HEIGHT else from_strips((width, height), strip)


def resize(radiance: Tensor, height: int) -> Tensor:
    """Maps at another size, with their energy unchanged: each new texel averages the solid angle it covers."""
    *_, rows, columns, _ = radiance.shape
    if (rows, columns) == (height, 2 * height):
        return radiance
    down, across = (matrix.to(radiance.device) for matrix in _overlaps(rows, columns, height))
    return _apply(across, _apply(down, radiance, -3), -2).contiguous()


def resize_part(values: Tensor, texels: Texels, height: int, new_height: int) -> Tensor:
    """`resize` of a map `height` high that has `values` in some texels, and 0 in the rest."""
    if new_height > _DENSE_HEIGHT:
        whole = values.new_zeros(height, 2 * height, values.shape[-1])
        whole[texels] = values
        return resize(whole, new_height)
    down, across = _dense_overlaps(height, new_height)
    return _on_both_sides(down[:, texels[0]], values, across[:, texels[1]])


def enlarge(radiance: Tensor, height: int, texels: Texels = (_ALL, _ALL)) -> Tensor:
    """One map at another size, or some texels of that: `lookup` if it is larger, and otherwise `resize`."""
    if height <= len(radiance):
        return resize(radiance, height)[texels]
    if texels == (_ALL, _ALL) and height > _MOST_ROWS_BY_MATRIX and height % len(radiance) == 0:
        return _multiplied(radiance, height // len(radiance))
    down, across = (matrix.to(radiance.device) for matrix in _tents(len(radiance), height))
    return _on_both_sides(down[texels[0]], radiance, across[texels[1]])


def turn(radiance: Tensor, yaw_degrees: float) -> Tensor:
    """Maps as seen after the camera turns to the right, to the nearest column."""
    return radiance.roll(-round(yaw_degrees / 360 * radiance.shape[-2]), -2)


def turn_in_place(radiance: Tensor, yaw_degrees: float) -> Tensor:
    """`turn` for one map, which it overwrites and returns."""
    for rows in strips((radiance.shape[1], len(radiance))):
        radiance[rows] = turn(radiance[rows], yaw_degrees)
    return radiance


def oriented(panorama: Tensor, yaw_degrees: float, mirrored: bool) -> Tensor:
    """`turn`, of the panorama or of its mirror image."""
    return turn(panorama.flip(-2) if mirrored else panorama, yaw_degrees)


def spot(towards: Tensor, radius_degrees: float, height: int) -> Tensor:
    """A round, soft-edged source of unit energy, `(height, 2 * height)`; never narrower than the map resolves."""
    radius = max(math.radians(radius_degrees), 0.75 * math.pi / height)
    rows, profile = rows_near(towards, 2 * math.asin(min(radius / 2, 1)), height), towards.new_zeros(height, 2 * height)
    distance = (directions(height, towards.device, rows) - F.normalize(towards, dim=-1)).norm(dim=-1)
    near = (1 - (distance / radius) ** 2).clamp(min=0)
    profile[rows] = near / (near * solid_angles(height, towards.device)[rows]).sum()
    return profile


@lru_cache(maxsize=16)
def _kept_directions(height: int) -> Tensor:
    return directions(height, "cpu")


@lru_cache(maxsize=16)
def _axes(height: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The cosine and sine of each row's elevation, `(rows, 2)`, and X and Z of each column, `(2, columns)`."""
    turns = (torch.arange(2 * height, dtype=torch.float64) + 0.5) * (math.pi / height)
    by_row = torch.stack([turns[:height].sin(), turns[:height].cos()], -1)
    return by_row.to(dtype), torch.stack([-turns.sin(), turns.cos()]).to(dtype)


@lru_cache(maxsize=16)
def _bands(height: int) -> Tensor:
    """The solid angle of a texel in each row."""
    return (_row_edges(height).diff() * (math.pi / height)).float()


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


@lru_cache(maxsize=16)
def _tents(rows: int, height: int) -> tuple[Tensor, Tensor]:
    """The weights of bilinear interpolation down a map, and across it and its seam."""
    places = (torch.arange(2 * height) + 0.5) * (rows / height) - 0.5
    nodes = torch.arange(2 * rows)
    down = places[:height, None].clamp(0, rows - 1) - nodes[:rows]
    across = (places - nodes[:, None] + rows) % (2 * rows) - rows
    return (1 - down.abs()).clamp(min=0), (1 - across.abs()).clamp(min=0).T.contiguous()


@lru_cache(maxsize=8)
def _dense_overlaps(height: int, new_height: int) -> tuple[Tensor, Tensor]:
    down, across = _overlaps(height, 2 * height, new_height)
    return down.to_dense(), across.to_dense()


def _multiplied(radiance: Tensor, factor: int) -> Tensor:
    """`enlarge` by a whole factor, in a time that grows only with the texels."""
    height, width, channels = radiance.shape
    result = radiance.new_empty(height, factor, factor * width, channels)
    for rows in strips((width, height)):
        band = radiance[torch.arange(rows.start - 1, rows.stop + 1).clamp(0, height - 1)]
        wide = band.new_empty(len(band), factor * width, channels)
        wrapped = torch.cat([band[:, -1:], band, band[:, :1]], 1)
        for channel in range(channels):  # a loop over three neighbours at a time would not be vectorised
            _stretch(wrapped[..., channel].T, wide[..., channel].T.unflatten(0, (width, factor)))
        _stretch(wide, result[rows])
    return result.flatten(0, 1)


def _stretch(padded: Tensor, out: Tensor) -> None:
    """Interpolates along the first axis, which has one spare value at each end, into `(values, factor, ...)`."""
    before, values, after = padded[:-2], padded[1:-1], padded[2:]
    factor = out.shape[1]
    for phase in range(factor):
        offset = (phase + 0.5) / factor - 0.5
        torch.lerp(values, after if offset > 0 else before, abs(offset), out=out[:, phase])


def _on_both_sides(down: Tensor, values: Tensor, across: Tensor) -> Tensor:
    """Mixes the rows of `(rows, columns, channels)` values by one matrix, and their columns by another."""
    channels = values.shape[-1]

    def mix_rows(values: Tensor) -> Tensor:
        return (down @ values.flatten(1)).view(len(down), -1, channels)

    def mix_columns(values: Tensor) -> Tensor:
        return (values.mT.flatten(0, 1) @ across.T).view(len(values), channels, -1).mT.contiguous()

    # Mixing columns takes two copies, so it is done while there are few rows.
    return mix_columns(mix_rows(values)) if len(down) < len(values) else mix_rows(mix_columns(values))


def _apply(matrix: Tensor, values: Tensor, dim: int) -> Tensor:
    moved = values.movedim(dim, 0)
    return torch.sparse.mm(matrix, moved.reshape(len(moved), -1)).view(-1, *moved.shape[1:]).movedim(0, dim)
