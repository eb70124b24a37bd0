"""Whatever a caller may give as a picture, reduced to a path, a Pillow image, an array, or a decoded picture."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from PIL import Image

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.decoded import Picture

Encoded = bytes | bytearray | memoryview
Resolved = Path | Image.Image | np.ndarray | Picture
PhotoSource = str | os.PathLike[str] | Encoded | IO[bytes] | torch.Tensor | Resolved

UNNAMED = "the photo"
_ROUNDING = 0.01
"""How far past 0 or 1 a float may stray. One step of bfloat16 is 0.008."""


class _SpooledPath(type(Path())):  # type: ignore[misc]
    """A temporary copy of a picture that came as bytes. Messages do not show where it lies."""

    def __fspath__(self) -> str:
        return str(super().__str__())

    def __str__(self) -> str:
        return UNNAMED


def is_one_photo(source: object) -> bool:
    """As opposed to several: a list, an iterator, or a stack of arrays."""
    if isinstance(source, np.ndarray | torch.Tensor):
        return source.ndim < 4
    return isinstance(source, str | os.PathLike | Encoded | Image.Image) or hasattr(source, "read")


def label(source: object, otherwise: str = UNNAMED) -> str:
    """How a message names a picture."""
    return str(source) if _is_named(source) else otherwise


def file_name(source: object) -> str | None:
    """Without its folder; None for a picture that came from memory."""
    return Path(label(source)).name if _is_named(source) else None


def rereadable(source: PhotoSource) -> PhotoSource:
    """A stream's whole content, and anything else as it is. For those who read a picture twice."""
    stream: Any = source
    if not hasattr(stream, "read") or isinstance(stream, os.PathLike):
        return source
    require(not isinstance(stream, io.TextIOBase), f"{UNNAMED}: its file is open as text; open it with 'rb'")
    try:
        if hasattr(stream, "seekable") and stream.seekable():
            stream.seek(0)
        return bytes(stream.read())
    except (OSError, ValueError) as error:
        raise ChromeballError(f"{UNNAMED}: cannot be read: {cause(error)}") from error


@contextmanager
def resolved(source: PhotoSource) -> Iterator[Resolved]:
    """Bytes lie in a private temporary file meanwhile, since some decoders take only a path."""
    source = rereadable(source)
    if isinstance(source, Encoded):
        with tempfile.TemporaryDirectory() as folder:
            path = _SpooledPath(folder, "photo")
            path.write_bytes(source)
            yield path
    elif isinstance(source, torch.Tensor):
        yield as_array(source)
    elif isinstance(source, Resolved):
        yield source
    elif isinstance(source, str | os.PathLike):
        yield Path(source)
    else:
        raise ChromeballError(
            "a picture is a path, bytes, a file object, a Pillow image, an array or a tensor, "
            f"not {type(source).__name__}; a result has an `.image`"
        )


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """With its channels last, wherever it had them. A batch of one is that one."""
    tensor = tensor.detach().cpu()
    if tensor.ndim == 4 and len(tensor) == 1:
        tensor = tensor[0]
    if tensor.ndim == 3 and len(tensor) in (1, 3, 4) and tensor.shape[2] not in (1, 3, 4):
        tensor = tensor.permute(1, 2, 0)
    return (tensor.float() if tensor.is_floating_point() else tensor).contiguous().numpy()


def array_levels(array: np.ndarray) -> np.ndarray:
    """An array of sRGB as `(height, width, channels)` of uint8 or uint16 that use their whole range."""
    require(
        array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))),
        f"a photo's array must be (height, width) or (height, width, 3 or 4), not {array.shape}",
    )
    array = np.atleast_3d(array)
    if array.dtype == np.uint8:
        return array
    require(array.dtype.kind in "buif", f"a photo's array must hold numbers, not {array.dtype}")
    lowest, highest = float(array.min()), float(array.max())
    if array.dtype.kind in "ui" and lowest >= 0 and highest <= 65535:
        return _integer_levels(array)
    require(
        lowest >= -_ROUNDING and highest <= 1 + _ROUNDING,
        f"a photo's array must be uint8, uint16, or floats from 0 to 1; this one is {array.dtype} "
        f"from {lowest:g} to {highest:g}",
    )
    return (array.astype(np.float32).clip(0, 1) * 255).round().astype(np.uint8)


def numeric_levels(image: Image.Image) -> np.ndarray:
    """As `array_levels`, for Pillow's modes F and I, which state no range. `convert` fills them from 0 to 255."""
    array = np.asarray(image)
    highest = float(array.max())
    if image.mode != "F" or highest <= 1 + _ROUNDING:
        return array_levels(array)
    require(
        16 <= highest < 255.5,
        f"{UNNAMED}: a Pillow image of mode F must run from 0 to 1 or to 255, and this one reaches {highest:g}; "
        "if it holds linear light, give its file's path",
    )
    return array_levels(array / 255)


def _integer_levels(array: np.ndarray) -> np.ndarray:
    """Wide integers often hold fewer bits. Read as 16, those would be nearly black."""
    highest = int(array[..., :3].max())
    if array.max() <= 255:
        return array.astype(np.uint8)
    if array.max() in (2**10 - 1, 2**12 - 1, 2**14 - 1):  # its highlights clip there
        return (array * np.float32(65535 / array.max())).round().astype(np.uint16)
    require(
        highest == 0 or highest >= 2**12,
        f"a photo's array is {array.dtype} but reaches only {highest}, so it seems to hold 10- or 12-bit data; "
        "divide it by its white level, such as 4095, to give floats from 0 to 1",
    )
    return array.astype(np.uint16)


def _is_named(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and not isinstance(source, _SpooledPath)
