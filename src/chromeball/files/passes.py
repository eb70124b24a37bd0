"""A render's passes, each in a file of its own or as a layer of one EXR: normals, albedo, alpha and mattes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.files.hdr import TIFF_SUFFIXES, holds_floats, opened_hdr, read_channels
from chromeball.files.photos import PhotoSource
from chromeball.files.plates import read_plate


class _Layer(NamedTuple):
    name: str
    part: int
    channels: dict[str, int]


def label(source: PhotoSource | None, otherwise: str) -> str:
    """How a message names a picture."""
    return str(source) if isinstance(source, str | os.PathLike) else otherwise


def read_normals(source: PhotoSource) -> Tensor:
    """`(height, width, 3)` vectors, shorter than 1 where a pixel is partly covered and zero where it is empty.

    Integers hold (n + 1) / 2. Floats hold that or n itself, whichever gives more unit vectors.
    """
    values = _floats(source, r"normals?|^nn?$|^$", ("XYZ", "RGB"))
    if values is None:
        values = shares(read_plate(source).pixels)
        readings = [(2 * values[..., :3] - 1) * values[..., 3:].ceil().prod(-1, keepdim=True)]
    else:
        readings = [values] if (values < -0.1).any() else [values, 2 * values - 1]
    vectors = max(readings, key=lambda each: int(((each[::4, ::4].norm(dim=-1) - 1).abs() < 0.02).sum()))
    length = vectors.norm(dim=-1, keepdim=True)
    return vectors.masked_fill((length < 0.05) | (length > 1.5), 0)  # grey, black and white all stand for nothing


def read_albedo(source: PhotoSource) -> Tensor:
    """Linear Rec. 709, `(height, width, 3)`. Integers are display-encoded, and floats are linear."""
    values = _floats(source, r"albedo|diffcol|diffuse.?color|base.?color", ("RGB",))
    if values is not None:
        return values
    require(
        _floats(source, r"normals?|^nn?$", ("XYZ", "RGB")) is None,
        f"{label(source, 'the albedo')}: has a layer of normals but none of albedo; render one, or give it as a file",
    )
    return read_plate(source).rec709()


def read_alpha(path: Path) -> Tensor | None:
    """That of a floating-point file, if it has one."""
    values = _floats(path, r"^$|combined$", ("A",))
    return None if values is None else values[..., 0]


def read_matte(source: PhotoSource) -> Tensor:
    """`(height, width)`: a picture's alpha, unless that is opaque, and else its grey levels as they are stored."""
    if isinstance(source, np.ndarray) and source.dtype.kind in "bf" and source.ndim == 2:
        return torch.from_numpy(source.astype(np.float32))
    plate = read_plate(source)
    values = shares(plate.pixels)
    alpha = read_alpha(Path(label(source, ""))) if plate.is_linear else values[..., 3:].prod(-1)
    return alpha if alpha is not None and not (alpha == 1).all() else values[..., 1]


def shares(pixels: np.ndarray) -> Tensor:
    """Levels as shares of the highest, with no curve undone."""
    values = torch.from_numpy(pixels.astype(np.float32))
    return values if pixels.dtype == np.float32 else values.div_(np.iinfo(pixels.dtype).max)


def _floats(source: PhotoSource, pattern: str, spellings: tuple[str, ...]) -> Tensor | None:
    """An array of floats, or the unaltered values of a floating-point file's layer whose name fits `pattern`."""
    if isinstance(source, np.ndarray) and source.dtype.kind == "f":
        require(source.shape[2:] in ((3,), (4,)), f"a pass's array must be (height, width, 3), not {source.shape}")
        return torch.from_numpy(source[..., :3].astype(np.float32))
    path = Path(label(source, ""))
    if path.suffix.lower() not in (".exr", *TIFF_SUFFIXES):
        return None
    found = [
        (layer, tuple(layer.channels[letter] for letter in letters))
        for layer in _layers(path)
        for letters in spellings
        if re.search(pattern, layer.name, re.IGNORECASE) and layer.channels.keys() >= set(letters)
    ]
    if not found:
        return None
    layer, channels = min(found, key=lambda each: (not each[0].name, len(each[0].name)))  # a named one comes first
    with opened_hdr(path) as file:
        file.seek_subimage(layer.part, 0)
        return read_channels(path, file, channels)


def _layers(path: Path) -> Iterator[_Layer]:
    with opened_hdr(path) as file:
        part = 0
        while file.seek_subimage(part, 0) and holds_floats(file):
            spec = file.spec()
            layers: dict[str, dict[str, int]] = {}
            unnamed = spec.get_string_attribute("name") if part else ""
            for index, channel in enumerate(spec.channelnames):
                name, _, letter = channel.rpartition(".")
                layers.setdefault(name or unnamed, {})[letter.upper()] = index
            yield from (_Layer(name, part, channels) for name, channels in layers.items())
            part += 1
