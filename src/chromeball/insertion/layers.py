"""Rendered layers: small grids of cells, each over a window of the picture."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.insertion.placement import Window


@dataclass(frozen=True)
class LayerPatch:
    """Part of a layer at the picture's own resolution."""

    rows: slice
    """Counted from the top of its strip."""
    columns: slice
    values: Tensor


@dataclass(frozen=True)
class Layer:
    window: Window
    values: Tensor
    """`(rows, columns, channels)`; zero outside the window."""

    def patch(self, strip: slice, width: int) -> LayerPatch | None:
        """Where it is not zero in some rows of the picture. The work is in proportion to the pixels returned."""
        step, (left, top, _, bottom) = self.window.step, self.window.box
        start, stop = max(strip.start, top), min(strip.stop, bottom)
        if start >= stop:
            return None
        lines = self._lines(start - top, stop - top)
        used = lines.any(0).any(-1).nonzero()
        if not len(used):
            return None
        first = max(int(used[0]) - 1, 0)
        lines = lines[:, first : int(used[-1]) + 2]
        left += first * step
        if left >= width:
            return None
        if step > 1:
            wide = F.interpolate(lines.permute(2, 0, 1)[None], scale_factor=(1, step), mode="bilinear")
            lines = wide[0].permute(1, 2, 0)
        lines = lines[:, : width - left]
        return LayerPatch(slice(start - strip.start, stop - strip.start), slice(left, left + lines.shape[1]), lines)

    def _lines(self, start: int, stop: int) -> Tensor:
        """Rows of pixels, counted from the window's top, but still one value for each column of cells."""
        if self.window.step == 1:
            return self.values[start:stop]
        last = len(self.values) - 1
        place = ((torch.arange(start, stop) + 0.5) / self.window.step - 0.5).clamp(0, last)
        above = place.long()
        return torch.lerp(self.values[above], self.values[(above + 1).clamp(max=last)], place.frac()[:, None, None])


@dataclass(frozen=True)
class Rendering:
    body: Layer
    """The object, as premultiplied RGBA."""
    soft_change: Layer
    """With `sun_shadows`, it adds up to the relative change in the light on sunlit ground: -1 is black."""
    sun_shadows: list[Layer]
    reflection: Layer
    """The part of `soft_change` that is light from the object."""
    sunlit: float
    """The share of the sun that the object gets."""
