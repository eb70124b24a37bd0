"""Which photos a command line means, and where each one's output goes."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from chromeball.errors import require
from chromeball.files.hdr import HDR_SUFFIXES
from chromeball.files.pictures import PICTURE_SUFFIXES, read_note
from chromeball.files.sealed import is_sealed
from chromeball.probe import read_record


class Job(NamedTuple):
    photo: Path
    output: Path
    within: Path = Path()
    """The photo's subfolder, for other outputs to mirror."""
    named: bool = False
    """The user chose the output's name."""


def plan_jobs(sources: Sequence[Path], output: Path | None) -> list[Job]:
    """A job for each photo. A folder stands for the photos in and below it, and an output folder mirrors its tree."""
    single = names_a_probe(output)
    folders: dict[Path, tuple[Path, Path, Path]] = {}
    for source in sources:
        for photo in find_photos(source):
            within = photo.parent.relative_to(source) if source.is_dir() else Path()
            folders.setdefault(
                photo.parent.resolve() / photo.name, (photo, output / within if output else photo.parent, within)
            )
    if output is not None and single:
        require(len(folders) == 1, f"{output}: -o must be a folder for {len(folders)} photos")
        return [Job(photo, output, named=True) for photo, *_ in folders.values()]

    plain = Counter(_key(folder / f"{photo.stem}.exr") for photo, folder, _ in folders.values())
    plain.update(_key(folder / f"{photo.name}.exr") for photo, folder, _ in folders.values() if photo.suffix)
    plain.update(_key(photo) for photo, *_ in folders.values())
    jobs, owners = [], dict[str, Path]()
    for photo, folder, within in folders.values():
        short, long = folder / f"{photo.stem}.exr", folder / f"{photo.name}.exr"
        owner = _made_from(short)
        clash = plain[_key(short)] > 1 or owner is not None or _made_from(long) == photo.name
        jobs.append(Job(photo, long if clash and owner != photo.name else short, within))
        first = owners.setdefault(_key(jobs[-1].output), photo)
        require(
            first == photo, f"{first} and {photo} would both be written to {jobs[-1].output}; give their parent folder"
        )
    return jobs


def find_photos(source: Path) -> list[Path]:
    """A file, or the photos in and below a folder, without hidden files or chromeball's own."""
    photos = list(_photos_under(source)) if source.is_dir() else [source]
    require(photos, f"{source}: holds no photos")
    return photos


def names_a_probe(output: Path | None) -> bool:
    """Whether `-o` means a file, and not a folder."""
    if output is None or output.is_dir():
        return False
    require(output.suffix.lower() not in (*PICTURE_SUFFIXES, ".json"), f"{output}: a probe is saved as .exr or .hdr")
    return output.suffix.lower() in HDR_SUFFIXES


def is_output(path: Path) -> bool:
    """Whether chromeball wrote this file: a probe, ball, preview, export or composite."""
    note = read_note(path) if path.suffix.lower() == ".png" else None
    return bool(note and not note.get("photo")) or read_record(path) is not None or is_sealed(path)


def _photos_under(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in PICTURE_SUFFIXES + HDR_SUFFIXES and not is_output(path):
                yield path


def _made_from(path: Path) -> str | None:
    record = read_record(path) if path.exists() else None
    return record.source if record else None


def _key(path: Path) -> str:
    """Names that differ only in case are one file on Windows and macOS."""
    return os.path.abspath(path).casefold()  # noqa: PTH100
