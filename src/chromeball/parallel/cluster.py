"""An `Executor` on Dask distributed."""

import gc
import logging
import os
import secrets
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import dask
from distributed import Client, KilledWorker, Nanny, Scheduler, SpecCluster, as_completed

from chromeball.errors import ChromeballError, cause, require
from chromeball.parallel.executor import Executor, Outcomes, Worker, WorkersDied, batched
from chromeball.parallel.options import ParallelOptions
from chromeball.progress import log, quiet_decoders

_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
"""With no host, Dask looks up a route to a public address. With no dashboard, it still serves HTTP."""
_LOCAL_CONFIG = {
    "distributed.nanny.pre-spawn-environ": {},  # its one thread and eager trimming slow torch down
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.allowed-failures": 1,
}
_MOST_DEATHS = 8
_KEEP_DYING = "the workers keep dying, perhaps for lack of memory; try fewer of them"

_started: dict[str, Worker] = {}
"""In a worker's process: the latest job's worker, with its models."""
_turn = threading.Lock()


@contextmanager
def connected(parallel: ParallelOptions) -> Iterator[Executor]:
    with ExitStack() as stack:
        address: Any = parallel.scheduler
        if parallel.workers:
            stack.enter_context(dask.config.set(_LOCAL_CONFIG))
            address = stack.enter_context(_local_cluster(parallel.workers))
        try:
            client = stack.enter_context(Client(address, set_as_default=False))
        except OSError as error:
            raise ChromeballError(f"{address}: no Dask scheduler answers there ({cause(error)})") from error
        if not client.nthreads():
            log.warning("%s has no workers yet; waiting for one", address)
        yield partial(_map, client)


def worker_environments(workers: int) -> list[dict[str, str]]:
    """Each worker sees one of this process's GPUs, and gets its share of the cores."""
    import torch

    count = torch.cuda.device_count()
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    share = str(max(1, torch.get_num_threads() // workers))
    threads = {"OMP_NUM_THREADS": share, "MKL_NUM_THREADS": share}  # torch heeds the second over the first
    if not count:
        return [dict(threads) for _ in range(workers)]
    return [threads | {"CUDA_VISIBLE_DEVICES": gpus[index % count]} for index in range(workers)]


def prepare_worker() -> None:
    """Runs first in the process of each worker on this machine."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and only its leader should act
    quiet_decoders()
    # A worker imports the user's script before Dask sets its environment, so torch may have taken every core by now.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))


def _local_cluster(workers: int) -> SpecCluster:
    preload = f"from {__name__} import prepare_worker\nprepare_worker()"
    options = {**_LOOPBACK, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL, "preload": [preload]}
    return SpecCluster(
        {
            index: {"cls": Nanny, "options": {**options, "env": environment}}
            for index, environment in enumerate(worker_environments(workers))
        },
        {"cls": Scheduler, "options": {**_LOOPBACK, "port": 0}},
        silence_logs=logging.CRITICAL,
    )


def _map(client: Client, start: Callable[[], Worker], items: Iterable[Any], chunk: int = 1) -> Outcomes:
    """Dask blames every task that a dying worker holds, so those it gives up on are tried again, each alone."""
    work = partial(_work, secrets.token_hex(8), start)
    suspects: list[Any] = []
    deaths_in_a_row = 0
    try:
        for group, outcomes in _completed(client, work, batched(items, chunk)):
            if outcomes is None:
                deaths_in_a_row += 1
                require(deaths_in_a_row < _MOST_DEATHS, _KEEP_DYING)
                suspects += group
            else:
                deaths_in_a_row = 0
                yield from outcomes
        for item in suspects:
            ((_, outcomes),) = _completed(client, work, iter([[item]]))
            yield from outcomes or [(item, WorkersDied("each worker that tried it died"))]
    except (CancelledError, OSError) as error:
        if client.status == "running" and isinstance(error, OSError):
            raise
        raise ChromeballError("the Dask scheduler was lost") from error


def _completed(client: Client, work: Callable[..., Any], groups: Iterator[list[Any]]) -> Outcomes:
    """Each group with its outcomes, or with None if it kills workers. Two are in flight for each worker."""
    flying: dict[Any, list[Any]] = {}
    finished = as_completed(loop=client.loop)
    while True:
        workers = max(1, len(client.nthreads()))
        room = max(0, 2 * workers - len(flying))
        for group in islice(groups, room):
            future = client.submit(partial(work, group), pure=False)  # Dask would look inside plain arguments
            flying[future] = group
            finished.add(future)
        if not flying:
            return
        future = next(finished)
        try:
            outcomes = future.result()
        except KilledWorker:
            outcomes = None
        yield flying.pop(future), outcomes


def _work(job: str, start: Callable[[], Worker], group: list[Any]) -> list[tuple[Any, Any]]:
    with _turn:
        if job not in _started:
            _started.clear()
            gc.collect()
            _started[job] = start()
        return list(_started[job](group))
