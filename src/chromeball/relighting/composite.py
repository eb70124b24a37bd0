"""A relit subject over its new background, or cut out, a strip at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import ChromeballError
from chromeball.files.inputs import PhotoSource, label
from chromeball.files.plates import Plate
from chromeball.files.subjects import EmptyMatte, Subject, read_subject
from chromeball.light.fields import strips
from chromeball.relighting.conditions import cover

Rows = Callable[[slice], Tensor]
"""The linear light of some rows of a picture."""


def blank(subject: Subject, like: Plate, cutout: bool, linear: bool) -> Plate:
    """The subject's result, not yet filled. It has a plate's size, and its depth and profile unless it is `linear`."""
    pixels = np.empty((*like.pixels.shape[:2], 3 + cutout), np.float32 if linear else like.pixels.dtype)
    photo = replace(subject.plate.photo, scale=1.0, hdr=like.photo.hdr)
    return Plate(pixels, photo, None if linear else like.profile, kind="relit")


def fill(result: Plate, matte: Tensor, lit: Rows, behind: Rows | None) -> None:
    """The light has the result's own primaries. A cutout has nothing behind it."""
    for rows in strips(result.size):
        pixels, share = result.pixels[rows], matte[rows, :, None]
        if behind is None and not share.any():
            pixels[:] = 0
        elif behind is None:
            pixels[..., :3] = result.encode(lit(rows) * (share > 0))
            pixels[..., 3:] = (share if result.is_linear else (share * np.iinfo(pixels.dtype).max).round()).numpy()
        else:
            light = behind(rows)
            pixels[:] = result.encode(torch.lerp(light, lit(rows), share) if share.any() else light)


def backdrop(result: Plate, background: Plate) -> Rows:
    """A background of the result's size. If they share a profile, its levels come through unchanged."""
    if background.profile == result.profile:
        return lambda rows: background.decode(background.pixels[rows])
    return lambda rows: result.from_rec709(background.rec709(rows))


def read_background(source: PhotoSource) -> Plate:
    """Black where it is transparent. A linear one has its white at 1."""
    try:
        plate = read_subject(source).plate
    except EmptyMatte:
        name = label(source, "the background")
        raise ChromeballError(f"{name}: is wholly transparent; for no background, use --cutout") from None
    return replace(plate, photo=replace(plate.photo, scale=1.0))


def covering(plate: Plate, size: tuple[int, int]) -> Plate:
    if plate.pixels.dtype == np.uint8:
        return replace(plate, pixels=np.array(cover(plate.image, size)))
    planes = [cover(Image.fromarray(plane.astype(np.float32)), size) for plane in np.moveaxis(plate.pixels, -1, 0)]
    values = np.dstack([np.asarray(plane) for plane in planes]).clip(min=0)
    return replace(plate, pixels=values if plate.is_linear else values.clip(max=65535).round().astype(np.uint16))
