"""Which files of a source folder belong together."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from chromeball.errors import require
from chromeball.files.marks import is_output
from chromeball.files.photos import PHOTO_SUFFIXES
from chromeball.files.signatures import HDR_SUFFIXES
from chromeball.files.walk import PASS_ROLES, walk
from chromeball.progress import log


class Files(NamedTuple):
    picture: Path
    name: str
    """Its path within the source folder."""
    beside: Mapping[str, Path]
    """Its `light`, `mask`, `normals` and `albedo`, where it has them."""
    lightings: "tuple[Files, ...] | None"
    """In a subject's folder, all the pictures that have a light. A photo has None."""


def find_files(folder: Path) -> list[Files]:
    """Every picture in and below a folder. One folder that holds a `NAME.light.exr` or `.hdr` shows one subject."""
    require(folder.is_dir(), f"{folder}: not a folder; give the folder that holds the photos or the subjects")
    sources: list[Files] = []
    for parent, names in walk(folder, PHOTO_SUFFIXES, with_passes=True):
        paths = [(parent / name).absolute() for name in names]
        sources += _in_folder(paths, PurePosixPath(*parent.relative_to(folder).parts))
    require(sources, f"{folder}: holds no photos")
    return sources


def _in_folder(paths: list[Path], within: PurePosixPath) -> Iterator[Files]:
    pictures, beside = [], dict[str, dict[str, Path]]()
    for path in paths:
        name, _, role = path.stem.rpartition(".")
        role, suffix = role.lower(), path.suffix.lower()
        if not name or role not in PASS_ROLES or (role == "light" and suffix not in HDR_SUFFIXES):
            pictures.append(path)
            continue
        first = beside.setdefault(name, {}).setdefault(role, path)
        require(first == path, f"{first} and {path} are both the {role} of one picture; keep one of them")
    for name in sorted(beside.keys() - {path.stem for path in pictures}):
        for path in beside[name].values():
            log.warning("skipped %s: there is no picture named %s beside it", path, name)
    if not any("light" in files for files in beside.values()):
        photos = (path for path in pictures if not is_output(path))
        yield from (Files(path, str(within / path.name), beside.get(path.stem, {}), None) for path in photos)
        return
    shared = {path.stem: path for path in pictures if path.stem == "mask"}
    pictures = [path for path in pictures if path.stem != "mask"]
    every = [Files(path, str(within / path.name), shared | beside.get(path.stem, {}), ()) for path in pictures]
    lightings = tuple(files for files in every if "light" in files.beside)
    yield from (files._replace(lightings=lightings) for files in every)
