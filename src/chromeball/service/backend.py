"""The loaded models, and the lanes in which work waits for them."""

import threading
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

import chromeball
from chromeball.estimators.estimator import Estimator
from chromeball.files.plates import Plate
from chromeball.probe.probe import Probe
from chromeball.service.jobs import Job
from chromeball.service.worker import WorkerProcess

_MOST_THREADS = 4


class Backend:
    """Renders and relighting each have a lane and a process, so that neither holds up the other, or an estimate."""

    def __init__(self, estimator: Estimator, folder: Path) -> None:
        self.estimator = estimator
        self.device, self.models = str(estimator.device), estimator.settings.models
        threads = min(max(torch.get_num_threads(), 2), _MOST_THREADS)
        is_shareable = estimator.engine.is_brief and estimator.device.type != "mps"
        self.estimating = ThreadPoolExecutor(threads if is_shareable else 1, "estimating")
        self.editing = ThreadPoolExecutor(threads, "editing")
        self._rendering = ThreadPoolExecutor(1, "rendering")
        self._relighting = ThreadPoolExecutor(1, "relighting")
        self._renderer, self._relighter = WorkerProcess(folder), WorkerProcess(folder)
        self._loading = threading.Lock()

    def load_estimator(self) -> None:
        with self._loading:
            self.estimator.engine.prepare(1)

    def estimate(self, photo: Path, edits: Mapping[str, Any]) -> Probe:
        """For the `estimating` lane."""
        self.load_estimator()
        return self.estimator(photo, **edits)

    async def insert(self, job: Job, photo: Path, options: Mapping[str, Any]) -> Path:
        """The composite's file. `options` are `chromeball.insert`'s."""
        work = partial(_insert, photo, output=job.new_folder(), device=self.device, models=self.models, **options)
        return await job.run(self._rendering, partial(self._renderer, work))

    async def relight(self, job: Job, subject: Path, options: Mapping[str, Any]) -> Path:
        """The relit picture's file. `options` are those of a `Relighter`'s call."""
        work = partial(_relight, self.device, self.models, subject, output=job.new_folder(), **options)
        return await job.run(self._relighting, partial(self._relighter, work))

    def close(self) -> None:
        """Once every job has been cancelled."""
        for lane in (self.estimating, self.editing):
            lane.shutdown(wait=False, cancel_futures=True)
        for lane, worker in ((self._rendering, self._renderer), (self._relighting, self._relighter)):
            lane.shutdown(cancel_futures=True)
            worker.stop()


def zipped(files: Sequence[Path], archive: Path) -> Path:
    """Without compression, since the large ones have their own."""
    with zipfile.ZipFile(archive, "w") as opened:
        for path in files:
            opened.write(path, path.name)
    return archive


def _insert(photo: Path, **options: Any) -> Path:
    return _file_of(chromeball.insert(photo, **options))


def _relight(device: str, models: Path | None, subject: Path, **options: Any) -> Path:
    return _file_of(_relighter(device, models)(subject, **options))


def _file_of(saved: Plate) -> Path:
    assert saved.path
    return saved.path


@cache
def _relighter(device: str, models: Path | None) -> "chromeball.Relighter":
    return chromeball.Relighter(device, models)
