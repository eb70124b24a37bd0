"""The new light where no probe gives it: a background's own, or a softbox on one side."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F

from chromeball.light.camera import Camera
from chromeball.light.frame import energy
from chromeball.light.lights import Light
from chromeball.probe.probe import Probe
from chromeball.probe.record import Record
from chromeball.relighting.settings import AnySide

FILL = 0.3
"""The radiance all round a softbox."""
_SOFTBOX_DEGREES = 40.0
_HEIGHT = 64
_TOWARDS: dict[AnySide, tuple[float, float, float]] = {
    "left": (-1.0, 0.5, 0.45),
    "right": (1.0, 0.5, 0.45),
    "top": (0.0, 1.0, 0.35),
    "bottom": (0.0, -1.0, 0.5),
    "front": (0.0, 0.4, 1.0),
    "back": (0.0, 0.6, -1.0),
}
"""In the level frame. As in a studio, a lamp is raised, and one at the side is a little in front."""
_STRENGTHS: dict[AnySide, float] = {"left": 1.5, "right": 1.5, "top": 1.5, "bottom": 1.3, "front": 0.9, "back": 2.5}
"""The radiance of a white surface that faces the lamp. One that only grazes what the camera sees is stronger."""


def side_light(side: AnySide, scene: Probe | None = None) -> Probe:
    """A key on that side, and an even fill. In a `scene`, they have its light's colour, amount and hardness."""
    ambient = torch.full((_HEIGHT, 2 * _HEIGHT, 3), FILL)
    towards = F.normalize(torch.tensor(_TOWARDS[side]), dim=0)
    irradiance = math.pi * _STRENGTHS[side]
    key = Light(tuple(towards.tolist()), (irradiance, irradiance, irradiance), _SOFTBOX_DEGREES)
    if scene is None:
        return Probe.from_parts(ambient, key, Camera(), Record())
    tint = energy(scene.tensor) / (energy(ambient) + irradiance)
    diameter = min(scene.key.angular_diameter_degrees, _SOFTBOX_DEGREES) if scene.key else _SOFTBOX_DEGREES
    key = replace(key, irradiance=tuple((irradiance * tint).tolist()), angular_diameter_degrees=diameter)
    return Probe.from_parts(ambient * tint, key.rotated(scene.camera.to_level().T), scene.camera, Record())
