"""How much the service takes on. It loads no heavy library."""

import math
from dataclasses import dataclass

from chromeball.errors import require

LESS_MEMORY = "send a smaller file, or ask for less"
"""What a client can do when its request runs out of memory."""


@dataclass(frozen=True)
class Limits:
    max_upload_mb: float = 256
    """Of one request, with all its files."""
    max_queue: int = 32
    """Requests that are uploading, waiting, running or being answered."""
    idle_seconds: float = 60
    """An upload that sends nothing for this long gives up its place."""

    def __post_init__(self) -> None:
        require(0 < self.max_upload_mb < math.inf, f"--max-upload-mb must be above 0, not {self.max_upload_mb}")
        require(self.max_queue >= 1, f"--max-queue must be at least 1, not {self.max_queue}")
