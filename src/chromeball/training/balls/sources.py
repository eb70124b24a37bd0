"""From the folders that a user names to a dataset's sources."""

import os
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from chromeball.errors import require
from chromeball.training.records import seed_from
from chromeball.training.shards import DatasetSource

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def gather(paths: Paths, find: Callable[[Path], Sequence[Path]]) -> list[DatasetSource]:
    """Each folder is a group, and the files that are named singly make one more."""
    named = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    require(named, "give at least one folder")
    folders = [path for path in named if path.is_dir()]
    sources: dict[Path, DatasetSource] = {}
    for place, path in enumerate(named):
        require(path.exists(), f"{path}: no such file or folder")
        for file in find(path) if path.is_dir() else [path]:
            name = f"{place}/{file.relative_to(path).as_posix() if path.is_dir() else file.name}"
            group = folders.index(path) if path.is_dir() else len(folders)
            sources.setdefault(file.parent.resolve() / file.name, DatasetSource(file, name, group))
    return list(sources.values())


def take_evenly(sources: Sequence[DatasetSource], count: int, seed: int) -> list[DatasetSource]:
    """At random, with the groups taking turns for as long as each lasts."""
    groups: dict[int, list[DatasetSource]] = {source.group: [] for source in sources}
    for source in sorted(sources, key=lambda source: seed_from(seed, "order", source.name)):
        groups[source.group].append(source)
    return [source for source in chain(*zip_longest(*groups.values())) if source][:count]
