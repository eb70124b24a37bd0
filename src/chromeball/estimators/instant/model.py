"""Runs the network on photos, and turns what it says into evidence."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import torch
from PIL import Image
from torch import Tensor

from chromeball.estimators.instant.heads import read_head, require_finite
from chromeball.estimators.instant.inputs import TOKENS, input_size
from chromeball.estimators.instant.light import ROWS, PredictedLight, confidence
from chromeball.estimators.instant.network import Network, settled_camera
from chromeball.estimators.instant.pixel_head import PredictedPixels
from chromeball.estimators.instant.precision import fastest_precision, in_int8
from chromeball.files.photos import Photo
from chromeball.files.pictures import to_tensor
from chromeball.finish.evidence import Evidence, KeyEvidence, PixelMaps
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.frame import directions, lookup
from chromeball.light.lights import Light
from chromeball.light.measures import SUN_DEGREES
from chromeball.models.devices import without_autocast
from chromeball.models.dinov2 import Dinov2
from chromeball.models.int8 import has_int8
from chromeball.models.loading import explain_bad_checkpoint

Outputs = TypeVar("Outputs", PredictedLight, PredictedPixels)
_MIRROR = torch.tensor([-1.0, 1, 1])


class InstantModel:
    def __init__(self, head: Path, backbone: Dinov2, device: torch.device, dtype: torch.dtype | None = None) -> None:
        """Unless a `dtype` is given, it runs in the fastest formats that the device has."""
        self.device, self.dtype = device, dtype or fastest_precision(device)
        weights, input_ranges = read_head(head, device)
        with torch.device("meta"):
            self.network = Network(backbone)
        with explain_bad_checkpoint(head):
            self.network.load_state_dict(weights, assign=True)
        self.network.eval().requires_grad_(False)
        if dtype is None and input_ranges is not None and has_int8(device):
            self.backbone = in_int8(self.network, backbone, input_ranges, self.dtype)
        else:
            self.backbone = self.network.adapt(backbone, self.dtype)

    @torch.no_grad()
    @without_autocast()
    def __call__(self, photos: Sequence[Photo], tokens: int = TOKENS) -> list[Evidence]:
        """The photos must share an `input_size`.

        Each is shown to the network with its brighter side on the right. So a mirrored photo is the same input, and
        gets exactly the mirrored light.
        """
        size = input_size(photos[0].visible_aspect, tokens)
        pictures = torch.stack([to_tensor(photo.image.resize(size, Image.Resampling.BICUBIC)) for photo in photos])
        display = pictures.to(self.device).movedim(-1, 1) / 255
        across = pixel_centres(1, size[0], self.device)[0, :, 0]
        flipped = (display.mean((1, 2)) * across).sum(-1) < 0
        display = torch.where(flipped[:, None, None, None], display.flip(-1), display).contiguous()

        aspects = display.new_tensor([photo.visible_aspect for photo in photos])
        known = display.new_tensor([[photo.visible_fov_degrees or math.nan, math.nan, math.nan] for photo in photos])
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            prediction = self.network(self.backbone, display, aspects, known)
        require_finite(prediction.light.ambient)

        cameras = settled_camera(prediction.camera, known).tolist()
        rows = zip(photos, cameras, _each(prediction.light), _each(prediction.pixels), flipped.tolist(), strict=True)
        return [_evidence(*row) for row in rows]


def _each(batch: Outputs) -> list[Outputs]:
    """Photo by photo, on the CPU."""
    return [type(batch)(*parts) for parts in zip(*(part.cpu() for part in batch), strict=True)]


def _evidence(
    photo: Photo, angles: list[float], light: PredictedLight, pixels: PredictedPixels, flipped: bool
) -> Evidence:
    fov, pitch, roll = (round(angle, 1) for angle in angles)
    sureness = float(confidence(light.key_log_probabilities[None], light.towards_key[None]))
    ambient = light.ambient.unflatten(0, (ROWS, -1))
    distribution = light.key_log_probabilities.exp().unflatten(0, (ROWS, -1))
    towards = light.towards_key
    if flipped:
        ambient, distribution, towards, roll = ambient.flip(1), distribution.flip(1), towards * _MIRROR, 0 - roll
        pixels = PredictedPixels(*(part.flip(1) for part in pixels))
        pixels = pixels._replace(normals=pixels.normals * _MIRROR)

    camera = Camera(photo.visible_fov_degrees or fov, photo.visible_aspect, pitch, roll)
    key = KeyEvidence(
        distribution,
        sun_probability=float(light.sun_log_odds.sigmoid()),
        sun=_light(towards, light.sun, SUN_DEGREES),
        soft=_light(towards, light.soft_key, 2 * math.degrees(light.soft_radius)),
    )
    maps = PixelMaps(
        pixels.ground_log_odds.sigmoid(), pixels.normals, pixels.log_shading, pixels.sunlit_log_odds.sigmoid()
    )
    return Evidence(
        lookup(ambient, directions(2 * ROWS) @ camera.to_level().T),
        camera,
        key,
        calibrated=True,
        smooth=True,
        outdoor_probability=float(light.outdoor_log_odds.sigmoid()),
        pixels=maps,
        confidence=round(sureness, 3),
    )


def _light(towards: Tensor, irradiance: Tensor, diameter_degrees: float) -> Light:
    return Light(tuple(towards.tolist()), tuple(irradiance.tolist()), diameter_degrees)
