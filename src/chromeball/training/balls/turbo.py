"""The Turbo LoRA's dataset: photos with the iterative method's median ball, merged to HDR and exposed anew."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Unpack

from chromeball.batch.jobs import find_photos
from chromeball.checks import flag
from chromeball.errors import require
from chromeball.estimators.painted.checkpoints import checkpoints, locate
from chromeball.estimators.painted.engine import DiffusionEngine
from chromeball.estimators.painted.recipes import median_rounds
from chromeball.estimators.settings import CENTRE, EstimatorOptions, Settings
from chromeball.files.hashes import digest, format_1_hash, weights_hash
from chromeball.files.photos import Photo, check_not_panorama
from chromeball.light.exposure import merge_luminance
from chromeball.models.devices import choose_device
from chromeball.models.fetch import spellings
from chromeball.parallel.options import ParallelOptions
from chromeball.progress import log
from chromeball.training.balls.sources import Paths, gather, take_evenly
from chromeball.training.balls.staging import tone_mapped
from chromeball.training.samples import Sample
from chromeball.training.shards import DatasetSource, build_dataset, check_folder

_OF_THE_MAP = {"width", "finish"}
_CHECKPOINTS = ("base", "controlnet", "exposure_lora")


def turbo_dataset(
    sources: Paths,
    output: str | os.PathLike[str],
    *,
    photos: int | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    shard: str | None = None,
    **keywords: Unpack[EstimatorOptions],
) -> Path:
    """Paints median balls into photos by the `iterative` method, for `train_turbo`. Repeat the call to resume.

    Parameters
    ----------
    sources
        One or more folders of photos. Training draws equally from each folder.
    output
        A new or empty folder for the dataset.
    photos
        The number of photos to take, evenly from the folders. By default, all of them.
    scheduler
        The address of a Dask cluster to run on. Its workers must see the same files at the same paths.
    workers
        The number of worker processes to start on this machine, each with a GPU of its own if there are
        enough.
    shard
        Do only part `"I/N"` of the job, with I from 0 to N-1, as one task of a Slurm array.
    **keywords
        The options of `iterative`: the fields of `Settings`.

    Returns
    -------
    Path
        The dataset's folder.
    """
    options = Settings(method="iterative", **keywords)  # type: ignore[arg-type]
    _, parts = ParallelOptions(shard=shard).part
    require(
        photos is None or (isinstance(photos, Integral) and photos > 0),
        f"--photos must be a whole number above zero, not {photos!r}",
    )
    if unused := [name for name in options.changed() if name not in options.used() - _OF_THE_MAP]:
        log.warning("with these settings, the dataset ignores %s", ", ".join(map(flag, unused)))
    options = replace(options, finish=False)  # the balls are kept as painted
    found = gather(sources, find_photos)
    chosen = take_evenly(found, photos or len(found), options.seed)
    check_folder(Path(output))
    recorded = {name: value for name, value in options.recorded().items() if name not in {*_OF_THE_MAP, *_CHECKPOINTS}}
    weights = _weight_files(options)
    return build_dataset(
        Path(output),
        "turbo",
        recorded | {"weights": digest([weights_hash(path) for path in weights])},
        chosen,
        partial(_Medians, options.absolute(), len(chosen) // parts // (workers or 1)),
        seed=options.seed,
        per_shard=1,  # a photo takes minutes
        device=options.device,
        scheduler=scheduler,
        workers=workers,
        shard=shard,
        format_1_settings={"weights": digest([format_1_hash(path) for path in weights])},
    )


class _Medians:
    def __init__(self, settings: Settings, photos: int, device: str | None) -> None:
        self.painting, self.photos = DiffusionEngine(settings, choose_device(device)), photos

    def read(self, source: DatasetSource) -> tuple[str, Photo]:
        photo = self.painting.read(source.path)
        check_not_panorama(photo, source.path, "crop it a little")
        self.painting.check(photo, CENTRE)
        return source.name, photo

    def samples(self, read: tuple[str, Photo], seed: int) -> Iterator[Sample]:
        name, photo = read
        evs = self.painting.settings.ev
        self.painting.prepare(self.photos)
        job, bracket = self.painting.paint(photo, CENTRE, median_rounds, seed)
        ball = merge_luminance(bracket / 255, evs) / 2 ** max(evs)
        for ev in evs:
            picture = job.place.paste(job.canvas, tone_mapped(ball * 2**ev))
            yield {"png": picture, "ball.npy": ball, "json": {"ev": ev, "source": name, "seed": seed}}


def _weight_files(settings: Settings) -> list[Path]:
    """Each file that the checkpoints may have, wherever they lie."""
    wanted = checkpoints(settings)
    return [
        place if place.is_file() else place / spelling
        for role, place in locate(settings).items()
        for name in wanted[role].files
        for spelling in spellings(name)
    ]
