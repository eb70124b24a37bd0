"""Maps turned about any axis, with their energy kept."""

import math

import torch
from torch import Tensor

from chromeball.light.fields import strips
from chromeball.light.frame import energy, rotated, solid_angles, texel_direction

_SPLIT = 4
"""A bright texel moves as this many by this many pieces."""


def yaw(degrees: float, dtype: torch.dtype = torch.float32) -> Tensor:
    """The 3x3 rotation about +Y that moves what lies ahead to the right."""
    return yaws(torch.tensor(math.radians(degrees), dtype=torch.float64)).to(dtype)


def yaws(radians: Tensor) -> Tensor:
    """`yaw` for a batch of angles in radians, `(..., 3, 3)`."""
    cosine, sine = radians.cos(), radians.sin()
    zero, one = torch.zeros_like(radians), torch.ones_like(radians)
    entries = [cosine, zero, -sine, zero, one, zero, sine, zero, cosine]
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


def rotate(radiance: Tensor, rotation: Tensor) -> Tensor:
    """One map, with the light that came from `d` now coming from `rotation @ d`.

    Looking values up is smooth, but can miss a small sun or count it twice. So only the dim part is looked up, and
    whatever exceeds four times the mean is carried to its new place as energy.
    """
    rotation = rotation.to(radiance)
    if torch.allclose(rotation, torch.eye(3).to(rotation), atol=1e-6):
        return radiance
    ceiling = energy(radiance) / math.pi
    result = rotated(radiance, rotation, ceiling).contiguous()
    for rows in strips((radiance.shape[1], len(radiance))):
        excess = (radiance[rows] - ceiling).clamp_(min=0)
        bright_rows, columns = (excess @ torch.ones_like(ceiling)).nonzero().T
        if len(columns):
            _carry(excess[bright_rows, columns], bright_rows + rows.start, columns, rotation, result)
    return result


def _carry(values: Tensor, rows: Tensor, columns: Tensor, rotation: Tensor, into: Tensor) -> None:
    """Adds the energy of some texels to a map. Each of their pieces is spread over the four texels where it lands."""
    height, width, channels = into.shape
    areas = solid_angles(height)[:, 0]
    ticks = (torch.arange(_SPLIT) + 0.5) / _SPLIT
    piece_rows, piece_columns = rows + ticks[:, None, None], columns + ticks[:, None]
    rays = texel_direction(piece_rows, piece_columns, height)
    x, y, z = (rotation @ rays.view(-1, 3).T).view(3, *rays.shape[:-1])
    widths = (piece_rows * (math.pi / height)).sin()
    piece_areas = widths * (areas[rows] / (_SPLIT * widths.sum(0)))

    down = (torch.atan2(torch.hypot(x, z), y) * (height / math.pi) - 0.5).clamp_(0, height - 1)
    across = torch.atan2(x, -z) * (height / math.pi) + (height - 0.5)
    top, left = down.floor(), across.floor()
    lower_share, right_share = down - top, across - left
    top, left = top.long(), left.long()
    bottom = (top + 1).clamp_(max=height - 1)
    right = (left + 1).where(left < width - 1, 0)
    left = left.where(left >= 0, width - 1)
    planes, colours = into.view(-1, channels).T, values.T.contiguous()[:, None, None]
    for row, row_share in ((top, 1 - lower_share), (bottom, lower_share)):
        carried = colours * (piece_areas * row_share / areas.take(row))
        for column, column_share in ((left, 1 - right_share), (right, right_share)):
            texels = (row * width + column).view(1, -1).expand(channels, -1)
            planes.scatter_add_(1, texels, (carried * column_share).flatten(1))
