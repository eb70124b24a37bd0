"""The dataset that `train relight` reads."""

import os
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

import torch

from chromeball.batch.jobs import find_photos
from chromeball.errors import ChromeballError, require, require_extra
from chromeball.estimators.settings import EstimatorOptions, Method, Settings
from chromeball.estimators.weights import own_file_hashes
from chromeball.files.hashes import content_hash, digest
from chromeball.files.outputs import save_png
from chromeball.relighting.trained.maps import split
from chromeball.training.dataset import Dataset
from chromeball.training.pairs.layout import Files, find_files
from chromeball.training.pairs.lightings import Lightings
from chromeball.training.pairs.needs import Needs
from chromeball.training.pairs.photos import ModelError, Photos
from chromeball.training.pairs.settings import Pairing
from chromeball.training.pairs.sheet import contact_sheet
from chromeball.training.records import seed_from
from chromeball.training.samples import Sample
from chromeball.training.shards import DatasetSource, build_dataset, check_folder

KIND = "relight"
SHEET = "contact-sheet.png"
PER_SHARD = 64


def relight_dataset(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    size: int = Pairing.size,
    repeats: int = Pairing.repeats,
    shadows: Path | None = None,
    ball_share: float | None = None,
    method: Method = "auto",
    scheduler: str | None = None,
    workers: int | None = None,
    shard: str | None = None,
    **options: Unpack[EstimatorOptions],
) -> Path:
    """Makes pairs of pictures, with their maps, for `train_relight`. Repeat the call to resume.

    Parameters
    ----------
    source
        A folder of photos, of subjects under known lights, or of both.
    output
        A folder for the shards and `contact-sheet.png`.
    size
        The side of each sample in pixels.
    repeats
        The number of samples from each picture.
    shadows
        A folder of pictures of shadows, white where lit. By default they are generated.
    ball_share
        The share of photos whose map comes from a chrome ball, and not from normals. By default it is 0.3,
        or 0 for photos that have both a normal and an albedo pass.
    method
        The method that makes the maps which do not come from normals. `auto` means `turbo` here.
    scheduler
        The address of a Dask cluster to run on. Its workers must see the same files at the same paths.
    workers
        The number of worker processes to start on this machine, each with a GPU of its own if there are
        enough.
    shard
        Do only part `"I/N"` of the job, with I from 0 to N-1, as one task of a Slurm array.
    **options
        The estimator's options: the fields of `Settings`.

    Returns
    -------
    Path
        The dataset's folder.
    """
    source, output = Path(source), Path(output)
    pairing = Pairing(size=size, repeats=repeats, shadows=shadows, ball_share=ball_share)
    ball = Settings(method="turbo" if method == "auto" else method, **options)  # type: ignore[arg-type]
    require(ball.method != "shading", "--method chooses the chrome ball; for maps from normals, give --ball-share 0")
    check_folder(output)
    masks = _shadows(pairing.shadows)
    found = [files for files in find_files(source) if files.picture not in masks]
    photos = [files for files in found if files.lightings is None]
    blocks = [tuple(photos[first : first + PER_SHARD]) for first in range(0, len(photos), PER_SHARD)]
    sources = [_source(files, block) for block in blocks for files in block]
    sources += [_source(files, ()) for files in found if files.lightings is not None]
    format_1: dict[str, Any] = {}
    settings: dict[str, Any] = {"size": pairing.size, "repeats": pairing.repeats}
    if photos:
        require_extra("making pairs from photos", "train", "scipy")
        settings |= {"ball_share": pairing.ball_share, "shadows": None}
        if masks:
            settings["shadows"] = digest({name: content_hash(path) for path, name in masks.items()})
            format_1["shadows"] = digest(*masks.values())
        if pairing.ball_share != 0:
            settings |= {"method": ball.method, **ball.recorded(), "weights": digest(own_file_hashes(ball))}
            format_1["weights"] = None
    start = partial(_Maker, pairing, ball.absolute(), list(masks), Needs.of(photos, pairing, ball))
    build_dataset(
        output,
        KIND,
        settings,
        sources,
        start,
        seed=ball.seed,
        per_shard=PER_SHARD,
        device=ball.device,
        scheduler=scheduler,
        workers=workers,
        shard=shard,
        format_1_settings=format_1,
    )
    with suppress(*[ChromeballError] if shard else []):  # the last task to finish finds the dataset whole
        save_png(output / SHEET, contact_sheet(Dataset(output, KIND)), {"kind": "contact sheet"})
    return output


def _source(files: Files, block: tuple[Files, ...]) -> DatasetSource:
    beside = tuple(path for _, path in sorted(files.beside.items()))
    return DatasetSource(files.picture, files.name, details=(files, block), beside=beside)


def _shadows(folder: Path | None) -> dict[Path, str]:
    """Each mask, with its name in the folder."""
    if folder is None:
        return {}
    require((folder := Path(folder)).is_dir(), f"{folder}: not a folder; --shadows takes a folder of masks")
    return {path.absolute(): path.relative_to(folder).as_posix() for path in find_photos(folder)}


class _Maker:
    def __init__(
        self, pairing: Pairing, ball: Settings, shadows: Sequence[Path], needs: Needs, device: str | None
    ) -> None:
        self.pairing, self.ball, self.shadows, self.needs = pairing, replace(ball, device=device), shadows, needs
        self.lightings = Lightings(pairing.size)

    @cached_property
    def photos(self) -> Photos:
        return Photos(self.pairing, self.ball, self.shadows, self.needs)

    def read(self, source: DatasetSource) -> tuple[str, Iterable[Sample]] | ModelError:
        files: Files = source.details[0]
        rng = random.Random(seed_from(self.ball.seed, "degraded", files.name))
        if files.lightings is not None:
            return files.name, self.lightings.read(files, self.pairing.repeats, rng)
        try:
            return files.name, self.photos.samples(self.photos.survey(files), source.details[1], rng)
        except ModelError as error:
            return error  # raised here, it would only skip the photo

    def samples(self, read: tuple[str, Iterable[Sample]] | ModelError, seed: int) -> Iterator[Sample]:
        if isinstance(read, ModelError):
            raise read
        name, samples = read
        generator = torch.Generator().manual_seed(seed)
        for sample in samples:
            first, second = split(sample["map.npy"], generator)
            yield sample | {"l1.npy": first, "l2.npy": second, "json": {"source": name, **sample["json"]}}
