"""What a probe's file says beside its pixels: JSON, in an attribute of an `.exr` or in a file beside an `.hdr`."""

import json
import reprlib
import zlib
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

from chromeball.checks import finite
from chromeball.errors import ChromeballError, cause, require
from chromeball.files.hdr import read_attribute
from chromeball.files.signatures import HDR_SUFFIXES
from chromeball.light.camera import Camera
from chromeball.light.lights import Light
from chromeball.probe.edits import Edits
from chromeball.probe.record import Record

FORMAT_VERSION = 2
ATTRIBUTE = "chromeball"

_FRAME = {
    "axes": "right-handed, in the camera's frame: +X right, +Y up, the camera looks along -Z",
    "map": "lat-long, top row up, u = 0.5 + atan2(x, -z) / (2 pi)",
    "directions": "towards the light",
}
_UNITS = {
    "colour": "linear Rec. 709 RGB",
    "radiance": "relative: the value of `white` is white in the photo. The key light is in the map",
    "irradiance": "radiance x steradians, on a surface that faces the light",
}
_RECORD_TYPES: dict[str, Any] = {
    "source": str | None,
    "sha256": str | None,
    "method": str | None,
    "seed": int | None,
    "settings": dict,
    "confidence": int | float | None,
    "sources": list,
    "edits": list,
}


@dataclass(frozen=True)
class Header:
    camera: Camera
    record: Record
    key: Light | None = None
    white: float | None = None
    edited: bool = False
    pixels_crc32: int | None = None
    """Of the pixels that `key` describes. Format 1 has none."""
    camera_crc32: int | None = None
    """Tells a camera that was corrected by hand."""
    map_sha256: str | None = None
    """What format 1 has instead beside an `.hdr`: a digest of that whole file."""

    def as_json(self) -> dict[str, Any]:
        values = asdict(self)
        record = values.pop("record")
        del values["map_sha256"]
        return {"format": FORMAT_VERSION, **record, **values, "frame": _FRAME, "units": _UNITS}


def camera_crc32(camera: Camera) -> int:
    return zlib.crc32(json.dumps(astuple(camera)).encode())


def sidecar_of(path: Path) -> Path | None:
    """The file that holds the header of an `.hdr`."""
    return path.with_name(path.name + ".json") if path.suffix.lower() == ".hdr" else None


def read_header(path: Path) -> Header | None:
    """None for someone else's picture."""
    sidecar = sidecar_of(path)
    damaged = f"{sidecar or path}: its chromeball record is damaged"
    try:
        values = _sidecar_values(sidecar) if sidecar else _attribute_values(path)
        if values is None:
            return None
        newer = values["format"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise ChromeballError(f"{damaged} ({cause(error)})") from error
    require(not newer, f"{path}: was saved by a newer chromeball; upgrade to open it")
    try:
        return _parsed(values)
    except (ChromeballError, KeyError, TypeError) as error:
        raise ChromeballError(f"{damaged} ({cause(error)})") from error


def read_record(path: Path) -> Record | None:
    """A saved probe's record, without decoding its map; None for any other file."""
    with suppress(ChromeballError):
        if path.suffix.lower() in HDR_SUFFIXES and (header := read_header(path)):
            return header.record
    return None


def _attribute_values(path: Path) -> Any:
    text = read_attribute(path, ATTRIBUTE)
    return json.loads(text) if text else None


def _sidecar_values(sidecar: Path) -> Any:
    """Other programs may keep files of the same name."""
    content = sidecar.read_bytes() if sidecar.is_file() else b"{}"
    values = json.loads(content)
    return values if isinstance(values, dict) and {"map_sha256", "pixels_crc32"} & values.keys() else None


def _parsed(values: dict[str, Any]) -> Header:
    key, white = values.get("key"), values.get("white")
    require(white is None or finite(white, "the white level") > 0, f"the white level must be above 0, not {white}")
    require(isinstance(values["camera"], dict), "it has no camera")
    return Header(
        camera=Camera(**values["camera"]),
        record=_record(values),
        key=None if key is None else Light(**key),
        white=white,
        edited=bool(values.get("edited")),
        pixels_crc32=values.get("pixels_crc32"),
        camera_crc32=values.get("camera_crc32"),
        map_sha256=values.get("map_sha256"),
    )


def _record(values: dict[str, Any]) -> Record:
    known = {name: values[name] for name in _RECORD_TYPES if name in values}
    for name, value in known.items():
        require(isinstance(value, _RECORD_TYPES[name]), f"its {name} cannot be {reprlib.repr(value)}")
    for name in ("sources", "edits"):
        known[name] = tuple(known.get(name, ()))
        require(all(isinstance(entry, dict) for entry in known[name]), f"its {name} must be JSON objects")
    record = Record(**known)
    for edit in record.edits:
        Edits.among(edit)
    confidence = record.confidence
    require(confidence is None or 0 <= confidence <= 1, f"its confidence must lie between 0 and 1, not {confidence}")
    require(isinstance(record.settings.get("derived", []), list), "its `derived` must be a list of steps")
    return record
