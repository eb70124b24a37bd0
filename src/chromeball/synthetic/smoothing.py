"""Soft shadows change slowly, so they are found on a coarse grid of pixels and spread to the rest along surfaces."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.synthetic.raycaster import Hits

STRIDE = 4
"""A picture's sides are multiples of this."""


class CoarseGrid:
    def __init__(self, hits: Hits, shape: torch.Size) -> None:
        pixels, self._around, self._corners, nearness = _layout(*shape)
        self.points, self.normals = hits.points[pixels], hits.normals[pixels]
        log_depths = hits.distances.log()
        coarse_depths = log_depths[pixels]
        alike = (self.normals[self._around] @ self.normals[..., None])[..., 0].clamp(min=0.2)
        self._smoothing = alike * _closeness(coarse_depths[self._around], coarse_depths)
        self._enlarging = nearness * _closeness(coarse_depths[self._corners], log_depths)
        self._enlarging /= self._enlarging.sum(-1, keepdim=True)

    def smooth(self, arrived: Tensor, sent: Tensor) -> Tensor:
        """The ratio of the two, `(points, 1)`, after each is averaged over its neighbours on the same surface."""
        pairs = torch.stack([arrived, sent], -1)
        sums = F.embedding_bag(self._around, pairs, mode="sum", per_sample_weights=self._smoothing)
        return sums[:, :1] / sums[:, 1:]

    def enlarge(self, values: Tensor) -> Tensor:
        """From `(points, channels)` to `(pixels, channels)`."""
        return F.embedding_bag(self._corners, values, mode="sum", per_sample_weights=self._enlarging)


def _closeness(neighbours: Tensor, log_depths: Tensor) -> Tensor:
    return 1 / (1 + ((neighbours - log_depths[:, None]) / 0.05).square())


@cache
def _layout(height: int, width: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The grid's pixels, each grid point's nine neighbours, and each pixel's four grid points with their weights."""
    rows, columns = height // STRIDE, width // STRIDE
    pixels = torch.arange(height * width).view(height, width)[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]

    def points_at(down: Tensor, across: Tensor) -> Tensor:
        down, across = down.clamp(0, rows - 1), across.clamp(0, columns - 1)
        return (down[:, None, :, None] * columns + across[None, :, None, :]).flatten(2).flatten(0, 1)

    around = points_at(*(torch.arange(count)[:, None] + torch.arange(-1, 2) for count in (rows, columns)))
    down, across = ((torch.arange(count)[:, None] - STRIDE // 2) / STRIDE for count in (height, width))
    corners = points_at(*(place.floor().long() + torch.arange(2) for place in (down, across)))
    down, across = (1.01 - (place % 1 - torch.arange(2)).abs() for place in (down, across))
    nearness = (down[:, None, :, None] * across[None, :, None, :]).flatten(2).flatten(0, 1)
    return pixels.flatten(), around, corners, nearness
