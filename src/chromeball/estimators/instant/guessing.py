"""The `instant` estimator."""

from functools import cached_property, partial
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from chromeball.errors import require
from chromeball.estimators.finish import Harden, Sighting, unchanged
from chromeball.estimators.instant.backbone import Backbone
from chromeball.estimators.instant.contrast import add_sun, deepen_shade
from chromeball.estimators.instant.head import Head, Member
from chromeball.estimators.instant.sky import confidence, likeliest, soft_light
from chromeball.estimators.settings import CENTRE, Settings
from chromeball.files.atomic import replacing
from chromeball.files.photos import Photo
from chromeball.light.camera import Camera
from chromeball.light.frame import directions, lookup
from chromeball.models.loading import reading

HEAD_FILE = "head.safetensors"
_FORMAT = {"chromeball": "instant head 1"}


class Guessing:
    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, self.device, self.longest = settings, device, max(320, settings.width // 3)

    @cached_property
    def loaded(self) -> tuple[Head, Backbone]:
        head = load_head(self.settings.head or Path(__file__).parent)
        return head.to(self.device), Backbone(self.settings.models, self.device)

    def check(self, photo: Photo, position: tuple[float, float]) -> None:
        require(
            position == CENTRE, "instant gives the light at the camera; --position needs a method that paints a ball"
        )

    def prepare(self, photos: int) -> None:
        self.loaded  # noqa: B018

    @torch.no_grad()
    def sight(self, photo: Photo, position: tuple[float, float]) -> Sighting:
        head, backbone = self.loaded
        known = photo.fov_degrees and Camera(photo.fov_degrees, photo.aspect).reframed(photo.visible_aspect).fov_degrees
        angles, sky = head(backbone([photo.image], photo.visible_aspect), known)
        fov, pitch, roll = (round(angle, 1) for angle in angles[0].tolist())
        camera = Camera(known or fov, photo.visible_aspect, pitch, roll)
        towards = likeliest(sky.key)
        level, colour = (part[0].cpu() for part in soft_light(sky, towards, 96))
        direction, contrast = towards[0].cpu(), float(sky.contrast_stops)
        harden: Harden = partial(add_sun, towards=direction @ camera.to_level(), colour=colour, contrast=contrast)
        if sky.sunny <= 0:
            level, harden = deepen_shade(level, direction, contrast), unchanged
        radiance = lookup(level, directions(self.settings.width // 2) @ camera.to_level().T).contiguous()
        return Sighting(radiance, camera, harden, confidence=round(float(confidence(sky.key, towards)), 3))


def load_head(path: Path) -> Head:
    """From its file, or from the folder that holds it."""
    path = path / HEAD_FILE if path.is_dir() else path
    require(path.is_file(), f"{path}: no such file")
    with reading(path), safe_open(path, "pt") as file:
        require(file.metadata() == _FORMAT, f"{path}: not a head from this version's `chromeball train instant`")
        tensors = load_file(path)
        head = Head([Member() for name in tensors if name.endswith(".summary")], tensors["spread"])
        head.load_state_dict(tensors)
    return head.eval()


def save_head(head: Head, path: Path) -> None:
    with replacing(path) as partial_path:
        partial_path.write_bytes(save({name: values.cpu() for name, values in head.state_dict().items()}, _FORMAT))
