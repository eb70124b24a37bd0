"""From photos and folders to probes and a table, for one photo or a million."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from chromeball.batch.jobs import Listing, PhotoJob
from chromeball.batch.request import EstimateRequest
from chromeball.batch.resuming import Done, remaining
from chromeball.batch.room import check_room
from chromeball.batch.table import Table
from chromeball.batch.worker import FolderWorker
from chromeball.errors import ChromeballError, require
from chromeball.estimators.corrections import EstimateOptions, split_options
from chromeball.estimators.engine import Position
from chromeball.estimators.estimator import Estimator
from chromeball.estimators.settings import CENTRE, Method, Settings
from chromeball.parallel.executor import Executor, Outcomes, Worker, WorkersDied
from chromeball.parallel.opening import open_executor
from chromeball.parallel.options import ParallelOptions
from chromeball.progress import complain, log, track_long

PathLike = str | os.PathLike[str]

_CHUNKS = {"instant": 256, "iterative": 1}
"""The most photos that a worker is sent at once; four for the other methods."""


@dataclass
class Tally:
    """What `estimate_folder` did."""

    estimated: int = 0
    """The number of photos that this run estimated."""
    skipped: int = 0
    """The number of photos that an earlier run had finished."""
    failed: int = 0
    """The number of photos that were refused."""
    kept: int = 0
    """The number of photos whose earlier results are edited or read-only, and were left as they are."""
    unreadable_folders: int = 0
    """The number of folders that could not be listed. Whatever photos they hold were left out."""
    tables: list[Path] = field(default_factory=list)
    """The `chromeball.jsonl` files: one, unless several folders were given with no output folder."""


def estimate_folder(
    photos: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    method: Method = "auto",
    *,
    table_only: bool = False,
    fov: float | None = None,
    positions: Sequence[Position] = (CENTRE,),
    preview: bool = False,
    keep_balls: PathLike | None = None,
    force: bool = False,
    batch_size: int | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    shard: str | None = None,
    on_probe: Callable[[Path], object] | None = None,
    **options: Unpack[EstimateOptions],
) -> Tally:
    """Saves a probe for each photo and shot in and below some folders, as `chromeball estimate` does.

    Each also gets a row in the table `chromeball.jsonl`. A bad photo is logged and recorded, and the rest
    go on. The same call again skips what is finished.

    Parameters
    ----------
    photos
        A folder, photo or clip, or several.
    output
        The folder for the results, or an `.exr` or `.hdr` file for one photo. By default each probe goes
        beside its photo.
    method
        The method that estimates the light; see `Settings.method`.
    table_only
        Write only the table, with each photo's key light and spherical harmonics, and no maps.
    fov
        The field of view in degrees across the photo's longer side. By default it is read from EXIF, or
        else estimated.
    positions
        Where a painting method puts its balls, as shares from 0 to 1 of the photo's width and height. Each
        gives a probe.
    preview
        Also write `NAME_preview.png` for each probe.
    keep_balls
        A folder in which to keep the painted balls.
    force
        Replace any file that is in the way. A photo that is given alone is also estimated again.
    batch_size
        The number of photos that `instant`, `turbo` or `single` takes in one pass. By default it suits the device.
    scheduler
        The address of a Dask cluster to run on. Its workers must see the same files at the same paths.
    workers
        The number of worker processes to start on this machine, each with a GPU of its own if there are
        enough.
    shard
        Do only part `"I/N"` of the job, with I from 0 to N-1, as one task of a Slurm array.
    on_probe
        A function to call with the path of each finished probe.
    **options
        The estimator's options, which are the fields of `Settings`, and corrections, which are those of
        `Edits`.

    Returns
    -------
    Tally
        How many photos were estimated, skipped and refused, and where the tables are.
    """
    parallel = ParallelOptions(scheduler=scheduler, workers=workers, shard=shard)
    edits, others = split_options(method, options)
    asked = Settings(method=method, **others)
    require(
        not (workers and ":" in (asked.device or "")),
        "--workers gives each worker a GPU; choose among them with CUDA_VISIBLE_DEVICES, not --device cuda:N",
    )

    def path(given: PathLike) -> Path:
        return Path(given).absolute() if scheduler else Path(given)  # others' workers have another working folder

    request = EstimateRequest(
        settings=asked,
        positions=list(dict.fromkeys(map(tuple, positions))),  # type: ignore[arg-type]
        fov=fov,
        edits=edits,
        preview=preview,
        balls=path(keep_balls) if keep_balls else None,
        table_only=table_only,
        force=force,
        batch_size=batch_size,
    )
    sources = [path(photos)] if isinstance(photos, str | os.PathLike) else list(map(path, photos))
    listing = Listing(sources, path(output) if output else None, table_only)
    require(not table_only or None not in listing.roots, "--table-only needs a folder for its table; give one with -o")
    run = _Run(request, Tally(tables=[Table(root).path for root in listing.roots if root]), on_probe)
    try:
        with open_executor(parallel) as executor:
            run.complete(listing, parallel, executor)
    except KeyboardInterrupt:
        if run.tally.tables or method == "iterative":
            raise KeyboardInterrupt("finished work is kept; run the same command to resume") from None
        raise
    except ChromeballError as error:
        if run.tally.tables and run.tally.estimated:
            raise ChromeballError(f"{error}; finished work is kept, and the same command resumes") from error
        raise
    return run.tally


@dataclass
class _Run:
    request: EstimateRequest
    tally: Tally
    on_probe: Callable[[Path], object] | None

    def complete(self, listing: Listing, parallel: ParallelOptions, executor: Executor) -> None:
        make_estimator = self._choose(parallel, executor)
        request = self.request
        _check_options(request, listing)
        for error in listing.unreadable:
            complain(error)
        self.tally.unreadable_folders = len(listing.unreadable)

        tasks = remaining(listing, request, parallel, self._settle)
        check_room(tasks, request, parallel.part[1])
        photos_a_worker = sum(bool(task.estimate) for task in tasks) // (parallel.workers or 1)
        start = partial(FolderWorker, make_estimator, request, photos_a_worker)
        chunk = min(_CHUNKS.get(request.settings.method, 4), 1 + len(tasks) // 64)
        with closing(executor(start, tasks, chunk)) as outcomes:
            for task, result in track_long(outcomes, "photos", len(tasks)):
                if isinstance(result, ChromeballError):
                    self._fail(task.job, result)
                else:
                    self._settle(task.job, result)
        for table in self.tally.tables:
            Table(table.parent).tidy(request.force)

    def _choose(self, parallel: ParallelOptions, executor: Executor) -> Callable[[], Estimator]:
        """Settles the method once for the whole job. On a cluster a worker does, as this machine may have no GPU."""
        if parallel.on_cluster:
            asked = self.request.settings
            ((settings, choice),) = executor(_chooser, [asked.absolute() if parallel.scheduler else asked])
            log.info("%s", choice)
            self.request = replace(self.request, settings=settings)
            return partial(Estimator, **vars(settings))
        estimator = Estimator(**vars(self.request.settings))
        self.request = replace(self.request, settings=estimator.settings)
        return lambda: estimator

    def _fail(self, job: PhotoJob, error: ChromeballError) -> None:
        if isinstance(error, WorkersDied):
            error = ChromeballError(f"{job.photo}: {error}")
        if job.place.root:
            settings = self.request.settings
            failure = {"status": "failed", "error": str(error).encode(errors="backslashreplace").decode()}
            asked = {"method": settings.method, "seed": settings.seed, "job": self.request.fingerprint}
            Table(job.place.root).add([{"path": job.key, **failure, **asked}])
        complain(error)
        self.tally.failed += 1

    def _settle(self, job: PhotoJob, done: Done) -> None:
        self.tally.estimated += done == Done.ESTIMATED
        self.tally.skipped += done == Done.SKIPPED
        self.tally.kept += done == Done.KEPT
        if done == Done.SKIPPED and not job.place.root:
            log.info("%s: already has this result; --force estimates it again", job.photo)
        if self.on_probe:
            for path in self.request.probes(job) + self.request.later_shots(job):
                self.on_probe(path)


def _check_options(request: EstimateRequest, listing: Listing) -> None:
    """Those that depend on the method, once that is chosen."""
    settings = request.settings
    require(
        settings.paints or request.positions == [CENTRE],
        f"{settings.method} paints no ball, so it has no use for --position; choose a method that does",
    )
    if request.balls and not settings.paints:
        log.warning("%s paints no ball, so it ignores --keep-balls", settings.method)
    if request.batch_size and not settings.takes_batches:
        log.warning("%s takes one photo at a time, so it ignores --batch-size", settings.method)
    if settings.normals is not None or settings.albedo is not None:
        count = len(listing.jobs())
        require(count == 1, f"--normals and --albedo belong to one photo, not to {count}")


def _chooser() -> Worker:
    def choose(asked: Iterable[Settings]) -> Outcomes:
        for estimator in (Estimator(**vars(settings)) for settings in asked):
            yield estimator.settings, estimator.choice

    return choose
