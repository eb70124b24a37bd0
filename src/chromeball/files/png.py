"""PNG, through libpng, at any depth and with its transparent key. Pillow has neither, nor the chunk for HDR curves."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np

from chromeball.files.decoded import Coding, Picture, Projection
from chromeball.files.exif import number, tags_in_bytes
from chromeball.files.pictures import damaged, decoding, turned
from chromeball.files.sources import check_size

_SIGNATURE_BYTES = 8
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
"""libpng gets only these, since it complains of harmless faults in the others."""
_MOST_INFLATED = 2**24
_EXIF_AS_TEXT = re.compile(rb"Raw profile type (exif|APP1)\0\0")


def read_png(path: Path) -> Picture:
    """Of an animation, its still picture."""
    with decoding(path):
        content = path.read_bytes()
        if content[12:16] != b"IHDR":
            raise damaged(path, "it has no header")
        check_size(path, int.from_bytes(content[16:20]), int.from_bytes(content[20:24]))
        chunks = list(_chunks(content))
        plain = b"".join([content[:_SIGNATURE_BYTES], *(whole for kind, whole in chunks if kind in _PIXEL_CHUNKS)])
        levels = np.atleast_3d(imagecodecs.png_decode(plain))

    notes = [(kind, bytes(whole[8:-4])) for kind, whole in chunks if kind not in _PIXEL_CHUNKS]
    named = dict(notes)
    profile = _inflated(named.get(b"iCCP", b"").partition(b"\0")[2][1:])
    coding = Coding(*named[b"cICP"][:2]) if b"cICP" in named else None
    tags = tags_in_bytes(named.get(b"eXIf") or _exif_in_text(notes))
    xmp = b"".join(note for kind, note in notes if kind == b"iTXt" and note.startswith(b"XML:com.adobe.xmp"))

    picture = Picture.of_levels(turned(levels, int(number(tags, "Orientation") or 1)), profile, coding)
    return replace(picture, tags=tags, projection=Projection.in_xmp(xmp))


def _chunks(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each one's kind, and the whole of it with its length and checksum."""
    start, kind = _SIGNATURE_BYTES, b""
    while start + 12 <= len(content) and kind != b"IEND":
        end, kind = start + 12 + int.from_bytes(content[start : start + 4]), content[start + 4 : start + 8]
        if not kind.isalpha():
            return
        yield kind, memoryview(content)[start:end]
        start = end


def _exif_in_text(notes: list[tuple[bytes, bytes]]) -> bytes | None:
    """As ImageMagick and GIMP store it: a name and a length, then hexadecimal digits."""
    for kind, note in notes:
        if kind == b"zTXt" and (found := _EXIF_AS_TEXT.match(note)):
            with suppress(ValueError):
                return bytes.fromhex(b"".join(_inflated(note[found.end() :]).split()[2:]).decode())
    return None


def _inflated(packed: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(packed, _MOST_INFLATED)
    return b""
