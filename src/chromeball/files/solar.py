"""Where the sun stood for a camera, by the place, time and compass heading in its EXIF.

Place and time go no further than this file. What leaves it is relative to the camera, and holds no time.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from numbers import Real

from chromeball.files.exif import Tags, compass_heading, text

_LOCAL_TIMES = {"DateTimeOriginal": "OffsetTimeOriginal", "DateTimeDigitized": "OffsetTimeDigitized"}


@dataclass(frozen=True, repr=False)
class SunPosition:
    """It says nothing of clouds or walls. It has no repr, since with a time it would give the place away."""

    elevation_degrees: float
    """Above the true horizon; negative at night."""
    azimuth_degrees: float | None = None
    """To the right of the camera's heading, from -180 to 180, if a heading was recorded."""
    magnetic: bool = False
    """Whether that heading may be from magnetic north."""


def sun_position(tags: Tags) -> SunPosition | None:
    """None unless the tags give both a place and a time with a known zone."""
    latitude = _coordinate(tags, "GPSLatitude", {"N": 1, "S": -1}, 90)
    longitude = _coordinate(tags, "GPSLongitude", {"E": 1, "W": -1}, 180)
    if latitude is None or longitude is None:
        return None
    has_fix = (latitude, longitude) != (0, 0) and text(tags, "GPSStatus") != "V"
    moment = _gps_time(tags) or _time_with_offset(tags)
    if not (has_fix and moment and 1980 < moment.year < 2200):  # a receiver with no fix counts from 1970 or 1980
        return None

    from astral import Observer, sun

    zenith, bearing = sun.zenith_and_azimuth(Observer(latitude, longitude), moment.astimezone(UTC))
    heading = compass_heading(tags)
    if heading is None:
        return SunPosition(90 - zenith)
    azimuth = (bearing - heading + 180) % 360 - 180
    return SunPosition(90 - zenith, azimuth, magnetic=text(tags, "GPSImgDirectionRef") != "T")


def _coordinate(tags: Tags, name: str, signs: dict[str, int], limit: float) -> float | None:
    degrees, sign = _sexagesimal(tags.get(name), limit), signs.get(text(tags, f"{name}Ref").upper())
    return None if degrees is None or sign is None else sign * degrees


def _sexagesimal(parts: object, limit: float) -> float | None:
    """Degrees or hours, from those with their minutes and seconds."""
    if not (isinstance(parts, tuple) and len(parts) == 3 and all(isinstance(part, Real) for part in parts)):
        return None
    whole, minutes, seconds = map(float, parts)
    value = whole + minutes / 60 + seconds / 3600
    return value if 0 <= value <= limit else None


def _gps_time(tags: Tags) -> datetime | None:
    hours = _sexagesimal(tags.get("GPSTimeStamp"), 24)
    if hours is None:
        return None
    # Older phones leave out the GPS date. The local one is a day off at most, which moves the sun by under 0.5 degrees.
    day = _parsed(text(tags, "GPSDateStamp")) or _parsed(text(tags, "DateTimeOriginal")[:10])
    return day and day.replace(tzinfo=UTC) + timedelta(hours=hours)


def _time_with_offset(tags: Tags) -> datetime | None:
    """`OffsetTime` belongs to the file's last change, which an editor may have made in another zone."""
    pairs = [(text(tags, time), text(tags, offset)) for time, offset in _LOCAL_TIMES.items()]
    if text(tags, "DateTime") in ("", taken := text(tags, "DateTimeOriginal")):
        pairs.append((taken, text(tags, "OffsetTime")))
    moments = (_parsed(time + offset) for time, offset in pairs if len(time) >= 19)
    return next((moment for moment in moments if moment and moment.tzinfo), None)


def _parsed(stamp: str) -> datetime | None:
    """EXIF writes ISO 8601, but with colons in the date."""
    try:
        moment = datetime.fromisoformat(re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", stamp))
    except ValueError:
        return None
    return moment if 1 < moment.year < 9999 else None
