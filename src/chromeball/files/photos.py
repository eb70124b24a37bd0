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

from chromeball.errors import require
from chromeball.files.gain_maps import GainMap, read_gain_map
from chromeball.files.hdr import HDR_SUFFIXES, is_linear, read_attribute, read_hdr
from chromeball.files.panoramas import SEAM_SIZE, is_marked_panorama, seam_meets
from chromeball.files.pictures import DAMAGE, PICTURE_SUFFIXES, decoding, opened, to_image, to_srgb, to_tensor, upright
from chromeball.files.raw import RAW_SUFFIXES, read_raw
from chromeball.files.sources import check_size, sha256
from chromeball.light.colour import linear_to_srgb, luminance, srgb_to_linear, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.fields import reduced

PhotoSource = str | os.PathLike[str] | Image.Image | np.ndarray

PHOTO_SUFFIXES = (*PICTURE_SUFFIXES, *HDR_SUFFIXES, *RAW_SUFFIXES)
MAX_ASPECT = 3.0
_METERED = 128
"""The longer side at which exposure is judged, whatever size was asked for."""
_GAINED = 1000
"""The least at which a gain map is applied. Averaged sooner, a small lamp would lose its gain."""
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
    """For a linear, RAW or gain-map photo, the light of `image` with its highlights."""
    scale: float = 1.0
    """The value, in such a photo's own units, that is white in `image`."""
    ceiling: float = 1.0
    """The level at which its light was clipped, where that white is 1."""
    has_gain_map: bool = False
    panorama: str | None = None
    """Why it seems to be a 360-degree panorama, if it does."""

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
    return _from_file(Path(source), longest)


def fitted_size(width: float, height: float, longest: int) -> tuple[int, int]:
    """A size with `longest` as its longer side; the shorter one is truncated, as the paper's code does."""
    return tuple(max(1, int(side * longest / max(width, height))) for side in (width, height))  # type: ignore[return-value]


def check_not_panorama(photo: Photo, name: object = None, or_else: str = "give its --fov") -> None:
    """For whoever takes it as the view of an ordinary lens, unless the user gave that lens's field of view."""
    require(
        not photo.panorama,
        f"{name or photo.name or 'the photo'}: looks like a 360-degree panorama, not a photo ({photo.panorama}); "
        f"an HDR one is a probe already, for `chromeball export` or --probe. If it is a photo, {or_else}",
    )


def read_linear(path: Path, longest: int | None = None) -> Tensor | None:
    """The light in an EXR, HDR, floating-point TIFF or RAW file, at least `longest` pixels long. Else None."""
    if path.suffix.lower() in RAW_SUFFIXES:
        return read_raw(path, longest)
    return read_hdr(path) if is_linear(path) else None


def linear_photo(path: Path, linear: Tensor, longest: int) -> Photo:
    """From `read_linear`. A RAW has no units to keep, so its white is that of its exposed picture."""
    height, width = linear.shape[:2]
    linear = _reduced(linear, longest)
    small = _reduced(linear, _METERED)
    gain = min(gain_to(small, 50, 0.18), gain_to(small, 90, 1.0))
    linear = linear * gain
    photo = Photo(to_image(to_bytes(linear_to_srgb(linear))), width / height, path.name, sha256(path), hdr=linear)
    if path.suffix.lower() in RAW_SUFFIXES:
        return _examined(replace(photo, fov_degrees=_exif_fov(_raw_exif(path), width, height), ceiling=gain))
    marked = _is_two_to_one(photo) and read_attribute(path, "textureformat") == "LatLong Environment"
    return _examined(replace(photo, scale=1 / gain, ceiling=math.inf), marked)


def display_photo(
    path: Path, image: Image.Image, longest: int, gain_map: GainMap | None, size: tuple[int, int] | None = None
) -> Photo:
    """From an `opened` picture, whose `size` may have been reduced by `draft`."""
    photo = replace(_from_image(image, longest, path, size), name=path.name, sha256=sha256(path))
    if gain_map is None:
        return photo
    base = upright(image)
    base = base.reduce(max(1, max(base.size) // max(longest, _GAINED)))
    light = _reduced(gain_map.applied(base), longest)
    before, after = (reduced(luminance(each)[..., None], (64, 64)) for each in (photo.linear(longest), light))
    scale = 1 / gain_to((after / before)[before > 0.02], 50, 1.0)  # most maps lift the midtones too
    ceiling = max(1.0, 0.9 * float(light.max()) / scale)  # its brightest is likely to be where the phone's range ended
    return replace(photo, hdr=light / scale, scale=scale, ceiling=ceiling, has_gain_map=True)


def _from_file(path: Path, longest: int) -> Photo:
    if (linear := read_linear(path, longest)) is not None:
        return linear_photo(path, linear, longest)
    with opened(path) as image:
        width, height = image.size
        gain_map = read_gain_map(image, path, max(longest, _GAINED))
        aspect, needed = _limited(width / height), max(longest, _GAINED) if gain_map else longest
        reduction = max(min(width, height * aspect), min(height, width / aspect)) / needed
        if reduction >= 2:
            image.draft(None, (math.ceil(width / reduction), math.ceil(height / reduction)))  # JPEG decodes less
        return display_photo(path, image, longest, gain_map, (width, height))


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
    photo = Photo(colour, width / height, fov_degrees=_exif_fov(image.getexif(), width, height))
    return _examined(photo, _is_two_to_one(photo) and is_marked_panorama(image.info.get("xmp")))


def _reduced(linear: Tensor, longest: int) -> Tensor:
    """Its centre, averaged so that every pixel counts alike."""
    left, top, right, bottom = _centre(linear.shape[1], len(linear))
    linear = linear[top:bottom, left:right]
    if max(linear.shape[:2]) <= longest:
        return linear
    size = fitted_size(right - left, bottom - top, longest)[::-1]
    return F.interpolate(linear[None].movedim(-1, 1), size, mode="bilinear", antialias=True)[0].movedim(0, -1)


def _is_two_to_one(photo: Photo) -> bool:
    return abs(photo.aspect - 2) < 0.005


def _examined(photo: Photo, marked: bool = False) -> Photo:
    if not _is_two_to_one(photo):
        return photo
    if marked:
        return replace(photo, panorama="its metadata says so")
    meets = seam_meets(to_tensor(photo.image.resize(SEAM_SIZE)))
    return replace(photo, panorama="it is 2:1, and its left and right edges meet" if meets else None)


def _raw_exif(path: Path) -> Image.Exif:
    """Most kinds of RAW are TIFF inside. The others give none."""
    exif = Image.Exif()
    with suppress(*DAMAGE), path.open("rb") as file:
        (found := Image.Exif()).load_from_fp(file)
        exif.get_ifd(ExifTags.IFD.Exif).update({**found, **found.get_ifd(ExifTags.IFD.Exif)})
    return exif


def _limited(aspect: float) -> float:
    return min(max(aspect, 1 / MAX_ASPECT), MAX_ASPECT)


def _centre(width: int, height: int) -> tuple[int, int, int, int]:
    left, top = (max(0, int(side - other * MAX_ASPECT) // 2) for side, other in ((width, height), (height, width)))
    return left, top, width - left, height - top


def _exif_fov(exif: Image.Exif, width: int, height: int) -> float | None:
    focal_mm = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not isinstance(focal_mm, int) or focal_mm <= 0:
        return None
    side_mm = _FULL_FRAME_DIAGONAL_MM * max(width, height) / math.hypot(width, height)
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
