"""A photo's EXIF tags by name, and the field of view that they give."""

import math
import re
import struct
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

Tags = Mapping[str, Any]
"""By their names in the EXIF standard. They may hold a location, so they are never logged or stored."""

_UNREADABLE = (OSError, SyntaxError, ValueError, TypeError, LookupError, EOFError, struct.error, Warning)
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_FOCAL_PLANE_UNITS_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_LARGE_SENSORS_MM = (13.2, 17.3, 22.3, 23.5, 28.3, 36.0, 44.0, 53.5)
_EOS_SENSORS_MM = {r"EOS[- ](1Ds|1D ?[XC]|[56]D|R[1356]?\b|R[56]m|R[8Pa]\b)": 36.0, r"EOS-1D": 28.3, r"EOS": 22.3}
"""The longer side of a Canon's sensor, by the first pattern that its model's name fits."""


def read_tags(load: Callable[[], Image.Exif]) -> Tags:
    """Those of the EXIF that `load` gives. A photo is of use without them, so damage here is no error."""
    tags: dict[str, Any] = {}
    try:
        exif = load()
        tags |= _named(exif, ExifTags.TAGS)
        tags |= _named(exif.get_ifd(ExifTags.IFD.Exif), ExifTags.TAGS)
        tags |= _named(exif.get_ifd(ExifTags.IFD.GPSInfo), ExifTags.GPSTAGS)
    except _UNREADABLE:
        pass
    return tags


def tags_in_bytes(content: bytes | None) -> Tags:
    exif = Image.Exif()
    return read_tags(lambda: exif.load(content or b"") or exif)  # type: ignore[func-returns-value]


def tags_in_tiff(path: Path) -> Tags:
    """Most kinds of RAW are TIFF inside too. The others give none."""
    exif = Image.Exif()
    with path.open("rb") as file:
        if file.peek(4).startswith(b"MM\0+"):  # Pillow misreads a big-endian BigTIFF
            return {}
        return read_tags(lambda: exif.load_from_fp(file) or exif)  # type: ignore[func-returns-value]


def number(tags: Tags, name: str) -> float | None:
    """A tag's value, if that is one finite number. Cameras write 0/0 for what they do not know."""
    value = tags.get(name)
    return float(value) if isinstance(value, Real) and math.isfinite(value) else None


def text(tags: Tags, name: str) -> str:
    value = tags.get(name)
    return value.strip("\0 ") if isinstance(value, str) else ""


def field_of_view(tags: Tags, size: tuple[int, int], scene: tuple[int, int]) -> float | None:
    """Degrees across the longer side of the `scene`, which is all of a file of `size` pixels but for a border."""
    if equivalent_mm := _positive(tags, "FocalLengthIn35mmFilm"):
        focal_mm = equivalent_mm * _omitted_zoom(tags, equivalent_mm)
        side_mm = _FULL_FRAME_DIAGONAL_MM * max(scene) / math.hypot(*scene)
    else:
        focal_mm, side_mm = _positive(tags, "FocalLength"), _sensor_side_mm(tags, size, scene)
    if not (focal_mm and side_mm):
        return None
    degrees = math.degrees(2 * math.atan(side_mm / 2 / focal_mm))
    return degrees if 0.1 < degrees < 170 else None


def compass_heading(tags: Tags) -> float | None:
    """Degrees clockwise from north at which the camera looked."""
    heading = number(tags, "GPSImgDirection")
    return heading if heading is not None and 0 <= heading <= 360 else None


def exposure_stops(tags: Tags) -> float | None:
    """How much the shutter, aperture and sensitivity brighten a scene, from no particular zero."""
    seconds, f_number, iso = (_positive(tags, name) for name in ("ExposureTime", "FNumber", "ISOSpeedRatings"))
    return math.log2(seconds * (iso or 100) / (f_number or 1) ** 2) if seconds else None


def _omitted_zoom(tags: Tags, equivalent_mm: float) -> float:
    """The digital zoom, where the 35 mm focal length leaves it out. Makers differ, and no tag says which way."""
    zoom, maker = max(_positive(tags, "DigitalZoomRatio"), 1.0), text(tags, "Make").lower()
    if zoom >= 100 or maker.startswith(("apple", "xiaomi")):  # some phones write a percentage
        return 1.0
    if maker.startswith("google"):
        return zoom
    # If the zoom were included, this would be the lens itself. Only a phone's shortest lenses are under 20 mm.
    unzoomed_mm = equivalent_mm / zoom
    impossible = unzoomed_mm < (20 if 3.5 < _positive(tags, "FocalLength") < 10 else 12)
    return zoom if impossible else 1.0


def _sensor_side_mm(tags: Tags, size: tuple[int, int], scene: tuple[int, int]) -> float:
    """How much of the sensor the scene's longer side covers, by the focal-plane tags; 0 if that is unknown.

    They count the pixels of the camera's own file. An editor that resizes it often updates the recorded size and
    leaves them stale, which makes the sensor seem small.
    """
    recorded = sorted(_positive(tags, name) for name in ("ExifImageWidth", "ExifImageHeight"))
    is_original_size = all(recorded) and recorded != sorted(size)
    shorter, longer = recorded if is_original_size else sorted(size)
    unit_mm = _FOCAL_PLANE_UNITS_MM.get(int(_positive(tags, "FocalPlaneResolutionUnit") or 2), 0)
    side_mm = longer * unit_mm / (_positive(tags, "FocalPlaneXResolution") or math.inf)

    model = text(tags, "Model")
    eos_mm = next((width for pattern, width in _EOS_SENSORS_MM.items() if re.search(pattern, model)), 0.0)
    if eos_mm:
        side_mm = side_mm if _is_near(side_mm, *_EOS_SENSORS_MM.values()) else eos_mm
    elif not _is_near(side_mm, *_LARGE_SENSORS_MM):
        may_be_stale = bool(text(tags, "Software")) and not is_original_size
        side_mm = 0.0 if may_be_stale or not 3 < side_mm < 60 else side_mm
    if not is_original_size:
        return side_mm
    return side_mm * min(1.0, (max(scene) / min(scene)) / (longer / shorter))  # a squarer crop keeps the shorter side


def _is_near(value: float, *others: float) -> bool:
    return any(math.isclose(value, other, rel_tol=0.04) for other in others)


def _positive(tags: Tags, name: str) -> float:
    return max(number(tags, name) or 0.0, 0.0)


def _named(values: Mapping[int, Any], names: Mapping[int, str]) -> dict[str, Any]:
    return {names[key]: values[key] for key in list(values) if key in names}
