"""A process for work that runs for minutes in other libraries' code, which only a kill can stop at once.

It keeps its models from one call to the next. Calls and their events cross its standard streams as pickles.
"""

import logging
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from chromeball.errors import ChromeballError, explain_out_of_memory
from chromeball.progress import log, quiet_decoders, watcher
from chromeball.service.limits import LESS_MEMORY

T = TypeVar("T")
Event = tuple[str, Any]

_POLL_SECONDS = 0.1


class WorkerProcess:
    """Starts at its first call, and again after it was stopped. One thread may call it at a time."""

    def __init__(self, folder: Path) -> None:
        """Its temporary files go under `folder`."""
        self.folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._events = queue.SimpleQueue[Event]()
        self._temporary: tempfile.TemporaryDirectory[str] | None = None

    def __call__(self, work: Callable[[], T]) -> T:
        """`work` must pickle. Its messages and progress appear here, and a watcher that raises kills it."""
        try:
            self._send(work)
            kind, value = self._outcome()
        except BaseException:
            self.stop()
            raise
        if kind == "error":
            raise value
        return value

    def stop(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin and self._temporary:
            process.kill()
            process.wait()
            with suppress(OSError):
                process.stdin.close()
            self._temporary.cleanup()

    def _send(self, work: Callable[[], object]) -> None:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = self._start()
        assert self._process.stdin
        _write(self._process.stdin, work)

    def _start(self) -> subprocess.Popen[bytes]:
        """`multiprocessing` would run the caller's script again."""
        self._temporary = tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": self._temporary.name},
            start_new_session=True,  # Ctrl-C is for the server, which then stops it
        )
        self._events = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(process.stdout, self._events), daemon=True).start()
        return process

    def _outcome(self) -> Event:
        tell = watcher.get() or (lambda activity, amount: None)
        while True:
            try:
                kind, value = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                kind, value = "progress", ("", 0)
            match kind:
                case "progress":
                    tell(*value)
                case "warning":
                    log.warning("%s", value)
                case "closed":
                    raise ChromeballError("the work ended abruptly, as it does when memory runs out; ask for less")
                case _:
                    return kind, value


def _write(stream: IO[bytes], value: object) -> None:
    stream.write(pickle.dumps(value))
    stream.flush()


def _forward(stream: IO[bytes], into: queue.SimpleQueue[Event]) -> None:
    with stream, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            into.put(pickle.load(stream))
    into.put(("closed", None))


def _answer_calls() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what libraries print must not mix with the replies
    calls = queue.SimpleQueue[Callable[[], object]]()
    threading.Thread(target=_read_calls, args=(calls,), daemon=True).start()

    def send_warning(record: logging.LogRecord) -> bool:
        _write(replies, ("warning", record.getMessage()))
        return False

    quiet_decoders()
    log.addFilter(send_warning)
    watcher.set(lambda activity, amount: _write(replies, ("progress", (activity, amount))))
    while True:
        _write(replies, _outcome_of(calls.get()))


def _read_calls(calls: queue.SimpleQueue[Callable[[], object]]) -> None:
    """Ends the process with its server, even in the middle of a call."""
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    os._exit(0)


def _outcome_of(work: Callable[[], object]) -> Event:
    try:
        with explain_out_of_memory(LESS_MEMORY):
            return "result", work()
    except ChromeballError as error:
        return "error", ChromeballError(str(error))
    except Exception:
        return "error", RuntimeError(traceback.format_exc())


if __name__ == "__main__":
    _answer_calls()
