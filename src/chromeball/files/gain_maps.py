"""The second picture in a phone's JPEG, which says how much brighter than the first each pixel was.

Three layouts are known: ISO 21496-1, Adobe's XMP (Ultra HDR), and Apple's. Any other is reported, and left unused.
"""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms, JpegImagePlugin
from torch import Tensor

from chromeball.errors import cause
from chromeball.files.pictures import DAMAGE, orientation_of, strips, to_tensor, turned
from chromeball.files.sources import JPEG_BULK, check_size
from chromeball.light.colour import REC709, srgb_to_linear, to_rec709
from chromeball.progress import log

_ISO = b"urn:iso:std:iso:ts:21496:-1\0"
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_ADOBE, _APPLE = "{http://ns.adobe.com/hdr-gain-map/1.0/}", "{http://ns.apple.com/HDRGainMap/1.0/}"
_ADOBE_DEFAULTS = {"GainMapMin": "0", "GainMapMax": "", "Gamma": "1", "OffsetSDR": "0.015625", "OffsetHDR": "0.015625"}
_MENTIONED = re.compile(rb"gain.?map|:21496:", re.IGNORECASE)
_OTHER_LAYOUTS = {
    "a gain map outside JPEG": re.compile(rb"hdrgainmap|tmap|gmAP"),
    "the PQ or HLG curve": re.compile(rb"(colrnclx\0|\0\0\0\x04cICP).\0?[\x10\x12]", re.DOTALL),
}
_MOST_STOPS = 20
_MOST_PICTURES = 16
_LEVELS = torch.arange(256.0)[:, None] / 255
_DECODED = srgb_to_linear(_LEVELS[:, 0])
_D50 = (0.3457, 0.3585)


@dataclass(frozen=True)
class GainMap:
    gains: Tensor
    """For each of its levels, `(256, 3)`."""
    base_offset: Tensor | float = 0.0
    hdr_offset: Tensor | float = 0.0
    in_base_primaries: bool = True
    levels: Image.Image | None = None
    """Turned as the photo is."""

    def applied(self, base: Image.Image) -> Tensor:
        """The `upright` photo, at any size, as linear Rec. 709 in which the base picture's white is 1."""
        assert self.levels
        own = _to_rec709(base)
        working = own if self.in_base_primaries or "icc_profile" not in self.levels.info else _to_rec709(self.levels)
        into, levels = own @ working.inverse(), self.levels.resize(base.size, Image.Resampling.BILINEAR)
        linear = torch.empty(base.height, base.width, 3)
        for rows in strips(base.size):
            box = (0, rows.start, base.width, rows.stop)
            shown, steps = (to_tensor(each.crop(box).convert("RGB")).long() for each in (base, levels))
            gains = self.gains.gather(0, steps.view(-1, 3)).view_as(steps)
            linear[rows] = ((_DECODED.take(shown) @ into + self.base_offset) * gains - self.hdr_offset) @ working
        return linear.clamp_(min=0)


def read_gain_map(image: Image.Image, path: Path, longest: int | None = None) -> GainMap | None:
    """That of a picture that was just `opened`, decoded to no less than `longest` if it is larger."""
    if not isinstance(image, JpegImagePlugin.JpegImageFile):
        if image.format in ("AVIF", "HEIF", "PNG") and (layout := _other_layout(path)):
            _report(path, layout)
        return None
    extras = getattr(image, "mpinfo", {}).get(0xB002, [])[1:]
    unexplained = any(entry["Attribute"]["MPType"] in ("Undefined", "Unknown") for entry in extras)
    if not (unexplained or any(_MENTIONED.search(content) for content in _metadata(image))):
        return None
    try:
        for picture in _later_pictures(path.read_bytes()):
            if gain_map := _iso(picture) or _described(picture, image):
                check_size(path, *picture.size, "its gain map", JPEG_BULK)
                if longest:
                    width, height = (max(1, side * longest // max(picture.size)) for side in picture.size)
                    picture.draft(None, (width, height))
                levels = Image.fromarray(turned(np.asarray(picture), orientation_of(image)))  # not by its own
                levels.info = picture.info
                return replace(gain_map, levels=levels)
        _report(path, "no gain map of a known kind is in the file")
    except (*DAMAGE, struct.error) as error:
        _report(path, f"the gain map cannot be used: {cause(error)}")
    return None


def _report(path: Path, reason: str) -> None:
    log.warning("%s: unknown HDR layout (%s); using the base picture, without its highlights", path, reason)


def _other_layout(path: Path) -> str | None:
    with path.open("rb") as file:
        header = re.split(rb"IDAT|mdat", file.read(2**16), maxsplit=1)[0]
    return next((name for name, sign in _OTHER_LAYOUTS.items() if sign.search(header)), None)


def _metadata(picture: JpegImagePlugin.JpegImageFile) -> Iterator[bytes]:
    return (content for _, content in picture.applist if content.startswith((_ISO, _XMP)))


def _later_pictures(content: bytes) -> Iterator[JpegImagePlugin.JpegImageFile]:
    """Found by their first marker, which coded pixels never hold. Editors often leave the file's own index stale."""
    for start in islice(re.finditer(rb"\xff\xd8\xff", content), 1, _MOST_PICTURES):
        with suppress(*DAMAGE):
            yield JpegImagePlugin.JpegImageFile(io.BytesIO(content[start.start() :]))


def _iso(picture: JpegImagePlugin.JpegImageFile) -> GainMap | None:
    record = next((content[len(_ISO) :] for content in _metadata(picture) if content.startswith(_ISO)), b"")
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


def _described(picture: JpegImagePlugin.JpegImageFile, base: Image.Image) -> GainMap | None:
    xmp = _properties(picture)
    if version := xmp.get(f"{_ADOBE}Version"):
        if not version.startswith("1.") or xmp.get(f"{_ADOBE}BaseRenditionIsHDR", "").lower() == "true":
            raise ValueError("it darkens an HDR picture" if version.startswith("1.") else "it is of a newer version")
        lists = (xmp.get(_ADOBE + name, default).split() for name, default in _ADOBE_DEFAULTS.items())
        return _exponential(*(torch.tensor([float(value) for value in values]) for values in lists))
    if f"{_APPLE}HDRGainMapVersion" in xmp:
        headroom = float(xmp.get(f"{_APPLE}HDRGainMapHeadroom") or 2 ** _apple_stops(base))
        linear = torch.where(_LEVELS < 0.081, _LEVELS / 4.5, ((_LEVELS + 0.099) / 1.099) ** (1 / 0.45))  # Rec. 709
        return _checked(GainMap((1 + (headroom - 1) * linear).expand(-1, 3)))
    return None


def _properties(picture: JpegImagePlugin.JpegImageFile) -> dict[str, str]:
    """XMP's, whether written as attributes or as elements. A list's items are joined by spaces."""
    found: dict[str, str] = {}
    for content in _metadata(picture):
        if content.startswith(_XMP) and b"<!ENTITY" not in content:
            for element in ElementTree.fromstring(content[len(_XMP) :].strip(b"\0 \n")).iter():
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
    if not ((gain_map.gains.log2().abs() <= _MOST_STOPS).all() and (offsets <= 2).all()):
        raise ValueError("its limits are out of range")
    return gain_map


def _apple_stops(base: Image.Image) -> float:
    """By Apple's published rule, from two fractions in the maker note."""
    note, values = base.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.MakerNote, b""), {}
    for index in range(int.from_bytes(note[14:16]) if note[:9] == b"Apple iOS" else 0):
        tag, _, _, offset = struct.unpack_from(">HHII", note, 16 + 12 * index)
        if tag in (33, 48):
            numerator, denominator = struct.unpack_from(">ii", note, offset)
            values[tag] = numerator / (denominator or 1)
    if len(values) < 2:
        raise ValueError("its headroom is missing")
    lines = ((-20, 1.8), (-0.101, 1.601)) if values[33] < 1 else ((-70, 3), (-0.303, 2.303))
    slope, start = lines[values[48] > 0.01]
    return min(max(slope * values[48] + start, 0), _MOST_STOPS)


def _to_rec709(picture: Image.Image) -> Tensor:
    """The matrix from its profile's primaries, for rows of linear light. These layouts keep to sRGB's curve."""
    primaries: tuple[float, ...] = REC709
    with suppress(KeyError, OSError, TypeError, ImageCms.PyCMSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(picture.info["icc_profile"])).profile
        colorants = (profile.red_colorant, profile.green_colorant, profile.blue_colorant)
        primaries = (*(value for colorant in colorants for value in colorant[1][:2]), *_D50)  # type: ignore[index]
    return to_rec709(torch.eye(3), primaries)
