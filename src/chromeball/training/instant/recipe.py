"""Trains the head of `instant` on a folder of panoramas."""

import os
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from chromeball.errors import ChromeballError, require
from chromeball.estimators.instant.backbone import FEATURES, MAX_TOKENS, Backbone, Patches
from chromeball.estimators.instant.engine import HEAD_FILE, save_head
from chromeball.estimators.instant.head import Head, Member
from chromeball.files.atomic import check_writable
from chromeball.files.panoramas import list_panoramas
from chromeball.light.frame import resize
from chromeball.models.devices import GB, choose_device, free_memory
from chromeball.probe.probe import Probe
from chromeball.progress import log, track
from chromeball.training.instant.examples import QUANTUM, Examples, collect
from chromeball.training.instant.targets import Targets

_BATCH = 48
_TOKENS = 48
"""Of a photo's patches, a step sees this many."""
_CAMERA_DOUBT = (8.0, 4.0, 1.5)
"""Degrees of field of view, pitch and roll by which the second stage's camera is made wrong, as an estimate will be."""
_CAMERA_WEIGHTS = (0.04, 0.06, 0.1)


def train_instant(
    panoramas: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    photos: int = 12_288,
    steps: int = 1_000,
    members: int = 5,
    seed: int = 0,
    device: str | None = None,
    models: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Path:
    """Writes `output/head.safetensors`, for `Estimator(head=...)`. The defaults made the shipped head.

    The panoramas must be level. `photos` are taken of them in all, and each of the `members` trains for `steps`.
    """
    path, chosen = Path(output) / HEAD_FILE, choose_device(device)
    require(min(photos, steps, members) >= 1, "--photos, --steps and --members must be at least 1")
    require(force or not path.exists(), f"{path}: already exists; use another -o, or --force to replace it")
    needed, free = photos * MAX_TOKENS * FEATURES * 1.2, free_memory(torch.device("cpu"))
    require(
        needed < free,
        f"{photos} photos need {needed / GB:.1f} GB of memory, and {free / GB:.1f} is free; lower --photos",
    )
    check_writable(path)
    scenes = Scenes(Path(panoramas))
    examples, spread = collect(
        scenes.load, len(scenes.paths), photos, Backbone(Path(models) if models else None, chosen), seed
    )
    targets = Targets(examples, scenes.load, chosen)
    save_head(
        Head([fit(examples, targets, torch.arange(photos), steps, seed + index) for index in range(members)], spread),
        path,
    )
    return path


class Scenes:
    """A folder's usable panoramas. Others are named and skipped."""

    def __init__(self, folder: Path) -> None:
        self.read = lru_cache(maxsize=400)(self._read)
        self.paths = []
        for path in track(list_panoramas(folder).values(), "reading the panoramas"):
            try:
                require(self.read(path).max() > 0, f"{path}: is all black")
                self.paths.append(path)
            except ChromeballError as error:
                log.warning("skipped %s", error)
        require(self.paths, f"{folder}: holds no usable panorama")

    def load(self, index: int) -> Tensor:
        return self.read(self.paths[index])

    @staticmethod
    def _read(path: Path) -> Tensor:
        radiance = Probe.load(path).tensor
        return resize(radiance, min(len(radiance), 512))


def fit(examples: Examples, targets: Targets, rows: Tensor, steps: int, seed: int) -> Member:
    """One member, trained on those rows of the examples."""
    device = targets.truths["key"].device
    torch.manual_seed(seed)
    member = Member().to(device)
    average = AveragedModel(member, multi_avg_fn=get_ema_multi_avg_fn(max(0.0, 1 - 8 / steps)))
    groups = [
        {"params": [each for each in member.parameters() if (each.ndim == 2) == decays], "weight_decay": 0.1 * decays}
        for decays in (True, False)
    ]
    optimiser = torch.optim.AdamW(groups, 2e-3, (0.9, 0.98), fused=True)
    rate = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 50, 1.52 - 1.5 * step / steps, 1))
    for _ in track(range(steps), "training"):
        batch = rows[torch.randint(len(rows), (_BATCH,))]
        camera = examples.camera[batch].to(device)
        reading = member.read(_disguised(examples, batch, device))
        sky = member.light(reading, camera + camera.new_tensor(_CAMERA_DOUBT) * torch.randn_like(camera))
        loss = (
            targets.loss(sky, batch.to(device))
            + ((reading.camera - camera).abs() @ camera.new_tensor(_CAMERA_WEIGHTS)).mean()
        )
        require(loss.isfinite(), "training gave NaN; check the panoramas")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(member.parameters(), 2)
        optimiser.step()
        rate.step()
        average.update_parameters(member)
    log.info("trained a member: last loss %.2f", loss.item())
    return average.module.cpu().eval()  # type: ignore[return-value]


def _disguised(examples: Examples, batch: Tensor, device: torch.device) -> Patches:
    """Some patches of each photo, with their features shifted as a whole, which hides which scene it is."""
    chosen = batch[:, None], torch.rand(len(batch), MAX_TOKENS).topk(_TOKENS).indices
    features, colours, points = (part[chosen].to(device).float() for part in examples[:3])
    gains = F.dropout(torch.full_like(features[:, :1], QUANTUM), 0.3)
    means = features.mean(1, keepdim=True) * gains
    shifts = 0.5 * (means.roll(1, 0) - means.roll(2, 0)) + 0.6 * torch.randn_like(means)
    return Patches(torch.addcmul(shifts, features, gains), colours, points)
