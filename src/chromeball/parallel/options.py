"""Where a long job runs, for the API and the command line alike. Imports nothing heavy."""

import hashlib
import os
import re
from dataclasses import dataclass

from chromeball.checks import use_plain_numbers
from chromeball.errors import require


@dataclass(frozen=True, kw_only=True)
class ParallelOptions:
    """Where a long job runs."""

    scheduler: str | None = None
    """Join the Dask cluster at this address. Its workers must see the same files at the same paths."""
    workers: int | None = None
    """Start this many worker processes on this machine, each with a GPU of its own if there are enough."""
    shard: str | None = None
    """Do only part I/N of the job, with I from 0 to N-1, as one task of a Slurm array."""

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        require(self.scheduler is None or self.workers is None, "give --scheduler or --workers, not both")
        require(
            self.workers is None or (isinstance(self.workers, int) and 1 <= self.workers <= 256),
            f"--workers must be a whole number from 1 to 256, not {self.workers!r}",
        )
        require(
            self.scheduler is None or re.fullmatch(r"((tcp|tls)://)?[^/\s]+:\d+", self.scheduler),
            f"--scheduler takes an address such as tcp://node1:8786, not {self.scheduler!r}",
        )
        require(
            self.shard is None or (re.fullmatch(r"\d+/\d+", str(self.shard)) and self.part[0] < self.part[1]),
            f"--shard takes I/N with I from 0 to N-1, such as 0/8, not {self.shard!r}",
        )

    @property
    def part(self) -> tuple[int, int]:
        index, count = (self.shard or "0/1").split("/")
        return int(index), int(count)

    @property
    def on_cluster(self) -> bool:
        return bool(self.scheduler or self.workers)

    def holds(self, key: int | str) -> bool:
        """Whether an item is this shard's. Numbers are dealt in turn; a name's shard depends on that name alone."""
        index, count = self.part
        number = key if isinstance(key, int) else int.from_bytes(hashlib.sha256(os.fsencode(key)).digest()[:8])
        return number % count == index
