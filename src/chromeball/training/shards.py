"""Builds a dataset: tar shards in WebDataset's layout, each made whole from a few sources, in any order."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from chromeball.errors import ChromeballError, require
from chromeball.files.atomic import check_writable, replacing
from chromeball.files.hashes import cached_for, content_hash, digest, format_1_hash
from chromeball.parallel.executor import Executor
from chromeball.parallel.opening import open_executor
from chromeball.parallel.options import ParallelOptions
from chromeball.progress import log, track
from chromeball.training.dataset import INDEX_KEYS, MANIFEST, MANIFEST_KEYS, read_index, shard_paths
from chromeball.training.records import differences, read_record, remove_partials, seed_from, write_record
from chromeball.training.samples import END, Sample, pack

_OTHER_SOURCES = "sources (none may be added, renamed or removed, not even a skipped one)"


class DatasetSource(NamedTuple):
    path: Path
    name: str
    """The same wherever the sources lie. Its samples' seed follows from it."""
    group: int = 0
    """Training draws equally from every group."""
    details: Any = None
    """For the maker."""
    beside: tuple[Path, ...] = ()
    """Other files that shape its samples, such as a mask or a pass."""

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.beside

    def content_hash(self) -> str:
        """Of all its files. Empty if one cannot be read."""
        with suppress(OSError):
            if all(path.is_file() for path in self.files):
                return digest([(path.name, content_hash(path)) for path in self.files])
        return ""


class Maker(Protocol):
    def read(self, source: DatasetSource) -> Any:
        """A `ChromeballError` from here skips the source."""

    def samples(self, read: Any, seed: int) -> Iterable[Sample]:
        """An error from here ends the job."""


def build_dataset(
    folder: Path,
    kind: str,
    settings: Mapping[str, Any],
    sources: Sequence[DatasetSource],
    start: Callable[[str | None], Maker],
    *,
    seed: int,
    per_shard: int,
    device: str | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    shard: str | None = None,
    survey: Callable[[Executor], Mapping[str, str]] = lambda executor: {},
    format_1_settings: Mapping[str, Any] | None = None,
) -> Path:
    """Makes the shards that are missing. `settings` is all that shapes the samples, besides the seed.

    `start` is pickled, and called with the device once in each process that has work. `survey` runs first, if
    there is any, and gives the names of sources to leave out, each with the reason. `format_1_settings` are those that
    a dataset of format 1 holds in their place, from weaker hashes.
    """
    parallel = ParallelOptions(scheduler=scheduler, workers=workers, shard=shard)
    parts = [sources[first : first + per_shard] for first in range(0, len(sources), per_shard)]
    names = digest([(source.name, source.group) for source in sources])
    manifest = {"kind": kind, "settings": {**settings, "seed": seed}, "sources": names, "shards": len(parts)}
    identity = _claim(folder, manifest, format_1_settings or {})
    mine = [number for number in range(len(parts)) if parallel.holds(number)]
    tallies = {number: _finished(folder, number, identity, parts[number]) for number in mine}
    missing = [number for number, tally in tallies.items() if tally is None]
    if len(missing) < len(mine):
        log.info("%d of %d shards are already made", len(mine) - len(missing), len(mine))
    for reason in (reason for tally in tallies.values() if tally for reason in tally.skipped):
        log.warning("skipped earlier: %s", reason)

    items = ((number, [each._replace(path=each.path.absolute()) for each in parts[number]]) for number in missing)
    try:
        with open_executor(parallel if missing else ParallelOptions()) as executor:
            unwanted = survey(executor) if missing else {}
            packer = partial(_Packer, folder.absolute(), identity, seed, unwanted, partial(start, device))
            for (number, part), outcome in track(executor(packer, items), "shards", len(missing)):
                if isinstance(outcome, ChromeballError):
                    log.error("error: shard %d, which starts with %s: %s", number, part[0].path, outcome)
                    continue
                tallies[number] = outcome
                for reason in outcome.skipped:
                    log.warning("skipped: %s", reason)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("finished shards are kept; run the same command to resume") from None

    made = [tally for tally in tallies.values() if tally]
    require(len(made) == len(mine), f"{folder}: {len(mine) - len(made)} shards failed; run again to retry them")
    samples, skipped = sum(tally.samples for tally in made), sum(len(tally.skipped) for tally in made)
    require(samples or len(mine) < len(parts), f"{folder}: none of the {len(sources)} sources gave a sample")
    if all(path.exists() for number in range(len(parts)) for path in shard_paths(folder, number)):
        remove_partials(folder)
    log.info("%d samples in %d of %d shards; sources skipped: %d", samples, len(mine), len(parts), skipped)
    return folder


def check_folder(folder: Path) -> bool:
    """Whether it holds a dataset. Refuses one that holds anything else."""
    check_writable(folder / MANIFEST)
    names = sorted(path.name for path in folder.glob("[!.]*"))
    require(
        not names or MANIFEST in names,
        f"{folder}: holds other files, such as {''.join(names[:1])}; give -o a new or empty folder",
    )
    return bool(names)


class _Tally(NamedTuple):
    samples: int
    skipped: list[str]


@dataclass
class _Packer:
    folder: Path
    identity: str
    seed: int
    unwanted: Mapping[str, str]
    start: Callable[[], Maker]

    @cached_property
    def maker(self) -> Maker:
        return self.start()

    def __call__(self, items: Iterable[tuple[int, list[DatasetSource]]]) -> Iterator[tuple[Any, _Tally]]:
        for item in items:
            yield item, self._write(*item)

    def _write(self, number: int, sources: list[DatasetSource]) -> _Tally:
        maker, (tar, index) = self.maker, shard_paths(self.folder, number)
        places, skipped = list[list[int]](), {}
        stamps = _content_hashes(sources)
        index.unlink(missing_ok=True)
        with replacing(tar) as unfinished, unfinished.open("wb") as file:
            for source in sources:
                try:
                    require(source.name not in self.unwanted, self.unwanted.get(source.name, ""))
                    read = maker.read(source)
                except ChromeballError as error:
                    skipped[source.name] = str(error) if source.path.name in str(error) else f"{source.path}: {error}"
                    continue
                for sample in maker.samples(read, seed_from(self.seed, source.name)):
                    packed = pack(f"{number:06}-{len(places):05}", sample)
                    places.append([file.tell(), len(packed), zlib.crc32(packed), source.group])
                    file.write(packed)
            file.write(END)
            size = file.tell()
        content = {"dataset": self.identity, "bytes": size, "samples": places, "skipped": skipped, "stamps": stamps}
        write_record(index, content, indent=None)
        return _Tally(len(places), list(skipped.values()))


def _claim(folder: Path, manifest: dict[str, Any], format_1_settings: Mapping[str, Any]) -> str:
    """Writes the manifest, unless the folder has samples under another. Gives the digest that its shards carry."""
    if check_folder(folder):
        old = read_record(folder / MANIFEST, *MANIFEST_KEYS)
        held = {"kind": old["kind"], **old["settings"]}
        asked = {"kind": manifest["kind"], **manifest["settings"]}
        changed = differences(held, {**asked, **format_1_settings}) and differences(held, asked)
        if not changed and (old["sources"], old["shards"]) == (manifest["sources"], manifest["shards"]):
            return digest(old)
        indices = sorted(folder.glob("shard-*.json"))
        require(
            not any(read_record(path, *INDEX_KEYS)["samples"] for path in indices),
            f"{folder}: holds a dataset with other {f'settings ({changed})' if changed else _OTHER_SOURCES}; "
            "repeat them to resume it, or use another -o",
        )
        for path in indices:
            path.unlink()
            path.with_suffix(".tar").unlink(missing_ok=True)
    write_record(folder / MANIFEST, manifest)
    return digest(read_record(folder / MANIFEST))


def _finished(folder: Path, number: int, identity: str, sources: Sequence[DatasetSource]) -> _Tally | None:
    """None if the shard is to be made, as it is again if it came out empty or a source that it skipped has changed."""
    index = read_index(folder, number, identity)
    if index is None or not index["samples"]:
        return None
    changed = _changed(sources, index, shard_paths(folder, number)[1])
    for source in changed:
        require(
            source.name in index["skipped"],
            f"{source.path}{', or a file beside it' if source.beside else ''}: "
            f"is not the file that {shard_paths(folder, number)[0]} was made from; "
            "delete that shard to remake it, or use another -o",
        )
    return None if changed else _Tally(len(index["samples"]), list(index["skipped"].values()))


def _content_hashes(sources: Sequence[DatasetSource]) -> list[str]:
    files = [path for source in sources for path in source.files]
    return cached_for(files, "shard", lambda: [source.content_hash() for source in sources])


def _changed(sources: Sequence[DatasetSource], index: Mapping[str, Any], index_path: Path) -> list[DatasetSource]:
    if any(":" in stamp for stamp in index["stamps"]):
        return _changed_since_format_1(sources, index, index_path)
    hashes = zip(sources, index["stamps"], _content_hashes(sources), strict=True)
    return [source for source, before, now in hashes if before != now]


def _changed_since_format_1(
    sources: Sequence[DatasetSource], index: Mapping[str, Any], index_path: Path
) -> list[DatasetSource]:
    """Format 1 noted nothing of the files beside a source. A skipped one is tried again if any is newer."""
    written = index_path.stat().st_mtime_ns
    changed = []
    for source, stamp in zip(sources, index["stamps"], strict=True):
        newer = (path.is_file() and path.stat().st_mtime_ns > written for path in source.beside)
        if format_1_hash(source.path) != stamp or (source.name in index["skipped"] and any(newer)):
            changed.append(source)
    return changed
