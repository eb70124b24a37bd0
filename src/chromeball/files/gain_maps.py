"""The second picture in a phone's photo, which says how much brighter than the first each pixel was.

Three layouts are known: ISO 21496-1, Adobe's XMP (Ultra HDR), and Apple's. Any other is reported, and left unused.
"""

import io
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import torch
from PIL import Image, JpegImagePlugin
from torch import Tensor

from chromeball.errors import cause
from chromeball.files.exif import Tags
from chromeball.files.pictures import DAMAGE, orientation_of, profile_primaries, to_tensor, upright
from chromeball.files.sources import JPEG_BULK, check_size
from chromeball.light.colour import REC709, SRGB_LEVELS, to_rec709
from chromeball.light.fields import strips
from chromeball.progress import log

_ISO = b"urn:iso:std:iso:ts:21496:-1\0"
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_ADOBE, _APPLE = "{http://ns.adobe.com/hdr-gain-map/1.0/}", "{http://ns.apple.com/HDRGainMap/1.0/}"
_ADOBE_DEFAULTS = {"GainMapMin": "0", "GainMapMax": "", "Gamma": "1", "OffsetSDR": "0.015625", "OffsetHDR": "0.015625"}
_MENTIONED = re.compile(rb"gain.?map", re.IGNORECASE)
_MOST_STOPS = 20
_MOST_PICTURES = 16
_LEVELS = torch.arange(256.0)[:, None] / 255


@dataclass(frozen=True)
class GainMap:
    gains: Tensor
    """For each of its levels, `(256, 3)`."""
    base_offset: Tensor | float = 0.0
    hdr_offset: Tensor | float = 0.0
    in_base_primaries: bool = True
    levels: Image.Image | None = None
    """Turned as the photo is."""
    other_primaries: tuple[float, ...] | None = None
    """Those of the HDR picture, in which the gains apply unless they do `in_base_primaries`."""

    def applied(self, base: Image.Image) -> Tensor:
        """The `upright` photo, at any size, as linear Rec. 709 in which the base picture's white is 1."""
        assert self.levels
        primaries = profile_primaries(base.info.get("icc_profile")) or REC709  # these layouts keep to sRGB's curve
        own = to_rec709(torch.eye(3), primaries)
        working = own if self.in_base_primaries else to_rec709(torch.eye(3), self.other_primaries or primaries)
        into, levels = own @ working.inverse(), self.levels.resize(base.size, Image.Resampling.BILINEAR)
        linear = torch.empty(base.height, base.width, 3)
        for rows in strips(base.size):
            box = (0, rows.start, base.width, rows.stop)
            shown, steps = (to_tensor(each.crop(box).convert("RGB")).long() for each in (base, levels))
            gains = self.gains.gather(0, steps.view(-1, 3)).view_as(steps)
            offsets = self.base_offset * (gains - 1) + (self.base_offset - self.hdr_offset)  # large ones cancel first
            linear[rows] = (SRGB_LEVELS.take(shown) @ into * gains + offsets) @ working
        return linear.clamp_(min=0)


@contextmanager
def or_base_picture(path: Path) -> Iterator[None]:
    """Around the reading of a gain map. A failure is reported, and the photo goes on without it."""
    try:
        yield
    except DAMAGE as error:
        log.warning("%s: unknown HDR layout (%s); using the base picture, without its highlights", path, cause(error))


def jpeg_gain_map(image: JpegImagePlugin.JpegImageFile, tags: Tags, path: Path, longest: int | None) -> GainMap | None:
    """That of a JPEG that was just opened, decoded to no less than `longest` if it is larger."""
    extras = getattr(image, "mpinfo", {}).get(0xB002, [])[1:]
    unexplained = any(entry["Attribute"]["MPType"] in ("Undefined", "Unknown") for entry in extras)
    if not (unexplained or _segments(image, _ISO) or any(map(_MENTIONED.search, _segments(image, _XMP)))):
        return None
    with or_base_picture(path):
        for picture in _later_pictures(path.read_bytes()):
            record = next(iter(_segments(picture, _ISO)), b"")
            if gain_map := from_iso_record(record) or from_xmp(_segments(picture, _XMP), tags):
                check_size(path, *picture.size, "its gain map", JPEG_BULK)
                if longest:
                    width, height = (max(1, side * longest // max(picture.size)) for side in picture.size)
                    picture.draft(None, (width, height))
                levels = upright(picture, orientation_of(image))  # not by its own
                primaries = profile_primaries(picture.info.get("icc_profile"))
                return replace(gain_map, levels=levels, other_primaries=primaries)
        raise ValueError("no gain map of a known kind is in the file")
    return None


def _segments(picture: JpegImagePlugin.JpegImageFile, label: bytes) -> list[bytes]:
    """What follows `label` in each of its segments that starts so."""
    return [content.removeprefix(label) for _, content in picture.applist if content.startswith(label)]


def _later_pictures(content: bytes) -> Iterator[JpegImagePlugin.JpegImageFile]:
    """Found by their first marker, which coded pixels never hold. Editors often leave the file's own index stale."""
    for start in islice(re.finditer(rb"\xff\xd8\xff", content), 1, _MOST_PICTURES):
        with suppress(*DAMAGE):
            yield JpegImagePlugin.JpegImageFile(io.BytesIO(content[start.start() :]))


def from_iso_record(record: bytes) -> GainMap | None:
    """By the metadata of ISO 21496-1. It has no `levels` yet. Raises `ValueError` for one that cannot be used."""
    if len(record) <= 4:  # the versions alone, as a base picture has them
        return None
    version, _, flags = struct.unpack_from(">HHB", record)
    channels = 3 if flags & 0x80 else 1
    if flags & 0x08:  # libultrahdr's short form, with one denominator
        denominator, *numerators = struct.unpack_from(">3I" + "iiIii" * channels, record, 5)
        values = torch.tensor(numerators, dtype=torch.float64) / denominator
    else:
        fractions = torch.tensor(struct.unpack_from(">4I" + "iIiIIIiIiI" * channels, record, 5), dtype=torch.float64)
        values = fractions[::2] / fractions[1::2]
    if version or flags & 0x04 or values[0] > values[1]:
        raise ValueError(f"it is of version {version}" if version else "it darkens an HDR picture")
    return replace(_exponential(*values[2:].float().view(-1, 5).T), in_base_primaries=bool(flags & 0x40))


def from_xmp(packets: Iterable[bytes], tags: Tags) -> GainMap | None:
    """As `from_iso_record`, by Adobe's or Apple's XMP about the map, and the photo's own tags."""
    xmp = _properties(packets)
    if version := xmp.get(f"{_ADOBE}Version"):
        if not version.startswith("1.") or xmp.get(f"{_ADOBE}BaseRenditionIsHDR", "").lower() == "true":
            raise ValueError("it darkens an HDR picture" if version.startswith("1.") else "it is of a newer version")
        lists = (xmp.get(_ADOBE + name, default).split() for name, default in _ADOBE_DEFAULTS.items())
        return _exponential(*(torch.tensor([float(value) for value in values]) for values in lists))
    if f"{_APPLE}HDRGainMapVersion" in xmp:
        return from_apple_headroom(float(xmp.get(f"{_APPLE}HDRGainMapHeadroom") or 0), tags)
    return None


def from_apple_headroom(headroom: float, tags: Tags) -> GainMap:
    """`headroom` is the greatest gain. If it is 0, the maker note gives it."""
    headroom = headroom or 2 ** _apple_stops(tags.get("MakerNote", b""))
    linear = torch.where(_LEVELS < 0.081, _LEVELS / 4.5, ((_LEVELS + 0.099) / 1.099) ** (1 / 0.45))  # Rec. 709
    return _checked(GainMap((1 + (headroom - 1) * linear).expand(-1, 3)))


def _properties(packets: Iterable[bytes]) -> dict[str, str]:
    """XMP's, whether written as attributes or as elements. A list's items are joined by spaces."""
    found: dict[str, str] = {}
    for packet in packets:
        if b"<!ENTITY" not in packet:
            for element in ElementTree.fromstring(packet.strip(b"\0 \n")).iter():
                found |= {**element.attrib, element.tag: " ".join(element.itertext()).strip()}
    return found


def _exponential(lowest: Tensor, highest: Tensor, gamma: Tensor, base_offset: Tensor, hdr_offset: Tensor) -> GainMap:
    """Each is one value, or one a channel. The first two are in stops."""
    if any(len(values) not in (1, 3) for values in (lowest, highest, gamma, base_offset, hdr_offset)):
        raise ValueError("its limits are missing")
    gains = (lowest + (highest - lowest) * _LEVELS ** (1 / gamma)).exp2()
    return _checked(GainMap(gains.expand(-1, 3), base_offset, hdr_offset))


def _checked(gain_map: GainMap) -> GainMap:
    offsets = torch.as_tensor(gain_map.base_offset).abs() + torch.as_tensor(gain_map.hdr_offset).abs()
    if not ((gain_map.gains.log2().abs() <= _MOST_STOPS).all() and (offsets <= 2**_MOST_STOPS).all()):
        raise ValueError("its limits are out of range")
    return gain_map


def _apple_stops(note: bytes) -> float:
    """By Apple's published rule, from two fractions in the maker note."""
    values = {48: 0.0}  # many iPhones leave this one out
    for index in range(int.from_bytes(note[14:16]) if note[:9] == b"Apple iOS" else 0):
        tag, _, _, offset = struct.unpack_from(">HHII", note, 16 + 12 * index)
        if tag in (33, 48):
            numerator, denominator = struct.unpack_from(">ii", note, offset)
            values[tag] = numerator / (denominator or 1)
    if 33 not in values:
        raise ValueError("its headroom is missing")
    lines = ((-20, 1.8), (-0.101, 1.601)) if values[33] < 1 else ((-70, 3), (-0.303, 2.303))
    slope, start = lines[values[48] > 0.01]
    return min(max(slope * values[48] + start, 0), _MOST_STOPS)
