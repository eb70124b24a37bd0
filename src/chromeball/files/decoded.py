"""What every reader returns: a file's pixels, upright, with what the file says about them."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from chromeball.files.exif import Tags
from chromeball.files.gain_maps import GainMap
from chromeball.files.pictures import to_eight_bits, to_image
from chromeball.light import colour
from chromeball.light.exposure import percentile
from chromeball.light.fields import strips

GAIN_MAP_SIDE = 1000
"""The least longer side at which a gain map is applied. Averaged sooner, a small lamp would lose its gain."""

_EQUIRECTANGULAR = re.compile(r"ProjectionType\W{1,4}equirectangular", re.IGNORECASE)
_PRIMARIES = {9: colour.REC2020, 12: colour.DISPLAY_P3}
_HDR_CURVES = {16: colour.pq_to_linear, 18: colour.hlg_to_linear}
_LINEAR_CURVE = 8


class Projection(Enum):
    LAT_LONG = auto()
    CUBE = auto()

    @classmethod
    def in_xmp(cls, xmp: object) -> "Projection | None":
        """As 360-degree cameras and stitchers mark their pictures."""
        text = xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)
        return cls.LAT_LONG if _EQUIRECTANGULAR.search(text) else None


class Coding(NamedTuple):
    """How levels stand for light, by the code points of ITU-T H.273 (CICP). The default is sRGB."""

    gamut: int = 1
    curve: int = 13

    @classmethod
    def in_profile(cls, profile: bytes | None) -> "Coding | None":
        """An ICC profile cannot hold an HDR curve, so it names one in a tag."""
        found = re.search(rb"cicp\0\0\0\0(.)(.)", profile or b"", re.DOTALL)
        return found and cls(found[1][0], found[2][0])

    @property
    def primaries(self) -> tuple[float, ...]:
        return _PRIMARIES.get(self.gamut, colour.REC709)

    @property
    def is_hdr(self) -> bool:
        return self.curve in _HDR_CURVES

    @property
    def is_linear(self) -> bool:
        return self.curve == _LINEAR_CURVE

    def decode(self, signal: Tensor) -> Tensor:
        """`(..., 3)` values from 0 to 1, as linear Rec. 709. Curves for ordinary displays all count as sRGB's."""
        linear = signal if self.is_linear else _HDR_CURVES.get(self.curve, colour.srgb_to_linear)(signal)
        return colour.to_rec709(linear, self.primaries).clamp_(min=0)


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """A display picture has an `image`, a linear one has `linear`, and one in PQ or HLG has both."""

    size: tuple[int, int]
    """The file's width and height, upright. Its pixels may have been decoded smaller."""
    image: Image.Image | None = None
    """As `upright` gives it: 8 bits, in its own profile."""
    deep: np.ndarray | None = None
    """The same pixels as `(height, width, channels)` of uint16, if the file has more than 8 bits."""
    linear: Tensor | None = None
    """Rec. 709 light, `(height, width, 3)`, finite and not negative."""
    gain_map: GainMap | None = None
    is_raw: bool = False
    """Its light has no units, and the sensor clipped it at 1."""
    projection: Projection | None = None
    """As its metadata states it."""
    tags: Tags = field(default_factory=dict)

    @classmethod
    def of_light(cls, linear: Tensor, projection: Projection | None = None) -> "Picture":
        return cls((linear.shape[1], len(linear)), linear=linear, projection=projection)

    @classmethod
    def of_levels(cls, levels: np.ndarray, profile: bytes | None = None, coding: Coding | None = None) -> "Picture":
        """From upright `(height, width, channels)` of uint8 or uint16: grey or RGB, and perhaps a straight alpha."""
        size = levels.shape[1], len(levels)
        if coding := overriding_coding(profile, coding):
            return _recoded(levels, coding)
        shallow = to_eight_bits(levels)
        image = Image.fromarray(shallow[..., 0] if levels.shape[2] == 1 else shallow)
        image.info = {"icc_profile": profile} if profile else {}
        return cls(size, image, deep=levels if levels.dtype == np.uint16 else None)

    @property
    def decoded_size(self) -> tuple[int, int]:
        if self.linear is not None:
            return self.linear.shape[1], len(self.linear)
        assert self.image
        return self.image.size

    def light(self, longest: int | None = None) -> Tensor | None:
        """Its light with the highlights, perhaps reduced towards `longest`. None if it holds none."""
        if self.gain_map is None or self.image is None:
            return self.linear
        step = max(self.image.size) // max(longest, GAIN_MAP_SIDE) if longest else 1
        return self.gain_map.applied(self.image.reduce(step) if step > 1 else self.image)


def overriding_coding(profile: bytes | None, stated: Coding | None) -> Coding | None:
    """The coding to decode by, where neither the profile nor sRGB would do."""
    coding = stated if stated and stated.is_hdr else Coding.in_profile(profile) or stated
    if coding is None or coding.is_hdr:
        return coding
    return coding if not profile and (coding.primaries != colour.REC709 or coding.is_linear) else None


def _recoded(levels: np.ndarray, coding: Coding) -> Picture:
    """As sRGB. An HDR picture keeps its light beside that, and its highlights are rolled off for display."""
    height, width, channels = levels.shape
    rgb = [0, 1, 2] if channels >= 3 else [0, 0, 0]
    linear, white = torch.empty(height, width, 3), np.iinfo(levels.dtype).max
    for rows in strips((width, height)):
        linear[rows] = coding.decode(torch.from_numpy(levels[rows][..., rgb] / np.float32(white)))

    step = max(1, max(width, height) // 512)
    peak = float(percentile(linear[::step, ::step].amax(-1).flatten(), 99.9)) if coding.is_hdr else 1.0
    shown = torch.empty(height, width, 3, dtype=torch.uint8)
    for rows in strips((width, height)):
        shown[rows] = colour.to_bytes(colour.linear_to_srgb(colour.roll_off(linear[rows], peak)))
    image = to_image(shown)
    if channels in (2, 4):
        image.putalpha(Image.fromarray(to_eight_bits(levels[..., -1])))
    return Picture((width, height), image, linear=linear if coding.is_hdr else None)
