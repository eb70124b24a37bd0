"""Decides what is left of a job. Nothing else does: a worker only carries out its tasks.

A photo whose row matches the files' sizes and dates is finished, and is not opened. Any other is judged by contents.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from chromeball.batch.jobs import Listing, PhotoJob
from chromeball.batch.request import EstimateRequest, ball_run
from chromeball.batch.shots import has_all_shots
from chromeball.batch.table import Row, Table
from chromeball.errors import ChromeballError
from chromeball.estimators.engine import Position
from chromeball.files.clips import clip_hash
from chromeball.files.hashes import stat_hash
from chromeball.files.marks import Role, is_intact, read_mark
from chromeball.files.outputs import Status, read_recipe, status_of
from chromeball.parallel.executor import batched
from chromeball.parallel.options import ParallelOptions
from chromeball.parallel.prefetch import prefetch_map
from chromeball.probe.header import read_record
from chromeball.probe.probe import Probe
from chromeball.probe.stored import read_job
from chromeball.progress import log, track

_READING_THREADS, _PHOTOS_A_THREAD = 4, 64
_PROTECTED = (Status.EDITED, Status.HANDMADE, Status.READ_ONLY, Status.FOREIGN)


class Done(Enum):
    ESTIMATED = auto()
    SKIPPED = auto()
    """An earlier run had finished it."""
    KEPT = auto()
    """It has an earlier result that the user edited or protected."""


class Task(NamedTuple):
    """What a worker is to do for one photo. In any case it adds the photo's row."""

    job: PhotoJob
    photo_stamp: str
    """Its `stat_hash`, from before it is read."""
    estimate: tuple[Position, ...] = ()
    preview: tuple[Position, ...] = ()
    row: Row | None = None
    """An earlier one that still holds, but for its stamps."""
    kept: bool = False


class _Earlier(NamedTuple):
    """The little of a good row that planning needs."""

    job: str
    probe: str | None
    sha256: str
    folder_stamp: str
    photo_stamp: str
    outputs_stamp: str | None


def remaining(
    listing: Listing, request: EstimateRequest, parallel: ParallelOptions, settle: Callable[[PhotoJob, Done], None]
) -> list[Task]:
    """This shard's tasks. A photo that leaves nothing to do goes to `settle`."""
    rows = {root: _good_rows(root, listing, parallel) for root in listing.roots if root}
    unsettled = []
    for job in listing.candidates():
        if not parallel.holds(key := job.key):
            continue
        earlier = rows[job.place.root].get(key) if job.place.root else None
        if earlier and (finished := _unchanged(job, earlier, request)):
            settle(finished, Done.SKIPPED)
        else:
            unsettled.append((job, earlier))

    def examine(group: Iterable[tuple[PhotoJob, _Earlier | None]]) -> list[tuple[Task, _Earlier | None]]:
        photos = ((listing.with_output(job), earlier) for job, earlier in group if listing.is_photo(job))
        return [(_task(job, earlier, request), earlier) for job, earlier in photos]

    tasks = []
    read_only = {root for root in rows if not Table(root).is_writable()}
    groups = prefetch_map(examine, batched(unsettled, _PHOTOS_A_THREAD), _READING_THREADS)
    for task, earlier in track(chain.from_iterable(groups), "looking", len(unsettled)):
        if task.kept and earlier:
            settle(task.job, Done.KEPT)
        elif earlier and task.job.place.root in read_only and not (task.estimate or task.preview):
            settle(task.job, Done.SKIPPED)  # only its stamps are out of date
        else:
            tasks.append(task)
    return _with_rows(tasks) if request.table_only else tasks


def _good_rows(root: Path, listing: Listing, parallel: ParallelOptions) -> dict[str, _Earlier | None]:
    """Of this shard's photos. None stands for one that failed."""
    rows: dict[str, _Earlier | None] = {}
    for row in Table(root):
        if row["probe"]:
            listing.note_result(root, row["probe"])
        if not parallel.holds(row["path"]):
            continue
        if row["status"] != "ok":
            rows[row["path"]] = None
            continue
        job, folder = sys.intern(str(row["job"])), sys.intern(str(row["folder_stamp"]))  # most rows share them
        rows[row["path"]] = _Earlier(job, row["probe"], row["sha256"], folder, row["photo_stamp"], row["outputs_stamp"])
    return rows


def _unchanged(job: PhotoJob, earlier: _Earlier, request: EstimateRequest) -> PhotoJob | None:
    """The job with its output's name, if sizes and dates alone show that it is finished."""
    if earlier.job not in request.fingerprints or earlier.folder_stamp != job.place.folder_hash:
        return None
    if not earlier.photo_stamp or earlier.photo_stamp != stat_hash([job.photo]):
        return None
    if request.table_only:
        return job
    if not (earlier.probe and earlier.outputs_stamp):
        return None
    job = request.job_of(job, earlier.probe)
    return job if earlier.outputs_stamp == stat_hash(request.outputs(job)) else None


def _task(job: PhotoJob, earlier: _Earlier | None, request: EstimateRequest) -> Task:
    """Judged by contents. A photo with no earlier result is not read."""
    stamp, everywhere = stat_hash([job.photo]), tuple(request.positions)
    if request.table_only:
        same = earlier and earlier.job in request.fingerprints and earlier.sha256 == _photo_hash(job)
        return Task(job, stamp, () if same else everywhere)

    finished = [position for position in everywhere if _is_finished(job, position, request)]
    estimate = tuple(position for position in everywhere if position not in finished)
    previewed = [position for position in finished if request.preview and _has_preview(job, position, request)]
    preview = tuple(position for position in everywhere if request.preview and position not in previewed)
    if job.place.root and not request.force and all(map(os.path.isfile, request.probes(job))):
        statuses = {path: status_of(path) for path in request.files_to_write(job, estimate, preview)}
        protected = [path for path, status in statuses.items() if status in _PROTECTED]
        if protected and _has_own_probes(job, earlier, request):
            log.warning("%s: %s, so it is kept; --force replaces it", protected[0], statuses[protected[0]].value)
            return Task(job, stamp, kept=True)
    return Task(job, stamp, estimate, preview)


def _is_finished(job: PhotoJob, position: Position, request: EstimateRequest) -> bool:
    """Whatever the table says: the probe may be a copy, or its run may have been killed before its row."""
    path = request.probe_path(job, position)
    if request.force and not job.place.root:
        return False
    if (mark := read_mark(path)) is None or (record := read_record(path)) is None:
        return False
    with suppress(ChromeballError, OSError):
        if read_job(path) not in request.fingerprints or (record.source, record.sha256) != (job.name, _photo_hash(job)):
            return False
        if mark.checksum is None:  # format 1 cannot prove more, and is taken on trust only to resume a folder
            whole = bool(job.place.root and Probe.load(path))
        else:
            whole = mark.role == Role.RESULT and is_intact(path, mark)
        if job.is_clip and not has_all_shots(path, record, request.preview):
            return False
        runs = [(read_recipe(ball) or {}).get("run") for ball in request.ball_paths(job, position)]
        return whole and all(run == ball_run(record) for run in runs)
    return False


def _has_preview(job: PhotoJob, position: Position, request: EstimateRequest) -> bool:
    """Whether a finished probe has its own, unedited."""
    path = request.preview_path(job, position)
    mark, probe_mark = read_mark(path), read_mark(request.probe_path(job, position))
    if not (mark and probe_mark and mark.recipe == probe_mark.recipe):
        return False
    with suppress(OSError):
        return mark.checksum is None or is_intact(path, mark)
    return False


def _has_own_probes(job: PhotoJob, earlier: _Earlier | None, request: EstimateRequest) -> bool:
    """Whether this very photo has probes that open, whatever was done to them since."""
    paths = request.probes(job)
    record = read_record(paths[0])
    made_from = record.sha256 if record else earlier and earlier.sha256
    try:
        return made_from is not None and made_from == _photo_hash(job) and all(map(Probe.load, paths))
    except ChromeballError:
        return False


def _photo_hash(job: PhotoJob) -> str | None:
    with suppress(OSError):
        return clip_hash(job.photo) if job.photo.is_file() or job.is_clip else None
    return None


def _with_rows(tasks: list[Task]) -> list[Task]:
    """Gives its row to each photo that was only touched or moved, as there is no map to rebuild that from."""
    touched = {(task.job.place.root, task.job.key): index for index, task in enumerate(tasks) if not task.estimate}
    for root, row in _all_rows({root for root, _ in touched if root}):
        index = touched.get((root, row["path"]))
        if index is not None and row["status"] == "ok":
            tasks[index] = tasks[index]._replace(row=row)
    return tasks


def _all_rows(roots: Iterable[Path]) -> Iterator[tuple[Path, Row]]:
    return ((root, row) for root in roots for row in Table(root))
