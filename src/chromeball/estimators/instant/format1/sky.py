"""The light that the head describes, and the map that it stands for."""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, direction, directions

ROWS, COLUMNS = 12, 14


class Sky(NamedTuple):
    """Each is `(photos, ...)`, in the level frame."""

    ambient: Tensor
    """Log RGB at the nodes, `(photos, ROWS, COLUMNS, 3)`."""
    key: Tensor
    """The log probability that the key light lies at each node."""
    glow: Tensor
    """Around the key light: the log strengths of a bright centre and of a wide skirt, and the centre's log size."""
    tint: Tensor
    """The key light's log RGB, against that of the sky at large."""
    contrast_stops: Tensor
    sunny: Tensor
    """Log odds."""


@cache
def node_directions(device: torch.device) -> Tensor:
    azimuths = (torch.arange(COLUMNS) + 0.5) * (2 * math.pi / COLUMNS) - math.pi
    return direction(azimuths, _elevation((torch.arange(ROWS)[:, None] + 0.5) / ROWS)).view(-1, 3).to(device)


@cache
def node_weights(device: torch.device) -> Tensor:
    """The share of the sphere that each node stands for."""
    bands = -_elevation(torch.arange(ROWS + 1) / ROWS).sin().diff()
    return (bands / 2 / COLUMNS).repeat_interleave(COLUMNS).to(device)


def likeliest(key: Tensor, focus: float = 1.0) -> Tensor:
    """The direction with most probability near it. A plain mean would point up whenever the azimuth is in doubt."""
    nodes, chances = node_directions(key.device), key.exp()
    towards = nodes[(chances @ (focus * nodes @ nodes.T).exp()).argmax(-1)]
    for _ in range(4):
        towards = F.normalize((chances * (focus * towards @ nodes.T).exp()) @ nodes, dim=-1)
    return towards


def confidence(key: Tensor, towards: Tensor) -> Tensor:
    """The probability that the key light is within 30 degrees of `towards`."""
    within = (math.radians(30) - angle_between(towards[:, None], node_directions(key.device))) / math.radians(5)
    return (key.exp() * within.sigmoid()).sum(-1)


def soft_light(sky: Sky, towards: Tensor, height: int) -> tuple[Tensor, Tensor]:
    """The maps without a sun, and the key light's colour at a luminance of 1."""
    down, across, evenness = _interpolation(height, towards.device)
    logs = down @ sky.ambient.movedim(-1, 1) @ across.T
    ambient = torch.lerp(logs.mean(-1, keepdim=True), logs, evenness).exp().movedim(1, -1)
    overall = (sky.ambient.flatten(1, 2).exp() * node_weights(towards.device)[:, None]).sum(1)
    colour = overall * sky.tint.exp()
    colour = colour / luminance(colour)[:, None]
    away = 1 - (directions(height, towards.device) @ towards.T).movedim(-1, 0)
    centre, skirt, size = (part[:, None, None] for part in sky.glow.unbind(-1))
    radius = 0.035 * (0.7 * size.tanh()).exp()
    glow = (centre + 1.5 - (away / radius).square().clamp(max=60)).exp() + (skirt - 1 - 8 * away).exp()
    return ambient + (glow * luminance(overall)[:, None, None])[..., None] * colour[:, None, None], colour


def _elevation(share: Tensor) -> Tensor:
    """Rows crowd towards the horizon, where scenes change fastest."""
    above = 1 - 2 * share
    return math.pi / 2 * above * (0.5 + 0.5 * above.square())


@cache
def _interpolation(height: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    fine = (torch.arange(4096) + 0.5) / 4096
    elevations = math.pi * (0.5 - (torch.arange(height) + 0.5) / height)
    rows = ROWS * fine[(_elevation(fine) - elevations[:, None]).abs().argmin(1)]
    down = rows[:, None] - torch.arange(ROWS) - 0.5
    columns = (torch.arange(2 * height) + 0.5) * (COLUMNS / 2 / height)
    across = (columns[:, None] - torch.arange(COLUMNS) - 0.5 + COLUMNS / 2) % COLUMNS - COLUMNS / 2
    evenness = (2 * elevations.cos()).clamp(max=1)[:, None]  # no pinch: towards a pole, all azimuths agree
    return (
        (-2 * down.square()).softmax(1).to(device),
        (-1.4 * across.square()).softmax(1).to(device),
        evenness.to(device),
    )
