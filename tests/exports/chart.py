"""A world with known answers: a coloured patch along each axis, a grey sky and a sun, seen by a tilted camera."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from chromeball import Camera, Probe
from chromeball.light.frame import angle_between, directions, spot
from chromeball.light.shading import irradiance
from chromeball.probe.record import Record

CAMERA = Camera(60, 4 / 3, pitch_degrees=-25, roll_degrees=8, height_metres=1.7)
SUN = F.normalize(torch.tensor([-0.6, 0.7, -0.35]), dim=0)
SUN_IRRADIANCE = torch.tensor([1.6, 1.3, 1.0])
SKY = 0.2
PATCHES = {
    (1, 0, 0): (1, 0, 0),
    (-1, 0, 0): (0, 1, 1),
    (0, 1, 0): (0, 1, 0),
    (0, -1, 0): (1, 0, 1),
    (0, 0, 1): (0, 0, 1),
    (0, 0, -1): (1, 1, 0),
}
AWKWARD = 'a "b" \'c\'\n$d @e@ <f> #g %MAP% \\ """ é'


def chart(camera=CAMERA, source=AWKWARD + ".jpg"):
    rays = directions(128) @ camera.to_level().T
    radiance = SKY + spot(SUN @ camera.to_level(), 1, 128)[..., None] * SUN_IRRADIANCE
    for axis, colour in PATCHES.items():
        away = angle_between(rays, torch.tensor(axis).float()) / math.radians(12)
        radiance += 0.6 * (1 - away**2).clamp(min=0)[..., None] * torch.tensor(colour)
    return Probe(radiance.numpy(), camera, Record(source, method="test"))


def white_ground():
    return irradiance(chart(Camera()).tensor, torch.tensor([[0.0, 1, 0]]), 128)[0].numpy() / math.pi


def degrees(a, b):
    return math.degrees(angle_between(*(torch.tensor(np.asarray(v).astype(float)) for v in (a, b))))


def patch_error(colours, rays, axis):
    """Degrees from an axis to the centre of its patch, among colours seen along unit rays near that axis."""
    colours, rays = np.reshape(colours, (-1, 3)), np.reshape(rays, (-1, 3))
    weights = ((colours - SKY) @ (2 * np.array(PATCHES[axis]) - 1)).clip(0) * (rays @ axis > 0.94)
    brightest = colours[weights.argmax()]
    np.testing.assert_allclose(brightest, SKY + 0.6 * np.array(PATCHES[axis]), atol=0.05)
    return degrees(weights @ rays, axis)
