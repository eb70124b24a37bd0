"""The one rule for every output. Without `force`:

- A file that is not ours, was edited since we wrote it, or is read-only is never touched.
- Our own result of another recipe, or one that we cannot prove unedited, first moves aside with its side files.
- The result of the same recipe is replaced.
"""

import json
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from PIL import Image

from chromeball.errors import ChromeballError, require
from chromeball.files.atomic import check_writable, explain_write_failure, flush_to_disk, is_read_only, partial_file
from chromeball.files.hashes import digest, weights_hash
from chromeball.files.marks import (
    BLANK_MARK,
    NOTE_KEY,
    Role,
    add_note,
    fill_mark,
    is_intact,
    mark_file,
    read_mark,
)
from chromeball.files.numbering import move_aside
from chromeball.progress import log

Recipe = Mapping[str, Any]
"""All that shaped a result, as JSON values: its inputs by name and content hash, and its settings."""


class Status(Enum):
    """What is at a path."""

    FREE = "is free"
    OURS = "is as chromeball wrote it"
    UNPROVEN = "was written by a chromeball that left no checksum"
    HANDMADE = "was changed and saved after chromeball made it"
    EDITED = "was edited after chromeball wrote it"
    FOREIGN = "already exists and is not chromeball's"
    READ_ONLY = "is read-only"


class FileKept(ChromeballError):
    """A result was not written, because a file that must be kept has its name."""


@dataclass(frozen=True)
class Destination:
    """Where one result goes: `check` it before long work, then write its files inside `writing`."""

    files: Sequence[Path]
    """The main file, then its side files."""
    recipe: Recipe
    force: bool = False
    companions: Sequence[Path] = ()
    """Side files that an earlier result of this name may have had, such as a preview. They go when it goes."""
    role: Role = Role.RESULT
    in_place: bool = False
    """The result was made from the file that it replaces and loses nothing of it, so only read-only stops it."""

    @property
    def exr_attributes(self) -> dict[str, str]:
        """What an EXR of this result needs in its header. That is sorted, so the capital keeps the mark in front."""
        return {"ChromeballSeal": BLANK_MARK, "chromeball_recipe": self._note}

    def check(self) -> None:
        """Refuses a result that cannot, or may not, be written. The recipe plays no part in that."""
        for path in self.files:
            check_writable(path)
            require(not path.is_dir(), f"{path}: is a folder")
            status = Status.FREE if self.force else status_of(path)
            if not self._may_go(status) and not (self.in_place and status != Status.READ_ONLY):
                raise FileKept(f"{path}: {status.value}, so it is kept; use -o, or --force to replace it")

    @contextmanager
    def writing(self) -> Iterator[dict[Path, Path]]:
        """Yields a hidden path for each file. They take their names once the block ends without error.

        PNG, JPEG and Radiance files are marked here. An EXR needs `exr_attributes`, and text `BLANK_MARK` in a
        comment; a file with neither gets a hidden file beside it.
        """
        self.check()
        with explain_write_failure(self.files[0]), ExitStack() as stack:
            staged = {path: stack.enter_context(partial_file(path)) for path in self.files}
            yield dict(staged)
            for path, partial in list(staged.items()):
                add_note(partial, path.suffix, self._note)
                if mark := fill_mark(partial, self.role, digest(self.recipe)):
                    staged[mark_file(path)] = stack.enter_context(partial_file(path))
                    staged[mark_file(path)].write_bytes(mark)
                flush_to_disk(partial)
            self.check()  # the block may have taken long
            self._clear()
            for path, partial in reversed(staged.items()):  # the main file last, so that it is never alone
                _allow_replacing(path)
                partial.replace(path)

    @property
    def _note(self) -> str:
        return json.dumps(self.recipe, default=str)

    def _may_go(self, status: Status) -> bool:
        if status == Status.HANDMADE:
            return self.role == Role.HANDMADE
        return status in (Status.FREE, Status.OURS, Status.UNPROVEN)

    def _is_earlier(self, path: Path) -> bool:
        """Whether a file of ours is there that this recipe did not make."""
        mark = read_mark(path)
        return mark is not None and mark.recipe != digest(self.recipe)

    def _clear(self) -> None:
        """Takes an earlier result out of the way."""
        leftovers, own = [], set(self.files)
        for path in self.companions:
            if path in own or not self._is_earlier(path):
                continue
            status = status_of(path)
            if self._may_go(status) or (status == Status.HANDMADE and (self.force or self.in_place)):
                leftovers.append(path)
            else:
                log.warning("%s: %s, so it is kept, but it belongs to an earlier %s", path, status.value, self.files[0])
        if self.force or self.in_place:
            for path in leftovers:
                path.unlink(missing_ok=True)
                mark_file(path).unlink(missing_ok=True)
        elif earlier := [*filter(self._is_earlier, self.files), *leftovers]:
            move_aside(earlier, self.files[0].stem)


def status_of(path: Path) -> Status:
    try:
        if not os.path.lexists(path):
            return Status.FREE
        found = path.stat()
        if is_read_only(path):
            return Status.READ_ONLY
        if stat.S_ISREG(found.st_mode) and not found.st_size:  # as `mktemp` makes
            return Status.FREE
        mark = read_mark(path)
        if mark is None:
            return Status.FOREIGN if os.path.lexists(path) else Status.FREE  # another run may have moved it
        if mark.checksum is None:
            return Status.UNPROVEN
        if not is_intact(path, mark):
            return Status.EDITED
        return Status.HANDMADE if mark.role == Role.HANDMADE else Status.OURS
    except OSError:
        return Status.FOREIGN if os.path.lexists(path) else Status.FREE


def names_a_folder(output: str | os.PathLike[str]) -> bool:
    """Whether an `output` means a folder for the result, and not its file."""
    is_there = os.path.isdir(output)  # noqa: PTH112 (it never raises; `check` explains a folder that is closed)
    return is_there or not Path(output).suffix or os.fspath(output).endswith(("/", os.sep))


def describe_input(source: object) -> object:
    """For a recipe: a file or a model's folder by its name and hash, never its path. Any other word stays as it is."""
    if source is None:
        return None
    if not isinstance(source, str | os.PathLike):
        return "in memory"
    if not os.path.exists(source):  # noqa: PTH110 (it never raises)
        return str(source)
    return {"name": Path(source).name, "sha256": weights_hash(Path(source))}


def save_png(path: Path, image: Image.Image, recipe: Recipe, force: bool = False, role: Role = Role.RESULT) -> None:
    """A result that is one picture."""
    with Destination([path], recipe, force, role=role).writing() as staged:
        encode_png(staged[path], image)


def encode_png(path: Path, image: Image.Image) -> None:
    """For a hidden path that `Destination.writing` gave."""
    image.save(path, "PNG", compress_level=1 if image.width * image.height > 4e6 else 3)


def read_recipe(path: Path) -> dict[str, Any] | None:
    """What made a PNG; None for anyone else's file."""
    if read_mark(path):
        with suppress(OSError, ValueError, KeyError, Image.DecompressionBombError), Image.open(path) as image:
            return json.loads(image.info[NOTE_KEY])
    return None


def _allow_replacing(path: Path) -> None:
    """Windows refuses to replace a read-only file, which only `force` gets this far with."""
    if os.name == "nt" and path.exists():
        path.chmod(stat.S_IREAD | stat.S_IWRITE)
