"""What the head sees of a photo: DINOv2's tokens from several depths, and each patch's colour and place."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.estimators.instant.inputs import input_size, patch_points
from chromeball.files.pictures import to_tensor
from chromeball.light.colour import srgb_to_linear
from chromeball.models.dinov2 import PATCH, Dinov2, normalised

_TOKENS = 192
_LAYERS = (3, 6, 9, 12)
FEATURES = 384 * len(_LAYERS)
_SHARPNESS = 0.8
"""These heads were trained on soft crops. Photos are softened to match, or they would all look wide."""


class Patches(NamedTuple):
    """Each is `(photos, tokens, ...)`."""

    features: Tensor
    colours: Tensor
    """Log linear RGB of the patch's four quarters, then the share of its pixels that are clipped."""
    points: Tensor
    """(right, down) of its centre, with the ends of the photo's longer side at -1 and 1."""


class Backbone:
    def __init__(self, model: Dinov2, device: torch.device) -> None:
        self.model, self.device = model, device

    def __call__(self, photos: Sequence[Image.Image], aspects: Sequence[float]) -> Patches:
        """They must share an `input_size`."""
        width, height = input_size(aspects[0], _TOKENS)
        soft = (round(width * _SHARPNESS), round(height * _SHARPNESS))
        resized = [photo.resize(soft, Image.Resampling.LANCZOS).resize((width, height)) for photo in photos]
        display = torch.stack([to_tensor(photo) for photo in resized]).to(self.device).movedim(-1, 1) / 255
        states = (tokens for layer, tokens in enumerate(self.model(normalised(display))) if layer in _LAYERS)
        features = torch.cat([F.layer_norm(tokens, (self.model.width,))[:, 1:] for tokens in states], -1)

        quarters = F.avg_pool2d(srgb_to_linear(display), PATCH // 2)
        clipped = F.avg_pool2d((display.amax(1, keepdim=True) > 0.97).float(), PATCH)
        colours = torch.cat([F.pixel_unshuffle((quarters + 1e-3).log(), 2), clipped], 1).flatten(2).mT
        return Patches(features, colours, patch_points(height // PATCH, width // PATCH, display.new_tensor(aspects)))
