"""The files of a clip's shots: `NAME.exr` for the first, `NAME_shot2.exr` and so on, each with its track."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from chromeball.errors import ChromeballError
from chromeball.files.marks import is_intact, read_mark
from chromeball.files.numbering import move_aside
from chromeball.files.outputs import Status, status_of
from chromeball.probe.header import read_record
from chromeball.probe.record import Record
from chromeball.probe.stored import preview_path, probe_files, read_job
from chromeball.probe.track import clip_source, track_path


def shot_path(first: Path, number: int) -> Path:
    return first if number == 1 else first.with_stem(f"{first.stem}_shot{number}")


def later_shots(first: Path, after: int = 1) -> Iterator[Path]:
    """Those that are on the disk."""
    return takewhile(os.path.isfile, (shot_path(first, number) for number in count(after + 1)))


def has_all_shots(first: Path, record: Record, previews: bool) -> bool:
    """Whether every shot that the first one's record counts is there from the same job, whole, with its side files."""
    shots = (clip_source(record) or {}).get("shots")
    with suppress(ChromeballError, OSError, TypeError):
        paths = [shot_path(first, number) for number in range(1, shots + 1)]  # type: ignore[operator]
        files = [*paths, *map(track_path, paths), *(map(preview_path, paths) if previews else ())]
        is_whole = all((mark := read_mark(file)) and is_intact(file, mark) for file in files)
        made_from = {(read_job(path), (read_record(path) or Record()).sha256) for path in paths}
        return is_whole and len(made_from) == 1
    return False


def retire_surplus_shots(first: Path, record: Record, shots: int) -> None:
    """Moves aside those of an earlier cut of the clip, which had more."""
    for path in list(later_shots(first, shots)):
        earlier = read_record(path)
        if earlier and earlier.source == record.source and status_of(path) == Status.OURS:
            files = [*probe_files(path), track_path(path), preview_path(path)]
            move_aside([file for file in files if status_of(file) == Status.OURS], path.stem)
