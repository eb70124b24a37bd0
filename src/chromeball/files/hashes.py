"""How to tell that nothing has changed."""

import hashlib
import json
import os
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

_SETTLED_SECONDS = 3
"""FAT keeps dates to two seconds, so a file younger than this may change again and keep its date."""


def digest(*causes: object) -> str:
    return hashlib.sha256(json.dumps(causes, sort_keys=True, default=str).encode()).hexdigest()[:32]


def content_hash(path: Path) -> str:
    """The SHA-256 of a whole file. A process reads an unchanged file only once. Raises `OSError`."""
    found = path.stat()
    if time.time() - max(found.st_mtime, found.st_ctime) < _SETTLED_SECONDS:
        return _read_hash(path)
    return _remembered_hash(path.absolute(), (found.st_ino, *_dates(found)))


def tree_hash(path: Path) -> str:
    """The `content_hash` of a file, or of all that is in and below a folder. Empty for what cannot be read."""
    try:
        if not path.is_dir():
            return content_hash(path)
        names = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        shown = (name for name in names if not any(part.startswith(".") for part in name.parts))
        return digest({name.as_posix(): content_hash(path / name) for name in shown})
    except OSError:
        return ""


def array_hash(values: "np.ndarray") -> str:
    checksum = hashlib.sha256(f"{values.dtype}{values.shape}".encode())
    checksum.update(values.ravel().data)
    return checksum.hexdigest()[:32]


@lru_cache(4096)
def _remembered_hash(path: Path, version: tuple[int, ...]) -> str:
    return _read_hash(path)


def _read_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _dates(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def stamp(path: Path) -> str:
    """Tells files apart without reading them whole, and survives a copy."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek((size := path.stat().st_size) // 2)
                return f"{size}:{zlib.crc32(file.read(4096)):08x}"
    return ""


def untouched(paths: Iterable[Path]) -> str:
    """Changes with any write to these files, even one that restores their dates. Empty if one is gone."""
    try:
        return digest([(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(Path.stat, paths)])[:16]
    except OSError:
        return ""
