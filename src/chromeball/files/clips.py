"""Videos and image sequences, one upright frame at a time."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from chromeball.errors import ChromeballError, require
from chromeball.files.decoded import Coding, Picture
from chromeball.files.hashes import content_hash, digest
from chromeball.files.photos import read_photo
from chromeball.files.sequences import is_pattern, numbered_files
from chromeball.files.signatures import CLIP_SUFFIXES
from chromeball.progress import log

SMALL_SIDE = 480
"""The longer side at which frames are tracked."""
SEQUENCE_FPS = 24.0

KeptFrame = Callable[[], Picture | Path]
"""Gives a frame as a source for `read_photo`. It holds on to no more than the frame's reduced pixels."""


@dataclass(frozen=True, eq=False)
class Frame:
    seconds: float
    """From the clip's first frame."""
    small: np.ndarray
    """`(height, width, 3)` of uint8, at most `SMALL_SIDE` long."""
    keep: Callable[[], KeptFrame]
    coding: Coding
    scale: float = 1.0
    """Decoded, `small` times this is in the clip's own units."""


class Clip(Protocol):
    path: Path
    fps: float
    """The usual rate. Each frame has a time of its own."""
    first_frame: int
    """The number of the frame at time 0."""
    frames: int | None
    size: tuple[int, int]
    """Upright, in square pixels. Like `fov_degrees`, it is known once a frame has been read."""
    fov_degrees: float | None

    def __iter__(self) -> Iterator[Frame]:
        """Leaves out damaged frames, with a warning."""


def is_clip(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).suffix.lower() in CLIP_SUFFIXES or is_pattern(Path(source))


def clip_hash(path: Path) -> str:
    """The `content_hash` of any file, or of all the frames of a sequence. Raises `OSError`."""
    if not is_pattern(path):
        return content_hash(path)
    return digest({number: content_hash(file) for number, file in numbered_files(path).items()})


class ImageSequence:
    def __init__(self, pattern: Path) -> None:
        self.path, self.files = pattern, numbered_files(pattern)
        self.fps, self.first_frame = SEQUENCE_FPS, min(self.files)
        self.frames: int | None = len(self.files)
        self.size = (0, 0)
        self.fov_degrees: float | None = None

    def __iter__(self) -> Iterator[Frame]:
        refused = []
        for number, file in self.files.items():
            try:
                yield self._frame(number, file)
            except ChromeballError as error:
                refused.append(str(error))
        if len(refused) == len(self.files):
            raise ChromeballError(refused[0])
        if refused:
            log.warning("%s: left out %d of its frames, such as %s", self.path, len(refused), refused[0])

    def _frame(self, number: int, file: Path) -> Frame:
        photo = read_photo(file, SMALL_SIDE, trim=False)
        if not any(self.size):
            self.size, self.fov_degrees = photo.size or photo.image.size, photo.fov_degrees
        require(photo.size == self.size, f"{file}: has another size than the first frame")
        seconds = (number - self.first_frame) / self.fps
        return Frame(seconds, np.asarray(photo.image), lambda: partial(Path, file), Coding(), photo.scale)
