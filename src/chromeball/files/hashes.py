"""Quick ways to tell that nothing has changed."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def digest(*causes: object) -> str:
    return hashlib.sha256(json.dumps(causes, sort_keys=True, default=str).encode()).hexdigest()[:32]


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
