"""A picture's central square, at a sample's size."""

import torch
from PIL import Image, ImageOps
from torch import Tensor

from chromeball.errors import require
from chromeball.files.pictures import to_image, to_tensor
from chromeball.files.subjects import Subject
from chromeball.light.colour import to_bytes
from chromeball.relighting.conditions import over_grey


def shown(subject: Subject) -> Image.Image:
    """With its own background, and grey where it has none."""
    return subject.image if subject.alpha is None else over_grey(subject.image, subject.alpha)


def square_picture(image: Image.Image, size: int) -> Tensor:
    return to_tensor(ImageOps.fit(image, (size, size), Image.Resampling.LANCZOS))


def square_field(values: Tensor, size: int) -> Tensor:
    """`(height, width, channels)` floats, averaged with no ringing."""
    planes = (to_image(plane.contiguous()) for plane in values.unbind(-1))
    return torch.stack(
        [to_tensor(ImageOps.fit(plane, (size, size), Image.Resampling.BILINEAR)) for plane in planes], -1
    )


def square_mask(subject: Subject, size: int) -> Tensor:
    """In 8 bits."""
    mask = to_bytes(square_field(subject.matte[..., None], size)[..., 0])
    require(mask.max() >= 128, f"{subject.name}: its central square shows no subject; crop it around the subject")
    return mask
