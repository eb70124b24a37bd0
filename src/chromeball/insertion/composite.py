"""Rendered layers laid over the photo, a strip at a time."""

from dataclasses import dataclass

import torch
from torch import Tensor

from chromeball.files.plates import Plate
from chromeball.insertion.film import Grain
from chromeball.insertion.layers import Layer, LayerPatch, Rendering
from chromeball.insertion.masks import Mask
from chromeball.insertion.shade import Shade
from chromeball.light.fields import strips


@dataclass(frozen=True)
class Compositor:
    """Gives the layers at the picture's resolution and in its colours, with all that the photo does to them."""

    plate: Plate
    rendering: Rendering
    ground: Mask
    """Where shadows may fall."""
    shade: Shade | None = None
    holdout: Mask | None = None
    grain: Grain | None = None

    def apply(self) -> None:
        """Changes the plate's own pixels."""
        plate = self.plate
        for strip in strips(plate.size):
            change, body = self.change(strip), self.body(strip)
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

    def change(self, strip: slice) -> LayerPatch | None:
        """In the ground's light, as a share of what the photo shows."""
        return self._on_ground(self.rendering.soft_change, self.rendering.sun_shadows, strip)

    def reflected(self, strip: slice) -> LayerPatch | None:
        """The part of `change` that is light from the object."""
        return self._on_ground(self.rendering.reflection, [], strip)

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

    def _on_ground(self, soft_layer: Layer, sun_shadows: list[Layer], strip: slice) -> LayerPatch | None:
        """The sum of some layers, which are rendered as if all the photo were sunlit ground."""
        soft, hard = (
            [patch for layer in each if (patch := layer.patch(strip, self.plate.size[0]))]
            for each in ([soft_layer], sun_shadows)
        )
        if not soft + hard:
            return None
        span, height = _span(soft + hard), strip.stop - strip.start
        total = torch.zeros(height, span.stop - span.start, 3)
        for patch in hard:
            _within(total, span, patch).add_(patch.values)
        if self.shade:
            photo = self.plate.decode(self.plate.pixels[strip, span, :3])
            sunlit = self.shade.sunlit_pixels(photo, self.plate.size, strip, span)
            total *= sunlit
        for patch in soft:
            _within(total, span, patch).add_(patch.values)
        if self.shade:
            # Where the object's shadow falls in shade, no sunlight passes it that it could focus there.
            sunlit = torch.where(total > 0, sunlit.clamp(min=self.rendering.sunlit), sunlit)
            total /= self.shade.sky_share + sunlit * (1 - self.shade.sky_share)
        total *= self.ground.patch(strip, span)
        if self.holdout:
            total *= 1 - self.holdout.patch(strip, span)
        return LayerPatch(slice(0, height), span, total)


def _span(patches: list[LayerPatch]) -> slice:
    return slice(min(patch.columns.start for patch in patches), max(patch.columns.stop for patch in patches))


def _within(values: Tensor, span: slice, patch: LayerPatch) -> Tensor:
    """The view that a patch covers of a strip's values, which hold only the columns in `span`."""
    return values[patch.rows, patch.columns.start - span.start : patch.columns.stop - span.start]
