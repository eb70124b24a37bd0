"""How a probe was made, and what was done to it since."""

from dataclasses import dataclass, field
from typing import Any

LINEAR_PHOTO = "linear_photo"
"""The setting that says that a probe is in the units of a linear file."""


@dataclass(frozen=True)
class Record:
    """How a probe was made, and what was done to it since. Someone else's panorama has a source and no method."""

    source: str | None = None
    """The input's file name, without its folder."""
    sha256: str | None = None
    """The digest of the input's content."""
    method: str | None = None
    """The method that estimated it, or `unwrap`."""
    seed: int | None = None
    """The seed that the method ran with."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The options that shaped the map."""
    confidence: float | None = None
    """The estimator's probability that the key light is within 30 degrees of the truth, if it gives one."""
    sources: tuple[dict[str, Any], ...] = ()
    """Further evidence, each with its `kind`: more photos or frames, or the sun from EXIF."""
    edits: tuple[dict[str, Any], ...] = ()
    """The options of each `edit` with their values, oldest first."""
