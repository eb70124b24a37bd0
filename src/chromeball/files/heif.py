"""HEIC, through libheif, and AVIF, through libavif. They share one container, with its gain maps and HDR curves."""

import io
import struct
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import AvifImagePlugin, Image, ImageFile

from chromeball.errors import require, require_extra
from chromeball.files.boxes import Container
from chromeball.files.decoded import Coding, Picture, Projection, overriding_coding
from chromeball.files.exif import Tags, number, read_tags
from chromeball.files.gain_maps import GainMap, from_apple_headroom, from_iso_record, from_xmp, or_base_picture
from chromeball.files.pictures import decoding, orientation_of, profile_primaries, turned, upright
from chromeball.files.signatures import Format
from chromeball.files.sources import check_size

_APPLE_GAIN_MAP = b"urn:com:apple:photo:2020:aux:hdrgainmap"
_OTHER_CODECS = (b"avc1", b"vvc1", b"j2k1", b"jpeg")


def read_heif(path: Path, kind: Format, longest: int | None) -> Picture:
    """A HEIC with no highlights gives its thumbnail, if that is `longest` pixels long."""
    if kind is Format.HEIC:
        require_extra(f"{path}: HEIC", "heic", "pillow_heif")
    with decoding(path):
        container = Container(path.read_bytes())
        codec = container.items[container.primary].kind
        require(codec not in _OTHER_CODECS, f"{path}: a HEIF coded as {codec.decode('latin-1')} cannot be read")
        image = _opened(path, container.content, kind)
        tags = read_tags(image.getexif)
        orientation = _orientation(container, image, tags)
        size = image.size[::-1] if orientation > 4 else image.size
        profile = image.info.get("icc_profile")
        coding = overriding_coding(profile, _coding(container, container.primary))

        gain_map = None
        if not (coding and coding.is_hdr):  # else a map would only say how to darken it
            with or_base_picture(path):
                gain_map = _gain_map(path, container, kind, tags, orientation)
        if coding:
            picture = Picture.of_levels(turned(_all_bits(container.content, kind), orientation), profile, coding)
        else:
            if longest and not gain_map:
                image.draft(None, _scaled(image.size, longest))
            picture = Picture(size, upright(image, orientation))
    return replace(picture, gain_map=gain_map, tags=tags, projection=Projection.in_xmp(image.info.get("xmp")))


def _opened(path: Path, content: bytes, kind: Format, what: str = "it") -> ImageFile.ImageFile:
    """With its size checked. libheif turns a picture as the container says; libavif passes that on as EXIF."""
    image: ImageFile.ImageFile
    if kind is Format.HEIC:
        from pillow_heif.as_plugin import HeifImageFile

        image = HeifImageFile(io.BytesIO(content))
    else:
        image = AvifImagePlugin.AvifImageFile(io.BytesIO(content))
    check_size(path, *image.size, what)
    return image


def _all_bits(content: bytes, kind: Format) -> np.ndarray:
    """`(height, width, channels)` of uint8 or uint16. Pillow would cut an HDR curve to 8 bits, in visible steps."""
    if kind is Format.HEIC:
        from pillow_heif import open_heif

        return np.atleast_3d(np.array(open_heif(content, convert_hdr_to_8bit=False)))
    levels = np.atleast_3d(imagecodecs.avif_decode(content, index=0))
    if levels.dtype == np.uint8:
        return levels
    container = Container(content)
    is_twelve_bits = (container.property(container.primary, b"av1C") or bytes(3))[2] & 0x20
    return (levels * np.float32(65535 / (4095 if is_twelve_bits else 1023))).round().astype(np.uint16)


def _orientation(container: Container, image: Image.Image, tags: Tags) -> int:
    """What is left to turn. A HEIC's EXIF usually repeats the container's turn, but some programs set only EXIF."""
    stated = image.info.get("original_orientation")
    if not stated:
        return orientation_of(image)
    recorded = number(tags, "ExifImageWidth"), number(tags, "ExifImageHeight")
    was_turned_before_saving = image.width != image.height and recorded == image.size[::-1]
    return 1 if _turns(container, container.primary) or was_turned_before_saving else stated


def _turns(container: Container, item: int) -> list[Image.Transpose]:
    """The container's rotation and mirroring of a picture, in order."""
    rotations = (None, Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270)
    mirrors = (Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.FLIP_LEFT_RIGHT)
    choices = {b"irot": rotations, b"imir": mirrors}
    steps = [
        choices[kind][int.from_bytes(value[:1]) % len(choices[kind])]
        for kind, value in container.items[item].properties
        if kind in choices
    ]
    return [step for step in steps if step is not None]


def _coding(container: Container, item: int) -> Coding | None:
    stated = container.property(item, b"colr", b"nclx")
    return Coding(*struct.unpack_from(">HH", stated)) if stated else None


def _gain_map(path: Path, container: Container, kind: Format, tags: Tags, orientation: int) -> GainMap | None:
    if kind is Format.HEIC and (found := _apple_gain_map(container, tags)):
        gain_map, item = found
        levels = _auxiliary(path, container, item)
    elif found := _iso_gain_map(container):
        gain_map, item = found
        levels = _opened(path, container.showing(item), kind, "its gain map")
        if not levels.info.get("primary", True):  # libheif gave another picture in its place
            raise ValueError("its gain map cannot be decoded")
    else:
        return None
    levels = upright(levels, 1)
    if kind is Format.HEIC and not _turns(container, item):
        for turn in _turns(container, container.primary):
            levels = levels.transpose(turn)
    return replace(gain_map, levels=upright(levels, orientation))


def _auxiliary(path: Path, container: Container, item: int) -> Image.Image:
    from pillow_heif import open_heif

    width, height = struct.unpack(">4x2I", container.property(item, b"ispe") or b"")
    check_size(path, width, height, "its gain map")
    return open_heif(container.content).get_aux_image(item).to_pillow()


def _apple_gain_map(container: Container, tags: Tags) -> tuple[GainMap, int] | None:
    """An auxiliary picture, and its item."""
    items = dict(container.items)
    for item in items:
        is_gain_map = container.property(item, b"auxC", bytes(4) + _APPLE_GAIN_MAP) is not None
        if is_gain_map and container.primary in items[item].references.get(b"auxl", []):
            about = [key for key, each in items.items() if item in each.references.get(b"cdsc", [])]
            packets = [container.data(key) for key in about if items[key].kind == b"mime"]
            return from_xmp(packets, tags) or from_apple_headroom(0, tags), item
    return None


def _iso_gain_map(container: Container) -> tuple[GainMap, int] | None:
    """A tone-mapped item holds the metadata, and is derived from the photo and the map."""
    for key, item in list(container.items.items()):
        sources = item.references.get(b"dimg", [])
        if item.kind == b"tmap" and len(sources) == 2 and sources[0] == container.primary:
            gain_map = from_iso_record(container.data(key)[1:])
            if gain_map is None:
                raise ValueError("its gain map has no metadata")
            coding, profile = _coding(container, key), container.property(key, b"colr", b"prof")
            primaries = profile_primaries(profile) or (coding and coding.primaries)
            return replace(gain_map, other_primaries=primaries), sources[1]
    return None


def _scaled(size: tuple[int, int], longest: int) -> tuple[int, int]:
    return max(1, size[0] * longest // max(size)), max(1, size[1] * longest // max(size))
