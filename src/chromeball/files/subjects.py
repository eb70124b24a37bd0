"""A full-size picture, and the matte of the subject in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import ChromeballError, require
from chromeball.files.inputs import PhotoSource, label, rereadable
from chromeball.files.passes import read_alpha, read_matte, shares
from chromeball.files.plates import Plate, read_plate
from chromeball.light.exposure import gain_to


class EmptyMatte(ChromeballError):
    """An alpha or a matte shows nothing."""


@dataclass(frozen=True, eq=False)
class Subject:
    plate: Plate
    """Without alpha, and black wherever it was transparent."""
    name: str
    """For messages."""
    alpha: Tensor | None = None
    """The picture's own, `(height, width)` from 0 to 1."""
    found: Tensor | None = None
    """A matte from elsewhere. Under its soft edge, the picture's colours are mixed with its background."""

    @property
    def matte(self) -> Tensor:
        """Without one, the whole picture is the subject."""
        known = self.alpha if self.found is None else self.found
        return torch.ones(()).expand(self.plate.pixels.shape[:2]) if known is None else known

    @cached_property
    def image(self) -> Image.Image:
        """In 8-bit sRGB."""
        return self.plate.srgb_image()

    def within(self, matte: Tensor, name: str) -> "Subject":
        self.check_fits(matte, name)
        return replace(self, found=_checked(matte if self.alpha is None else matte * self.alpha, name))

    def check_fits(self, values: Tensor, name: str) -> None:
        (height, width), (own_width, own_height) = values.shape[:2], self.plate.size
        require(
            (width, height) == self.plate.size,
            f"{name}: is {width}x{height}, but {self.name} is {own_width}x{own_height}; they must have one size",
        )


def read_subject(source: PhotoSource, matte: PhotoSource | None = None, highlights: bool = False) -> Subject:
    source = rereadable(source)
    plate, name = read_plate(source, highlights), label(source, "the subject")
    if plate.is_linear and (alpha := read_alpha(source)) is not None:
        straight = plate.pixels / alpha.clamp(1e-4, 1).numpy()[..., None]  # EXR's colours are premultiplied
        plate = replace(plate, pixels=np.dstack([straight, alpha.numpy()]))
    subject = as_subject(plate, name)
    return subject if matte is None else subject.within(read_matte(matte), label(matte, "the matte"))


def as_subject(plate: Plate, name: str) -> Subject:
    """A linear picture's white is 1, or its 95th percentile if that is higher."""
    colour, alpha = plate.pixels[..., :3], None
    if plate.pixels.shape[2] == 4:
        alpha = _checked(shares(plate.pixels[..., 3]), name)
        colour = colour * (alpha > 0).numpy()[..., None]
    white = 1 / gain_to(torch.from_numpy(colour[::4, ::4]), 95, 1.0) if plate.is_linear else 1.0
    return Subject(replace(plate, pixels=colour, photo=replace(plate.photo, scale=max(1.0, white))), name, alpha)


def _checked(matte: Tensor, name: str) -> Tensor:
    lowest, highest = matte.aminmax()
    require(not highest.isnan(), f"{name}: its matte holds NaN; render or save it again")
    if highest < 0.05:
        raise EmptyMatte(f"{name}: the matte is empty, so there is no subject; give an alpha that shows one")
    return matte if lowest >= 0 and highest <= 1 else matte.clamp(0, 1)
