"""All that is trained of `instant`: low-rank changes to DINOv2-base, and two heads on its tokens."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chromeball.estimators.instant.inputs import describe_patches
from chromeball.estimators.instant.light import PredictedLight
from chromeball.estimators.instant.light_head import LightHead
from chromeball.estimators.instant.pixel_head import PixelHead, PredictedPixels
from chromeball.light.colour import srgb_to_linear
from chromeball.models.dinov2 import Dinov2, normalised

_RANK = 16
_UPDATE_SCALE = 0.5
_FOV_RANGE = (15, 150)


class Prediction(NamedTuple):
    camera: Tensor
    """The estimated field of view across the longer side, pitch and roll, in degrees: `(photos, 3)`."""
    light: PredictedLight
    pixels: PredictedPixels


class Network(nn.Module):
    """It does not hold the backbone, so its state is just what a head's file stores."""

    def __init__(self, backbone: Dinov2) -> None:
        super().__init__()
        shapes = [matrix.shape for matrix in backbone.matrices()]
        self.down = nn.ParameterList(torch.randn(_RANK, inputs) * (3 * inputs) ** -0.5 for _, inputs in shapes)
        self.up = nn.ParameterList(torch.zeros(outputs, _RANK) for outputs, _ in shapes)
        depth = len(backbone.layers)
        self.read_layers = (depth // 3, 2 * depth // 3, depth)
        """The last layer knows what things are; earlier ones keep more of how they are lit."""
        self.light = LightHead(backbone.width * len(self.read_layers))
        self.pixels = PixelHead(backbone.width * len(self.read_layers))

    def adapt(self, backbone: Dinov2, dtype: torch.dtype) -> Dinov2:
        """The backbone with its changes merged in (LoRA), so that they cost nothing when it runs."""

        def updated(index: int, matrix: Tensor) -> Tensor:
            return torch.addmm(matrix, self.up[index], self.down[index], alpha=_UPDATE_SCALE).to(dtype)

        with torch.autocast(self.up[0].device.type, enabled=False):
            return backbone.with_matrices(updated)

    def forward(self, adapted: Dinov2, display: Tensor, aspects: Tensor, known_camera: Tensor) -> Prediction:
        """`display` is `(photos, 3, height, width)` sRGB from 0 to 1, at an `input_size`.

        The light is in the level frame of `known_camera`, whose NaNs are filled in from the estimate.
        """
        states = [tokens for layer, tokens in enumerate(adapted(normalised(display))) if layer in self.read_layers]
        features = torch.cat([F.layer_norm(tokens, (adapted.width,)) for tokens in states], -1)
        linear = srgb_to_linear(display)
        patches = describe_patches(linear, aspects)
        reading = self.light.read(features, patches)
        camera = settled_camera(reading.camera.detach(), known_camera)
        light = self.light.light(reading._replace(camera=camera), patches)
        return Prediction(reading.camera, light, self.pixels(features, reading.tokens, linear, patches))


def settled_camera(estimated: Tensor, known: Tensor) -> Tensor:
    fov, pitch, roll = estimated.unbind(-1)
    possible = torch.stack([fov.clamp(*_FOV_RANGE), pitch.clamp(-90, 90), roll], -1)
    return torch.where(known.isnan(), possible, known)
