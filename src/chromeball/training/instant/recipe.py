"""What `train instant` learns, for the one trainer."""

import math
from pathlib import Path
from statistics import NormalDist

import torch
from torch import Tensor

from chromeball.estimators.instant.heads import Head, head_bytes
from chromeball.estimators.instant.inputs import FINE_TOKENS, TOKENS, input_size
from chromeball.estimators.instant.network import Network, Prediction
from chromeball.estimators.instant.pixel_head import CELLS
from chromeball.estimators.instant.precision import measure_input_ranges
from chromeball.files.outputs import Destination
from chromeball.models.dinov2 import PATCH, Dinov2
from chromeball.training.dataset import Dataset
from chromeball.training.instant.developing import develop
from chromeball.training.instant.dice import Dice
from chromeball.training.instant.losses import WEIGHTS, losses
from chromeball.training.instant.panoramas import PanoramaBank
from chromeball.training.instant.renders import PHOTOS_PER_SCENE, Renders
from chromeball.training.instant.views import Views, views_of_panoramas, views_of_renders
from chromeball.training.learner import Recipe
from chromeball.training.records import seed_from
from chromeball.training.samples import Sample

_ASPECTS = {4 / 3: 9, 3 / 2: 3, 16 / 9: 2, 1.0: 1.5, 3 / 4: 2.5, 2 / 3: 1, 9 / 16: 0.6, 2.6: 0.4}
"""With their weights."""
_FINE_SHARE = 0.2
"""Of the steps, which see fewer photos in more detail."""
_REAL_STEPS, _REAL_SHARE, _REAL_RATE = 300, 0.55, 0.5
"""The last stage: its steps, the share of its photos that are of panoramas, and its share of the learning rate."""
_HIDDEN_FEATURES, _FEATURE_SHIFT = 0.2, 0.4
"""In that stage: the share of the features that each photo hides, and how far the rest move, in their deviations."""
_CAMERA_DOUBT = (5.0, 2.0, 0.7)
"""Degrees by which a known field of view, pitch and roll are made wrong."""
_RANGE_PHOTOS = 48
"""How many photos show the range of each layer's inputs, for int8."""


class PhotoRows:
    """The photos are all on the device already, so a sample only names one."""

    def __init__(self, scenes: Dataset) -> None:
        self.digest, self._count = scenes.digest, len(scenes) * PHOTOS_PER_SCENE

    def __len__(self) -> int:
        return self._count

    def draw(self, seed: int, position: int) -> Sample:
        return {"row": seed_from(seed, position) % self._count}


class InstantRecipe(Recipe):
    """Learns from rendered photos, and only at the end from the real panoramas, which it would soon know by heart.

    In that last stage the backbone's changes stay as they are.
    """

    spare_parameters = True

    def __init__(
        self, backbone: Dinov2, dtype: torch.dtype, renders: Renders, panoramas: PanoramaBank, head: Destination
    ) -> None:
        super().__init__()
        self.backbone, self.dtype, self.renders, self.panoramas = backbone, dtype, renders, panoramas
        self.device = renders.sun.device
        self.network = Network(backbone).to(self.device)
        self.head, self.real_share = head, 0.0

    def begin_step(self, done: int, steps: int) -> float:
        """In each stage the learning rate rises, and then falls to zero."""
        real_steps = min(_REAL_STEPS, math.ceil(steps / 2))
        rendered_steps = steps - real_steps
        if done < rendered_steps:
            self.real_share = 0.0
            return min((done + 1) / min(150, 0.1 * rendered_steps), 1, (1 - done / rendered_steps) / 0.6)
        self.real_share = _REAL_SHARE
        progress = (done - rendered_steps + 0.5) / real_steps
        return _REAL_RATE * min(progress / 0.1, (1 - progress) / 0.9)

    def forward(self, samples: list[Sample], generator: torch.Generator) -> dict[str, Tensor]:
        aspect = list(_ASPECTS)[int(torch.multinomial(torch.tensor(list(_ASPECTS.values())), 1, generator=generator))]
        tokens = FINE_TOKENS if torch.rand((), generator=generator) < _FINE_SHARE else TOKENS
        rows = [sample["row"] for sample in samples[: math.ceil(len(samples) * TOKENS / tokens)]]
        dice = Dice(len(rows), generator, self.device)
        with torch.autocast(self.device.type, enabled=False):
            photos, views = self.take_photos(rows, self.real_share, aspect, tokens, dice, generator)
            prediction = self.predict(photos, aspect, _partly_known(views.camera, dice), dice)
            means = {name: values.mean() for name, values in losses(prediction, views).items()}
        return {"loss": torch.stack([WEIGHTS[name] * mean for name, mean in means.items()]).sum(), **means}

    @torch.no_grad()
    def take_photos(
        self, rows: list[int], real_share: float, aspect: float, tokens: int, dice: Dice, generator: torch.Generator
    ) -> tuple[Tensor, Views]:
        """Of those rows of the renders, but for a share that is of real panoramas instead."""
        width, height = input_size(aspect, tokens)
        cells = (height // PATCH * CELLS, width // PATCH * CELLS)
        real = math.ceil(real_share * len(rows))
        parts = []
        if rendered := rows[real:]:
            chosen, throws = torch.tensor(rendered, device=self.device), Dice(len(rendered), generator, self.device)
            parts.append(views_of_renders(self.renders, chosen, aspect, cells, throws))
        if real:
            parts.append(views_of_panoramas(self.panoramas, aspect, cells, Dice(real, generator, self.device)))
        views = Views(*map(torch.cat, zip(*parts, strict=True)))
        return develop(views.mirrored(dice.happens(0.5)), (height, width), dice)

    def predict(self, photos: Tensor, aspect: float, known_camera: Tensor, dice: Dice) -> Prediction:
        with torch.set_grad_enabled(not self.real_share):
            adapted = self.network.adapt(self.backbone, self.dtype)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            features = self.network.features(adapted, photos)
            if self.real_share:
                features = _disguised(features, dice)
            return self.network.predict(features, photos, photos.new_full((len(photos),), aspect), known_camera)

    def export(self, folder: Path) -> None:
        generator = torch.Generator().manual_seed(0)
        rows = torch.randint(len(self.renders.sun), (_RANGE_PHOTOS,), generator=generator).tolist()
        dice = Dice(len(rows), generator, self.device)
        photos, _ = self.take_photos(rows, _REAL_SHARE, 4 / 3, TOKENS, dice, generator)
        head = Head(self.network.state_dict(), measure_input_ranges(self.network, self.backbone, photos))
        with self.head.writing() as staged:
            staged[self.head.files[0]].write_bytes(head_bytes(head))


def _disguised(features: Tensor, dice: Dice) -> Tensor:
    """The same change to all of a photo's tokens, which hides which place it shows but not how its parts differ."""
    patches = features[:, 1:].float()
    mean, deviation = patches.mean((0, 1)), patches.std((0, 1))
    shape = (len(features), 1, features.shape[2])
    is_kept = dice.noise(*shape) > NormalDist().inv_cdf(_HIDDEN_FEATURES)
    kept = (features - mean) * is_kept / (1 - _HIDDEN_FEATURES)
    places = patches.mean(1, keepdim=True)
    shift = 0.8 * (places.roll(1, 0) - places.roll(2, 0)) + deviation * dice.noise(*shape)
    return mean + kept + _FEATURE_SHIFT * shift


def _partly_known(camera: Tensor, dice: Dice) -> Tensor:
    """The light is learnt from the network's own camera, from a known lens, and from a nearly right camera."""
    doubted = camera + camera.new_tensor(_CAMERA_DOUBT) * dice.noise(*camera.shape)
    knowledge = dice.uniform(0, 1)[:, None]
    return doubted.where(knowledge < camera.new_tensor([0.6, 0.35, 0.35]), math.nan)
