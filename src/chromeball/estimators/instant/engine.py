"""The `instant` estimator."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from chromeball.errors import require
from chromeball.estimators.engine import Position
from chromeball.estimators.instant.backbone import Backbone, input_size
from chromeball.estimators.instant.contrast import deepen_shade, sun_for_contrast
from chromeball.estimators.instant.head import Head, Member
from chromeball.estimators.instant.sky import confidence, likeliest, soft_light
from chromeball.estimators.settings import CENTRE, Settings
from chromeball.files.atomic import replacing
from chromeball.files.photos import Photo, PhotoSource, read_photo
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.light.camera import Camera
from chromeball.light.frame import directions, lookup
from chromeball.models.loading import explain_bad_checkpoint

HEAD_FILE = "head.safetensors"
SHIPPED_HEAD = Path(__file__).with_name(HEAD_FILE)
_FORMAT = {"chromeball": "instant head 1"}


class _Guess(NamedTuple):
    """For one photo, in the level frame."""

    camera: Camera
    soft: Tensor
    colour: Tensor
    towards: Tensor
    contrast: float
    sunny: float
    confidence: float


class InstantEngine:
    is_brief = True

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, self.device = settings, device

    @cached_property
    def loaded(self) -> tuple[Head, Backbone]:
        head = load_head(self.settings.head or SHIPPED_HEAD)
        return head.to(self.device), Backbone(self.settings.models, self.device)

    def read(self, source: PhotoSource) -> Photo:
        return read_photo(source, max(320, self.settings.width // 3))

    def check(self, photo: Photo, position: Position) -> None:
        require(
            position == CENTRE, "instant gives the light at the camera; --position needs a method that paints a ball"
        )

    def prepare(self, photos: int) -> None:
        self.loaded  # noqa: B018

    def predict(self, photos: Sequence[Photo], positions: Sequence[Position]) -> list[Evidence]:
        """In one batch for each shape of photo."""
        shapes, guesses = defaultdict(list), dict[int, _Guess]()
        for index, photo in enumerate(photos):
            shapes[input_size(photo.visible_aspect)].append(index)
        for indices in shapes.values():
            guesses.update(zip(indices, self._guess([photos[index] for index in indices]), strict=True))
        return [_evidence(guesses[index]) for index in range(len(photos))]

    @torch.no_grad()
    def _guess(self, photos: Sequence[Photo]) -> list[_Guess]:
        head, backbone = self.loaded
        aspects = [photo.visible_aspect for photo in photos]
        known = [photo.visible_fov_degrees for photo in photos]
        angles, sky = head(backbone([photo.image for photo in photos], *aspects), known)
        require(sky.key.isfinite().all(), "instant gave NaN, so DINOv2's checkpoint or the head is damaged; replace it")
        cameras = [
            Camera(given or round(fov, 1), aspect, round(pitch, 1), round(roll, 1))
            for given, aspect, (fov, pitch, roll) in zip(known, aspects, angles.tolist(), strict=True)
        ]
        towards = likeliest(sky.key)
        tensors = (part.cpu() for part in (*soft_light(sky, towards, 96), towards))
        numbers = (part.tolist() for part in (sky.contrast_stops, sky.sunny, confidence(sky.key, towards)))
        return [_Guess(*parts) for parts in zip(cameras, *tensors, *numbers, strict=True)]


def _evidence(guess: _Guess) -> Evidence:
    level, sun = guess.soft, None
    if guess.sunny > 0:
        sun = sun_for_contrast(level, guess.towards, guess.colour, guess.contrast)
    else:
        level = deepen_shade(level, guess.towards, guess.contrast)
    radiance = lookup(level, directions(len(level)) @ guess.camera.to_level().T)
    key = KeyEvidence(sun_probability=float(torch.tensor(guess.sunny).sigmoid()), sun=sun)
    return Evidence(radiance, guess.camera, key, smooth=True, confidence=round(guess.confidence, 3))


def load_head(path: Path) -> Head:
    """From its file, or from the folder that holds it."""
    path = path / HEAD_FILE if path.is_dir() else path
    require(path.is_file(), f"{path}: no such file")
    with explain_bad_checkpoint(path), safe_open(path, "pt") as file:
        require(file.metadata() == _FORMAT, f"{path}: not a head from this version's `chromeball train instant`")
        tensors = load_file(path)
        head = Head([Member() for name in tensors if name.endswith(".summary")], tensors["spread"])
        head.load_state_dict(tensors)
    return head.eval()


def save_head(head: Head, path: Path) -> None:
    with replacing(path) as partial_path:
        partial_path.write_bytes(save({name: values.cpu() for name, values in head.state_dict().items()}, _FORMAT))
