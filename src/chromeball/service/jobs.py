"""One request's work: its private folder, its messages and progress, and how it is stopped."""

import asyncio
import logging
import os
import re
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Executor, Future
from contextvars import Context, ContextVar
from pathlib import Path, PureWindowsPath
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request
from starlette.datastructures import UploadFile

from chromeball.errors import explain_out_of_memory
from chromeball.progress import log, watcher
from chromeball.service.limits import LESS_MEMORY

T = TypeVar("T")

WAITING = "waiting for other work to finish"
_UNSAFE_IN_NAMES = re.compile(r'[<>:"|?*\x00-\x1f\x7f\ud800-\udfff]')
_WINDOWS_DEVICE = re.compile(r"(CON|CONIN\$|CONOUT\$|PRN|AUX|NUL|(COM|LPT)[1-9¹²³]) *(\.|$)", re.IGNORECASE)
"""The standard library's check for these is new in Python 3.13, and its older one is gone from 3.15."""
_LONGEST_STEM_BYTES = 120
_YEAR_SECONDS = 365 * 24 * 3600
_running = ContextVar["Job | None"]("running", default=None)


class Cancelled(BaseException):
    """The client has gone. It is no `Exception`, or a reader would take it for a damaged file."""


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.warnings: list[str] = []
        self.activity = ""
        self.done = Counter[str]()
        """The steps or bytes finished, by activity."""
        self._is_cancelled = False
        self._future: Future | None = None

    async def run(self, lane: Executor, work: Callable[[], T]) -> T:
        """In one of a lane's threads, when its turn comes."""
        self.activity = WAITING
        self._future = future = lane.submit(Context().run, self._watched, work)
        try:
            return await asyncio.wrap_future(future)
        except (Cancelled, asyncio.CancelledError):
            self.cancel()
            raise HTTPException(503, "the work was stopped") from None

    def cancel(self) -> None:
        """Work that waits is dropped, and work that runs stops at its next step."""
        self._is_cancelled = True
        if self._future:
            self._future.cancel()

    def receive(self, upload: UploadFile) -> Path:
        return self.receive_together([upload])[0]

    def receive_together(self, uploads: Sequence[UploadFile]) -> list[Path]:
        """Into a folder of their own, where a mesh finds its textures and nothing else."""
        folder = self.new_folder()
        paths = [folder / safe_name(upload.filename) for upload in uploads]
        unsettled = time.time() + _YEAR_SECONDS
        for upload, path in zip(uploads, paths, strict=True):
            with path.open("wb") as file:
                shutil.copyfileobj(upload.file, file)
            os.utime(path, (unsettled, unsettled))  # or the hash of a large one would stay in the user's cache
        return paths

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def _watched(self, work: Callable[[], T]) -> T:
        _running.set(self)
        watcher.set(self._advance)
        self.activity = ""
        self._advance("", 0)
        with explain_out_of_memory(LESS_MEMORY):
            return work()

    def _advance(self, activity: str, amount: float) -> None:
        if self._is_cancelled:
            raise Cancelled
        self.activity = activity or self.activity
        self.done[activity] += round(amount)


async def _open_job(request: Request) -> AsyncIterator[Job]:
    """Its folder lasts until the answer has been sent."""
    with tempfile.TemporaryDirectory(dir=request.app.state.folder, ignore_cleanup_errors=True) as folder:
        request.state.job = job = Job(Path(folder))
        listening = asyncio.create_task(_cancel_on_disconnect(request, job))
        try:
            yield job
        finally:
            listening.cancel()


async def _cancel_on_disconnect(request: Request, job: Job) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    job.cancel()


NewJob = Annotated[Job, Depends(_open_job)]


def safe_name(name: str | None) -> str:
    """An upload's own name, which results are named after, with no folder and nothing that a system gives a meaning."""
    last = PureWindowsPath(_UNSAFE_IN_NAMES.sub("_", name or "")).name.strip(". ") or "upload"
    stem, suffix = Path(last).stem, Path(last).suffix[:12]
    stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    return f"_{stem}{suffix}" if _WINDOWS_DEVICE.match(last) else stem + suffix


def without_folders(message: str, root: Path) -> str:
    """Names each file under `root` as its sender knows it."""
    separator = re.escape(os.sep)
    return re.sub(rf"{re.escape(str(root))}(?:{separator}\w+(?={separator}))*{separator}", "", message)


def _divert_to_job(record: logging.LogRecord) -> bool:
    """A job's warnings go to its client, and none of its messages to the server's log."""
    job = _running.get()
    if job and record.levelno >= logging.WARNING and record.getMessage() not in job.warnings:
        job.warnings.append(record.getMessage())
    return job is None


log.addFilter(_divert_to_job)
