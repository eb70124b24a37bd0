"""The options of `dataset relight`, for the API and the command line alike. Imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from chromeball.checks import check_ranges, use_plain_numbers


@dataclass(frozen=True, kw_only=True)
class Pairing:
    """The options that shape the samples of `relight_dataset`."""

    size: int = 512
    """The side of each sample in pixels. A sample is the central square of its picture."""
    repeats: int = 1
    """The number of samples from each picture. Each has its own degraded picture, and its own split of the light."""
    shadows: Path | None = None
    """A folder of pictures of shadows, white where lit. By default, they are generated."""
    ball_share: float | None = None
    """The share of photos whose map comes from a chrome ball, and not from normals.
    By default it is 0.3, or 0 for photos that have both a normal and an albedo pass.
    """

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        check_ranges(self, {"size": (16, 2048), "repeats": (1, 1000)})
        check_ranges(self, {"ball_share": (0.0, 1.0)}, optional=True)
