"""Calls into OpenImageIO. It reports errors as return values; here they become exceptions."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio

from chromeball.errors import ChromeballError, require
from chromeball.files.pictures import damaged
from chromeball.files.signatures import format_of
from chromeball.files.sources import check_file, check_size, explain_too_large

_MOST_ROWS_AT_ONCE = 1024


@contextmanager
def opened(path: Path, straight_alpha: bool = False) -> Iterator[Any]:
    """An `ImageInput`. With `straight_alpha`, colours that are stored apart from their alpha stay so."""
    check_file(path)
    options = oiio.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", int(straight_alpha))
    file = oiio.ImageInput.open(oiio_name(path), options)
    if file is None:
        reason = gist(oiio.geterror()).replace(os.fspath(path), str(path))
        raise ChromeballError(f"{path}: cannot be opened as {format_of(path).value} ({reason})")
    try:
        yield file
    finally:
        file.close()


def read_channels(path: Path, file: Any, channels: Sequence[int], kind: str = "float") -> np.ndarray:
    """Of an open file's current part, as `(height, width, channels)` of this `kind` of number."""
    spec, first = file.spec(), min(channels)
    layers = max(1, spec.nchannels // 3)
    check_size(path, spec.width, spec.height, f"each of its {layers} layers" if layers > 1 else "it", layers)
    check_size(path, spec.full_width, spec.full_height)
    if spec.tile_width:
        check_size(path, spec.tile_width, spec.tile_height, "a tile", layers)
    require(spec.depth == 1 and not spec.deep, f"{path}: is a deep picture or a volume; flatten it first")
    with explain_too_large(path):
        pixels = _read_pixels(file, first, max(channels) + 1, kind)
        if file.has_error:
            raise damaged(path, gist(file.geterror()))
        if pixels is None:
            raise ChromeballError(f"{path}: its pixels are in a layout that cannot be decoded; save it as RGB")
        if list(channels) != list(range(first, max(channels) + 1)):
            pixels = pixels.take([channel - first for channel in channels], -1)
        if file.format_name() != "openexr":
            return pixels
        return framed(pixels, (spec.x - spec.full_x, spec.y - spec.full_y), (spec.full_width, spec.full_height))


def _read_pixels(file: Any, first: int, last: int, kind: str) -> np.ndarray | None:
    """A large EXR is read in bands, since OpenImageIO makes a second copy of all that it reads."""
    spec, part = file.spec(), file.current_subimage()
    if file.format_name() != "openexr" or spec.tile_width or kind != "float" or spec.height <= _MOST_ROWS_AT_ONCE:
        return file.read_image(part, 0, first, last, kind)
    pixels = np.empty((spec.height, spec.width, last - first), np.float32)
    is_compressed = spec.get_string_attribute("compression") != "none"
    rows = 256 if is_compressed else 16  # whole blocks for the decoder's threads, or few enough to stay in the cache
    for top in range(0, spec.height, rows):
        bottom = min(top + rows, spec.height)
        band = file.read_scanlines(part, 0, spec.y + top, spec.y + bottom, 0, first, last, kind)
        if band is None:
            return None
        pixels[top:bottom] = band.reshape(bottom - top, spec.width, -1)
    return pixels


def framed(pixels: np.ndarray, corner: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """An EXR stores only its data window, which starts at this `corner` of its frame. The rest is zero."""
    (across, down), (width, height) = corner, size
    if corner == (0, 0) and pixels.shape[:2] == (height, width):
        return pixels
    frame = np.zeros((height, width, pixels.shape[2]), pixels.dtype)
    into, stored = frame[max(down, 0) :, max(across, 0) :], pixels[max(-down, 0) :, max(-across, 0) :]
    into[: len(stored), : stored.shape[1]] = stored[: len(into), : into.shape[1]]
    return frame


def holds_floats(file: Any) -> bool:
    return file.spec().format.basetype in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)


def oiio_name(path: Path) -> str:
    """OpenImageIO takes only names that are text."""
    shown = os.fspath(path).encode(errors="replace").decode()
    require(shown == os.fspath(path), f"{shown}: the name is not valid UTF-8; rename it")
    return shown


def gist(message: str) -> str:
    return message.strip().partition("\n")[0]
