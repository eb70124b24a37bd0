"""TIFF, through tifffile, which reads every depth, layout and compression."""

import math
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
import torch
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from chromeball.errors import require
from chromeball.files.decoded import Picture, Projection
from chromeball.files.exif import tags_in_tiff
from chromeball.files.linear import as_light
from chromeball.files.pictures import damaged, decoding, profile_primaries, to_eight_bits, turned
from chromeball.files.raw import read_raw
from chromeball.files.sources import check_size

_COLOUR_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
"""The kinds whose samples are used as they are stored. libtiff converts the others, such as YCbCr and Lab."""
_BAD_TAGS = (LookupError, TypeError, ArithmeticError)
"""tifffile passes on a damaged tag's value, whatever its type."""
_MOSAICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)


def read_tiff(path: Path, longest: int | None) -> Picture:
    """Its first page. Floats are linear light, and integers are display levels."""
    with decoding(path, *_BAD_TAGS), path.open("rb") as stream, tifffile.TiffFile(stream) as file:
        if not file.pages:
            raise damaged(path, "it has no pages")
        page = file.pages.first
        if file.is_dng or any(each.photometric in _MOSAICS for each in (page, *(page.pages or ()))):
            return read_raw(path, longest)
        _check(path, page)
        if page.photometric in _COLOUR_CHANNELS:
            picture = _from_samples(path, page)
        elif page.photometric == PHOTOMETRIC.PALETTE and page.samplesperpixel == 1:
            picture = _from_palette(page)
        else:
            rgba = imagecodecs.tiff_decode(path.read_bytes(), asrgb=True)
            profile = page.iccprofile if page.photometric != PHOTOMETRIC.CIELAB else None
            picture = Picture.of_levels(_upright(_unflipped(rgba[..., :3], page), page), profile)
        projection = Projection.in_xmp(page.tags.valueof("XMP"))
    return replace(picture, tags=tags_in_tiff(path), projection=projection)


def _check(path: Path, page: tifffile.TiffPage) -> None:
    layers = max(1, page.samplesperpixel // 3)
    check_size(path, page.imagewidth, page.imagelength, bulk=layers)
    if page.is_tiled:
        check_size(path, page.tilewidth, page.tilelength, "a tile", layers)
    require(page.imagedepth == 1, f"{path}: is a volume; flatten it first")
    require(
        page.compression == 1 or page.compression in tifffile.TIFF.DECOMPRESSORS,
        f"{path}: its TIFF compression ({page.compression!r}) is not supported; save it with LZW or ZIP",
    )
    ends = (start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=False))
    if max(ends, default=math.inf) > path.stat().st_size:
        raise damaged(path, "its pixels run past its end")


def _from_samples(path: Path, page: tifffile.TiffPage) -> Picture:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = _upright(np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1), page)
    count = min(_COLOUR_CHANNELS[page.photometric], samples.shape[2])
    if page.photometric == PHOTOMETRIC.MINISBLACK and samples.shape[2] >= 3 and samples.dtype.kind == "f":
        count = 3  # as array libraries label their RGB

    if samples.dtype.kind == "f":
        require(count in (1, 3), f"{path}: a floating-point TIFF must be RGB or grey")
        stored = np.ascontiguousarray(samples[..., [0, 1, 2] if count == 3 else [0, 0, 0]], np.float32)
        return Picture.of_light(as_light(path, torch.from_numpy(stored), profile_primaries(page.iccprofile)))

    require(samples.dtype.kind in "bui", f"{path}: holds {samples.dtype} numbers, which are not a picture's")
    levels = _full_range(samples, page.bitspersample)
    colour, white = levels[..., :count], np.iinfo(levels.dtype).max
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = white - colour
    if count == 4:
        image = Image.frombytes("CMYK", colour.shape[1::-1], to_eight_bits(colour).tobytes())
        image.info = {"icc_profile": page.iccprofile}
        return Picture(image.size, image)

    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    alpha = levels[..., count : count + (extra != EXTRASAMPLE.UNSPECIFIED)]
    if alpha.size and extra == EXTRASAMPLE.ASSOCALPHA:
        colour = (colour * (np.float32(white) / alpha.clip(min=1))).round().clip(max=white).astype(levels.dtype)
    return Picture.of_levels(np.dstack([colour, alpha]) if alpha.size else colour, page.iccprofile)


def _from_palette(page: tifffile.TiffPage) -> Picture:
    palette = np.asarray(page.colormap).T
    palette = palette.astype(np.uint8) if palette.max() < 256 else to_eight_bits(palette)  # some write only 8 bits
    return Picture.of_levels(_upright(palette[page.asarray().astype(int)], page), page.iccprofile)


def _full_range(samples: np.ndarray, bits: int | tuple[int, ...]) -> np.ndarray:
    """Integers of any depth, as uint8 or uint16. tifffile itself widens samples of unequal depths."""
    bits = bits if isinstance(bits, int) else 8 * samples.itemsize
    if samples.dtype.kind == "u" and bits in (8, 16):
        return samples
    highest = 2 ** (bits - (samples.dtype.kind == "i")) - 1
    kind = np.uint8 if bits <= 8 else np.uint16
    return (samples.astype(np.float32).clip(min=0) * (np.iinfo(kind).max / highest)).round().astype(kind)


def _upright(samples: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    return turned(samples, page.tags.valueof("Orientation", 1))


def _unflipped(converted: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """In the stored order. libtiff's conversion mirrors a picture by its orientation, but never transposes it."""
    return turned(converted, (page.tags.valueof("Orientation", 1) - 1) % 4 + 1)
