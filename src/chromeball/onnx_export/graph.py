"""All of an `instant` estimate as one module: from a picture of any size to its camera and light."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from chromeball.estimators.instant.engine import READ_SIDE
from chromeball.estimators.instant.inputs import TOKENS
from chromeball.estimators.instant.light import ROWS, PredictedLight, confidence
from chromeball.estimators.instant.network import Network, settled_camera
from chromeball.finish import exposure
from chromeball.light.camera import pixel_centres
from chromeball.light.colour import srgb_to_linear
from chromeball.light.frame import directions, lookup
from chromeball.models.dinov2 import PATCH, Dinov2
from chromeball.onnx_export.ambient import ambient_harmonics, explain_ground, matched_to_photo, windowed
from chromeball.onnx_export.key import finished_key, key_harmonics
from chromeball.onnx_export.operators import OnnxOperators, bicubic, lanczos, resampled_levels
from chromeball.onnx_export.view import GraphCamera, project_picture


class Outputs(NamedTuple):
    """In the level frame, and the units, of the JSON export."""

    camera_degrees: Tensor
    """The field of view across the longer side, the pitch and the roll."""
    camera_vertical_fov_degrees: Tensor
    camera_forward: Tensor
    camera_up: Tensor
    key_direction: Tensor
    key_irradiance: Tensor
    key_diameter_degrees: Tensor
    key_confidence: Tensor
    sh: Tensor
    sh_total: Tensor


class InstantGraph(nn.Module):
    def __init__(self, network: Network, adapted: Dinov2) -> None:
        super().__init__()
        self.network, self.adapted = network, adapted

    def forward(self, picture: Tensor, fov_degrees: Tensor) -> Outputs:
        """`picture` is `(height, width, 3 or 4)` of 8-bit sRGB. A `fov_degrees` of 0 is estimated."""
        with OnnxOperators():
            sides = torch.stack([torch.scalar_tensor(side) for side in picture.shape[:2]])
            aspect = sides[1] / sides[0]
            photo_sides = (sides * sides.max().clamp(max=READ_SIDE) / sides.max()).floor()
            photo = resampled_levels(picture[..., :3].permute(2, 0, 1).float(), _size(photo_sides), lanczos)
            rows, columns = _size(_patch_grid(aspect))
            display = resampled_levels(photo, (PATCH * rows, PATCH * columns), bicubic) / 255
            camera, predicted, ground = self._predict(display, aspect, fov_degrees[0])

            linear = srgb_to_linear(photo / 255)
            return finished(camera, predicted, ground, linear.permute(1, 2, 0))

    def _predict(
        self, display: Tensor, aspect: Tensor, fov_degrees: Tensor
    ) -> tuple[GraphCamera, PredictedLight, Tensor]:
        """As in `InstantModel`, the network sees the photo with its brighter side on the right."""
        is_flipped = (display.mean((0, 1)) * pixel_centres(1, display.shape[2])[0, :, 0]).sum() < 0

        def mirrored(values: Tensor, dim: int) -> Tensor:
            return torch.where(is_flipped, values.flip(dim), values)

        def on_nodes(values: Tensor) -> Tensor:
            return mirrored(values.unflatten(0, (ROWS, -1)), 1).flatten(0, 1)

        known = torch.cat([fov_degrees.where(fov_degrees > 0, math.nan)[None], torch.full((2,), math.nan)])[None]
        prediction = self.network(self.adapted, mirrored(display, 2)[None], aspect[None], known)
        degrees = settled_camera(prediction.camera, known)[0]
        light = PredictedLight(*(part[0] for part in prediction.light))
        light = light._replace(
            ambient=on_nodes(light.ambient),
            key_log_probabilities=on_nodes(light.key_log_probabilities),
            towards_key=light.towards_key * torch.where(is_flipped, torch.tensor([-1.0, 1, 1]), 1),
        )
        camera = GraphCamera(degrees * torch.where(is_flipped, torch.tensor([1.0, 1, -1]), 1), aspect)
        return camera, light, mirrored(prediction.pixels.ground_log_odds[0].sigmoid(), 1)


def finished(camera: GraphCamera, predicted: PredictedLight, ground: Tensor, linear: Tensor) -> Outputs:
    """The twin of `finish.finish`, for what the network made of one photo, `(height, width, 3)`."""
    view, to_level = project_picture(linear, camera), camera.to_level()
    smooth = lookup(predicted.ambient.unflatten(0, (ROWS, -1)), directions(exposure.HEIGHT) @ to_level.T)
    smooth = matched_to_photo(smooth, view)
    smooth, key = explain_ground(smooth, finished_key(predicted, smooth, view), view, ground)

    ambient = ambient_harmonics(smooth, view)
    return Outputs(
        camera_degrees=camera.degrees,
        camera_vertical_fov_degrees=2 * camera.half_extent[1:].atan().rad2deg(),
        camera_forward=-to_level[:, 2],
        camera_up=to_level[:, 1],
        key_direction=to_level @ key.direction,
        key_irradiance=key.irradiance,
        key_diameter_degrees=key.diameter_degrees[None],
        key_confidence=confidence(predicted.key_log_probabilities[None], predicted.towards_key[None]),
        sh=windowed(ambient),
        sh_total=windowed(ambient + key_harmonics(key, to_level)),
    )


def _patch_grid(aspect: Tensor) -> Tensor:
    """The rows and columns of `input_size`."""
    elongation = aspect.maximum(1 / aspect)
    shorter = (TOKENS / elongation).sqrt().round().clamp(min=2)
    longer = (TOKENS / shorter).floor().minimum((shorter * elongation).round())
    return torch.where(aspect >= 1, torch.stack([shorter, longer]), torch.stack([longer, shorter]))


def _size(sides: Tensor) -> list[int]:
    """Sides that the graph works out, with the bound that lets the exporter reason about them."""
    size = sides.clamp(min=2).long().tolist()
    for side in size:
        torch._check(side >= 2)
    return size
