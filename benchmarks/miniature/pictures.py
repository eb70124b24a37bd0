"""What stands in for the web pictures that SDXL learnt from: views of panoramas, most with a captioned chrome ball."""

import random
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.panoramas import list_panoramas
from chromeball.light.ball import BallView, render_ball
from chromeball.light.camera import Camera
from chromeball.light.colour import PAPER_GAMMA, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import oriented, resize
from chromeball.probe.probe import Probe
from chromeball.training.balls.staging import centred, tone_mapped

PLACE = centred(canvas=64, size=24)
UNCAPTIONED, NORMAL, DARK = range(3)
"""In the order of the painter's prompts. The negative prompt stands for no caption."""


class Picture(NamedTuple):
    plain: Tensor
    """The canvas without its ball."""
    canvas: Tensor
    caption: int


def load_panoramas(folder: Path) -> list[Tensor]:
    return [resize(Probe.load(path).tensor, 160) for path in list_panoramas(folder).values()]


def take_picture(panoramas: list[Tensor], chance: random.Random) -> Picture:
    """A caption says that a ball is dark, never how dark: it is 0 to 3 stops down. The rest is left to the LoRA."""
    tint = torch.tensor([chance.gauss(0, 0.12), chance.gauss(0, 0.03), chance.gauss(0, 0.15)]).exp()
    scene = oriented(chance.choice(panoramas), chance.uniform(0, 360), chance.random() < 0.5)
    rows = PLACE.canvas if chance.random() < 0.3 else PLACE.canvas * 3 // 4
    camera = Camera.from_vertical_fov(chance.uniform(52, 68), PLACE.canvas / rows)
    view = camera.photograph(scene, rows, PLACE.canvas) * tint
    gain = gain_to(view, 99, 0.9**PAPER_GAMMA)
    bar = (PLACE.canvas - rows) // 2
    plain = F.pad(tone_mapped(view * gain), (0, 0, 0, 0, bar, bar))
    dark = chance.random() < 0.3
    fine = render_ball(scene, 3 * PLACE.size - 2, BallView()) * tint * gain * 2 ** -(dark * chance.uniform(0, 3))
    ball = F.avg_pool2d(fine.clamp(max=1).permute(2, 0, 1), 3, 3, 1, count_include_pad=False) ** (1 / PAPER_GAMMA)
    caption = UNCAPTIONED if chance.random() < 0.1 else DARK if dark else NORMAL
    return Picture(plain, PLACE.paste(plain, to_bytes(ball.permute(1, 2, 0))), caption)
