"""Any picture, decoded by the library that knows its format.

Pillow's decoders are called directly, since `Image.open` applies a size limit that belongs to the host program.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import torch
from PIL import Image, ImageFile, JpegImagePlugin

from chromeball.errors import ChromeballError
from chromeball.files.boxes import boxes
from chromeball.files.decoded import GAIN_MAP_SIDE, Coding, Picture, Projection, overriding_coding
from chromeball.files.exif import Tags, read_tags, tags_in_bytes
from chromeball.files.gain_maps import jpeg_gain_map
from chromeball.files.inputs import UNNAMED, array_levels, numeric_levels
from chromeball.files.linear import as_light, read_exr, read_luminance_chroma, read_radiance
from chromeball.files.openimageio import holds_floats, opened, read_channels
from chromeball.files.pictures import PICTURE_SUFFIXES, decoding, orientation_of, profile_primaries, turned, upright
from chromeball.files.png import read_png
from chromeball.files.raw import read_raw
from chromeball.files.signatures import HDR_SUFFIXES, Format, format_of
from chromeball.files.sources import JPEG_BULK, check_size
from chromeball.light.colour import cineon_to_linear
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
_READERS = {
    Format.PNG: read_png,
    Format.EXR: read_exr,
    Format.LUMINANCE_CHROMA: read_luminance_chroma,
    Format.RADIANCE: read_radiance,
}


def read_picture(source: Path | Image.Image | np.ndarray, longest: int | None = None) -> Picture:
    """From a `resolved` source. Given `longest`, a decoder may save time by giving no more pixels than that needs."""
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
        promised = path.suffix.lower() in (*PICTURE_SUFFIXES, *HDR_SUFFIXES)
        advice = ", or a damaged one" if promised else "; save it as JPEG, PNG, TIFF or EXR"
        raise ChromeballError(f"{path}: not a picture in a known format{advice}")
    if kind in _READERS:
        return _READERS[kind](path)
    if kind is Format.RAW:
        return read_raw(path, longest)
    if kind is Format.TIFF:
        from chromeball.files.tiff import read_tiff

        return read_tiff(path, longest)
    if kind in (Format.HEIC, Format.AVIF):
        from chromeball.files.heif import read_heif

        return read_heif(path, kind, longest)
    if kind in _PILLOW_DECODERS and (kind is not Format.PSD or _is_cmyk_psd(path)):
        return _read_by_pillow(path, kind, longest)
    return _read_by_openimageio(path, kind)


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
        image = decoder(file)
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


def _read_by_openimageio(path: Path, kind: Format) -> Picture:
    with opened(path, straight_alpha=True) as file:
        spec, is_float = file.spec(), holds_floats(file)
        stated = {attribute.name: attribute.value for attribute in spec.extra_attribs}
        channels = [0, 1, 2] if spec.nchannels >= 3 else [0]
        alpha = [spec.alpha_channel] if spec.alpha_channel >= len(channels) else []
        depth = "float" if is_float else "uint8" if spec.format.size() == 1 else "uint16"
        samples = read_channels(path, file, channels + alpha, depth)
    samples = turned(samples, 1 if kind is Format.JPEG_XL else stated.get("Orientation", 1))  # libjxl turns its own
    profile = bytes(stated["ICCProfile"]) if "ICCProfile" in stated else None
    coding = Coding(*stated["CICP"][:2]) if "CICP" in stated else None
    rgb = channels * (3 // len(channels))

    if kind is Format.CINEON or stated.get("dpx:Transfer") in ("Printing density", "Logarithmic"):
        signal = samples[..., rgb] / np.float32(1 if is_float else np.iinfo(samples.dtype).max)
        picture = Picture.of_light(cineon_to_linear(torch.from_numpy(signal)).clamp_(min=0).contiguous())
    elif is_float and (coding is None or coding.is_linear):
        primaries = coding.primaries if coding else profile_primaries(profile)
        picture = Picture.of_light(as_light(path, torch.from_numpy(samples[..., rgb]).contiguous(), primaries))
    else:
        levels = (np.nan_to_num(samples).clip(0, 1) * 65535).round().astype(np.uint16) if is_float else samples
        picture = Picture.of_levels(levels, profile, coding)
    tags = _jpeg_xl_tags(path) if kind is Format.JPEG_XL else _tags_among(stated)
    is_marked = stated.get("GPano:ProjectionType") == "equirectangular"
    return replace(picture, tags=tags, projection=Projection.LAT_LONG if is_marked else None)


def _tags_among(attributes: dict[str, Any]) -> Tags:
    """OpenImageIO's names are the standard's, behind `Exif:`, and with a colon after `GPS`."""
    tags = {re.sub(r"^Exif:|(?<=^GPS):", "", name): value for name, value in attributes.items()}
    return tags | {"ExifImageWidth": tags.get("PixelXDimension"), "ExifImageHeight": tags.get("PixelYDimension")}


def _jpeg_xl_tags(path: Path) -> Tags:
    """From its EXIF box, plain or compressed, which OpenImageIO skips."""
    content = path.read_bytes()
    for kind, start, end in boxes(content) if content[4:8] == b"JXL " else ():
        box = content[start:end] if kind in (b"Exif", b"brob") else b""
        if kind == b"brob" and box.startswith(b"Exif"):
            try:
                kind, box = b"Exif", bytes(imagecodecs.brotli_decode(box[4:], out=2**20))
            except imagecodecs.BrotliError:
                continue
        if kind == b"Exif":
            return tags_in_bytes(box[4 + int.from_bytes(box[:4]) :])
    return {}
