"""Messages and progress bars. Both go to standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")

log = logging.getLogger("chromeball")

Watcher = Callable[[str, float], None]
"""Is told what the job is doing, and how many steps or bytes of that it has just finished. It may raise to stop it."""
watcher = ContextVar[Watcher | None]("watcher", default=None)
"""A front end with no terminal sets it, to be told of progress in place of the bars."""


def quiet_decoders() -> None:
    """Stops picture libraries' remarks on odd metadata. It affects the whole process, so only our own call it."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """`items`, with a bar on a terminal once they have taken a second."""
    if tell := watcher.get():
        return _told(items, description, tell)
    return tqdm(items, description, total, leave=False, delay=1, disable=None)


def _told(items: Iterable[T], description: str, tell: Watcher) -> Iterator[T]:
    tell(description, 0)
    for item in items:
        yield item
        tell(description, 1)


def track_long(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """As `track`. With no terminal, as under Slurm, it logs the time left once a minute."""
    start = latest = time.monotonic()
    # Results come in bursts, so only their mean rate says how long is left.
    bar = tqdm(items, description, total, leave=False, disable=total < 2 or None, smoothing=0)
    for done, item in enumerate(bar, 1):
        yield item
        if (now := time.monotonic()) - latest >= 60 and done < total and not sys.stderr.isatty():
            latest, left = now, tqdm.format_interval((now - start) * (total - done) / done)
            log.info("%s of %s %s; %s left", f"{done:,}", f"{total:,}", description, left)


def show(result: object) -> None:
    """Prints a line to standard output without breaking a bar."""
    with tqdm.external_write_mode():
        print(result, flush=True)


def complain(error: Exception) -> None:
    """Logs an error that the job goes on after, without breaking a bar."""
    with tqdm.external_write_mode():
        log.error("error: %s", error)
