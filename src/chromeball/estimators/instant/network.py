"""All that is trained of `instant`: low-rank changes to DINOv2-base, and two heads on its tokens."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chromeball.estimators.instant.inputs import describe_patches
from chromeball.estimators.instant.light import PredictedLight
from chromeball.estimators.instant.light_head import LightHead
from chromeball.estimators.instant.pixel_head import PixelHead, PredictedPixels
from chromeball.light.colour import srgb_to_linear
from chromeball.models.dinov2 import Dinov2, Linear, normalised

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
        shapes = [linear.weight.shape for linear in backbone.linears]
        self.down = nn.ParameterList(nn.Linear(inputs, _RANK, bias=False).weight for _, inputs in shapes)
        self.up = nn.ParameterList(torch.zeros(outputs, _RANK) for outputs, _ in shapes)
        depth = len(backbone.layers)
        self.read_layers = (depth // 3, 2 * depth // 3, depth)
        """The last layer knows what things are; earlier ones keep more of how they are lit."""
        self.light = LightHead(backbone.width * len(self.read_layers))
        self.pixels = PixelHead(backbone.width * len(self.read_layers))

    def merged(self, backbone: Dinov2) -> Iterator[Linear]:
        """The backbone's linear layers with their changes added (LoRA), so that those cost nothing when it runs."""
        for linear, up, down in zip(backbone.linears, self.up, self.down, strict=True):
            with torch.autocast(up.device.type, enabled=False):
                weight = torch.addmm(linear.weight, up, down, alpha=_UPDATE_SCALE)
            yield Linear(weight, linear.bias)

    def adapt(self, backbone: Dinov2, dtype: torch.dtype) -> Dinov2:
        """The backbone that `forward` takes."""
        return backbone.with_linears(linear.to(dtype) for linear in self.merged(backbone))

    def forward(self, adapted: Dinov2, display: Tensor, aspects: Tensor, known_camera: Tensor) -> Prediction:
        """`display` is `(photos, 3, height, width)` sRGB from 0 to 1, at an `input_size`.

        The light is in the level frame of `known_camera`, whose NaNs are filled in from the estimate.
        """
        return self.predict(self.features(adapted, display), display, aspects, known_camera)

    def features(self, adapted: Dinov2, display: Tensor) -> Tensor:
        """The tokens of the `read_layers`, side by side."""
        states = [tokens for layer, tokens in enumerate(adapted(normalised(display))) if layer in self.read_layers]
        return torch.cat([F.layer_norm(tokens, (adapted.width,)) for tokens in states], -1)

    def predict(self, features: Tensor, display: Tensor, aspects: Tensor, known_camera: Tensor) -> Prediction:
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
