"""Settings of the whole process. The commands own theirs, so they make them; the API leaves its host's alone."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from chromeball.progress import quiet_decoders

_SPINS = 3000
"""Enough for an idle thread to catch the next of a run of tensor operations. GNU OpenMP's own choice is 300,000."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""From glibc's malloc.h."""
_MEGABYTE = 2**20


@contextmanager
def own_process() -> Iterator[None]:
    """Around a command. Enter it before torch is imported, since OpenMP reads its settings as it loads."""
    _let_idle_threads_sleep()
    _keep_freed_memory()
    gc.set_threshold(50_000)  # searching torch's imports for garbage would take a fifth of a short command
    quiet_decoders()
    statuses: list[object] = []
    atexit.register(_skip_teardown, statuses)  # the first to be registered is the last to run
    try:
        yield
    except SystemExit as ending:
        statuses.append(ending.code)
        raise


def _let_idle_threads_sleep() -> None:
    """A thread that spins while it waits takes the core from the one that it waits for, if another job runs too."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))


def _keep_freed_memory() -> None:
    """Otherwise glibc hands each strip's temporary arrays back to the system, which must zero them for the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MEGABYTE)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 * _MEGABYTE)


def _skip_teardown(statuses: list[object]) -> None:
    """Ends a command that has finished. Python would spend up to a second on taking its modules apart."""
    if statuses and isinstance(statuses[0], int):
        with suppress(OSError):  # Python then reports it, as it flushes again
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(statuses[0])
