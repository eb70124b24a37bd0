"""Finds panoramas that are the same picture, at any size, exposure or compression."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from chromeball.errors import ChromeballError, require
from chromeball.files.marks import is_output
from chromeball.files.pictures import to_image
from chromeball.light.colour import PAPER_GAMMA, luminance, to_bytes
from chromeball.light.frame import resize
from chromeball.parallel.executor import Executor, Outcomes, Worker
from chromeball.probe.probe import Probe
from chromeball.progress import log, track
from chromeball.training.shards import DatasetSource


def read_panorama(path: Path) -> Tensor:
    probe = Probe.load(path)
    require(not (probe.record.method or is_output(path)), f"{path}: is chromeball's own estimate or export")
    panorama = probe.tensor
    require(panorama.any(), f"{path}: the panorama is black")
    return panorama


def perceptual_hash(panorama: Tensor) -> int:
    """pHash of a tone-mapped copy. The curve has a shoulder, or else a sun would be all that it sees."""
    import imagehash

    level = luminance(resize(panorama, 64))
    level = level / level[level > 0].median()
    return int(str(imagehash.phash(to_image(to_bytes((level / (1 + level)) ** (1 / PAPER_GAMMA))))), 16)


def find_duplicates(sources: Sequence[DatasetSource], distance: int, executor: Executor) -> dict[str, str]:
    """The name of each that is to go, with the reason. The largest of its kind stays, or else the first."""
    if distance < 0:
        return {}
    paths = [source.path.absolute() for source in sources]
    found = dict(track(executor(_hasher, paths, 4), "hashing", len(paths)))
    readable = [(each, found[path]) for each, path in zip(sources, paths, strict=True) if type(found[path]) is tuple]
    kept, hashes, duplicates = list[DatasetSource](), np.zeros(len(readable), np.uint64), {}
    for source, (_, code) in sorted(readable, key=lambda entry: -entry[1][0]):
        near = np.flatnonzero(np.bitwise_count(hashes[: len(kept)] ^ np.uint64(code)) <= distance)
        if len(near):
            duplicates[source.name] = f"{source.path}: a near-duplicate of {kept[near[0]].path}"
        else:
            hashes[len(kept)] = code
            kept.append(source)
    return duplicates


def _hasher() -> Worker:
    return _hash_each


def _hash_each(paths: Iterable[Path]) -> Outcomes:
    for path in paths:
        log.addFilter(_hushed)  # repairs are reported when the panorama is read again, for its crops
        try:
            panorama = read_panorama(path)
            outcome: object = len(panorama), perceptual_hash(panorama)
        except ChromeballError as error:
            outcome = error
        finally:
            log.removeFilter(_hushed)
        yield path, outcome


def _hushed(record: object) -> bool:
    return False
