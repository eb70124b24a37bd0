"""Any photo, as the small upright sRGB picture that estimators look at."""

import hashlib
import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import ExifTags, Image
from torch import Tensor

from chromeball.errors import ChromeballError, require
from chromeball.files.hdr import HDR_SUFFIXES, read_hdr
from chromeball.files.pictures import decoding, opened, to_image, to_srgb, to_tensor, upright
from chromeball.files.sources import check_size, sha256
from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_bytes
from chromeball.light.exposure import gain_to

PhotoSource = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_ASPECT = 3.0
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_DECODED = srgb_to_linear(torch.arange(256) / 255)


@dataclass(frozen=True)
class Photo:
    image: Image.Image
    """8-bit sRGB. Past 3:1 it is the centre of the original."""
    aspect: float
    """Width over height of the whole original."""
    name: str | None = None
    sha256: str | None = None
    fov_degrees: float | None = None
    """Across the whole original's longer side, where it is known."""
    hdr: Tensor | None = None
    """For a linear input, `image` before clipping."""
    scale: float = 1.0
    """The value, in a linear input's own units, that is white in `image`."""

    @property
    def visible_aspect(self) -> float:
        return _limited(self.aspect)

    def linear(self, longest: int) -> Tensor:
        """`image` in linear light, `(height, width, 3)`, perhaps reduced towards `longest`."""
        if self.hdr is not None:
            return self.hdr
        image = self.image
        if max(image.size) > 2 * longest:
            image = image.resize(fitted_size(*image.size, longest), Image.Resampling.BOX)
        return _DECODED[to_tensor(image).int()]


def read_photo(source: PhotoSource, longest: int) -> Photo:
    """A file, a Pillow image or an array, reduced until no side exceeds `longest`.

    Arrays are `(height, width)` or `(height, width, 3 or 4)` of sRGB: uint8, uint16, or floats from 0 to 1.
    """
    if isinstance(source, np.ndarray):
        source = array_to_image(source)
    if isinstance(source, Image.Image):
        check_size("the photo", *source.size)
        with decoding("the photo"):
            photo = _from_image(source, longest, "the photo")
        return replace(photo, sha256=hashlib.sha256(photo.image.tobytes()).hexdigest())
    require(
        isinstance(source, str | os.PathLike),
        f"a picture is a path, a Pillow image or an array, not {type(source).__name__}; a result has an `.image`",
    )
    path = Path(source)
    return replace(_from_file(path, longest), name=path.name, sha256=sha256(path))


def fitted_size(width: float, height: float, longest: int) -> tuple[int, int]:
    """A size with `longest` as its longer side; the shorter one is truncated, as the paper's code does."""
    return tuple(max(1, int(side * longest / max(width, height))) for side in (width, height))  # type: ignore[return-value]


def _from_file(path: Path, longest: int) -> Photo:
    suffix = path.suffix.lower()
    if suffix in (".tif", ".tiff"):
        with suppress(ChromeballError):  # only floating-point ones are linear; Pillow reports on the rest
            return _from_linear(read_hdr(path), longest)
    if suffix in HDR_SUFFIXES:
        return _from_linear(read_hdr(path), longest)
    with opened(path) as image:
        width, height = image.size
        aspect = _limited(width / height)
        reduction = max(min(width, height * aspect), min(height, width / aspect)) / longest
        if reduction >= 2:
            image.draft(None, (math.ceil(width / reduction), math.ceil(height / reduction)))  # JPEG decodes less
        return _from_image(image, longest, path, (width, height))


def _from_image(image: Image.Image, longest: int, name: object, size: tuple[int, int] | None = None) -> Photo:
    turned = upright(image)
    shorter, longer = sorted(size or image.size)
    width, height = (longer, shorter) if turned.width >= turned.height else (shorter, longer)
    left, top, right, bottom = _centre(*turned.size)
    kept = _centre(width, height)
    if turned.size != (right - left, bottom - top):
        turned = turned.crop((left, top, right, bottom))
    if max(turned.size) > longest:
        target = fitted_size(kept[2] - kept[0], kept[3] - kept[1], longest)
        turned = turned.resize(target, Image.Resampling.LANCZOS, reducing_gap=3)
    colour = to_srgb(turned, name)
    if colour.mode == "RGBA":
        colour = Image.alpha_composite(Image.new("RGBA", colour.size, "grey"), colour).convert("RGB")
    return Photo(colour, width / height, fov_degrees=_exif_fov(image, longer, shorter))


def _from_linear(linear: Tensor, longest: int) -> Photo:
    height, width = linear.shape[:2]
    left, top, right, bottom = _centre(width, height)
    linear = linear[top:bottom, left:right]
    if max(linear.shape[:2]) > longest:
        size = fitted_size(right - left, bottom - top, longest)[::-1]
        linear = F.interpolate(linear.permute(2, 0, 1)[None], size, mode="area")[0].permute(1, 2, 0)
    gain = min(gain_to(linear, 50, 0.18), gain_to(linear, 90, 1.0))
    linear = linear * gain
    return Photo(to_image(to_bytes(linear_to_srgb(linear))), width / height, hdr=linear, scale=1 / gain)


def _limited(aspect: float) -> float:
    return min(max(aspect, 1 / MAX_ASPECT), MAX_ASPECT)


def _centre(width: int, height: int) -> tuple[int, int, int, int]:
    left, top = (max(0, int(side - other * MAX_ASPECT) // 2) for side, other in ((width, height), (height, width)))
    return left, top, width - left, height - top


def _exif_fov(image: Image.Image, longer: int, shorter: int) -> float | None:
    focal_mm = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not isinstance(focal_mm, int) or focal_mm <= 0:
        return None
    side_mm = _FULL_FRAME_DIAGONAL_MM * longer / math.hypot(longer, shorter)
    return math.degrees(2 * math.atan(side_mm / 2 / focal_mm))


def array_to_image(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    require(
        array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))),
        f"a photo's array must be (height, width) or (height, width, 3 or 4), not {array.shape}",
    )
    if array.dtype == np.uint16:
        array = array / 65535
    if array.dtype != np.uint8:
        require(
            array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1,
            f"a photo's array must be uint8, uint16, or floats from 0 to 1; this one is {array.dtype} "
            f"from {array.min():g} to {array.max():g}",
        )
        array = (array * 255).round().astype(np.uint8)
    return Image.fromarray(array)
