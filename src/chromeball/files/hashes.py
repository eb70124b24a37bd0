"""How to tell that nothing has changed: by whole contents, with the files' dates as a shortcut."""

import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import imagecodecs
import numpy as np
import platformdirs

from chromeball.errors import ChromeballError
from chromeball.files.atomic import write_text

T = TypeVar("T")

_SETTLED_SECONDS = 3
"""FAT keeps dates to two seconds, so a file younger than this may change again and keep its date."""
_LARGE_BYTES = 2**26
"""From this size on, a file's hash is kept in the user's cache."""
_MODEL_FILES = (".safetensors", ".bin", ".onnx", "config.json", "vocab.json", "merges.txt")


def digest(*causes: object) -> str:
    """Of JSON values."""
    return hashlib.sha256(json.dumps(causes, sort_keys=True, default=str).encode()).hexdigest()[:32]


def content_hash(path: Path) -> str:
    """The SHA-256 of a whole file. One that is large and unchanged is not read again. Raises `OSError`."""
    if (version := _version([path])) is None:
        return _read_hash(path)
    path = path.absolute()
    if path.stat().st_size < _LARGE_BYTES:
        return _remembered_hash(path, version)
    return cached_for([path], "content", lambda: _remembered_hash(path, version))


def cached_for(paths: Sequence[Path], purpose: str, compute: Callable[[], T]) -> T:
    """A JSON value that depends on these files alone. The user's cache keeps it until their sizes or dates change."""
    if (version := _version(paths)) is None:
        return compute()
    entry = platformdirs.user_cache_path("chromeball") / "hashes" / digest(purpose, [path.absolute() for path in paths])
    with suppress(OSError, ValueError):
        known_version, value = json.loads(entry.read_bytes())
        if known_version == version:
            return value
    value = compute()
    with suppress(ChromeballError):  # a cache that cannot be written only costs time
        write_text(entry, json.dumps([version, value]))
    return value


def weights_hash(path: Path) -> str:
    """The `content_hash` of a file, or of all weights and configs in and below a folder. Empty if it is unreadable."""
    try:
        if not path.is_dir():
            return content_hash(path)
        names = [file.relative_to(path) for file in path.rglob("*") if file.name.endswith(_MODEL_FILES)]
        visible = [name for name in names if not any(part.startswith(".") for part in name.parts)]
        return digest({name.as_posix(): content_hash(path / name) for name in visible if (path / name).is_file()})
    except OSError:
        return ""


def array_crc32(values: np.ndarray) -> int:
    """zlib's CRC-32 of an array's bytes, three times as fast."""
    return imagecodecs.zlibng_crc32(values.ravel().view(np.uint8))


def array_hash(values: np.ndarray) -> str:
    """Tells one result's pixels from another's. It is quick, and no defence against a forger."""
    return f"{values.dtype}{values.shape}:{array_crc32(values):08x}"


def stat_hash(paths: Iterable[Path]) -> str:
    """Changes with any write to these files, and with a copy. It opens none of them, and is empty if one is gone."""
    try:
        return digest([_size_and_dates(path.stat()) for path in paths])[:16]
    except OSError:
        return ""


def format_1_hash(path: Path) -> str:
    """What format 1 tables and datasets hold for a file: its size, and a checksum of its middle 4 KB."""
    with suppress(OSError):
        if path.is_file():
            size = path.stat().st_size
            with path.open("rb") as file:
                file.seek(size // 2)
                return f"{size}:{zlib.crc32(file.read(4096)):08x}"
    return ""


def _version(paths: Sequence[Path]) -> str | None:
    """Like `stat_hash`, but None while the files are too young for their dates to be trusted."""
    try:
        found = [path.stat() for path in paths]
    except OSError:
        return None
    if any(time.time() - max(each.st_mtime, each.st_ctime) < _SETTLED_SECONDS for each in found):
        return None
    return digest([(each.st_ino, _size_and_dates(each)) for each in found])


def _size_and_dates(found: os.stat_result) -> tuple[int, int, int]:
    """Programs can restore the first date. Outside Windows, they cannot restore the second."""
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _read_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(4096)
def _remembered_hash(path: Path, version: str) -> str:
    return _read_hash(path)
