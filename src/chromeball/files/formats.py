"""Any picture, decoded by the library that knows its format.

Pillow's decoders are called directly, since `Image.open` applies a size limit that belongs to the host program.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.decoded import GAIN_MAP_SIDE, Picture, Projection, overriding_coding
from chromeball.files.exif import read_tags
from chromeball.files.gain_maps import jpeg_gain_map
from chromeball.files.inputs import UNNAMED, Resolved, array_levels, numeric_levels
from chromeball.files.pictures import PICTURE_SUFFIXES, decoding, orientation_of, turned, upright
from chromeball.files.raw import read_raw
from chromeball.files.signatures import CLIP_SUFFIXES, HDR_SUFFIXES, Format, format_of
from chromeball.files.sources import JPEG_BULK, check_size
from chromeball.progress import log

MAX_ASPECT = 3.0
"""Of a longer picture, only the centre is looked at."""

_PILLOW_DECODERS = {
    Format.JPEG: ("JpegImagePlugin", "jpeg_factory"),
    Format.WEBP: ("WebPImagePlugin", "WebPImageFile"),
    Format.BMP: ("BmpImagePlugin", "BmpImageFile"),
    Format.GIF: ("GifImagePlugin", "GifImageFile"),
    Format.PSD: ("PsdImagePlugin", "PsdImageFile"),
}
_PSD_EXIF = 1058


def read_picture(source: Resolved, longest: int | None = None) -> Picture:
    """From a `resolved` source. Given `longest`, a decoder may save time by giving no more pixels than that needs."""
    if isinstance(source, Picture):
        return source
    if isinstance(source, np.ndarray):
        levels = array_levels(source)
        check_size(UNNAMED, levels.shape[1], len(levels))
        return Picture.of_levels(levels)
    if isinstance(source, Image.Image):
        return _from_memory(source)
    picture = _from_file(source, longest)
    if picture.deep is not None and 0 < picture.deep[..., :3].max() < 2**12:
        log.warning("%s: is nearly black; if its 16 bits hold 8- or 12-bit data, scale that to their range", source)
    return picture


def _from_file(path: Path, longest: int | None) -> Picture:
    kind = format_of(path)
    if kind is Format.UNKNOWN:
        is_clip = path.suffix.lower() in CLIP_SUFFIXES
        require(not is_clip, f"{path}: is a clip, and a picture is needed here; only `estimate` takes clips")
        promised = path.suffix.lower() in (*PICTURE_SUFFIXES, *HDR_SUFFIXES)
        advice = ", or a damaged one" if promised else "; save it as JPEG, PNG, TIFF or EXR"
        raise ChromeballError(f"{path}: not a picture in a known format{advice}")
    if kind in _PILLOW_DECODERS and (kind is not Format.PSD or _is_cmyk_psd(path)):
        return _read_by_pillow(path, kind, longest)
    match kind:  # each library loads when its first file comes
        case Format.PNG:
            from chromeball.files.png import read_png

            return read_png(path)
        case Format.EXR | Format.LUMINANCE_CHROMA | Format.RADIANCE:
            from chromeball.files.linear import read_linear

            return read_linear(path, kind)
        case Format.TIFF:
            from chromeball.files.tiff import read_tiff

            return read_tiff(path, longest)
        case Format.HEIC | Format.AVIF:
            from chromeball.files.heif import read_heif

            return read_heif(path, kind, longest)
        case Format.RAW:
            return read_raw(path, longest)
        case _:
            from chromeball.files.other_formats import read_by_openimageio

            return read_by_openimageio(path, kind)


def _is_cmyk_psd(path: Path) -> bool:
    """Of 8 bits. OpenImageIO would convert it without its profile."""
    with path.open("rb") as file:
        header = file.read(26)
    version, depth, mode = (int.from_bytes(header[at : at + 2]) for at in (4, 22, 24))
    return (version, depth, mode) == (1, 8, 4)


def _from_memory(image: Image.Image) -> Picture:
    check_size(UNNAMED, *image.size)
    _load(image)
    tags, orientation = read_tags(image.getexif), orientation_of(image)
    if image.mode[0] in "FI":
        picture = Picture.of_levels(turned(numeric_levels(image), orientation), image.info.get("icc_profile"))
    else:
        picture = _from_pillow(upright(image, orientation))
    return replace(picture, tags=tags, projection=Projection.in_xmp(image.info.get("xmp")))


def _load(image: Image.Image) -> None:
    """Decodes an image that the caller opened, and may have closed since."""
    closed = ChromeballError(f"{UNNAMED}: this Pillow image is closed; pass it while it is open, or give its path")
    if getattr(image, "tile", None):  # its pixels are still in its file
        stream = getattr(image, "fp", None)
        if stream is None or getattr(stream, "closed", False):
            raise closed
        with decoding(UNNAMED):
            image.load()
    try:
        image.load()
    except ValueError as error:
        raise closed from error


def _read_by_pillow(path: Path, kind: Format, longest: int | None) -> Picture:
    module, name = _PILLOW_DECODERS[kind]
    decoder: Callable[[IO[bytes]], ImageFile.ImageFile] = getattr(import_module(f"PIL.{module}"), name)
    with decoding(path), path.open("rb") as file:
        try:
            image = decoder(file)
        except (SyntaxError, OSError) as error:
            if kind is Format.WEBP:  # libwebp reads every sound one
                raise
            raise ChromeballError(f"{path}: cannot be opened as {kind.value} ({cause(error)})") from error
        width, height = image.size
        check_size(path, width, height, bulk=JPEG_BULK if kind is Format.JPEG else 1)
        for resource, _, content in getattr(image, "resources", ()):
            if resource == _PSD_EXIF:
                image.info["exif"] = content
        tags, orientation, gain_map = read_tags(image.getexif), orientation_of(image), None
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            gain_map = jpeg_gain_map(image, tags, path, longest and max(longest, GAIN_MAP_SIDE))
            if longest:
                _draft(image, max(longest, GAIN_MAP_SIDE) if gain_map else longest)
        picture = _from_pillow(upright(image, orientation))
    size = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
    projection = Projection.in_xmp(image.info.get("xmp"))
    return replace(picture, size=size, gain_map=gain_map, tags=tags, projection=projection)


def _draft(image: Image.Image, longest: int) -> None:
    """Has a JPEG decode only as much as makes its centre `longest` pixels long."""
    width, height = image.size
    reduction = min(max(width, height), MAX_ASPECT * min(width, height)) / longest
    if reduction >= 2:
        image.draft(None, (math.ceil(width / reduction), math.ceil(height / reduction)))


def _from_pillow(image: Image.Image) -> Picture:
    profile = image.info.get("icc_profile")
    if image.mode != "CMYK" and overriding_coding(profile, None):
        return Picture.of_levels(np.atleast_3d(np.asarray(image)), profile)
    return Picture(image.size, image)
