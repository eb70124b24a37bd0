"""The colour of an exported scene's ground."""

import math

import torch
from torch import Tensor

from chromeball.files.plates import Plate
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import luminance
from chromeball.light.frame import resize, sample
from chromeball.light.shadow_match import on_ground
from chromeball.probe.lighting import Lighting

_ALBEDOS = (0.02, 0.9)
_NEAREST = 0.3
"""The share of the photo, from its bottom edge, in which ground is looked for."""
_LIT = (0.4, 0.85)
"""The quantiles of brightness between which ground is neither in shadow nor a marking or a glint."""


def ground_albedo(lighting: Lighting, camera: Camera, backdrop: Plate | None) -> Tensor:
    """The RGB albedo at which the light shows the ground as the photo does, or without one, as the map does."""
    ambient = resize(lighting.ambient.tensor, 32)
    received = on_ground(ambient, torch.eye(3))
    for light in lighting.lights:
        received += torch.tensor(light.irradiance) * max(light.direction[1], 0)
    colours = _nearest_ground(backdrop, camera) if backdrop else torch.empty(0, 3)
    if not len(colours):
        colours = ambient[3 * len(ambient) // 4 :].flatten(0, 1)
    by_brightness = colours[luminance(colours).argsort()]
    lit = by_brightness[int(_LIT[0] * len(colours)) : math.ceil(_LIT[1] * len(colours))]
    return (math.pi * lit.median(0).values / received).nan_to_num().clamp(*_ALBEDOS)


def _nearest_ground(plate: Plate, camera: Camera) -> Tensor:
    """Colours from the foot of the photo that are below the horizon, `(colours, 3)`, where its white is 1."""
    left, top, right, bottom = plate.photo.visible_box
    low, high = torch.tensor([left, bottom - _NEAREST * (bottom - top)]), torch.tensor([right, bottom])
    points = 2 * torch.lerp(low, high, (pixel_centres(16, 48) + 1) / 2) - 1
    is_below = camera.rays(points) @ camera.to_level()[1] < 0
    white = plate.photo.scale if plate.is_linear else 1.0
    return sample(plate.thumbnail(128)[..., :3], points[is_below]) / white if is_below.any() else torch.empty(0, 3)
