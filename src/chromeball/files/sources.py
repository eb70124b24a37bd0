"""What every input file must pass before it is decoded."""

import hashlib
from pathlib import Path

from chromeball.errors import ChromeballError, cause, require

MAX_PIXELS = 300_000_000


def check_file(path: Path) -> None:
    try:
        require(path.exists(), f"{path}: no such file")
        require(path.is_file(), f"{path}: not a file")
        with path.open("rb") as file:
            require(file.read(1), f"{path}: the file is empty")
    except OSError as error:
        raise ChromeballError(f"{path}: cannot be read: {cause(error)}") from error


def check_size(name: object, width: int, height: int) -> None:
    require(width and height, f"{name}: the picture has no pixels")
    require(
        width * height <= MAX_PIXELS,
        f"{name}: {width}x{height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels; scale it down first",
    )


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
