"""Reads a dataset. Only the samples' places are kept in memory, and each sample is one seek away."""

import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.hashes import digest
from chromeball.training.records import read_record, seed_from
from chromeball.training.samples import Sample, unpack

MANIFEST = "dataset.json"
MANIFEST_KEYS = ("kind", "settings", "sources", "shards")
INDEX_KEYS = ("dataset", "bytes", "samples", "skipped", "stamps")


def shard_paths(folder: Path, shard: int) -> tuple[Path, Path]:
    """A shard, and its index: the offset, size, CRC-32 and group of each sample. The index is written last."""
    return folder / f"shard-{shard:06}.tar", folder / f"shard-{shard:06}.json"


def read_index(folder: Path, shard: int, identity: str) -> dict | None:
    """None if the shard is not there, or not whole."""
    tar, path = shard_paths(folder, shard)
    if not (path.is_file() and tar.is_file()):
        return None
    index = read_record(path, *INDEX_KEYS)
    require(index["dataset"] == identity, f"{tar}: belongs to another dataset; delete it, and run `dataset` again")
    return index if tar.stat().st_size == index["bytes"] else None


class Dataset:
    def __init__(self, folder: Path, kind: str) -> None:
        making = f"`chromeball dataset {kind}`"
        require(folder.exists(), f"{folder}: no such folder; {making} makes one")
        require((folder / MANIFEST).is_file(), f"{folder}: not a dataset, for it has no {MANIFEST}; {making} makes one")
        manifest = read_record(folder / MANIFEST, *MANIFEST_KEYS)
        require(manifest["kind"] == kind, f"{folder}: is a dataset for {manifest['kind']}; use one from {making}")
        self.folder, self.settings = folder, manifest["settings"]
        tables, identity = [np.zeros((0, 5), np.int64)], digest(manifest)
        for shard in range(manifest["shards"]):
            if (index := read_index(folder, shard, identity)) is None:
                raise ChromeballError(
                    f"{shard_paths(folder, shard)[0]}: is missing or cut short; run {making} again to finish it"
                )
            tables.append(np.array([[shard, *row] for row in index["samples"]], np.int64).reshape(-1, 5))
        self.places = np.concatenate(tables)
        require(len(self), f"{folder}: the dataset has no samples")
        self.digest = digest(identity, zlib.crc32(self.places.astype("<i8").tobytes()))
        """Changes with the settings, and with any sample."""
        self.groups = [np.flatnonzero(self.places[:, 4] == group) for group in np.unique(self.places[:, 4])]
        self._shuffled = lru_cache(2 * len(self.groups))(self._shuffle)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Sample:
        shard, offset, size, checksum, _ = self.places[index].tolist()
        path = shard_paths(self.folder, shard)[0]
        try:
            with path.open("rb") as file:
                file.seek(offset)
                packed = file.read(size)
        except OSError as error:
            raise ChromeballError(f"{path}: cannot be read: {cause(error)}") from error
        require(zlib.crc32(packed) == checksum, f"{path}: is damaged; delete it, and run `dataset` again to remake it")
        return unpack(packed)

    def draw(self, seed: int, position: int) -> Sample:
        """The sample at a position of an endless order. Groups take turns, and each is shuffled anew once used up."""
        turn, group = divmod(position, len(self.groups))
        epoch, place = divmod(turn, len(self.groups[group]))
        return self[self._shuffled(seed, group, epoch)[place]]

    def _shuffle(self, seed: int, group: int, epoch: int) -> np.ndarray:
        # NumPy keeps a bit generator's stream the same across versions, but not that of its `permutation`.
        keys = np.random.PCG64(seed_from(seed, group, epoch)).random_raw(len(self.groups[group]))
        return self.groups[group][np.argsort(keys, kind="stable")]
