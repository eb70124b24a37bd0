"""The mark by which chromeball knows a file as its own, tells whether it was edited, and what it was made from.

A mark is `chromeball-seal:CHECKSUM:RECIPE:ROLE`, in a comment or a header near the start of the file. The checksum
covers every other byte. A format with no room for a mark, such as CSV, has it in a hidden file beside it.
"""

import hashlib
import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from chromeball.files.hashes import content_hash
from chromeball.files.png_writing import PNG_SIGNATURE, png_chunk


class Role(StrEnum):
    RESULT = "r"
    PHOTO = "p"
    """Meant as an input, as the example is, so folder runs take it."""
    HANDMADE = "h"
    """It holds the user's own changes, so no estimate takes its place."""


@dataclass(frozen=True)
class Mark:
    role: Role = Role.RESULT
    recipe: str | None = None
    """A digest of what made the file. Format 1 has none, and no checksum."""
    checksum: str | None = None

    def __bytes__(self) -> bytes:
        return f"chromeball-seal:{self.checksum}:{self.recipe}:{self.role}".encode()


BLANK_MARK = bytes(Mark(Role.RESULT, "0" * 32, "0" * 32)).decode()
"""Writers put this in a comment or a header, and `fill_mark` fills it in."""
NOTE_KEY = "chromeball"
"""Of the PNG text that holds the recipe as JSON."""

_MARK = re.compile(rb"chromeball-seal:(?P<checksum>[0-9a-f]{32}):(?P<recipe>[0-9a-f]{32}):(?P<role>[rph])")
_FORMAT_1 = re.compile(rb"chromeball-seal:[0-9a-f]{32}|chromeball\0string\0|(tEXt|zTXt|iTXt)chromeball\0")
_FORMAT_1_PHOTO = b'chromeball\0{"photo"'
_NUMBERED = re.compile(r"\.old\d+[._]")
_HEAD_BYTES = 2**16
_PNG_HEADER_END = 33
_PNG_MARK_CHUNK = b"tEXtchromeball_seal\0"
_JPEG_COMMENT_BYTES = 65533


def read_mark(path: Path) -> Mark | None:
    """None for anyone else's file, and for one that cannot be read."""
    head = _head(path)
    if found := _MARK.search(head) or _MARK.search(_head(mark_file(path))):
        return Mark(Role(found["role"].decode()), found["recipe"].decode(), found["checksum"].decode())
    has_name = b"chromeball" in head  # a tenth of the pattern's time, for each of a million photos
    if (has_name and _FORMAT_1.search(head)) or _is_unmarked_format_1(path, head):
        return Mark(Role.PHOTO if _FORMAT_1_PHOTO in head else Role.RESULT)
    return None


def is_output(path: Path) -> bool:
    """Whether this is a result of chromeball's, edited or not, such as a probe, ball, preview, export or composite."""
    mark = read_mark(path)
    return mark is not None and (mark.role != Role.PHOTO or is_moved_aside(path))


def is_moved_aside(path: Path) -> bool:
    """Whether a file of ours has the name of an earlier result."""
    return bool(_NUMBERED.search(path.name))


def is_intact(path: Path, mark: Mark) -> bool:
    """Whether a file is byte for byte as it was written. Raises `OSError`."""
    with path.open("rb") as file:
        return _checksum(file)[0] == mark.checksum


def mark_file(path: Path) -> Path:
    """Where the mark is, if the file has no room for it."""
    return path.with_name(f".{path.name}.seal")


def add_note(path: Path, suffix: str, note: str) -> None:
    """Puts a blank mark and a line of ASCII into a PNG, JPEG or Radiance file. Other formats are left as they are."""
    suffix = suffix.lower()
    if suffix not in (".png", ".jpg", ".jpeg", ".hdr"):
        return
    content = path.read_bytes()
    blank, text = BLANK_MARK.encode(), note.encode()
    if suffix == ".png":
        start = _PNG_HEADER_END
        added = png_chunk(_PNG_MARK_CHUNK + blank) + png_chunk(f"tEXt{NOTE_KEY}\0".encode() + text)
    elif suffix == ".hdr":
        start = content.index(b"\n") + 1
        added = b"# " + blank + b"\n"  # with no note: some readers take only short lines
    else:
        start = 4 + int.from_bytes(content[4:6])  # after the JFIF header, and ahead of a profile of any length
        comment = (blank + b" " + text)[:_JPEG_COMMENT_BYTES]
        added = b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment
    with path.open("wb") as file:
        file.writelines([content[:start], added, memoryview(content)[start:]])


def fill_mark(path: Path, role: Role, recipe: str) -> bytes | None:
    """Writes the mark of a finished file over the one in it. If there is none, returns it for the `mark_file`."""
    with path.open("r+b") as file:
        checksum, found = _checksum(file)
        mark = bytes(Mark(role, recipe, checksum))
        if not found:
            return mark
        file.seek(found.start())
        file.write(mark)
        if found.string.startswith(PNG_SIGNATURE):
            file.write(zlib.crc32(_PNG_MARK_CHUNK + mark).to_bytes(4))
    return None


def _checksum(file: BinaryIO) -> tuple[str, re.Match[bytes] | None]:
    """Of all but the file's mark, and where that is."""
    head = file.read(_HEAD_BYTES)
    if found := _MARK.search(head):
        chunk_crc = 4 if head.startswith(PNG_SIGNATURE) else 0
        head = head[: found.start()] + head[found.end() + chunk_crc :]
    checksum = hashlib.sha256(head)
    while block := file.read(2**20):
        checksum.update(block)
    return checksum.hexdigest()[:32], found


def _head(path: Path) -> bytes:
    if os.path.isfile(path):  # noqa: PTH113 (it never raises; and opening a pipe would wait for ever)
        with suppress(OSError), path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    return b""


def _is_unmarked_format_1(path: Path, head: bytes) -> bool:
    """Format 1 vouched for an `.hdr` probe in a file beside it, and for an evaluation's scores in their sheet."""
    name = path.name.lower()
    if name.endswith(".hdr.json"):
        return b'"map_sha256"' in head
    if name.endswith(".hdr") and head:
        record = _head(path.with_name(f"{path.name}.json"))
        return bool(record) and content_hash(path).encode() in record
    if name in ("scores.json", "rows.csv"):
        return read_mark(path.with_name("sheet.png")) == Mark()
    return False
