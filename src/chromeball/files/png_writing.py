"""PNG files, packed by libdeflate. On photos that is faster and smaller than libpng's quickest setting."""

import struct
import zlib

import imagecodecs
import numpy as np

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {3: 2, 4: 6}
"""By the number of channels."""
_SUB_FILTER = 1
"""A row holds each byte less the same byte of the pixel to its left."""
_CHUNK_BYTES = 2**24


def png_bytes(levels: np.ndarray, profile: bytes | None = None) -> bytes:
    """The file for `(height, width, 3 or 4)` uint8 or uint16 levels. Without an ICC `profile`, they are sRGB."""
    height, width, channels = levels.shape
    header = struct.pack(">IIBB3x", width, height, 8 * levels.itemsize, _COLOUR_TYPES[channels])
    colours = b"iCCP" + b"ICC profile\0\0" + zlib.compress(profile) if profile else b"sRGB\0"
    packed = memoryview(imagecodecs.deflate_encode(_filtered(levels), level=1))
    pixels = [b"IDAT" + packed[start : start + _CHUNK_BYTES] for start in range(0, len(packed), _CHUNK_BYTES)]
    return b"".join([PNG_SIGNATURE, *map(png_chunk, [b"IHDR" + header, colours, *pixels, b"IEND"])])


def png_chunk(kind_and_content: bytes) -> bytes:
    """With its length in front and its checksum behind."""
    length = len(kind_and_content) - 4
    return b"".join([length.to_bytes(4), kind_and_content, zlib.crc32(kind_and_content).to_bytes(4)])


def _filtered(levels: np.ndarray) -> np.ndarray:
    """Each row as its filter's number and its big-endian bytes after that filter."""
    rows = np.ascontiguousarray(levels, levels.dtype.newbyteorder(">")).reshape(len(levels), -1).view(np.uint8)
    pixel_bytes = levels.shape[2] * levels.itemsize
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _SUB_FILTER
    filtered[:, 1 : 1 + pixel_bytes] = rows[:, :pixel_bytes]
    np.subtract(rows[:, pixel_bytes:], rows[:, :-pixel_bytes], out=filtered[:, 1 + pixel_bytes :])
    return filtered
