"""Outputs that users may go on to edit. Each holds, near its start, a digest of its content and of what it was made
from, so a later run replaces it only if it is ours, has the same source and is unchanged."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from chromeball.errors import require
from chromeball.files.atomic import replacing

BLANK_SEAL = "chromeball-seal:" + "0" * 32
"""Write this in a comment or a header; `sealing` fills it in."""
_SEAL = re.compile(rb"chromeball-seal:[0-9a-f]{32}")
_HEAD = 4096


def is_sealed(path: Path) -> bool:
    """Whether a file is an export or a composite of ours, edited or not."""
    with suppress(OSError), path.open("rb") as file:
        return bool(_SEAL.search(file.read(_HEAD)))
    return False


def check_sealed(path: Path, origin: Mapping[str, Any], force: bool) -> None:
    require(not path.is_dir(), f"{path}: is a folder")
    if force or not path.exists():
        return
    require(is_sealed(path), f"{path}: already exists and is not an export of ours; use -o, or --force to replace it")
    with path.open("rb") as file:
        found, seal = _seals(file, origin)
    require(
        found[0] == seal,
        f"{path}: was edited, or made from another source; use -o, or --force to replace it",
    )


@contextmanager
def sealing(path: Path, origin: Mapping[str, Any]) -> Iterator[Path]:
    """As `replacing`, for content that holds `BLANK_SEAL`."""
    with replacing(path) as partial:
        yield partial
        with partial.open("r+b") as file:
            found, seal = _seals(file, origin)
            file.seek(found.start())
            file.write(seal)


def _seals(file: BinaryIO, origin: Mapping[str, Any]) -> tuple[re.Match[bytes], bytes]:
    """The seal that a file holds, and the one that it should."""
    found = _SEAL.search(head := file.read(_HEAD))
    assert found
    digest = hashlib.sha256(json.dumps(origin).encode() + head[: found.start()] + head[found.end() :])
    for block in iter(lambda: file.read(2**20), b""):
        digest.update(block)
    return found, b"chromeball-seal:" + digest.hexdigest()[:32].encode()
