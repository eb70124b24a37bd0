"""Trains a relighter that reads a map: IC-Light's recipe, on Stable Diffusion 1.5 or, in stages, on Flux."""

import gc
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL
from PIL import Image
from torch import Tensor, nn

from chromeball.diffusion.autoencoder import Autoencoder, vae_precision
from chromeball.errors import require
from chromeball.files.pictures import to_image
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.models.fetch import fetch
from chromeball.models.loading import load_model
from chromeball.progress import log
from chromeball.relighting.trained.checkpoint import FAMILIES, FILE, TrainedRelighter
from chromeball.relighting.trained.flux import MappedFlux
from chromeball.relighting.trained.model import MapModel, map_autoencoder, side_multiple
from chromeball.training.dataset import Dataset
from chromeball.training.learner import Recipe
from chromeball.training.relight.losses import Latents, Merger, losses
from chromeball.training.relight.settings import RelightTraining, RelightTrainingOptions, Stage, stages
from chromeball.training.samples import Sample
from chromeball.training.trainer import train

_SHOWN = 4


def train_relight(
    data: str | os.PathLike[str], output: str | os.PathLike[str], **options: Unpack[RelightTrainingOptions]
) -> Path:
    """Trains a relighter that reads a probe's map, for `relight(checkpoint=...)`. Repeat the call to resume.

    Parameters
    ----------
    data
        A folder that `relight_dataset` made.
    output
        A folder for the run and for `relighter.safetensors`.
    **options
        The fields of `RelightTraining`.

    Returns
    -------
    Path
        The relighter's file.
    """
    settings, folder = RelightTraining(**options), Path(output)
    dataset = Dataset(Path(data), "relight")
    plan = stages(settings, available=len(dataset[0]["target.png"]))
    half = "bf16" if settings.family == "flux" else "fp16"
    if len(plan) > 1:  # the trainer sees only the stages' folders
        ours = not (folder / FILE).exists() or (folder / plan[-1].folder).exists()
        require(ours and not (folder / "run.json").exists(), f"{folder}: holds another run or result; use another -o")
    models = _Models(settings)
    shown = [dataset[index * len(dataset) // _SHOWN] for index in range(_SHOWN)]
    for stage in plan:
        if stage.folder:
            log.info("stage %s, at %d pixels", stage.folder, stage.size)
        load = partial(models.recipe, stage, shown, folder / FILE if stage is plan[-1] else None)
        train(folder / stage.folder, "relight", load, dataset, stage.options, [FILE], half)
        gc.collect()  # the optimiser's moments must go before the next stage's come
    return folder / FILE


class RelightRecipe(Recipe):
    def __init__(
        self, trained: TrainedRelighter, merger: Merger | None, weight: float, shown: list[Sample], path: Path | None
    ) -> None:
        """Only the last stage has a `path` to export to."""
        super().__init__()
        self.model, self.vae, self.merger = trained.model, trained.autoencoder.vae, merger
        self.trained, self.weight, self.shown, self.path = trained, weight, shown, path

    def forward(self, samples: list[Sample], generator: torch.Generator) -> dict[str, Tensor]:
        target = self.trained.autoencoder.encode(self._sized(samples, "target")).mean
        subject = self.trained.autoencoder.encode(self._sized(samples, "degraded")).mean
        mask = F.adaptive_avg_pool2d(self._part(samples, "mask.png")[:, None] / 255, target.shape[-1])
        maps = torch.stack([self._part(samples, f"{name}.npy") for name in ("map", "l1", "l2")])
        return losses(self.model, self.merger, self.weight, Latents(target, subject, mask, maps), generator)

    def pictures(self) -> Image.Image:
        """A row for each sample: what the model is shown, the map, what it makes, and the target."""
        subjects, maps = self._sized(self.shown, "degraded"), self._part(self.shown, "map.npy")
        made = torch.cat(
            [self.trained(subject[None], light[None], 0) for subject, light in zip(subjects, maps, strict=True)]
        )
        lights = linear_to_srgb(_resized(maps, self.trained.size))
        columns = [subjects / 255, lights, made, self._sized(self.shown, "target") / 255]
        return to_image(to_bytes(torch.cat(columns, 2).flatten(0, 1)))

    def shardable_modules(self) -> list[nn.Module]:
        if not isinstance(self.model, MappedFlux):
            return []
        blocks = [block for part in self.model.parts() for block in part]
        return [*blocks, self.model, *([self.merger] if self.merger else [])]

    def export(self, folder: Path) -> None:
        if self.path:
            self.trained.save(self.path)

    def _part(self, samples: list[Sample], name: str) -> Tensor:
        return torch.stack([sample[name] for sample in samples]).to(self.vae.device)

    def _sized(self, samples: list[Sample], name: str) -> Tensor:
        return _resized(self._part(samples, f"{name}.png").float(), self.trained.size)


class _Models:
    """Loaded for the first stage, and handed from each to the next."""

    def __init__(self, options: RelightTraining) -> None:
        self.options = options
        self.loaded: tuple[MapModel, Autoencoder, Merger | None] | None = None

    def recipe(
        self, stage: Stage, shown: list[Sample], path: Path | None, device: torch.device, frozen: torch.dtype
    ) -> RelightRecipe:
        model, autoencoder, merger = self.loaded = self.loaded or self._load(device)
        multiple = side_multiple(autoencoder) * (2 if stage.parts else 1)
        size = stage.options.size or 0
        require(
            size % multiple == 0, f"the pictures' side, {size}, is not a multiple of {multiple}; give such a --size"
        )
        if isinstance(model, MappedFlux) and stage.parts:
            model.train_only(stage.parts)
        for weight in model.parameters():  # the trainer moves them, for a device may have room for only a slice
            weight.data = weight.data.to(torch.float32 if weight.requires_grad else frozen)
        return RelightRecipe(
            TrainedRelighter(model, autoencoder, stage.size), merger, self.options.consistency, shown, path
        )

    def _load(self, device: torch.device) -> tuple[MapModel, Autoencoder, Merger | None]:
        family, options = FAMILIES[self.options.family], self.options
        needed = {name: digest for name, digest in family.base.files.items() if name.startswith((family.folder, "vae"))}
        (base,) = fetch([replace(family.base, files=needed).or_else(options.base)], options.models)
        model = family(load_model(family.kind, base / family.folder), options.encoder_width)
        vae = torch.nn.Module.to(load_model(AutoencoderKL, base / "vae"), device, vae_precision(device))
        merger = Merger(vae.config.latent_channels) if options.consistency else None
        return model.train().requires_grad_(True), map_autoencoder(vae), merger


def _resized(pictures: Tensor, side: int) -> Tensor:
    if pictures.shape[1] == side:
        return pictures
    return F.interpolate(pictures.movedim(-1, 1), (side, side), mode="bilinear", antialias=True).movedim(1, -1)
