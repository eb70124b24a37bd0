"""Stages of a job that run side by side, in threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")


def prefetch_map(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, in threads that divide torch's cores between them, and never more than one item further ahead.

    However it ends, what it has begun is finished.
    """
    cores = torch.get_num_threads()
    running = deque[Future[R]]()
    try:
        with ThreadPoolExecutor(threads, "chromeball", torch.set_num_threads, (max(1, cores // threads),)) as pool:
            for item in items:
                running.append(pool.submit(function, item))
                while running and (len(running) > threads or running[0].done()):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        torch.set_num_threads(cores)  # a thread's choice is also the default of later ones
