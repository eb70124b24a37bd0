"""The protocol for mapping a worker over a lazy stream of items, wherever it runs."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol, TypeVar

from chromeball.errors import ChromeballError

T = TypeVar("T")
Outcomes = Generator[tuple[Any, Any], None, None]
"""Each item with its result, or with the `ChromeballError` that says why it has none. In any order."""
Worker = Callable[[Iterable[Any]], Iterator[tuple[Any, Any]]]
"""It yields the error of a bad item and goes on. What it raises ends the job."""


class WorkersDied(ChromeballError):
    """The result of an item that kills whichever worker takes it. The message does not name the item."""


class Executor(Protocol):
    def __call__(self, start: Callable[[], Worker], items: Iterable[Any], chunk: int = 1) -> Outcomes:
        """The outcome of every item. Choose this shard's items first, with `ParallelOptions.holds`.

        `start` is called once in each process, where the default GPU is that process's own, and gives the worker. On a
        cluster, it and the items are pickled, a worker gets `chunk` items at a time, and a killed worker's are redone.
        """


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    stream = iter(items)
    return iter(lambda: list(islice(stream, size)), [])
