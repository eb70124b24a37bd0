"""Rendered layers laid over the photo, a strip at a time."""

from dataclasses import dataclass

import torch
from torch import Tensor

from chromeball.files.pictures import strips
from chromeball.files.plates import Plate
from chromeball.insertion.film import Grain
from chromeball.insertion.layers import Layer, LayerPatch, Rendering
from chromeball.insertion.masks import Mask


@dataclass(frozen=True)
class Compositor:
    """Gives the layers at the picture's resolution and in its colours, with all that the photo does to them."""

    plate: Plate
    rendering: Rendering
    holdout: Mask | None = None
    grain: Grain | None = None

    def apply(self) -> None:
        """Changes the plate's own pixels."""
        plate = self.plate
        for strip in strips(plate.size):
            change, body = self.on_ground(self.rendering.changes, strip), self.body(strip)
            patches = [patch for patch in (change, body) if patch]
            if not patches:
                continue
            span = _span(patches)
            pixels = plate.pixels[strip, span]
            light = plate.decode(pixels[..., :3])
            if change:
                _within(light, span, change).mul_(change.values.add_(1).clamp_(min=0))
            if body:
                colour, cover = body.values.split([3, 1], -1)
                _within(light, span, body).mul_(1 - cover).add_(colour)
                if pixels.shape[2] == 4:
                    alpha = plate.pixels[strip][body.rows, body.columns, 3]
                    alpha += (~alpha * cover[..., 0].numpy()).round().astype(alpha.dtype)
            pixels[..., :3] = plate.encode(light)

    def on_ground(self, layers: list[Layer], strip: slice) -> LayerPatch | None:
        """The sum of some layers of the ground's light."""
        patches = [patch for layer in layers if (patch := layer.patch(strip, self.plate.size[0]))]
        if not patches:
            return None
        span, height = _span(patches), strip.stop - strip.start
        total = torch.zeros(height, span.stop - span.start, 3)
        for patch in patches:
            _within(total, span, patch).add_(patch.values)
        if self.holdout:
            total *= 1 - self.holdout.patch(strip, span)
        return LayerPatch(slice(0, height), span, total)

    def body(self, strip: slice) -> LayerPatch | None:
        """The object as premultiplied RGBA."""
        patch = self.rendering.body.patch(strip, self.plate.size[0])
        if patch is None:
            return None
        rows = slice(strip.start + patch.rows.start, strip.start + patch.rows.stop)
        cover = patch.values[..., 3:].clamp(max=1)
        colour = self.plate.from_rec709(patch.values[..., :3] / cover.clamp(min=1e-6))
        if self.grain:
            colour = self.grain.added(colour, rows.start, patch.columns.start)
        if self.holdout:
            cover = cover * (1 - self.holdout.patch(rows, patch.columns))
        return LayerPatch(patch.rows, patch.columns, torch.cat([colour * cover, cover], -1))


def _span(patches: list[LayerPatch]) -> slice:
    return slice(min(patch.columns.start for patch in patches), max(patch.columns.stop for patch in patches))


def _within(values: Tensor, span: slice, patch: LayerPatch) -> Tensor:
    """The view that a patch covers of a strip's values, which hold only the columns in `span`."""
    return values[patch.rows, patch.columns.start - span.start : patch.columns.stop - span.start]
