"""Maps of HDR light, in and out."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import OpenEXR
import OpenImageIO as oiio
from torch import Tensor

from chromeball.errors import ChromeballError, require
from chromeball.files.formats import read_picture
from chromeball.files.openimageio import gist, oiio_name, opened
from chromeball.files.panoramas import CUBE_MAP, LOW_RANGE_PANORAMA, is_cube_map, is_panorama, seam_is_broken
from chromeball.files.signatures import Format, format_of

_LARGE_BYTES = 2**27
_TRIAL_TEXELS = 48
"""In each of the eight runs on which compression is tried."""


def read_hdr(path: Path) -> Tensor:
    """Linear Rec. 709 light, `(height, width, 3)`, finite and non-negative. Repairs are counted in a warning.

    It takes any linear file, and a panorama with a gain map or in PQ or HLG. Photos are refused.
    """
    mistake = (
        f"{path}: looks like a photo, not HDR light from all round; `chromeball estimate` makes a probe from one. "
        "A panorama must be an .exr, an .hdr, or a 2:1 picture with a gain map"
    )
    require(format_of(path) is not Format.RAW, mistake)
    picture = read_picture(path)
    require(not picture.is_raw, mistake)
    require(not is_cube_map(picture), f"{path}: {CUBE_MAP}")
    if picture.image is None:
        assert picture.linear is not None
        return picture.linear

    seems_round = is_panorama(picture, picture.image)
    require(seems_round or picture.size[0] == 2 * picture.size[1], mistake)
    light = picture.light()
    require(light is not None, f"{path}: {LOW_RANGE_PANORAMA}" if seems_round else mistake)
    assert light is not None
    require(seems_round or not seam_is_broken(light), mistake)
    return light


def read_attribute(path: Path, name: str) -> str | None:
    """From the header of an RGB EXR. Any other file has none."""
    if format_of(path) is not Format.EXR:
        return None
    with opened(path) as file:
        return file.spec().getattribute(name)


def write_hdr(path: Path, linear: np.ndarray, suffix: str, attributes: dict[str, str] | None = None) -> None:
    """Writes float32 EXR or Radiance HDR, as `suffix` says. Only EXR keeps `attributes`. Raises `OSError`."""
    linear = np.asarray(linear, np.float32)
    height, width, channels = linear.shape
    format_name, compression = suffix.lstrip(".").lower(), _compression(linear)
    if (format_name, compression, channels) == ("exr", "none", 3):
        _write_plain_exr(path, linear, attributes or {})
        return
    spec = oiio.ImageSpec(width, height, channels, oiio.FLOAT)
    for name, value in {"compression": compression, **(attributes or {})}.items():
        spec.attribute(name, value)
    write_pixels(path, format_name, spec, linear)


def _write_plain_exr(path: Path, linear: np.ndarray, attributes: dict[str, str]) -> None:
    """Uncompressed, by OpenEXR itself, in a quarter of OpenImageIO's time."""
    header = {"compression": OpenEXR.NO_COMPRESSION, **attributes}
    try:
        OpenEXR.File(header, {"RGB": np.ascontiguousarray(linear)}).write(oiio_name(path))
    except RuntimeError as error:
        raise OSError(gist(str(error))) from error
    _check_end(path, len(linear) - 1)


def _compression(linear: np.ndarray) -> str:
    """Full-precision floats shrink by under a tenth, which is not worth writing and reading five times as slowly.

    In a large map that time is seconds, so there even halving the file is not worth it.
    """
    texels = linear.reshape(-1, linear.shape[-1])
    starts = np.linspace(0, len(texels), 17)[1::2].astype(int) + linear.shape[1] // 3
    trial = b"".join(texels[start : start + _TRIAL_TEXELS].tobytes() for start in starts)
    worthwhile_share = 0.75 if linear.nbytes < _LARGE_BYTES else 0.25
    return "zip:1" if len(zlib.compress(trial, 1)) <= worthwhile_share * len(trial) else "none"


def write_pixels(path: Path, format_name: str, spec: Any, pixels: np.ndarray) -> None:
    """Raises `OSError`. `spec` is an `ImageSpec`; a reference that outlives its module prints a leak report at exit."""
    file = oiio.ImageOutput.create(format_name)
    if not (file.open(oiio_name(path), spec) and file.write_image(np.ascontiguousarray(pixels)) and file.close()):
        raise OSError(gist(file.geterror()))
    _check_end(path, spec.y + spec.height - 1)


def _check_end(path: Path, last_row: int) -> None:
    """Neither library reports a write that fails as it closes a file."""
    with suppress(ChromeballError), opened(path) as written:
        if written.read_scanline(last_row) is not None:
            return
    raise OSError("its end was lost, so the disk may be full")
