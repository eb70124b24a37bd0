"""Carries a change of light from a small, redrawn picture onto the full-size original.

Light multiplies. So the original is multiplied by the ratio of local means after and before, which lettering that
the model has garbled does not disturb. Brightness follows the model closely. Colour follows it only over wide areas,
as the colour of a light does and that of a repainted detail does not.
"""

from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from chromeball.files.photos import fitted_size
from chromeball.files.pictures import to_tensor
from chromeball.files.subjects import Subject
from chromeball.light.colour import luminance, srgb_to_linear
from chromeball.light.fields import average, enlarged, reduced
from chromeball.relighting.conditions import stretch

_SIDE = 320
_BRIGHTNESS, _COLOUR = 0.005, 0.025
"""The deviations of their means, as shares of the longer side."""
_BLACK = 0.004
"""Keeps ratios finite. It is also the sheen that brighter light gives to black."""
_PALLOR = 0.15
"""The share of its luminance that is added to a colour, so that a channel near zero does not decide the tint."""


class Unmixer(NamedTuple):
    """Takes the old background out of the colours under the soft edge of a matte that is not the picture's alpha."""

    subject: Subject
    spill: Tensor | None
    """The subject's colour less its old background's, near the matte's edge."""

    @classmethod
    def of(cls, subject: Subject) -> "Unmixer":
        if subject.alpha is not None:
            return cls(subject, None)
        size = fitted_size(*subject.plate.size, _SIDE)
        matte = reduced(subject.matte[..., None], size)
        if matte.min() >= 0.5:
            return cls(subject, None)
        whole = _small(stretch(subject.image, fitted_size(*subject.plate.size, 3 * _SIDE)), size)
        front, back = (average(whole, share**32, _BRIGHTNESS) for share in (matte, 1 - matte))  # of unmixed pixels
        return cls(subject, front - back)

    def __call__(self, light: Tensor, rows: slice) -> Tensor:
        """Some rows of the original, in linear light, as the subject's own colours with the picture's white at 1."""
        plate, light = self.subject.plate, light / self.subject.plate.photo.scale
        if self.spill is None:
            return light
        return light.addcmul_(1 - self.subject.matte[rows, :, None], enlarged(self.spill, plate.size, rows)).clamp_(0)


class LightChange(NamedTuple):
    unmixer: Unmixer
    gain: Tensor

    @classmethod
    def between(cls, subject: Subject, shown: Image.Image, after: Tensor) -> "LightChange":
        """From the picture that a model was `shown`, to the linear one of the same size that it made."""
        size = fitted_size(*subject.plate.size, _SIDE)
        before, after = _small(shown, size), reduced(after, size)
        matte = reduced(subject.matte[..., None], size)
        inside = matte**4
        old, new = average(torch.stack([luminance(before), luminance(after)], -1), inside, _BRIGHTNESS).split(1, -1)
        gain = (new + _BLACK) / (old + _BLACK)
        pale = [each + _PALLOR * luminance(each)[..., None] + _BLACK for each in (before * gain, after)]
        old, new = average(torch.cat(pale, -1), inside, _COLOUR).split(3, -1)
        return cls(Unmixer.of(subject), gain * new / old)

    def applied(self, light: Tensor, rows: slice) -> Tensor:
        """To some rows of the original, in linear light."""
        gain = enlarged(self.gain, self.unmixer.subject.plate.size, rows)
        return (gain - 1).clamp_(min=0).mul_(_BLACK).addcmul_(self.unmixer(light, rows), gain)


def _small(image: Image.Image, size: tuple[int, int]) -> Tensor:
    return reduced(srgb_to_linear(to_tensor(image) / 255), size)
