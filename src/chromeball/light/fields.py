"""Smooth `(rows, columns, channels)` fields over a picture, kept small and enlarged a few rows at a time."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

_STRIP_PIXELS = 2**17
_MOST_LINES_BY_MATRIX = 8


def strips(size: tuple[int, int]) -> Iterator[slice]:
    """The rows of a picture of this width and height, few enough at a time to stay in the processor's cache."""
    width, height = size
    rows = max(_STRIP_PIXELS // width, 16)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def from_strips(size: tuple[int, int], strip: Callable[[slice], Tensor]) -> Tensor:
    """`(..., height, width, channels)` pictures of this size, from a function that gives some of their rows."""
    first, *others = strips(size)
    top = strip(first)
    if not others:
        return top.contiguous()
    whole = top.new_empty(*top.shape[:-3], size[1], *top.shape[-2:])
    whole[..., first, :, :] = top
    for rows in others:
        whole[..., rows, :, :] = strip(rows)
    return whole


def reduced(values: Tensor, size: tuple[int, int]) -> Tensor:
    """Averaged over the pixels of a picture of this width and height."""
    return F.interpolate(values.permute(2, 0, 1)[None], size[::-1], mode="area")[0].permute(1, 2, 0)


def resampled(values: Tensor, size: tuple[int, int]) -> Tensor:
    """At any width and height, larger or smaller, filtered so that it does not alias."""
    planes = values[None].movedim(-1, 1)
    return F.interpolate(planes, size[::-1], mode="bilinear", antialias=True)[0].permute(1, 2, 0)


def enlarged(field: Tensor, size: tuple[int, int], rows: slice) -> Tensor:
    """Some rows of a field that is stretched, bilinearly, to this width and height."""
    width, height = size
    if field.shape[:2] == (height, width):
        return field[rows]
    down = ((torch.arange(*rows.indices(height)) + 0.5) * (len(field) / height) - 0.5).clamp(0, len(field) - 1)
    first, last = int(down[0]), int(down[-1].ceil())
    lines = F.interpolate(field[first : last + 1].permute(2, 0, 1)[None], (last + 1 - first, width), mode="bilinear")
    lines = lines[0].permute(1, 2, 0).contiguous()
    if len(lines) <= _MOST_LINES_BY_MATRIX:
        weights = (1 - (down[:, None] - torch.arange(first, last + 1)).abs()).clamp(min=0)
        return (weights.to(lines) @ lines.flatten(1)).view(len(down), width, -1)
    above, below = (lines.index_select(0, row.long() - first) for row in (down.floor(), down.ceil()))
    return above.lerp_(below, down.frac()[:, None, None])


def average(values: Tensor, weight: Tensor, share: float) -> Tensor:
    """A weighted Gaussian mean, whose deviation is a share of the longer side.

    Where there is no weight nearby, wider means take over.
    """
    total, sums = torch.cat([values * weight, weight], -1).permute(2, 0, 1), torch.zeros(())
    for widening, trust in ((1, 1.0), (4, 1e-2), (1e4, 1e-6)):
        down, across = (_blur(side, widening * share * max(values.shape[:2])) for side in values.shape[:2])
        sums = sums + trust * (down @ total @ across.T)
    return (sums[:-1] / sums[-1].clamp(min=1e-30)).permute(1, 2, 0)


def _blur(side: int, deviation: float) -> Tensor:
    distance = (torch.arange(side)[:, None] - torch.arange(side)).abs() / deviation
    return F.normalize((-0.5 * distance.clamp(max=5).square()).exp() * (distance < 5), p=1, dim=1)
