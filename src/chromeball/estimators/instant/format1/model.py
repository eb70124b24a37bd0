"""Runs a format 1 head on photos, and turns what it says into evidence."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from chromeball.estimators.instant.format1.backbone import Backbone
from chromeball.estimators.instant.format1.contrast import deepen_shade, sun_for_contrast
from chromeball.estimators.instant.format1.head import Head, Member
from chromeball.estimators.instant.format1.sky import confidence, likeliest, soft_light
from chromeball.estimators.instant.heads import require_finite
from chromeball.files.photos import Photo
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.light.camera import Camera
from chromeball.light.frame import directions, lookup
from chromeball.models.devices import without_autocast
from chromeball.models.dinov2 import Dinov2
from chromeball.models.loading import explain_bad_checkpoint


class _Guess(NamedTuple):
    """For one photo, in the level frame."""

    camera: Camera
    soft: Tensor
    colour: Tensor
    towards: Tensor
    contrast: float
    sunny: float
    confidence: float


class Format1Model:
    def __init__(self, head: Path, backbone: Dinov2, device: torch.device) -> None:
        with explain_bad_checkpoint(head), torch.device("meta"):
            tensors = load_file(head)
            self.head = Head([Member() for name in tensors if name.endswith(".summary")], tensors["spread"])
            self.head.load_state_dict(tensors, assign=True)
        self.head.to(device).eval()
        self.backbone = Backbone(backbone, device)

    @torch.no_grad()
    @without_autocast()
    def __call__(self, photos: Sequence[Photo]) -> list[Evidence]:
        aspects = [photo.visible_aspect for photo in photos]
        known = [photo.visible_fov_degrees for photo in photos]
        angles, sky = self.head(self.backbone([photo.image for photo in photos], aspects), known)
        require_finite(sky.key)
        cameras = [
            Camera(given or round(fov, 1), aspect, round(pitch, 1), round(roll, 1))
            for given, aspect, (fov, pitch, roll) in zip(known, aspects, angles.tolist(), strict=True)
        ]
        towards = likeliest(sky.key)
        tensors = (part.cpu() for part in (*soft_light(sky, towards, 96), towards))
        numbers = (part.tolist() for part in (sky.contrast_stops, sky.sunny, confidence(sky.key, towards)))
        return [_evidence(_Guess(*parts)) for parts in zip(cameras, *tensors, *numbers, strict=True)]


def _evidence(guess: _Guess) -> Evidence:
    level, sun = guess.soft, None
    if guess.sunny > 0:
        sun = sun_for_contrast(level, guess.towards, guess.colour, guess.contrast)
    else:
        level = deepen_shade(level, guess.towards, guess.contrast)
    radiance = lookup(level, directions(len(level)) @ guess.camera.to_level().T)
    key = KeyEvidence(sun_probability=float(torch.tensor(guess.sunny).sigmoid()), sun=sun)
    return Evidence(radiance, guess.camera, key, smooth=True, confidence=round(guess.confidence, 3))
