"""A probe on the disk: the names of its files, and how they are read and written."""

import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.hashes import array_crc32, content_hash
from chromeball.files.hdr import read_attribute, read_hdr, write_hdr
from chromeball.files.marks import BLANK_MARK, Role
from chromeball.files.openimageio import oiio_name
from chromeball.files.outputs import Destination, Recipe
from chromeball.files.panoramas import check_seam
from chromeball.files.signatures import HDR_SUFFIXES
from chromeball.light.camera import Camera
from chromeball.light.discs import add_light, remove_light
from chromeball.probe.header import ATTRIBUTE, Header, camera_crc32, read_header, sidecar_of
from chromeball.probe.record import Record
from chromeball.probe.track import Track, read_track, track_path
from chromeball.progress import log

_JOB_ATTRIBUTE = "chromeball_job"
_ORIGINAL = "original.exr"
"""An edited probe is saved with a ZIP archive, in which this is the probe that the edits were applied to."""
_RGBE_ROUNDING = 2**-6
"""The largest relative error of a texel in an `.hdr`."""


@dataclass(frozen=True, eq=False)
class StoredProbe:
    """What a probe's files hold."""

    radiance: np.ndarray
    header: Header
    """Its key and its checksums are true of `radiance`."""
    original: "StoredProbe | None" = None
    track: Track | None = None


def read_probe(path: Path) -> StoredProbe:
    """Someone else's panorama gets a level camera, and a record that only names it."""
    radiance = read_hdr(path).contiguous()
    height, width = radiance.shape[:2]
    require(
        width == 2 * height,
        f"{path}: {width}x{height} is not a 2:1 lat-long panorama; if it is a photo, use `chromeball estimate`",
    )
    header = read_header(path)
    if header is None:
        check_seam(path, radiance)
        header = Header(Camera(), Record(path.name, content_hash(path)))
    return _as_found(path, radiance, header)


def write_probe(
    path: Path, probe: StoredProbe, recipe: Recipe, role: Role, *, force: bool, job: str | None, in_place: bool
) -> None:
    """By the rule for outputs. `Probe.save` explains the keywords."""
    files, archive = probe_files(path), _archive_path(path)
    if probe.original and archive not in files:
        files.append(archive)
    if probe.track:
        files.append(track_path(path))
    companions = [preview_path(path), archive, track_path(path)]
    destination = Destination(files, recipe, force, companions, role, in_place)
    attributes = destination.exr_attributes | ({_JOB_ATTRIBUTE: job} if job else {})
    with destination.writing() as staged:
        _write_map(staged[path], path.suffix, probe, attributes)
        if probe.track:
            probe.track.write(staged[track_path(path)], probe.header.record)
        if probe.original:
            _append_original(staged[archive], probe.original)
        if sidecar := sidecar_of(path):
            rounded = read_hdr(staged[path]).numpy()
            header = replace(probe.header, pixels_crc32=array_crc32(rounded))
            staged[sidecar].write_text(json.dumps({"seal": BLANK_MARK, **header.as_json()}, indent=2) + "\n")


def read_job(path: Path) -> str | None:
    """The `job` that a probe was saved with."""
    return read_attribute(path, _JOB_ATTRIBUTE)


def probe_files(path: Path) -> list[Path]:
    """All the files of a probe that is saved to `path`. Refuses a name that none can have."""
    require(path.suffix.lower() in HDR_SUFFIXES, f"{path}: a probe is saved as .exr or .hdr")
    oiio_name(path)
    return [path, sidecar] if (sidecar := sidecar_of(path)) else [path]


def preview_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}_preview.png")


def _as_found(path: Path, radiance: torch.Tensor, header: Header) -> StoredProbe:
    """Changed pixels lose their key. With those, or a changed camera, the probe is edited and is its own original."""
    pixels_crc32 = array_crc32(radiance.numpy())
    if header.map_sha256:
        has_same_pixels = header.map_sha256 == content_hash(path)
    else:
        has_same_pixels = header.pixels_crc32 in (None, pixels_crc32)
    if not has_same_pixels:
        log.info("%s: its pixels were changed after it was saved; using them, with the camera in its record", path)
    is_as_saved = has_same_pixels and header.camera_crc32 in (None, camera_crc32(header.camera))

    key = header.key if has_same_pixels else None
    if key and sidecar_of(path):
        radiance = add_light(remove_light(radiance, key, _RGBE_ROUNDING), key)
        pixels_crc32 = array_crc32(radiance.numpy())
    header = replace(
        header,
        key=key,
        edited=header.edited or not is_as_saved,
        pixels_crc32=pixels_crc32,
        camera_crc32=camera_crc32(header.camera),
    )
    original = _read_original(_archive_path(path)) if is_as_saved and header.record.edits else None
    return StoredProbe(radiance.numpy(), header, original, read_track(path, header.record))


def _write_map(path: Path, suffix: str, probe: StoredProbe, attributes: dict[str, str]) -> None:
    write_hdr(path, probe.radiance, suffix, {ATTRIBUTE: json.dumps(probe.header.as_json()), **attributes})


def _archive_path(path: Path) -> Path:
    """An `.exr` is read by its table of offsets, so it can end in the archive. Some readers of `.hdr` refuse that."""
    return path.with_name(f"{path.name}.zip") if sidecar_of(path) else path


def _append_original(archive_path: Path, original: StoredProbe) -> None:
    with TemporaryDirectory() as folder, zipfile.ZipFile(archive_path, "a") as archive:
        member = Path(folder, _ORIGINAL)
        _write_map(member, ".exr", original, {})
        archive.writestr(zipfile.ZipInfo(_ORIGINAL), member.read_bytes())  # with no date, so that it repeats


def _read_original(path: Path) -> StoredProbe | None:
    if not zipfile.is_zipfile(path):
        return None
    try:
        with TemporaryDirectory() as folder, zipfile.ZipFile(path) as archive:
            require(archive.getinfo(_ORIGINAL).compress_type == zipfile.ZIP_STORED, "it was packed again")
            return read_probe(Path(archive.extract(_ORIGINAL, folder)))
    except (ChromeballError, OSError, KeyError, zipfile.BadZipFile) as error:
        log.warning("%s: its edits cannot be undone, since the original in it is damaged (%s)", path, cause(error))
        return None
