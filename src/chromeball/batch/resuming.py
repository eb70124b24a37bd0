"""What is left of a job, by its tables and the files' dates. A finished photo is not opened."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from chromeball.batch.jobs import Job, Listing
from chromeball.batch.request import Request
from chromeball.batch.table import Row, Table
from chromeball.batch.worker import Task
from chromeball.errors import ChromeballError, require
from chromeball.files.hashes import untouched
from chromeball.files.sources import sha256
from chromeball.models.devices import GB
from chromeball.parallel.options import ParallelOptions
from chromeball.progress import log

_ROW_BYTES = 1000


class _Entry(NamedTuple):
    """The little of a good row that planning needs."""

    method: str
    job: str
    probe: str | None
    photo_stamp: str
    outputs_stamp: str | None


def remaining(
    listing: Listing,
    request: Request,
    spreading: ParallelOptions,
    settle: Callable[[Job, bool | ChromeballError], None],
) -> list[Task]:
    """This shard's tasks. A photo that is finished, or whose row may not be replaced, goes to `settle`."""
    fingerprint, method = request.fingerprint(), request.settings.method

    @cache
    def entries(root: Path | None) -> dict[str, _Entry | None]:
        return dict(_entries(Table(root), spreading)) if root else {}

    def wanted(job: Job) -> bool:
        if not spreading.holds(key := job.key):
            return False
        if not (entry := entries(job.place.root).get(key)):
            return True
        if entry.method != method and not request.force:
            if entry.probe and not (job.place.target / Path(entry.probe).name).exists():
                return True
            whose = f"{job.photo}: already has a result by {entry.method}; use -o, or --force to replace it"
            settle(job, ChromeballError(whose))
            return False
        if entry.job != fingerprint or not entry.photo_stamp or entry.photo_stamp != untouched([job.photo]):
            return True
        if not request.table_only:
            job = request.job_of(job, entry.probe or job.name)
            if not entry.outputs_stamp or entry.outputs_stamp != untouched(request.outputs(job)):
                return True
        settle(job, False)
        return False

    tasks = [Task(job, untouched([job.photo])) for job in listing.jobs(wanted)]
    earlier: dict[Path | None, dict[str, int]] = {}
    for index, (job, *_) in enumerate(tasks):
        if entries(job.place.root).get(job.key):
            earlier.setdefault(job.place.root, {})[job.key] = index
    rivals: dict[int, bool] = {}
    for root, indices in earlier.items():
        for row in Table(root) if root else ():
            if row["status"] == "ok" and (index := indices.get(row["path"], -1)) >= 0:
                rivals[index] = not request.force and _is_another(tasks[index].job, row)
                if request.table_only and row["job"] == fingerprint:  # a photo that was only touched keeps its row
                    tasks[index] = tasks[index]._replace(row=row)
    for job in (tasks[index].job for index, rival in rivals.items() if rival):
        whose = f"{job.place.root} has the result of another folder's {job.key}"
        settle(job, ChromeballError(f"{job.photo}: {whose}; use another -o, or --force to replace it"))
    return [task for index, task in enumerate(tasks) if not rivals.get(index)]


def check_room(tasks: Sequence[Task], request: Request, shards: int) -> None:
    """Refuses, before any work, a job whose folder is read-only or whose disk is too small."""
    needed: dict[Path, int] = {}
    for job, *_ in tasks:
        if root := job.place.root:
            replaced = request.table_only or _exists(request.probe_path(job, request.positions[0]))
            needed[root] = needed.get(root, 0) + _ROW_BYTES + request.size() * (not replaced)
    for root, size in needed.items():
        Table(root).check_writable()
        free = shutil.disk_usage(next(folder for folder in (root, *root.absolute().parents) if folder.exists())).free
        way_out = "" if request.table_only else ", or use --table-only or a smaller --width"
        room = f"{free / GB:,.2f} GB is free; make room{way_out}"
        require(size <= free, f"{root}: this job needs about {size / GB:,.2f} GB, and {room}")
        if size * shards > free:
            log.warning(
                "%s: %d shards like this one need %s GB, and %s", root, shards, f"{size * shards / GB:,.2f}", room
            )


def _entries(table: Table, spreading: ParallelOptions) -> Iterator[tuple[str, _Entry | None]]:
    for row in table:
        if spreading.holds(row["path"]):
            shared = map(sys.intern, (row["method"], row["job"]))
            own = (row[name] for name in _Entry._fields[2:])
            yield row["path"], _Entry(*shared, *own) if row["status"] == "ok" else None


def _is_another(job: Job, row: Row) -> bool:
    """Cameras reuse names. A photo that was edited has the same folder, and one that was moved the same content."""
    try:
        return row["folder_stamp"] != job.place.stamp and row["sha256"] != sha256(job.photo)
    except OSError:
        return True


def _exists(path: Path) -> bool:
    return bool(untouched([path]))
