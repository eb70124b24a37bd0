"""Numbered pictures that are the frames of one clip, named by a pattern such as `shot.%04d.exr` or `shot.####.png`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from chromeball.errors import ChromeballError, cause, require

_PLACEHOLDER = re.compile(r"%(?:0\d)?d|#+")
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


def is_pattern(path: Path) -> bool:
    """A file that really has such a name is just that file."""
    return bool(_PLACEHOLDER.search(path.name)) and not os.path.lexists(path) and bool(numbered_files(path))


def numbered_files(pattern: Path) -> dict[int, Path]:
    """By frame number, in order. Padding does not matter, and numbers may be missing."""
    *_, placeholder = _PLACEHOLDER.finditer(pattern.name)
    before, after = pattern.name[: placeholder.start()], pattern.name[placeholder.end() :]
    fits = re.compile(rf"{re.escape(before)}([0-9]+){re.escape(after)}").fullmatch
    try:
        paths = sorted(pattern.parent.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ChromeballError(f"{pattern.parent}: the folder cannot be read: {cause(error)}") from error
    return dict(sorted((int(found[1]), path) for path in paths if (found := fits(path.name))))


def sequence_stem(pattern: Path) -> str:
    """Its name without the number, or else its folder's."""
    return _PLACEHOLDER.sub("", pattern.stem).strip("._- ") or pattern.resolve().parent.name or "sequence"


def patterns_of(frames: Sequence[Path]) -> list[Path]:
    """The sequences that these files belong to, each with all its frames."""
    patterns = dict[Path, None]()
    for frame in frames:
        require(_LAST_NUMBER.search(frame.stem), f"{frame}: has no frame number in its name, as --sequence needs")
        pattern = frame.with_name(_LAST_NUMBER.sub("#", frame.stem) + frame.suffix)
        require(os.path.lexists(frame), f"{frame}: no such file")
        patterns[pattern] = None
    return list(patterns)
