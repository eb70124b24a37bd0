"""The value that everything passes through: light from all directions, its camera, and how it was made."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.atomic import replacing, write_text
from chromeball.files.hdr import HDR_SUFFIXES, oiio_name, read_attribute, read_hdr, write_hdr
from chromeball.files.panoramas import check_seam
from chromeball.files.photos import Photo
from chromeball.files.sources import sha256
from chromeball.light.camera import Camera
from chromeball.progress import log

FORMAT_VERSION = 1
_ATTRIBUTE = "chromeball"
_JOB_ATTRIBUTE = "chromeball_job"


@dataclass(frozen=True)
class Record:
    """How a probe was made. Someone else's panorama has a source and no method."""

    source: str | None = None
    """The input's file name, without its folder."""
    sha256: str | None = None
    method: str | None = None
    seed: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    confidence: float | None = None
    """The estimator's probability that the key light is within 30 degrees of the truth, if it gives one."""

    @property
    def origin(self) -> dict[str, Any]:
        """What an earlier output must share with a new one to be replaced by it."""
        derived = {"derived": self.settings["derived"]} if "derived" in self.settings else {}
        return {"source": self.source or self.sha256, "method": self.method, **derived}


@dataclass(frozen=True, eq=False)
class Probe:
    radiance: np.ndarray = field(repr=False)
    """Linear Rec. 709 float32, `(height, 2 * height, 3)`, in the camera's frame (see `light.frame`)."""
    camera: Camera = field(default_factory=Camera)
    record: Record = field(default_factory=Record)
    balls: dict[str, Image.Image] = field(default_factory=dict, repr=False)
    """The painted balls behind it, by labels such as `ev-2.5`. They are not saved with it."""

    def __post_init__(self) -> None:
        radiance = np.require(self.radiance, np.float32, ["C", "W"])
        require(
            radiance.size and radiance.shape[1:] == (2 * len(radiance), 3),
            f"a probe's radiance must be (height, 2 x height, 3), not {radiance.shape}",
        )
        require(
            radiance.min() >= 0 and np.isfinite(radiance.max()), "a probe's radiance must be finite and not negative"
        )
        object.__setattr__(self, "radiance", radiance)

    @property
    def tensor(self) -> torch.Tensor:
        """`radiance`, sharing its memory."""
        return torch.from_numpy(self.radiance)

    def as_shown(self, photo: Photo) -> "Probe":
        """Exposed like its photo's 8-bit picture. The probe of a linear or gain-map photo has that file's units."""
        own = photo.scale != 1 and photo.sha256 == self.record.sha256
        return replace(self, radiance=self.radiance / photo.scale) if own else self

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Probe":
        """Reads a saved probe, or any 2:1 HDR panorama, which is taken as level."""
        path = Path(path)
        radiance = read_hdr(path)
        height, width = radiance.shape[:2]
        require(
            width == 2 * height,
            f"{path}: {width}x{height} is not a 2:1 lat-long panorama; if it is a photo, use `chromeball estimate`",
        )
        if (header := _read_header(path)) is None:
            check_seam(path, radiance)
        camera, record = header or (Camera(), Record(path.name, sha256(path)))
        return cls(radiance.numpy(), camera, record)

    def save(self, path: str | os.PathLike[str], force: bool = False, job: str | None = None) -> Path:
        """Writes `.exr`, or `.hdr` with its record in `NAME.hdr.json`.

        Without `force` it replaces only a probe from the same source name and method. An `.exr` keeps `job`,
        by which a batch knows its finished work.
        """
        path = Path(path)
        check_destination(path, self.record, force)
        if not force and (old := read_record(path)) and old.sha256 != self.record.sha256:
            log.warning("%s: replacing the probe of an earlier, different %s", path, old.source)
        header = {"format": FORMAT_VERSION, "camera": asdict(self.camera), **asdict(self.record)}
        attributes = {_ATTRIBUTE: json.dumps(header)} | ({_JOB_ATTRIBUTE: job} if job else {})
        with replacing(path) as partial:
            write_hdr(partial, self.radiance, path.suffix, attributes)
            if sidecar := _sidecar(path):
                write_text(sidecar, json.dumps({**header, "map_sha256": sha256(partial)}, indent=2) + "\n")
        return path


def read_record(path: Path) -> Record | None:
    """A saved probe's record, without decoding its map; None for any other file."""
    with suppress(ChromeballError):
        if path.suffix.lower() in HDR_SUFFIXES and (header := _read_header(path)):
            return header[1]
    return None


def read_job(path: Path) -> str | None:
    """The `job` that a probe was saved with."""
    return read_attribute(path, _JOB_ATTRIBUTE)


def check_destination(path: Path, record: Record, force: bool) -> None:
    """Refuses a path that a probe with this record cannot, or may not, be saved to."""
    require(path.suffix.lower() in HDR_SUFFIXES, f"{path}: a probe is saved as .exr or .hdr")
    oiio_name(path)
    require(not path.is_dir(), f"{path}: is a folder")
    if force:
        return
    if path.exists() and path.stat().st_size:
        old = read_record(path)
        whose = f"was made from {old.source or 'another photo'} by {old.method}" if old else "is not chromeball's"
        if old and old.origin.get("derived") != record.origin.get("derived"):
            whose += ", through other steps"
        require(
            old and old.origin == record.origin, f"{path}: already exists and {whose}; use -o, or --force to replace it"
        )
    elif (sidecar := _sidecar(path)) and sidecar.exists():
        require(b'"map_sha256"' in sidecar.read_bytes(), f"{sidecar}: already exists; use -o, or --force to replace it")


def _sidecar(path: Path) -> Path | None:
    return path.with_name(path.name + ".json") if path.suffix.lower() == ".hdr" else None


def _read_header(path: Path) -> tuple[Camera, Record] | None:
    try:
        if sidecar := _sidecar(path):
            header = json.loads(sidecar.read_bytes()) if sidecar.is_file() else {}
            if "map_sha256" not in header or header.pop("map_sha256") != sha256(path):  # it describes another map
                return None
        elif text := read_attribute(path, _ATTRIBUTE):
            header = json.loads(text)
        else:
            return None
        require(header.pop("format") <= FORMAT_VERSION, f"{path}: was saved by a newer chromeball; upgrade to open it")
        return Camera(**header.pop("camera")), Record(**header)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ChromeballError(f"{path}: its chromeball record is damaged ({cause(error)})") from error
