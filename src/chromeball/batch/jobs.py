"""Which photos a command line means, and where each one's output goes."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from chromeball.errors import cause, require
from chromeball.files.hashes import digest
from chromeball.files.hdr import HDR_SUFFIXES
from chromeball.files.marks import is_output
from chromeball.files.photos import PHOTO_SUFFIXES
from chromeball.files.pictures import PICTURE_SUFFIXES
from chromeball.probe.probe import read_record
from chromeball.progress import log


class Place(NamedTuple):
    """What the photos of one folder share. A million jobs have no room for paths of their own."""

    folder: Path
    target: Path
    within: Path = Path()
    """The subfolder, for other outputs to mirror."""
    root: Path | None = None
    """The top of the outputs' tree, if it has a table."""
    walked: bool = False
    """Its photos were found, and not asked for by name."""

    @property
    def stamp(self) -> str:
        """Tells this folder from others, without showing its path to whoever gets the table."""
        return digest(str(_real(self.folder)))[:16]


class Job(NamedTuple):
    place: Place
    name: str
    output_name: str = ""
    named: bool = False
    """The user chose the output's name."""

    @property
    def photo(self) -> Path:
        return self.place.folder / self.name

    @property
    def output(self) -> Path:
        return self.place.target / self.output_name

    @property
    def key(self) -> str:
        """The photo's path within the tree, as text."""
        return os.fsencode((self.place.within / self.name).as_posix()).decode(errors="backslashreplace")


class Listing:
    """The files that sources stand for, found without opening them.

    A folder stands for the photos in and below it, and an output folder mirrors its tree.
    """

    def __init__(self, sources: Sequence[Path], output: Path | None, tabled: bool = False) -> None:
        """`tabled` gives an output folder a table even for one photo."""
        require(sources, "give a photo or a folder")
        self.named = output if names_a_probe(output) else None
        self.targets: defaultdict[str, dict[str, Place]] = defaultdict(dict)
        self.linear: set[str] = set()
        self.roots: dict[Path | None, None] = {}
        whole, loose = set[Path](), set[tuple[Path, str]]()
        tabled = not self.named and (tabled or len(sources) > 1)
        for source in sources:
            if not os.path.isdir(source):  # noqa: PTH112 (`Path.is_dir` raises for a name that is too long)
                folder = _real(source.parent)
                if folder not in whole and (folder, source.name) not in loose:
                    loose.add((folder, source.name))
                    place = Place(source.parent, output or source.parent, root=output if tabled else None)
                    self._add(place, source.name)
                continue
            some = False
            for parent, names in _walk(source):
                some = some or any(not is_output(parent / name) for name in names)
                if (folder := _real(parent)) not in whole:
                    whole.add(folder)
                    within, root = parent.relative_to(source), output or source
                    place = Place(parent, root / within, within, None if self.named else root, True)
                    for name in names:
                        if (folder, name) not in loose:
                            self._add(place, name)
            require(some, f"{source}: holds no photos")

    def jobs(self, wanted: Callable[[Job], bool] = bool) -> Iterator[Job]:
        """`wanted` sees each job before its output is named, and a file that it turns down is not opened."""
        if self.named:
            every = (Job(place, name) for places in self.targets.values() for name, place in places.items())
            jobs = [job for job in every if _is_photo(job)]
            require(len(jobs) == 1, f"{self.named}: -o must be a folder for {len(jobs)} photos")
            job = Job(Place(jobs[0].place.folder, self.named.parent), jobs[0].name, self.named.name, True)
            yield from filter(wanted, [job])
            return
        for places in self.targets.values():
            names = sorted(places, key=str.casefold)
            for job in (Job(place, name) for name, place in places.items()):
                if wanted(job) and _is_photo(job):
                    yield job._replace(output_name=self._output_name(job, places, names))

    def _add(self, place: Place, name: str) -> None:
        places = self.targets[os.path.abspath(place.target)]  # noqa: PTH100
        if name in places and _is_photo(first := Job(places[name], name)):
            require(
                not _is_photo(Job(place, name)),
                f"{self.named}: -o must be a folder for several photos"
                if self.named
                else f"{first.photo} and {place.folder / name} would both be written to one file in {place.target}; "
                "give their parent folder",
            )
            return
        places[name], self.roots[place.root] = place, None
        if name.casefold().endswith(".exr"):
            self.linear.add(_key(place.folder / name))

    def _output_name(self, job: Job, places: dict[str, Place], names: list[str]) -> str:
        """`STEM.exr`, unless another photo has a claim on that."""
        short, long = (job.place.target / f"{part}.exr" for part in (job.photo.stem, job.name))
        if owner := _made_from(short):
            return short.name if owner == job.name else long.name
        stem = job.photo.stem.casefold()
        ends = (stem, f"{stem}\0", f"{stem}.", f"{stem}/")  # around the stem itself, and the stem with any suffix
        bare, bare_end, dotted, dotted_end = (bisect_left(names, end, key=str.casefold) for end in ends)
        alike = [name for name in names[dotted:dotted_end] if Path(name).stem.casefold() == stem]
        rivals = (name for name in names[bare:bare_end] + alike if name != job.name)
        clash = any(_is_photo(Job(places[name], name)) for name in rivals)
        clash = clash or (_key(short) in self.linear and not is_output(short)) or _made_from(long) == job.name
        return long.name if clash else short.name


def find_photos(source: Path) -> list[Path]:
    """A file, or the photos in and below a folder, without hidden files or chromeball's own."""
    if not source.is_dir():
        return [source]
    photos = [parent / name for parent, names in _walk(source) for name in names if not is_output(parent / name)]
    require(photos, f"{source}: holds no photos")
    return photos


def names_a_probe(output: Path | None) -> bool:
    """Whether `-o` means a file, and not a folder."""
    if output is None or output.is_dir():
        return False
    require(output.suffix.lower() not in (*PICTURE_SUFFIXES, ".json"), f"{output}: a probe is saved as .exr or .hdr")
    return output.suffix.lower() in HDR_SUFFIXES


def _is_photo(job: Job) -> bool:
    return not (job.place.walked and is_output(job.photo))


def _walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Links to folders are not followed, so a loop of them does no harm."""

    def unread(error: OSError) -> None:
        log.warning("%s: left out, as it cannot be read: %s", error.filename, cause(error))

    for parent, children, names in os.walk(folder, onerror=unread):
        children[:] = sorted(name for name in children if not name.startswith("."))
        yield Path(parent), sorted(name for name in names if name[0] != "." and name.lower().endswith(PHOTO_SUFFIXES))


def _made_from(path: Path) -> str | None:
    record = read_record(path) if os.path.isfile(path) else None  # noqa: PTH113
    return record.source if record else None


def _real(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links."""
    return Path(os.path.realpath(path))


def _key(path: Path) -> str:
    """Names that differ only in case are one file on Windows and macOS."""
    return os.path.abspath(path).casefold()  # noqa: PTH100
