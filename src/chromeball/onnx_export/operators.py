"""What ONNX lacks, made of what it has."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

Kernel = Callable[[Tensor], Tensor]
"""From distances in pixels to weights."""


def lanczos(distance: Tensor) -> Tensor:
    angle = math.pi * distance.clamp(min=1e-4)
    return angle.sin() * (angle / 3).sin() / angle.square() * (distance < 3)


def bicubic(distance: Tensor) -> Tensor:
    near = (1.5 * distance - 2.5) * distance.square() + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return torch.where(distance < 1, near, far * (distance < 2))


def bilinear(distance: Tensor) -> Tensor:
    return (1 - distance).clamp(min=0)


def resampled(planes: Tensor, size: Sequence[int], kernel: Kernel) -> Tensor:
    """`(..., height, width)` planes at another height and width."""
    return _filter(planes.shape[-2], size[0], kernel) @ planes @ _filter(planes.shape[-1], size[1], kernel).T


def resampled_levels(planes: Tensor, size: Sequence[int], kernel: Kernel) -> Tensor:
    """The same for 8-bit levels. Like Pillow, it rounds after each direction: the network notices the difference."""
    narrow = (planes @ _filter(planes.shape[-1], size[1], kernel).T).round().clamp(0, 255)
    return (_filter(planes.shape[-2], size[0], kernel) @ narrow).round().clamp(0, 255)


def _filter(old: int, new: int, kernel: Kernel) -> Tensor:
    step = torch.scalar_tensor(old) / torch.scalar_tensor(new)
    offsets = (torch.arange(new)[:, None] + 0.5) * step - (torch.arange(old) + 0.5)
    weights = kernel(offsets.abs() / step.clamp(min=1))
    return weights / weights.sum(1, keepdim=True)


def area_means(planes: Tensor, size: Sequence[int]) -> Tensor:
    """`adaptive_avg_pool2d`."""

    def weights(old: int, new: int) -> Tensor:
        cells, pixels = torch.arange(new)[:, None], torch.arange(old)
        overlaps = (((pixels + 1) * new > cells * old) & (pixels * new < (cells + 1) * old)).float()
        return overlaps / overlaps.sum(1, keepdim=True)

    return weights(planes.shape[-2], size[0]) @ planes @ weights(planes.shape[-1], size[1]).T


def quantile_among(values: Tensor, is_counted: Tensor, share: Tensor | float) -> Tensor:
    """Of the counted values along the last axis, of which it keeps one. It is 0 if none is counted."""
    count = is_counted.sum(-1, keepdim=True)
    ordered = values.where(is_counted, math.inf).sort(-1).values
    position = (share * (count - 1)).clamp(min=0).expand_as(ordered[..., :1])
    below, above = (ordered.gather(-1, index.long()) for index in (position.floor(), position.ceil()))
    return torch.lerp(below, above, position - position.floor()).where(count > 0, 0)


def at_highest(values: Tensor, scores: Tensor) -> Tensor:
    """The row of `values` whose score is highest; the first, if several are."""
    return values[scores.argmax(0, keepdim=True)][0]


class _Median(NamedTuple):
    values: Tensor


def _median(values: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | _Median:
    """As torch's, it is the lower of two middle values. NaNs are left out. `dim` is the last, or else all."""
    rows = values.flatten() if dim is None else values
    is_counted = ~rows.isnan()
    count = is_counted.sum(-1, keepdim=True)
    ordered = rows.where(is_counted, math.inf).sort(-1).values
    middle = ordered.gather(-1, (count - 1).clamp(min=0) // 2).where(count > 0, math.nan)
    return middle[0] if dim is None else _Median(middle if keepdim else middle[..., 0])


def _solve(matrices: Tensor, columns: Tensor) -> Tensor:
    """Of 3x3 systems, by Cramer's rule."""
    adjugate = torch.linalg.cross(matrices.roll(-1, -2), matrices.roll(-2, -2)).mT
    return adjugate @ columns / (matrices @ adjugate)[..., :1, :1]


def _clamp(values: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
    """The exporter fails where one bound is an int and the other a float."""
    kind = float if values.is_floating_point() else int
    return values.clamp(None if min is None else kind(min), None if max is None else kind(max))


def _nanmean(values: Tensor, dim: int) -> Tensor:
    is_counted = ~values.isnan()
    return values.where(is_counted, 0).sum(dim) / is_counted.float().sum(dim)


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    F.adaptive_avg_pool2d: area_means,
    Tensor.clamp: _clamp,
    Tensor.median: _median,
    Tensor.nanmedian: _median,
    Tensor.nanmean: _nanmean,
    torch.hypot: lambda first, second: (first.square() + second.square()).sqrt(),
    torch.linalg.solve: _solve,
}


class OnnxOperators(TorchFunctionMode):
    """Inside it, the library's own code runs on these substitutes, and so can be exported."""

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return _SUBSTITUTES.get(function, function)(*args, **kwargs or {})
