"""Which photos a command line means, and where each one's probe goes."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from chromeball.errors import ChromeballError, require, require_extra
from chromeball.files.clips import is_clip
from chromeball.files.hashes import digest
from chromeball.files.marks import is_output
from chromeball.files.photos import PHOTO_SUFFIXES
from chromeball.files.pictures import PICTURE_SUFFIXES
from chromeball.files.sequences import is_pattern, sequence_stem
from chromeball.files.signatures import CLIP_SUFFIXES, HDR_SUFFIXES
from chromeball.files.walk import find_all, walk
from chromeball.probe.header import read_record
from chromeball.probe.stored import preview_path
from chromeball.progress import log


@dataclass(frozen=True)
class Place:
    """What the photos of one folder share. A million jobs have no room for paths of their own."""

    folder: Path
    target: Path
    """The folder of their probes."""
    within: Path = Path()
    """The subfolder, for other outputs to mirror."""
    root: Path | None = None
    """The top of the outputs' tree, if it has a table."""
    walked: bool = False
    """Its photos were found, and not asked for by name."""

    @cached_property
    def folder_hash(self) -> str:
        """Tells this folder from others, without showing its path to whoever gets the table."""
        return digest(os.path.realpath(self.folder))[:16]


class PhotoJob(NamedTuple):
    place: Place
    name: str
    output_name: str = ""
    """Empty until `Listing.with_output` names it."""
    named: bool = False
    """The user chose the output's name."""

    @property
    def photo(self) -> Path:
        return self.place.folder / self.name

    @property
    def is_clip(self) -> bool:
        """Of a folder's files, the name alone tells."""
        return self.name.lower().endswith(CLIP_SUFFIXES) if self.place.walked else is_clip(self.photo)

    @property
    def output(self) -> Path:
        return self.place.target / self.output_name

    @property
    def key(self) -> str:
        """The photo's path within the tree, as text."""
        path = (self.place.within / self.name).as_posix()
        return os.fsencode(path).decode(errors="backslashreplace")


@dataclass
class _Target:
    """The files whose probes would go to one folder."""

    places: dict[str, Place] = field(default_factory=dict)

    @cached_property
    def rivals(self) -> dict[str, list[str]]:
        """Each stem, in lower case, that several have a claim on. `a.jpg` has one on `a` and on `a.jpg`."""
        stems = Counter(map(_stem_key, self.places))
        rivals = defaultdict(list)
        for name in self.places:
            if stems[_stem_key(name)] > 1:
                rivals[_stem_key(name)].append(name)
            if name.casefold() in stems:
                rivals[name.casefold()].append(name)
        return dict(rivals)


class Listing:
    """The files that sources stand for, found without opening them.

    A folder stands for the photos in and below it, and an output folder mirrors its tree.
    """

    def __init__(self, sources: Sequence[Path], output: Path | None, tabled: bool = False) -> None:
        """`tabled` gives an output folder a table even for one photo."""
        require(sources, "give a photo or a folder")
        self.named = output if names_a_probe(output) else None
        """The one probe that `-o` names."""
        self.roots: dict[Path | None, None] = {}
        """The folders that get a table, in order, and None if some photos get none."""
        self.unreadable: list[ChromeballError] = []
        """One for each folder that was left out."""
        self._targets = defaultdict[str, _Target](_Target)
        self._linear = set[str]()
        """Inputs that are EXRs, whose names no probe may take."""
        self._results = set[str]()
        self._whole_folders = set[str]()
        self._single_files = set[tuple[str, str]]()

        tabled = not self.named and (tabled or len(sources) > 1)
        for source in sources:
            if os.path.isdir(source):  # noqa: PTH112 (`Path.is_dir` raises for a name that is too long)
                self._add_folder(source, output or source)
            else:
                place = Place(source.parent, output or source.parent, root=output if tabled else None)
                self._add_file(place, source.name)

    def candidates(self) -> Iterator[PhotoJob]:
        """Every file that may be a photo. `is_photo` opens one to tell, and `with_output` names its probe."""
        every = (PhotoJob(place, name) for target in self._targets.values() for name, place in target.places.items())
        if not self.named:
            yield from every
            return
        photos = list(filter(self.is_photo, every))
        require(len(photos) == 1, f"{self.named}: -o must be a folder for {len(photos)} photos")
        yield PhotoJob(Place(photos[0].place.folder, self.named.parent), photos[0].name, self.named.name, named=True)

    def jobs(self) -> list[PhotoJob]:
        return [self.with_output(job) for job in self.candidates() if self.is_photo(job)]

    def is_photo(self, job: PhotoJob) -> bool:
        if not job.place.walked:
            return True
        return _file_key(job.photo) not in self._results and not is_output(job.photo)

    def note_result(self, root: Path, probe: str) -> None:
        """A probe that a table lists is no photo, nor is its preview, even if an editor has dropped their marks."""
        if self._linear and _file_key(root / probe) in self._linear:
            self._results |= {_file_key(root / probe), _file_key(preview_path(root / probe))}

    def with_output(self, job: PhotoJob) -> PhotoJob:
        """Its probe is `STEM.exr`, or `NAME.exr` if another photo has a claim on that."""
        if job.named:
            return job
        is_sequence = not job.place.walked and is_pattern(job.photo)
        short = job.place.target / f"{sequence_stem(job.photo) if is_sequence else job.photo.stem}.exr"
        long = job.place.target / f"{job.name}.exr"
        if owner := _made_from(short):
            taken = owner != job.name
        else:
            taken = self._has_rival(job) or self._is_input(short) or _made_from(long) == job.name
        return job._replace(output_name=long.name if taken else short.name)

    def _has_rival(self, job: PhotoJob) -> bool:
        """A photo keeps its stem against a clip, such as the other half of a Live Photo."""
        target = self._targets[_absolute(job.place.target)]
        others = (name for name in target.rivals.get(_stem_key(job.name), ()) if name != job.name)
        rivals = (PhotoJob(target.places[name], name) for name in others)
        return any(self.is_photo(rival) and (job.is_clip or not rival.is_clip) for rival in rivals)

    def _is_input(self, path: Path) -> bool:
        key = _file_key(path)
        return key in self._linear and key not in self._results and not is_output(path)

    def _add_file(self, place: Place, name: str) -> None:
        folder = os.path.realpath(place.folder)
        if folder not in self._whole_folders and (folder, name) not in self._single_files:
            self._single_files.add((folder, name))
            self._add(place, name)

    def _add_folder(self, source: Path, root: Path) -> None:
        has_photos = False
        for parent, names in walk(source, (*PHOTO_SUFFIXES, *CLIP_SUFFIXES), on_unreadable=self.unreadable.append):
            names = _without_unreadable_clips(parent, names)
            has_photos = has_photos or not all(is_output(parent / name) for name in names)
            folder = os.path.realpath(parent)
            if folder in self._whole_folders:
                continue
            self._whole_folders.add(folder)
            within = parent.relative_to(source)
            place = Place(parent, root / within, within, None if self.named else root, walked=True)
            for name in names:
                if (folder, name) not in self._single_files:
                    self._add(place, name)
        require(has_photos or self.unreadable, f"{source}: holds no photos")

    def _add(self, place: Place, name: str) -> None:
        places = self._targets[_absolute(place.target)].places
        if name in places and self.is_photo(first := PhotoJob(places[name], name)):
            second = PhotoJob(place, name)
            if self.is_photo(second):
                require(not self.named, f"{self.named}: -o must be a folder for several photos")
                raise ChromeballError(
                    f"{first.photo} and {second.photo} would both be written to one file in {place.target}; "
                    "give their parent folder"
                )
            return
        places[name] = place
        self.roots[place.root] = None
        if name.casefold().endswith(".exr"):
            self._linear.add(_file_key(place.folder / name))


def find_photos(source: Path) -> list[Path]:
    """A file, or the photos in and below a folder, without chromeball's own results."""
    if not source.is_dir():
        return [source]
    photos = [path for path in find_all(source, PHOTO_SUFFIXES) if not is_output(path)]
    require(photos, f"{source}: holds no photos")
    return photos


def names_a_probe(output: Path | None) -> bool:
    """Whether `-o` means a file, and not a folder."""
    if output is None or os.path.isdir(output):  # noqa: PTH112 (it never raises)
        return False
    require(output.suffix.lower() not in (*PICTURE_SUFFIXES, ".json"), f"{output}: a probe is saved as .exr or .hdr")
    return output.suffix.lower() in HDR_SUFFIXES


def _without_unreadable_clips(folder: Path, names: list[str]) -> list[str]:
    """A folder of photos needs no extra just because clips lie among them."""
    photos = [name for name in names if not name.lower().endswith(CLIP_SUFFIXES)]
    if len(photos) < len(names):
        try:
            require_extra(f"{folder}: its clips are left out, since reading them", "clips", "av", "cv2")
        except ChromeballError as error:
            log.warning("%s", error)
            return photos
    return names


def _made_from(path: Path) -> str | None:
    """The name of the photo whose probe this is."""
    record = read_record(path) if os.path.isfile(path) else None  # noqa: PTH113
    return record.source if record else None


def _stem_key(name: str) -> str:
    return Path(name).stem.casefold()


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (`Path.absolute` keeps `..`)


def _file_key(path: Path) -> str:
    """Names that differ only in case are one file on Windows and macOS."""
    return _absolute(path).casefold()
