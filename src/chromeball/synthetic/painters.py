"""Stand-ins for the diffusion model, which paint a true panorama's balls. They measure the finish step alone."""

import random
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.estimators.bracket import bracket_evidence
from chromeball.files.photos import Photo
from chromeball.files.pictures import to_image
from chromeball.finish.evidence import Evidence
from chromeball.light.ball import BallView, reflect, surface
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import PAPER_GAMMA, linear_to_srgb, luminance, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import lookup, sample

EVS = (0.0, -2.5, -5.0)
_SIZE = 256
_DIAMETER = 0.25
"""The ball's, as a share of the photo's longer side."""


class Painted(NamedTuple):
    truth: Tensor
    """The level panorama, exposed as the photo is."""
    photo: Photo
    camera: Camera
    balls: Tensor

    def evidence(self, finished: bool, guide: Evidence | None = None) -> Evidence:
        """By the guide's camera, or else by the true one."""
        camera = guide.camera if guide else self.camera
        view = BallView.in_picture(camera, _DIAMETER)
        return replace(bracket_evidence(self.balls / 255, EVS, view, camera, 256, finished), guide=guide)


def paint(panorama: Tensor, realistic: bool, rng: random.Random, tilted: bool = False) -> Painted:
    """A perfect painter only clips and rounds.

    A realistic one also errs as the published weights are reported to: it blurs bright lights and caps them
    between 3 and 10, shifts each ball, and darkens the bracket by 0.7 to 2.7 and 2.5 to 5.3 stops for 2.5 and 5.
    A `tilted` camera is held as people hold theirs.
    """
    camera = Camera(rng.uniform(55, 80), 4 / 3)
    if tilted:
        camera = replace(camera, pitch_degrees=rng.uniform(-22, 5), roll_degrees=rng.gauss(0, 1.5))
    seen = camera.photograph(panorama, 192, 256)
    gain = gain_to(seen, 99, 0.9**PAPER_GAMMA) if rng.random() < 0.5 else gain_to(seen, 50, rng.uniform(0.1, 0.3))
    photo = Photo(to_image(to_bytes(linear_to_srgb(seen * gain))), camera.aspect)
    normal, eye = surface(2 * _SIZE, BallView.in_picture(camera, _DIAMETER))
    reflection = lookup(panorama, reflect(eye, normal) @ camera.to_level().T) * gain
    ball = F.avg_pool2d(reflection.permute(2, 0, 1), 2).permute(1, 2, 0)
    balls, evs = [ball] * len(EVS), list(EVS)
    if realistic:
        ball = ball * 2 ** rng.uniform(-0.7, 0.7)
        ball = ball.clamp(max=1) + _blurred((ball - 1).clamp(min=0), rng.uniform(0.7, 2.5))
        ball = ball * (rng.uniform(3, 10) / luminance(ball).clamp(min=1e-9)).clamp(max=1)[..., None]
        shifts = [torch.tensor([rng.gauss(0, 1.2), rng.gauss(0, 1.2)]) * (2 / _SIZE) for _ in EVS]
        balls = [sample(ball, pixel_centres(_SIZE, _SIZE) + shift) for shift in shifts]
        kept = rng.random()
        evs = [0, -0.7 - 2 * kept, -2.5 - 2.8 * kept]
    bracket = torch.stack([to_bytes((ball * 2**ev) ** (1 / PAPER_GAMMA)) for ball, ev in zip(balls, evs, strict=True)])
    return Painted(panorama * gain, photo, camera, bracket)


def _blurred(picture: Tensor, sigma: float) -> Tensor:
    ticks = torch.arange(len(picture))
    kernel = (-0.5 * ((ticks[:, None] - ticks) / sigma).square()).clamp(min=-40).softmax(1)
    return (kernel @ picture.permute(2, 0, 1) @ kernel.T).permute(1, 2, 0)
