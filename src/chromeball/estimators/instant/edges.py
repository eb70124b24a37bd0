"""Coarse maps enlarged so that their edges follow a picture's."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

_CELL_SIGMA = 0.6
_COLOUR_SIGMA = 0.08
"""In display values from 0 to 1."""


def enlarge_along_edges(maps: Tensor, picture: Tensor) -> Tensor:
    """`(rows, columns, channels)` maps at the size of a `(height, width, 3)` display picture that they span.

    Each pixel is a mean of the nine cells around it, in which those of its own colour count most (joint bilateral
    upsampling; Kopf and others, 2007). So it never leaves the range of those cells.
    """
    (rows, columns), (height, width) = maps.shape[:2], picture.shape[:2]
    colours = picture.permute(2, 0, 1).contiguous()
    cells = torch.cat([F.adaptive_avg_pool2d(colours, (rows, columns)), maps.permute(2, 0, 1)])
    total = torch.zeros(maps.shape[2], height, width)
    weights = torch.zeros(height, width)
    neighbours = itertools.product(_nearest_cells(height, rows), _nearest_cells(width, columns))
    for (row, row_weight), (column, column_weight) in neighbours:
        colour, values = cells[:, :, column][:, row].tensor_split([3])
        unlike = (colour - colours).square_().sum(0) / _COLOUR_SIGMA**2
        weight = row_weight[:, None] * column_weight / (1 + unlike).square_()
        total.addcmul_(values, weight)
        weights += weight
    return (total / weights).permute(1, 2, 0)


def _nearest_cells(pixels: int, cells: int) -> list[tuple[Tensor, Tensor]]:
    """Along one side: each pixel's own cell and those beside it, each with a weight that falls with distance."""
    places = (torch.arange(pixels) + 0.5) * (cells / pixels)
    nearest = []
    for step in (-1, 0, 1):
        cell = places.long() + step
        weight = (-0.5 * ((cell + 0.5 - places) / _CELL_SIGMA).square()).exp()
        nearest.append((cell.clamp(0, cells - 1), weight))
    return nearest
