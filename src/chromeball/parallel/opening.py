"""Chooses where work runs: in this process, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from chromeball.errors import require_extra
from chromeball.parallel.executor import Executor, Outcomes, Worker
from chromeball.parallel.options import ParallelOptions


@contextmanager
def open_executor(parallel: ParallelOptions) -> Iterator[Executor]:
    """An executor that may be called several times, on one cluster."""
    if not parallel.on_cluster:
        yield _here
        return
    require_extra("running on --workers or a --scheduler", "cluster", "distributed")
    from chromeball.parallel.cluster import connected

    with connected(parallel) as executor:
        yield executor


def _here(start: Callable[[], Worker], items: Iterable[Any], chunk: int = 1) -> Outcomes:
    yield from start()(items)
