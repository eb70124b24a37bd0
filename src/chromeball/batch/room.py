"""Refuses, before any work, a job whose folder is read-only or whose disk is too small."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from chromeball.batch.request import EstimateRequest
from chromeball.batch.resuming import Task
from chromeball.batch.table import Table
from chromeball.errors import require
from chromeball.models.devices import GB
from chromeball.progress import log

_ROW_BYTES = 1000


def check_room(tasks: Sequence[Task], request: EstimateRequest, shards: int) -> None:
    """Of each folder that has a table. If only all `shards` together would not fit, it warns."""
    needed = Counter[Path]()
    for task in tasks:
        if root := task.job.place.root:
            needed[root] += _ROW_BYTES + request.bytes_a_probe() * _new_probes(task, request)

    for root, size in needed.items():
        Table(root).check_writable()
        nearest = next(folder for folder in (root, *root.absolute().parents) if folder.exists())
        free = shutil.disk_usage(nearest).free
        way_out = "" if request.table_only else ", or use --table-only or a smaller --width"
        room = f"{free / GB:,.2f} GB is free; make room{way_out}"
        require(size <= free, f"{root}: this job needs about {size / GB:,.2f} GB, and {room}")
        if size * shards > free:
            total = f"{size * shards / GB:,.2f}"
            log.warning("%s: %d shards like this one need %s GB, and %s", root, shards, total, room)


def _new_probes(task: Task, request: EstimateRequest) -> int:
    """Only `force` frees the room of an earlier result. Otherwise that moves aside."""
    if not request.force:
        return len(task.estimate)
    return sum(not os.path.lexists(request.probe_path(task.job, position)) for position in task.estimate)
