"""Stages of a job that run side by side, in threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")


def ahead(function: Callable[[T], R], items: Iterable[T], lanes: int) -> Iterator[R]:
    """`map`, in `lanes` threads that divide torch's cores between them, and never more than one item further ahead.

    However it ends, what it has begun is finished.
    """
    cores, running = torch.get_num_threads(), deque[Future[R]]()
    try:
        with ThreadPoolExecutor(lanes, "chromeball", torch.set_num_threads, (max(1, cores // lanes),)) as pool:
            for item in items:
                running.append(pool.submit(function, item))
                while running and (len(running) > lanes or running[0].done()):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        torch.set_num_threads(cores)  # a thread's choice is also the default of later ones
