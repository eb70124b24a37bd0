"""The one walk through a folder of inputs."""

import os
import stat
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from chromeball.errors import ChromeballError, cause
from chromeball.files.marks import is_moved_aside, read_mark

PASS_ROLES = ("light", "mask", "normals", "albedo")
"""`NAME.ROLE.png` or `.exr` belongs to the picture `NAME` beside it."""


def _refuse(error: ChromeballError) -> None:
    raise error


def walk(
    folder: Path,
    suffixes: tuple[str, ...],
    *,
    with_passes: bool = False,
    on_unreadable: Callable[[ChromeballError], object] = _refuse,
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder in and below `folder`, with the sorted names in it that have one of these lower-case suffixes.

    It leaves out hidden files and folders, results that were moved aside, and passes that lie beside their picture.
    Links to folders are not followed, so a loop of them does no harm.
    """

    def unreadable(error: OSError) -> None:
        on_unreadable(ChromeballError(f"{error.filename}: the folder cannot be read: {cause(error)}"))

    for top, children, every in os.walk(folder, onerror=unreadable):
        parent = Path(top)
        children[:] = sorted(name for name in children if not _is_hidden_folder(parent / name))
        names = sorted(name for name in every if name[0] != "." and name.lower().endswith(suffixes))
        dotted = [name for name in names if name.count(".") > 1]
        unwanted = {name for name in dotted if is_moved_aside(parent / name) and read_mark(parent / name)}
        if not with_passes:
            unwanted |= _passes(dotted, names)
        yield parent, [name for name in names if name not in unwanted]


def find_all(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files of `walk`, a folder at a time."""
    return [parent / name for parent, names in walk(folder, suffixes) for name in names]


def comparable_name(name: str) -> str:
    """For matching a name that a file mentions to one on the disk, when the two may come from different systems.

    Windows ignores case, and macOS stores an accent apart from its letter.
    """
    return unicodedata.normalize("NFC", name).casefold()


def _passes(dotted: list[str], names: list[str]) -> set[str]:
    owners = {}
    for name in dotted:
        owner, role, _ = name.casefold().rsplit(".", 2)
        if role in PASS_ROLES:
            owners[name] = owner
    pictures = {name.casefold().rpartition(".")[0] for name in names} if owners else set()
    return {name for name, owner in owners.items() if owner in pictures}


def _is_hidden_folder(path: Path) -> bool:
    """By its name, or by the flag that Windows puts on a card's `System Volume Information` and macOS on `Library`."""
    if path.name.startswith("."):
        return True
    with suppress(OSError):
        found = path.lstat()
        on_windows = getattr(found, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN
        on_macos = getattr(found, "st_flags", 0) & stat.UF_HIDDEN
        return bool(on_windows or on_macos)
    return False
