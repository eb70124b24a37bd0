"""A render's passes, each in a file of its own or as a layer of one EXR: normals, albedo, alpha and mattes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.files.inputs import PhotoSource, as_array, label, rereadable, resolved
from chromeball.files.openimageio import holds_floats, opened, read_channels
from chromeball.files.plates import read_plate
from chromeball.files.signatures import Format, format_of


class _Layer(NamedTuple):
    name: str
    part: int
    channels: dict[str, int]


def read_normals(source: PhotoSource) -> Tensor:
    """`(height, width, 3)` vectors, shorter than 1 where a pixel is partly covered and zero where it is empty.

    Integers hold (n + 1) / 2. Floats hold that or n itself, whichever gives more unit vectors.
    """
    source = rereadable(source)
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
    source = rereadable(source)
    values = _floats(source, r"albedo|diffcol|diffuse.?color|base.?color", ("RGB",))
    if values is not None:
        return values
    require(
        _floats(source, r"normals?|^nn?$", ("XYZ", "RGB")) is None,
        f"{label(source, 'the albedo')}: has a layer of normals but none of albedo; render one, or give it as a file",
    )
    return read_plate(source).rec709()


def read_alpha(source: PhotoSource) -> Tensor | None:
    """That of a floating-point file, if it has one."""
    values = _floats(source, r"^$|combined$", ("A",))
    return None if values is None else values[..., 0]


def read_matte(source: PhotoSource) -> Tensor:
    """`(height, width)`: a picture's alpha, unless that is opaque, and else its grey levels as they are stored."""
    source = as_array(source) if isinstance(source, Tensor) else rereadable(source)
    if isinstance(source, np.ndarray) and source.dtype.kind in "bf" and source.shape[2:] in ((), (1,)):
        return torch.from_numpy(np.atleast_3d(source)[..., 0].astype(np.float32))
    plate = read_plate(source)
    values = shares(plate.pixels)
    alpha = read_alpha(source) if plate.is_linear else values[..., 3:].prod(-1)
    return alpha if alpha is not None and not (alpha == 1).all() else values[..., 1]


def shares(pixels: np.ndarray) -> Tensor:
    """Levels as shares of the highest, with no curve undone."""
    values = torch.from_numpy(pixels.astype(np.float32))
    return values if pixels.dtype == np.float32 else values.div_(np.iinfo(pixels.dtype).max)


def _floats(source: PhotoSource, pattern: str, spellings: tuple[str, ...]) -> Tensor | None:
    """An array of floats, or the unaltered values of a floating-point file's layer whose name fits `pattern`."""
    with resolved(source) as source:
        if isinstance(source, np.ndarray) and source.dtype.kind == "f":
            shape = source.shape
            require(shape[2:] in ((3,), (4,)), f"a pass's array must be (height, width, 3), not {shape}")
            return torch.from_numpy(source[..., :3].astype(np.float32))
        if isinstance(source, Path) and format_of(source) in (Format.EXR, Format.TIFF):
            return _read_layer(source, pattern, spellings)
    return None


def _read_layer(path: Path, pattern: str, spellings: tuple[str, ...]) -> Tensor | None:
    found = [
        (layer, tuple(layer.channels[letter] for letter in letters))
        for layer in _layers(path)
        for letters in spellings
        if re.search(pattern, layer.name, re.IGNORECASE) and layer.channels.keys() >= set(letters)
    ]
    if not found:
        return None
    layer, channels = min(found, key=lambda each: (not each[0].name, len(each[0].name)))  # a named one comes first
    with opened(path) as file:
        file.seek_subimage(layer.part, 0)
        return torch.from_numpy(read_channels(path, file, channels))


def _layers(path: Path) -> Iterator[_Layer]:
    with opened(path) as file:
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
