"""What the head sees of a photo: DINOv2's tokens from several depths, and each patch's colour and place."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.files.pictures import to_tensor
from chromeball.light.camera import pixel_centres
from chromeball.light.colour import srgb_to_linear
from chromeball.models.dinov2 import Dinov2
from chromeball.models.fetch import fetch
from chromeball.models.table import DINOV2

PATCH = 14
MAX_TOKENS = 192
LAYERS = (3, 6, 9, 12)
"""The last layer knows what things are; earlier ones keep more of how they are lit."""
FEATURES = 384 * len(LAYERS)
_SHARPNESS = 0.8
"""Training crops are soft, the narrow ones most of all. Photos are softened to match, or they would all look wide."""


class Patches(NamedTuple):
    """Each is `(photos, tokens, ...)`."""

    features: Tensor
    colours: Tensor
    """Log linear RGB of the patch's four quarters, then the share of its pixels that are clipped."""
    points: Tensor
    """(right, down) of its centre, with the ends of the photo's longer side at -1 and 1."""


def input_size(aspect: float) -> tuple[int, int]:
    """The width and height, in whole patches, at which the backbone sees a photo."""
    shorter = round(math.sqrt(MAX_TOKENS / max(aspect, 1 / aspect)))
    longer = min(MAX_TOKENS // shorter, round(shorter * max(aspect, 1 / aspect)))
    return (longer * PATCH, shorter * PATCH) if aspect >= 1 else (shorter * PATCH, longer * PATCH)


class Backbone:
    def __init__(self, models: Path | None, device: torch.device) -> None:
        self.model, self.device = Dinov2(fetch([DINOV2], models)[0], device), device

    @torch.no_grad()
    def __call__(self, photos: Sequence[Image.Image], *aspects: float) -> Patches:
        """With one aspect for all, or one for each. They must share an `input_size`."""
        width, height = input_size(aspects[0])
        soft = (round(width * _SHARPNESS), round(height * _SHARPNESS))
        resized = [photo.resize(soft, Image.Resampling.LANCZOS).resize((width, height)) for photo in photos]
        levels = torch.stack([to_tensor(photo) for photo in resized]).to(self.device).permute(0, 3, 1, 2).contiguous()
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=self.device)[
            ..., None, None
        ]
        normalised = levels.float().div_(255).sub_(mean).div_(deviation)
        states = (tokens for layer, tokens in enumerate(self.model(normalised)) if layer in LAYERS)
        features = torch.cat([F.layer_norm(tokens, (384,))[:, 1:] for tokens in states], -1)

        linear = srgb_to_linear(torch.arange(256, device=self.device) / 255).index_select(0, levels.flatten().int())
        quarters = F.avg_pool2d(linear.view(levels.shape), PATCH // 2)
        clipped = F.avg_pool2d((levels.amax(1, keepdim=True) > int(0.97 * 255)).float(), PATCH)
        colours = torch.cat([F.pixel_unshuffle((quarters + 1e-3).log(), 2), clipped], 1).flatten(2).mT
        points = pixel_centres(height // PATCH, width // PATCH, self.device).flatten(0, 1)
        points = points * points.new_tensor([[[min(aspect, 1), min(1 / aspect, 1)]] for aspect in aspects])
        return Patches(features, colours, points.expand(len(photos), -1, -1))
