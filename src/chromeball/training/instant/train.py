"""Trains a head for `instant` in two stages, each of which resumes: rendering photos, and learning from them."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import torch

from chromeball.errors import require, require_extra
from chromeball.estimators.instant.heads import HEAD_FILE, SHIPPED_HEAD, read_head
from chromeball.files.hashes import content_hash, digest
from chromeball.files.outputs import Destination
from chromeball.files.panoramas import list_panoramas
from chromeball.files.walk import find_all
from chromeball.models.devices import GB, choose_device, free_memory
from chromeball.models.dinov2 import Dinov2
from chromeball.models.fetch import fetch
from chromeball.models.table import DINOV2
from chromeball.progress import track
from chromeball.training.dataset import Dataset
from chromeball.training.instant.settings import InstantOptions, InstantTraining
from chromeball.training.shards import DatasetSource, build_dataset

_SCENES_PER_SHARD = 16


def train_instant(
    panoramas: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    workers: int | None = None,
    force: bool = False,
    **options: Unpack[InstantOptions],
) -> Path:
    """Trains a head for `instant`, for `Estimator(head=...)`. Repeat the call to resume.

    Parameters
    ----------
    panoramas
        A folder of level `.exr` or `.hdr` panoramas.
    output
        A folder for `head.safetensors`, the rendered photos and the run.
    workers
        The number of processes that render the photos.
    force
        Replace a head that is already there.
    **options
        The fields of `InstantTraining`.

    Returns
    -------
    Path
        The head's file.
    """
    settings = InstantTraining(**options)
    require_extra("training instant", "train", "embreex", "trimesh")
    from chromeball.synthetic.assets import MESH_SUFFIXES, TEXTURE_SUFFIXES
    from chromeball.training.instant.panoramas import Panoramas
    from chromeball.training.instant.recipe import InstantRecipe, PhotoRows
    from chromeball.training.instant.renders import PHOTO_BYTES, Renders
    from chromeball.training.trainer import train

    head = Path(output) / HEAD_FILE
    Destination([head], {}, force).check()
    needed, free = settings.photos * PHOTO_BYTES, free_memory(choose_device(settings.device))
    shortage = f"{settings.photos} photos need {needed / GB:.1f} GB of memory, and {free / GB:.1f} is free"
    require(needed < free, f"{shortage}; lower --photos")
    assets = find_all(settings.assets, MESH_SUFFIXES + TEXTURE_SUFFIXES) if settings.assets else []
    require(assets or not settings.assets, f"{settings.assets}: holds no .glb mesh and no .jpg or .png texture")
    real = Panoramas(list(list_panoramas(Path(panoramas)).values()))
    require(real.paths, f"{panoramas}: holds no usable panorama")
    (backbone,) = fetch([DINOV2], settings.models)

    scenes = _render(Path(output), real.paths, assets, settings, workers)
    recipe = {"photos": scenes.digest, "start": content_hash(SHIPPED_HEAD), **settings.recorded()}

    def load(device: torch.device, dtype: torch.dtype) -> InstantRecipe:
        samples = track((scenes[index] for index in range(len(scenes))), "loading the photos", len(scenes))
        renders = Renders.from_samples(samples, len(scenes), device)
        learner = InstantRecipe(
            Dinov2(backbone, device), dtype, renders, real.bank(device), Destination([head], recipe, force)
        )
        if not settings.from_scratch:
            learner.network.load_state_dict(read_head(SHIPPED_HEAD, device).weights)
        return learner

    train(Path(output) / f"run-{digest(recipe)[:8]}", "instant", load, PhotoRows(scenes), settings, [], half="bf16")
    return head


def _render(
    output: Path, panoramas: Sequence[Path], assets: Sequence[Path], settings: InstantTraining, workers: int | None
) -> Dataset:
    """Other inputs get another folder, so that nothing that was rendered is lost."""
    from chromeball.training.instant.renders import PHOTOS_PER_SCENE, SceneMaker

    count = math.ceil(settings.photos / PHOTOS_PER_SCENE)
    inputs = {"inputs": digest([(path.name, content_hash(path)) for path in (*panoramas, *assets)])}
    folder = output / f"photos-{digest(inputs, count, settings.seed)[:8]}"
    sources = [DatasetSource(panoramas[0], f"scene-{index}") for index in range(count)]
    start = partial(SceneMaker, list(map(Path.absolute, panoramas)), list(map(Path.absolute, assets)), settings.seed)
    build_dataset(
        folder, "instant", inputs, sources, start, seed=settings.seed, per_shard=_SCENES_PER_SHARD, workers=workers
    )
    return Dataset(folder, "instant")
