"""What every input file must pass before it is decoded."""

from contextlib import AbstractContextManager
from pathlib import Path

from chromeball.errors import ChromeballError, cause, explain_out_of_memory, require

MAX_PIXELS = 300_000_000
_TRUSTED_PIXELS, _PIXELS_A_BYTE = 64_000_000, 2000
"""A larger picture must have a file to match. A blank PNG holds 1,000 pixels in a byte, and a photo under 100."""
JPEG_BULK = 3.9
"""JPEG spends a bit on each block of 64 pixels at least. Its decoder fills in missing ones without an error."""


def check_file(path: Path) -> None:
    try:
        require(path.exists(), f"{path}: no such file")
        require(path.is_file(), f"{path}: not a file")
        with path.open("rb") as file:
            require(file.read(1), f"{path}: the file is empty")
    except OSError as error:
        raise ChromeballError(f"{path}: cannot be read: {cause(error)}") from error


def check_size(name: object, width: int, height: int, what: str = "it", bulk: float = 1, beside: int = 0) -> None:
    """Refuses too many pixels, and for a file, more than it could hold with the bytes of other files `beside` it.

    `bulk` is how many times the least room each pixel must take, for its channels or its format.
    """
    require(width and height, f"{name}: the picture has no pixels")
    require(
        width * height <= MAX_PIXELS,
        f"{name}: {what} is {width}x{height}, past the limit of {MAX_PIXELS // 10**6} megapixels; scale it down first",
    )
    if isinstance(name, Path) and width * height * bulk > _TRUSTED_PIXELS:
        require(
            width * height * bulk <= (length := name.stat().st_size + beside) * _PIXELS_A_BYTE,
            f"{name}: {what} declares {width}x{height} pixels in only {length:,} bytes; it is truncated or damaged",
        )


def explain_too_large(name: object) -> AbstractContextManager[None]:
    """Around the decoding of what may be too large."""
    return explain_out_of_memory("it is damaged, or needs scaling down", file=name)
