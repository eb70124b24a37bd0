"""Messages and progress bars. Both go to standard error."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")

log = logging.getLogger("chromeball")


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """`items`, with a bar on a terminal once they have taken a second."""
    return tqdm(items, description, total, leave=False, delay=1, disable=None)
