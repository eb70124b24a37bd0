"""DPX, PSD, JPEG XL and the other formats that OpenImageIO reads whole."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import torch

from chromeball.files.boxes import boxes
from chromeball.files.decoded import Coding, Picture, Projection
from chromeball.files.exif import Tags, tags_in_bytes
from chromeball.files.linear import as_light
from chromeball.files.openimageio import holds_floats, opened, read_channels
from chromeball.files.pictures import profile_primaries, turned
from chromeball.files.signatures import Format
from chromeball.light.colour import cineon_to_linear


def read_by_openimageio(path: Path, kind: Format) -> Picture:
    """Floats and film scans are linear light, and other integers are display levels. A PSD gives its merged picture."""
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
