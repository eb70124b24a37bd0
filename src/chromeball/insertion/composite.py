"""Rendered layers laid over the photo, a strip at a time."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.pictures import strips
from chromeball.files.plates import Plate
from chromeball.insertion.placement import Window


@dataclass(frozen=True)
class Layer:
    window: Window
    values: Tensor
    """`(rows, columns, channels)`; zero outside the window."""

    def strip(self, top: int, bottom: int, width: int) -> tuple[tuple[slice, slice], Tensor] | None:
        """Where it is not zero in some rows of the picture, counted from `top`, and its values there at full size."""
        step, (left, upper, _, lower) = self.window.step, self.window.box
        start, stop = max(top, upper) - upper, min(bottom, lower) - upper
        if start >= stop:
            return None
        first = max(start // step - 1, 0)
        cells = self.values[first : (stop - 1) // step + 2]
        used = cells.any(-1).any(0).nonzero()
        if not len(used):
            return None
        skipped = max(int(used[0]) - 1, 0)
        cells, left = cells[:, skipped : int(used[-1]) + 2], left + skipped * step
        if step > 1:
            cells = F.interpolate(cells.permute(2, 0, 1)[None], scale_factor=step, mode="bilinear")[0].permute(1, 2, 0)
        values = cells[start - first * step : stop - first * step, : width - left]
        return (slice(start + upper - top, stop + upper - top), slice(left, left + values.shape[1])), values


def composite(plate: Plate, body: Layer, changes: list[Layer]) -> None:
    """Scales the light of the plate's own pixels by 1 + `changes`, and lays `body` over them, in place."""
    width, _ = plate.size
    for rows in strips(plate.size):
        pixels = plate.pixels[rows]
        *shades, over = (layer.strip(rows.start, rows.stop, width) for layer in (*changes, body))
        touched = [strip[0][1] for strip in (*shades, over) if strip]
        if not touched:
            continue
        span = slice(min(columns.start for columns in touched), max(columns.stop for columns in touched))
        light = torch.ones(len(pixels), width, 3)
        for where, change in filter(None, shades):
            light[where] += change
        light[:, span] *= plate.decode(pixels[:, span, :3])
        if over:
            where, values = over
            cover = values[..., 3:]
            light[where] = light[where].lerp(plate.from_rec709(values[..., :3] / cover.clamp(min=1e-6)), cover)
            if pixels.shape[2] == 4:
                alpha = pixels[(*where, 3)]
                alpha += (~alpha * cover[..., 0].numpy()).round().astype(alpha.dtype)
        pixels[:, span, :3] = plate.encode(light[:, span])
