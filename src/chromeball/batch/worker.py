"""Estimates photos' light and writes what was asked for, having first made sure that it all can be written."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch

from chromeball.batch.jobs import Job
from chromeball.batch.request import Request
from chromeball.batch.table import Row, Table
from chromeball.errors import ChromeballError, PhotoError, cause, require
from chromeball.estimators.engine import Position
from chromeball.estimators.estimator import Estimator
from chromeball.files.atomic import check_writable
from chromeball.files.hashes import untouched
from chromeball.files.outputs import Destination, read_recipe, save_png
from chromeball.files.photos import Photo
from chromeball.finish.evidence import Evidence
from chromeball.parallel.executor import batched
from chromeball.parallel.prefetch import ahead
from chromeball.probe.lighting import summarise
from chromeball.probe.preview import save_preview
from chromeball.probe.probe import Probe, Record, check_destination, read_job, read_record


class Task(NamedTuple):
    job: Job
    stamp: str
    """The photo's, from before it is read."""
    row: Row | None = None
    """An earlier run's, which stands if the photo was touched but not changed."""


Outcome = tuple[Task, bool | ChromeballError]
"""True for a photo that was estimated, and False for one whose result turned out to be there."""


@dataclass
class _Opened:
    task: Task
    photo: Any = None
    """Set unless there is an `error`."""
    kept: tuple[Position, ...] = ()
    """Where its result is there already."""
    error: ChromeballError | None = None

    def needs(self, position: Position) -> bool:
        return not self.error and position not in self.kept


_Shot = tuple[_Opened, Position]


class FolderWorker:
    """A worker for an `Executor`. A bad photo is an outcome; a failure of the models, or of a write, ends the job.

    Photos are decoded in some threads, and finished and written in others. Painting stays in the caller's thread,
    where Ctrl-C reaches it. `instant` is brief, and joins the writers, each of which takes a batch from end to end.
    """

    def __init__(self, make: Callable[[], Estimator], request: Request, fingerprint: str, photos: int) -> None:
        self.estimator, self.request, self.fingerprint, self.photos = make(), request, fingerprint, photos
        self.size, self.lanes = 1, 1
        if self.estimator.engine.is_brief:
            on_cpu, cores = self.estimator.device.type == "cpu", torch.get_num_threads()
            self.size = request.batch_size or (8 if on_cpu else 32)
            lanes = max(count for count in (1, 2, 3, 4) if cores % count == 0 or (count == 2 and not on_cpu))
            safe = request.settings.width <= 2048 and self.estimator.device.type != "mps"  # memory; one thread only
            self.lanes = lanes if safe and photos > lanes * self.size else 1

    def __call__(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        opened = ahead(lambda batch: list(map(self._open, batch)), batched(tasks, self.size), self.lanes)
        shots = ((each, position) for each in chain.from_iterable(opened) for position in self.request.positions)
        for outcomes in ahead(self._write, map(self._predict, batched(shots, self.size)), self.lanes):
            yield from outcomes

    def _open(self, task: Task) -> _Opened:
        job, request = task.job, self.request
        try:
            require(read_record(job.photo) is None, f"{job.photo}: is a probe already, not a photo")
            photo = self.estimator.read(job.photo, request.positions, request.fov)
            if request.table_only:
                same = task.row and task.row["sha256"] == photo.sha256
                return _Opened(task, photo, tuple(request.positions) if same else ())
            self._check_outputs(job, photo)
            return _Opened(task, photo, tuple(each for each in request.positions if self._is_there(job, photo, each)))
        except ChromeballError as error:
            return _Opened(task, error=ChromeballError(str(error)))  # its traceback would hold on to the pixels
        except Exception as error:  # among a million files, one finds a decoder's rarest failure
            return _Opened(task, error=ChromeballError(f"{job.photo}: {cause(error)}"))

    def _check_outputs(self, job: Job, photo: Photo) -> None:
        request, record = self.request, Record(photo.name, photo.sha256, self.request.settings.method)
        for position in request.positions:
            path = request.probe_path(job, position)
            check_writable(path)
            require(not (path.exists() and path.samefile(job.photo)), f"{path}: is the photo itself; use another -o")
            check_destination(path, record, request.force)
            for picture in request.pictures(job, position):
                Destination([picture], {}, request.force).check()

    def _is_there(self, job: Job, photo: Photo, position: Position) -> bool:
        """Whatever the table says: the probe may be a copy, or its run may have been killed before its row."""
        path = self.request.probe_path(job, position)
        record = read_record(path) if job.place.root else None
        if not record or (record.source, record.sha256, read_job(path)) != (photo.name, photo.sha256, self.fingerprint):
            return False
        try:
            Probe.load(path)
        except ChromeballError:
            return False
        return all(read_recipe(ball) == _ball_note(record) for ball in self.request.ball_paths(job, position))

    def _predict(self, shots: list[_Shot]) -> tuple[list[_Shot], Iterator[Evidence]]:
        """With evidence for each shot that needs it. A brief engine runs in whichever thread first asks for that."""
        needed, engine = [shot for shot in shots if shot[0].needs(shot[1])], self.estimator.engine
        if needed:
            engine.prepare(self.photos)
        evidence = self._evidence(needed)
        return shots, evidence if engine.is_brief else iter(list(evidence))

    def _evidence(self, shots: list[_Shot]) -> Iterator[Evidence]:
        photos, positions = [opened.photo for opened, _ in shots], [position for _, position in shots]
        try:
            yield from self.estimator.engine.predict(photos, positions)
        except PhotoError as error:
            for opened, _ in shots:
                opened.error = error

    def _write(self, predicted: tuple[list[_Shot], Iterator[Evidence]]) -> list[Outcome]:
        (shots, pending), request = predicted, self.request
        outcomes, rows = list[Outcome](), defaultdict[Path, list[Row]](list)
        for opened, position in shots:
            job, probe = opened.task.job, None
            if opened.needs(position) and (evidence := next(pending, None)):
                try:
                    probe = self.estimator.finished(opened.photo, position, evidence)
                except ChromeballError as error:
                    opened.error = ChromeballError(f"{job.photo}: {error}")
            if not opened.error and not request.table_only:
                self._save(job, opened.photo, position, probe)
            if position == request.positions[-1]:
                if job.place.root and not opened.error:
                    rows[job.place.root].append(self._row(opened.task, None if request.positions[1:] else probe))
                outcomes.append((opened.task, opened.error or len(opened.kept) < len(request.positions)))
        for root, added in rows.items():
            Table(root).add(added)
        return outcomes

    def _save(self, job: Job, photo: Photo, position: Position, probe: Probe | None) -> None:
        """With no probe, that on the disk stands."""
        request, path = self.request, self.request.probe_path(job, position)
        if probe:
            probe.save(path, request.force, self.fingerprint)
            for label, ball in probe.balls.items() if request.balls else ():
                save_png(request.ball_path(job, position, label), ball, _ball_note(probe.record), request.force)
        if request.preview:
            save_preview(probe or Probe.load(path), request.preview_path(job, position), photo, request.force)

    def _row(self, task: Task, probe: Probe | None) -> Row:
        """Of the first position."""
        job, paths = task.job, self.request.probes(task.job)
        stamps = {"folder_stamp": job.place.stamp, "photo_stamp": task.stamp}
        if task.row and not probe:
            return task.row | stamps
        probe = probe or Probe.load(paths[0])
        (key, sh_total), record, camera = summarise(probe), probe.record, probe.camera
        return {
            "path": job.key,
            "status": "ok",
            "probe": (job.place.within / paths[0].name).as_posix() if paths else None,
            "method": record.method,
            "seed": record.seed,
            "confidence": record.confidence,
            "key_direction": key and _short(key.direction),
            "key_irradiance": key and _short(key.irradiance),
            "key_diameter_degrees": key and round(key.angular_diameter_degrees, 3),
            "sh_total": list(map(_short, sh_total)),
            "fov_degrees": camera.fov_degrees,
            "pitch_degrees": camera.pitch_degrees,
            "roll_degrees": camera.roll_degrees,
            "sha256": record.sha256,
            "job": self.fingerprint,
            **stamps,
            "outputs_stamp": untouched(self.request.outputs(job)) if paths else None,
        }


def _ball_note(record: Record) -> dict[str, Any]:
    return {**record.origin, "run": {"sha256": record.sha256, "seed": record.seed, **record.settings}}


def _short(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
