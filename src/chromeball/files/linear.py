"""EXR and Radiance files, as linear Rec. 709 light."""

import math
import re
from pathlib import Path

import imagecodecs
import numpy as np
import OpenImageIO as oiio
import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import require
from chromeball.files.decoded import Picture, Projection
from chromeball.files.openimageio import framed, oiio_name, opened, read_channels
from chromeball.files.pictures import damaged, decoding, turned
from chromeball.files.signatures import Format
from chromeball.files.sources import check_size
from chromeball.light.colour import CIE_XYZ, REC709, rgb_to_xyz, same_primaries, to_rec709
from chromeball.progress import log

_LARGEST_HALF = 65504.0
_OUR_SPACE = "lin_rec709_scene"
_PROJECTIONS = {"LatLong Environment": Projection.LAT_LONG, "CubeFace Environment": Projection.CUBE}
_RADIANCE_HEADER = re.compile(
    rb"(?P<lines>.*?\n)\r?\n(?P<rows>[-+][XY]) +(?P<count>\d{1,9}) +(?P<along>[-+][XY]) +(?P<length>\d{1,9}) *\r?\n",
    re.DOTALL,
)
_RADIANCE_ORDERS = (b"-Y+X", b"-Y-X", b"+Y-X", b"+Y+X", b"+X-Y", b"-X-Y", b"-X+Y", b"+X+Y")
"""The order of rows and of the pixels along them, for EXIF's orientations 1 to 8."""


def read_linear(path: Path, kind: Format) -> Picture:
    readers = {Format.EXR: _read_exr, Format.LUMINANCE_CHROMA: _read_luminance_chroma, Format.RADIANCE: _read_radiance}
    return readers[kind](path)


def _read_exr(path: Path) -> Picture:
    with opened(path) as file:
        spec = file.spec()
        primaries = spec.getattribute("chromaticities")
        space = spec.get_string_attribute("colorInteropID")
        projection = _PROJECTIONS.get(spec.get_string_attribute("textureformat"))
        channels = _colour_channels(path, spec.channelnames, _is_xyz(primaries))
        stored = torch.from_numpy(read_channels(path, file, channels))
    if space and (converted := _from_named_space(path, stored, space)) is not None:
        return Picture.of_light(converted, projection=projection)
    return Picture.of_light(as_light(path, stored, primaries), projection=projection)


def _read_luminance_chroma(path: Path) -> Picture:
    """An EXR that holds Y, and at half the size (R - Y) / Y and (B - Y) / Y. OpenImageIO refuses these."""
    import OpenEXR

    with decoding(path):
        header = OpenEXR.File(oiio_name(path), header_only=True).header()
        (corner, end), (frame_corner, frame_end) = header["dataWindow"], header["displayWindow"]
        size, frame = (end - corner + 1).tolist(), (frame_end - frame_corner + 1).tolist()
        check_size(path, *size)
        check_size(path, *frame)
        channels = OpenEXR.File(oiio_name(path), separate_channels=True).channels()
        if not channels.keys() >= {"Y", "RY", "BY"}:
            raise damaged(path, "its channels cannot be decoded")
        planes = [torch.from_numpy(channels[name].pixels.astype(np.float32)) for name in ("Y", "RY", "BY")]

    primaries = header.get("chromaticities", REC709)
    level = planes[0]
    red, blue = ((_full_size(ratio, level.shape) + 1) * level for ratio in planes[1:])
    weights = rgb_to_xyz(primaries if _is_gamut(primaries) else REC709)[1].tolist()
    green = (level - weights[0] * red - weights[2] * blue) / weights[1]
    stored = torch.stack([red, green, blue], -1).clamp(min=0).numpy()
    stored = framed(stored, tuple((corner - frame_corner).tolist()), tuple(frame))
    projections = {OpenEXR.ENVMAP_LATLONG: Projection.LAT_LONG, OpenEXR.ENVMAP_CUBE: Projection.CUBE}
    light = as_light(path, torch.from_numpy(stored), primaries)
    return Picture.of_light(light, projection=projections.get(header.get("envmap")))


def _read_radiance(path: Path) -> Picture:
    """Upright, and in the units that it had before its `EXPOSURE` and `COLORCORR` lines were applied."""
    with decoding(path):
        content = path.read_bytes()
        header = _RADIANCE_HEADER.match(content, 0, 2**20)
        if not header or header["rows"] + header["along"] not in _RADIANCE_ORDERS:
            raise damaged(path, "its header gives no size")
        count, length = int(header["count"]), int(header["length"])
        check_size(path, length, count)
        plain_header = f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y {count} +X {length}\n".encode()
        pixels = imagecodecs.rgbe_decode(plain_header + content[header.end() :])
        pixels = turned(pixels, 1 + _RADIANCE_ORDERS.index(header["rows"] + header["along"]))
        stored = torch.from_numpy(np.ascontiguousarray(pixels))

    for factors in _header_numbers(header["lines"], b"EXPOSURE") + _header_numbers(header["lines"], b"COLORCORR"):
        if len(factors) in (1, 3) and min(factors) > 0 and set(factors) != {1}:
            stored /= torch.tensor(factors)
    return Picture.of_light(as_light(path, stored, _radiance_primaries(header["lines"])))


def _radiance_primaries(lines: bytes) -> tuple[float, ...] | None:
    if b"32-bit_rle_xyze" in lines:
        return CIE_XYZ
    stated = _header_numbers(lines, b"PRIMARIES")
    return stated[-1] if stated else None


def as_light(path: Path, stored: Tensor, primaries: tuple[float, ...] | None) -> Tensor:
    """Floats with these primaries, as Rec. 709 that is finite and not negative."""
    linear = _repaired(path, stored)
    if primaries is None or not _is_gamut(primaries) or same_primaries(primaries, REC709):
        return linear
    return to_rec709(linear, primaries).clamp_(min=0)


def _from_named_space(path: Path, stored: Tensor, space: str) -> Tensor | None:
    """By OpenColorIO's built-in configuration, whatever the user's own is. None if the name says nothing."""
    if space in ("data", "unknown"):
        return None
    if space == _OUR_SPACE:
        return _repaired(path, stored)
    source = oiio.ImageBuf(_repaired(path, stored).contiguous().numpy())
    result = oiio.ImageBufAlgo.colorconvert(source, space, _OUR_SPACE, colorconfig="ocio://studio-config-latest")
    if result.has_error:
        result.geterror()  # or OpenImageIO prints it
        log.warning("%s: its colour space, %r, is unknown; reading it as linear light", path, space)
        return None
    return torch.from_numpy(result.get_pixels(oiio.FLOAT)).nan_to_num_().clamp_(min=0)


def _is_gamut(primaries: tuple[float, ...]) -> bool:
    """Some programs write zeros for primaries that they do not know."""
    if len(primaries) != 8 or not all(map(math.isfinite, primaries)):
        return False
    red_x, red_y, green_x, green_y, blue_x, blue_y, _, white_y = primaries
    area = (green_x - red_x) * (blue_y - red_y) - (blue_x - red_x) * (green_y - red_y)
    return abs(area) > 0.01 and white_y > 0.1


def _is_xyz(primaries: tuple[float, ...] | None) -> bool:
    return primaries is not None and same_primaries(primaries[:6], CIE_XYZ[:6])


def _full_size(plane: Tensor, shape: torch.Size) -> Tensor:
    """A subsampled channel. Its samples lie on the even pixels, not between them."""
    if plane.shape == shape:
        return plane
    padded = F.pad(plane[None, None], (0, 1, 0, 1), mode="replicate")
    return F.interpolate(padded, (shape[0] + 1, shape[1] + 1), mode="bilinear", align_corners=True)[0, 0, :-1, :-1]


def _header_numbers(lines: bytes, name: bytes) -> list[tuple[float, ...]]:
    """Those of each line that sets `name`. Indented lines are the history of other files."""
    found = re.findall(rb"^" + name + rb"=(.*)$", lines, re.MULTILINE)
    return [tuple(map(float, re.findall(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", line))) for line in found]


def _colour_channels(path: Path, names: tuple[str, ...], is_xyz: bool) -> list[int]:
    """Plain RGB, else the one layer that has colour (Blender names it `Combined`), else grey."""
    layers = [name[:-1] for name in names if name == "R" or name.endswith(".R")]
    main = [layer for layer in layers if not layer or layer.endswith("Combined.")] or layers
    if (len(main) == 1 or "" in main) and all(min(main) + colour in names for colour in "RGB"):
        return [names.index(min(main) + colour) for colour in "RGB"]
    if is_xyz and set(names) >= set("XYZ"):
        return [names.index(axis) for axis in "XYZ"]
    require(
        len(names) == 1 or set(names) == {"Y", "A"},
        f"{path}: cannot tell which of its channels ({', '.join(names[:12])}) hold the colour; save it as plain RGB",
    )
    return [0, 0, 0]


def _repaired(path: Path, linear: Tensor) -> Tensor:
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
