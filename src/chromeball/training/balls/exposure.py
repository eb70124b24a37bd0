"""The Exposure LoRA's dataset: crops of HDR panoramas, each with a chrome ball at a random exposure."""

import os
import random
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Unpack

import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import require_extra
from chromeball.files.panoramas import find_panoramas
from chromeball.light.ball import BallView, reflect, surface
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import PAPER_GAMMA
from chromeball.light.exposure import gain_to
from chromeball.light.frame import lookup, resize
from chromeball.light.rotation import yaw
from chromeball.training.balls.duplicates import find_duplicates, read_panorama
from chromeball.training.balls.settings import CropOptions, Crops
from chromeball.training.balls.sources import Paths, gather
from chromeball.training.balls.staging import centred, tone_mapped
from chromeball.training.samples import Sample
from chromeball.training.shards import DatasetSource, build_dataset

_SAMPLES_PER_SHARD = 128


def exposure_dataset(
    panoramas: Paths,
    output: str | os.PathLike[str],
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    shard: str | None = None,
    **options: Unpack[CropOptions],
) -> Path:
    """Crops panoramas and renders a chrome ball in each crop, for `train_exposure`. Repeat the call to resume.

    Parameters
    ----------
    panoramas
        One or more folders of level `.exr` or `.hdr` panoramas. Training draws equally from each folder.
    output
        A new or empty folder for the dataset.
    scheduler
        The address of a Dask cluster to run on. Its workers must see the same files at the same paths.
    workers
        The number of worker processes to start on this machine, each with a GPU of its own if there are
        enough.
    shard
        Do only part `"I/N"` of the job, with I from 0 to N-1, as one task of a Slurm array.
    **options
        The fields of `Crops`.

    Returns
    -------
    Path
        The dataset's folder.
    """
    settings = Crops(**options)
    sources = gather(panoramas, find_panoramas)
    require_extra("finding duplicates", "train", "imagehash")
    return build_dataset(
        Path(output),
        "exposure",
        asdict(settings),
        sources,
        partial(_Cropper, settings),
        seed=settings.seed,
        per_shard=max(1, _SAMPLES_PER_SHARD // settings.crops),
        scheduler=scheduler,
        workers=workers,
        shard=shard,
        survey=partial(find_duplicates, sources, settings.duplicate_distance),
    )


class _Cropper:
    def __init__(self, options: Crops, device: str | None) -> None:
        assert options.ball_size
        self.options, self.place = options, centred(options.canvas, options.ball_size)
        self.rays = Camera(options.fov, 1).rays(pixel_centres(options.canvas, options.canvas))
        normal, eye = surface(3 * self.place.size - 2, BallView())  # every third point is a pixel's centre
        self.reflections = reflect(eye, normal)

    def read(self, source: DatasetSource) -> tuple[str, Tensor]:
        return source.name, read_panorama(source.path)

    def samples(self, read: tuple[str, Tensor], seed: int) -> Iterator[Sample]:
        name, panorama = read
        options, rng = self.options, random.Random(seed)
        # No finer than the rays, so that no light falls between them.
        scene = resize(panorama, min(len(panorama), round(options.canvas * 180 / options.fov)))
        mirrored = resize(panorama, min(len(panorama), 2 * self.place.size))
        for index in range(options.crops):
            degrees = index * 360 / options.crops
            ev = rng.uniform(options.darkest_ev, 0)
            view = lookup(scene, self.rays @ yaw(degrees).T)
            gain = gain_to(view, 99, 0.9**PAPER_GAMMA)
            fine = (lookup(mirrored, self.reflections @ yaw(degrees).T) * (gain * 2**ev)).clamp(max=1)
            ball = F.avg_pool2d(fine.permute(2, 0, 1), 3, 3, 1, count_include_pad=False).permute(1, 2, 0)
            yield {
                "png": self.place.paste(tone_mapped(view * gain), tone_mapped(ball)),
                "json": {"ev": ev, "source": name, "yaw_degrees": degrees, "gain": gain},
            }
