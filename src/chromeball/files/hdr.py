"""Floating-point pictures, through OpenImageIO. It reports errors as return values; here they become exceptions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
import torch
from torch import Tensor

from chromeball.errors import ChromeballError, require
from chromeball.files.pictures import PICTURE_SUFFIXES
from chromeball.files.raw import RAW_SUFFIXES
from chromeball.files.sources import check_file, check_size, holding
from chromeball.light.colour import REC709, to_rec709
from chromeball.progress import log

HDR_SUFFIXES = (".exr", ".hdr")
TIFF_SUFFIXES = (".tif", ".tiff")
_LARGEST_HALF = 65504.0


def read_hdr(path: Path) -> Tensor:
    """Linear Rec. 709 light, `(height, width, 3)`, finite and non-negative. Repairs are counted in a warning."""
    check_file(path)
    mistake = (
        f"{path}: looks like a photo, not HDR light from all round; `chromeball estimate` makes a probe from one. "
        "A panorama must be an .exr or .hdr"
    )
    require(path.suffix.lower() not in {*PICTURE_SUFFIXES, *RAW_SUFFIXES} - {*TIFF_SUFFIXES}, mistake)
    with opened_hdr(path) as file:
        spec = file.spec()
        require(holds_floats(file) and file.format_name() != "jpeg", mistake)
        linear = read_channels(path, file, _colour_channels(path, spec.channelnames))
    linear = _repair(path, linear)
    primaries = spec.getattribute("chromaticities")
    if primaries and not np.allclose(primaries, REC709, atol=1e-3):
        linear = to_rec709(linear, primaries).clamp(min=0)
    return linear


def read_channels(path: Path, file: Any, channels: Sequence[int]) -> Tensor:
    """Of an open file's current part, unaltered. An EXR stores only its data window; the rest of its frame is zero."""
    spec, first = file.spec(), min(channels)
    layers = max(1, spec.nchannels // 3)
    check_size(path, spec.width, spec.height, f"each of its {layers} layers" if layers > 1 else "it", layers)
    check_size(path, spec.full_width, spec.full_height)
    if spec.tile_width:
        check_size(path, spec.tile_width, spec.tile_height, "a tile", layers)
    require(spec.depth == 1 and not spec.deep, f"{path}: is a deep picture or a volume; flatten it first")
    with holding(path):
        pixels = file.read_image(file.current_subimage(), 0, first, max(channels) + 1, oiio.FLOAT)
        if pixels is None or file.has_error:
            raise ChromeballError(f"{path}: the file is truncated or damaged ({gist(file.geterror())})")
        if list(channels) != list(range(first, max(channels) + 1)):
            pixels = pixels.take([channel - first for channel in channels], -1)
        if spec.roi == spec.roi_full:
            return torch.from_numpy(pixels)
        frame = np.zeros((spec.full_height, spec.full_width, len(channels)), np.float32)
    down, across = spec.y - spec.full_y, spec.x - spec.full_x
    into, stored = frame[max(down, 0) :, max(across, 0) :], pixels[max(-down, 0) :, max(-across, 0) :]
    into[: len(stored), : stored.shape[1]] = stored[: len(into), : into.shape[1]]
    return torch.from_numpy(frame)


def is_linear(path: Path) -> bool:
    """Whether `read_hdr` is the one to read it. Of TIFFs, only floating-point ones are linear."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with suppress(ChromeballError), opened_hdr(path) as file:
            return holds_floats(file)
    return path.suffix.lower() in HDR_SUFFIXES


def holds_floats(file: Any) -> bool:
    return file.spec().format.basetype in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)


def oiio_name(path: Path) -> str:
    """OpenImageIO takes only names that are text."""
    shown = str(path).encode(errors="replace").decode()
    require(shown == str(path), f"{shown}: the name is not valid UTF-8; rename it")
    return shown


def read_attribute(path: Path, name: str) -> str | None:
    with opened_hdr(path) as file:
        return file.spec().getattribute(name)


def write_hdr(path: Path, linear: np.ndarray, suffix: str, attributes: dict[str, str] | None = None) -> None:
    """Writes float32 EXR or Radiance HDR, as `suffix` says. Only EXR keeps `attributes`. Raises `OSError`."""
    height, width, channels = linear.shape
    spec = oiio.ImageSpec(width, height, channels, oiio.FLOAT)
    for name, value in {"compression": "zip:1", **(attributes or {})}.items():
        spec.attribute(name, value)
    write_pixels(path, suffix.lstrip(".").lower(), spec, np.asarray(linear, np.float32))


def write_pixels(path: Path, format_name: str, spec: Any, pixels: np.ndarray) -> None:
    """Raises `OSError`. `spec` is an `ImageSpec`; a reference that outlives its module prints a leak report at exit."""
    file = oiio.ImageOutput.create(format_name)
    if not (file.open(oiio_name(path), spec) and file.write_image(np.ascontiguousarray(pixels)) and file.close()):
        raise OSError(gist(file.geterror()))
    if not _ends_whole(path, format_name, spec.y + spec.height - 1):
        raise OSError(gist(file.geterror()) or "its end was lost, so the disk may be full")


def _ends_whole(path: Path, format_name: str, last_row: int) -> bool:
    """OpenImageIO does not report a write that fails as it closes a file, nor any that fails in a PNG."""
    if format_name == "png":
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 8, 0))
            return file.read(4) == b"IEND"
    with suppress(ChromeballError), opened_hdr(path) as written:
        return written.read_scanline(last_row) is not None
    return False


@contextmanager
def opened_hdr(path: Path) -> Iterator[Any]:
    check_file(path)
    file = oiio.ImageInput.open(oiio_name(path))
    if file is None:
        raise ChromeballError(f"{path}: not an HDR picture, or a damaged one ({gist(oiio.geterror())})")
    try:
        yield file
    finally:
        file.close()


def gist(message: str) -> str:
    return message.strip().partition("\n")[0]


def _colour_channels(path: Path, names: tuple[str, ...]) -> list[int]:
    """Plain RGB, else the one layer that has colour (Blender names it `Combined`), else grey."""
    layers = [name[:-1] for name in names if name == "R" or name.endswith(".R")]
    main = [layer for layer in layers if not layer or layer.endswith("Combined.")] or layers
    if (len(main) == 1 or "" in main) and all(min(main) + colour in names for colour in "RGB"):
        return [names.index(min(main) + colour) for colour in "RGB"]
    require(
        len(names) == 1 or set(names) == {"Y", "A"},
        f"{path}: cannot tell which of its channels ({', '.join(names[:12])}) hold the colour; save it as plain RGB",
    )
    return [0, 0, 0]


def _repair(path: Path, linear: Tensor) -> Tensor:
    lowest, highest = linear.aminmax()
    if lowest >= 0 and highest.isfinite():
        return linear
    faults = {"negative": linear < 0}
    if not (lowest + highest).isfinite():
        faults |= {"NaN": linear.isnan(), "overflowed": linear.isposinf()}
    texels = {
        kind: int((where[..., 0] | where[..., 1] | where[..., 2]).count_nonzero()) for kind, where in faults.items()
    }
    counts = [f"{count} {kind}" for kind, count in texels.items() if count]
    log.warning("%s: repaired texels: %s", path, ", ".join(counts))
    if "NaN" not in faults:
        return linear.clamp_(min=0)
    linear = linear.nan_to_num(nan=0, posinf=0, neginf=0).clamp_(min=0)
    linear.masked_fill_(faults["overflowed"], max(_LARGEST_HALF, float(linear.max())))
    rows, columns, channels = faults["NaN"].nonzero().T
    total, known = torch.zeros(len(rows)), torch.zeros(len(rows))
    for down, across in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        neighbour = ((rows + down).clamp(0, len(linear) - 1), (columns + across) % linear.shape[1], channels)
        total += linear[neighbour]
        known += ~faults["NaN"][neighbour]
    linear[rows, columns, channels] = total / known.clamp(min=1)
    return linear
