"""The light that the network describes. All is in the level frame, where 1 is the photo's white."""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.frame import angle_between, directions, solid_angles

ROWS = 16
"""Of the lat-long grid that holds the ambient light and the key's distribution. Its texels are the nodes."""
_NEAR_DEGREES = 8
"""Nodes closer than this count as equally close, so that a median does not snap to one."""


class PredictedLight(NamedTuple):
    """Each is `(photos, ...)`."""

    ambient: Tensor
    """RGB at the nodes, with the key's glow but not the key."""
    key_log_probabilities: Tensor
    """That the key lies at each node."""
    towards_key: Tensor
    sun_log_odds: Tensor
    """That the key is a sun."""
    sun: Tensor
    """The key's RGB irradiance if it is."""
    soft_key: Tensor
    """The key's RGB irradiance if it is not."""
    soft_radius: Tensor
    """Radians."""
    outdoor_log_odds: Tensor


@cache
def node_directions(device: torch.device) -> Tensor:
    return directions(ROWS, device).flatten(0, 1)


@cache
def node_solid_angles(device: torch.device) -> Tensor:
    return solid_angles(ROWS, device).flatten()


def median_direction(probabilities: Tensor) -> Tensor:
    """The direction whose expected angle to the truth is least, by Weiszfeld's iteration."""
    nodes = node_directions(probabilities.device)
    towards = nodes[(probabilities @ _angles_between_nodes(probabilities.device)).argmin(-1)]
    for _ in range(8):
        chords = (2 - 2 * towards @ nodes.T).clamp(min=math.radians(_NEAR_DEGREES) ** 2).sqrt()
        towards = F.normalize((probabilities / chords) @ nodes, dim=-1)
    return towards


def confidence(log_probabilities: Tensor, towards: Tensor) -> Tensor:
    """The probability that the key light is within 30 degrees of `towards`."""
    apart = angle_between(towards[:, None], node_directions(towards.device)).rad2deg()
    return (log_probabilities.exp() * ((30 - apart) / 3).sigmoid()).sum(-1)


@cache
def _angles_between_nodes(device: torch.device) -> Tensor:
    nodes = node_directions(device)
    return angle_between(nodes[:, None], nodes)
