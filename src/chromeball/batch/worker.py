"""Carries out tasks: estimates photos' light, and writes what was asked for."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch

from chromeball.batch.jobs import PhotoJob
from chromeball.batch.request import EstimateRequest, ball_run
from chromeball.batch.resuming import Done, Task
from chromeball.batch.shots import retire_surplus_shots, shot_path
from chromeball.batch.table import Row, Table, light_columns
from chromeball.errors import ChromeballError, PhotoError, cause, require
from chromeball.estimators.engine import Position
from chromeball.estimators.estimator import Estimator
from chromeball.files.atomic import explain_write_failure
from chromeball.files.hashes import digest, stat_hash
from chromeball.files.hdr import read_hdr
from chromeball.files.numbering import move_aside
from chromeball.files.outputs import Destination, FileKept, Status, encode_png, status_of
from chromeball.files.photos import Photo
from chromeball.finish.evidence import Evidence
from chromeball.parallel.executor import batched
from chromeball.parallel.prefetch import prefetch_map
from chromeball.probe.editing import edited_estimate
from chromeball.probe.header import read_record
from chromeball.probe.preview import save_preview
from chromeball.probe.probe import Probe
from chromeball.probe.stored import preview_path, probe_files, read_job

Outcome = tuple[Task, Done | ChromeballError]


@dataclass
class _Opened:
    task: Task
    photo: Any = None
    """As the engine read it. None if there is an `error`, or if the task has no use for it."""
    error: ChromeballError | None = None

    def needs(self, position: Position) -> bool:
        return not self.error and position in self.task.estimate


class _Spot(NamedTuple):
    """A place in a photo at which its light is wanted."""

    opened: _Opened
    position: Position


class _Predicted(NamedTuple):
    spots: list[_Spot]
    evidence: Iterator[Evidence]
    """For each spot that needs it."""


class FolderWorker:
    """A worker for an `Executor`. A bad photo is an outcome; a failure of the models, or of a write, ends the job.

    Photos are decoded in some threads, and finished and written in others. Painting stays in the caller's thread,
    where Ctrl-C reaches it. A brief engine joins the writers, each of which takes a batch from end to end.
    """

    def __init__(self, make_estimator: Callable[[], Estimator], request: EstimateRequest, photos: int) -> None:
        """`photos` is how many this worker can expect to estimate."""
        self.estimator = make_estimator()
        self.request = request
        self.photos = photos
        engine = self.estimator.engine
        asked = request.batch_size if request.settings.takes_batches else None
        self.batch_size = asked or engine.batch_size
        self.threads = self._useful_threads() if engine.is_brief else 1

    def __call__(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        for are_clips, group in groupby(tasks, lambda task: task.job.is_clip and bool(task.estimate)):
            yield from (self._clips if are_clips else self._photos)(group)

    def _clips(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        return map(self._clip, tasks)

    def _photos(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        opened = prefetch_map(self._open_all, batched(tasks, self.batch_size), self.threads)
        spots = (_Spot(each, position) for each in chain.from_iterable(opened) for position in self.request.positions)
        predicted = map(self._predict, batched(spots, self.batch_size))
        for outcomes in prefetch_map(self._write, predicted, self.threads):
            yield from outcomes

    def _clip(self, task: Task) -> Outcome:
        job, request = task.job, self.request
        try:
            self._check_outputs(task)
        except ChromeballError as error:
            return task, error
        try:
            firsts = {position: self._save_shots(job, position) for position in task.estimate}
        except (PhotoError, FileKept) as error:
            return task, ChromeballError(str(error))
        if job.place.root:
            Table(job.place.root).add([self._row(task, firsts.get(request.positions[0]))])
        return task, Done.ESTIMATED

    def _save_shots(self, job: PhotoJob, position: Position) -> Probe:
        """Returns the first. It is saved last, with the number of shots, so that it vouches for them all."""
        request = self.request
        path = request.probe_path(job, position)
        shots = self._edited_shots(job, position)
        (first, frame), count = next(shots), 1
        if request.table_only:
            return first
        for count, (probe, photo) in enumerate(shots, 2):
            self._save_shot(probe, photo, shot_path(path, count))
        clip, *others = first.record.sources
        first = replace(first, record=replace(first.record, sources=(clip | {"shots": count}, *others)))
        self._save_balls(job, position, first)
        retire_surplus_shots(path, first.record, count)
        self._save_shot(first, frame, path)
        return first

    def _edited_shots(self, job: PhotoJob, position: Position) -> Iterator[tuple[Probe, Photo]]:
        for probe, frame in self.estimator.shots(job.photo, self.request.fov, position):
            try:
                yield edited_estimate(probe, self.request.edits, job.photo), frame
            except ChromeballError as error:
                raise PhotoError(f"{job.photo}: {error}") from error

    def _save_shot(self, probe: Probe, frame: Photo, path: Path) -> None:
        probe.save(path, self.request.force, self.request.fingerprint)
        if self.request.preview:
            save_preview(probe, preview_path(path), frame, self.request.force)

    def _useful_threads(self) -> int:
        """Up to four that divide the cores evenly. A GPU gains from two in any case."""
        device = self.estimator.device.type
        if device == "mps" or self.request.settings.width > 2048:  # MPS takes one thread, and wide maps much memory
            return 1
        cores = torch.get_num_threads()
        threads = max(count for count in (1, 2, 3, 4) if cores % count == 0)
        if device != "cpu":
            threads = max(threads, 2)
        return threads if self.photos > threads * self.batch_size else 1

    def _open_all(self, tasks: list[Task]) -> list[_Opened]:
        return [self._open(task) for task in tasks]

    def _open(self, task: Task) -> _Opened:
        if not (task.estimate or task.preview):
            return _Opened(task)
        path = task.job.photo
        try:
            require(read_record(path) is None, f"{path}: is a probe already, not a photo")
            photo = self.estimator.read(path, self.request.positions, self.request.fov)
            self._check_outputs(task)
            return _Opened(task, photo)
        except ChromeballError as error:
            return _Opened(task, error=ChromeballError(str(error)))  # its traceback would hold on to the pixels
        except Exception as error:  # among a million files, one finds a decoder's rarest failure
            return _Opened(task, error=ChromeballError(f"{path}: {cause(error)}"))

    def _check_outputs(self, task: Task) -> None:
        job, request = task.job, self.request
        for path in request.probes(job):
            probe_files(path)  # refuses a name that no probe can have
            is_photo = os.path.isfile(path) and path.samefile(job.photo)  # noqa: PTH113 (it never raises)
            require(not is_photo, f"{path}: is the photo itself; use another -o")
            if not request.force and _is_cut_short(path):
                with explain_write_failure(path):
                    move_aside([path], path.stem)
        Destination(request.files_to_write(job, task.estimate, task.preview), {}, request.force).check()

    def _predict(self, spots: list[_Spot]) -> _Predicted:
        """A brief engine runs later, in whichever thread first asks for its evidence."""
        engine = self.estimator.engine
        needed = [spot for spot in spots if spot.opened.needs(spot.position)]
        if not needed:
            return _Predicted(spots, iter(()))
        engine.prepare(self.photos)
        evidence = self._evidence_later(needed) if engine.is_brief else self._evidence(needed)
        return _Predicted(spots, evidence)

    def _evidence_later(self, spots: list[_Spot]) -> Iterator[Evidence]:
        yield from self._evidence(spots)

    def _evidence(self, spots: list[_Spot]) -> Iterator[Evidence]:
        photos = [spot.opened.photo for spot in spots]
        try:
            return iter(self.estimator.engine.predict(photos, [spot.position for spot in spots]))
        except PhotoError as error:
            for spot in spots:
                spot.opened.error = error
            return iter(())

    def _write(self, predicted: _Predicted) -> list[Outcome]:
        outcomes = list[Outcome]()
        rows = defaultdict[Path, list[Row]](list)
        for opened, position in predicted.spots:
            probe = self._finish(opened, position, predicted.evidence)
            if not opened.error and not self.request.table_only:
                try:
                    self._save(opened, position, probe)
                except FileKept as error:
                    opened.error = error
            if position != self.request.positions[-1]:
                continue
            task = opened.task
            if task.job.place.root and not opened.error:
                is_first = position == self.request.positions[0]
                rows[task.job.place.root].append(self._row(task, probe if is_first else None))
            done = Done.KEPT if task.kept else Done.ESTIMATED if task.estimate else Done.SKIPPED
            outcomes.append((task, opened.error or done))
        for root, added in rows.items():
            Table(root).add(added)
        return outcomes

    def _finish(self, opened: _Opened, position: Position, pending: Iterator[Evidence]) -> Probe | None:
        """None if the photo needs no estimate here, or has failed."""
        evidence = next(pending, None) if opened.needs(position) else None
        if evidence is None:
            return None
        try:
            probe = self.estimator.finished(opened.photo, position, evidence)
            return edited_estimate(probe, self.request.edits, opened.task.job.photo)
        except ChromeballError as error:
            opened.error = ChromeballError(f"{opened.task.job.photo}: {error}")
            return None

    def _save(self, opened: _Opened, position: Position, probe: Probe | None) -> None:
        """With no probe, that on the disk stands."""
        request, job = self.request, opened.task.job
        path = request.probe_path(job, position)
        if probe:
            probe.save(path, request.force, request.fingerprint)
            self._save_balls(job, position, probe)
        if position in opened.task.preview:
            save_preview(probe or Probe.load(path), request.preview_path(job, position), opened.photo, request.force)

    def _save_balls(self, job: PhotoJob, position: Position, probe: Probe) -> None:
        if not (self.request.balls and probe.balls):
            return
        record = probe.record
        balls = {self.request.ball_path(job, position, label): ball for label, ball in probe.balls.items()}
        recipe = {"source": record.source, "method": record.method, "run": ball_run(record)}
        with Destination(list(balls), recipe | {"probe": digest(probe.recipe)}, self.request.force).writing() as staged:
            for path, ball in balls.items():
                encode_png(staged[path], ball)

    def _row(self, task: Task, probe: Probe | None) -> Row:
        """Of the first position. With no probe, it comes from the task's earlier row or from the disk."""
        job, request = task.job, self.request
        stamps = {"folder_stamp": job.place.folder_hash, "photo_stamp": task.photo_stamp}
        if task.row:
            return task.row | stamps
        row: Row = {"path": job.key, "status": "ok", "job": request.fingerprint, **stamps}
        if request.table_only:
            assert probe
            return row | light_columns(probe)
        path = request.probes(job)[0]
        row["probe"] = (job.place.within / path.name).as_posix()
        row["outputs_stamp"] = None if task.kept else stat_hash(request.outputs(job))
        if probe is None:
            probe = Probe.load(path)
            row["job"] = read_job(path)
        return row | light_columns(probe)


def _is_cut_short(probe: Path) -> bool:
    """As an interrupted copy leaves a probe of ours. No editor saves one that does not open."""
    if status_of(probe) != Status.EDITED:
        return False
    try:
        read_hdr(probe)
    except ChromeballError:
        return True
    return False
