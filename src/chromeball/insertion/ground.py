"""The ground plane as a grid of nodes, which crowd towards the object.

A ground map is `(nodes, nodes, channels)`. Its rows run along +Z and its columns along +X.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.insertion.placement import Viewpoint
from chromeball.light.frame import lookup, sample

_CORE, _GROWTH = 0.6, 5.0
"""A node at t, from -1 to 1, lies at `_CORE * sinh(_GROWTH * t)`."""
REACH = _CORE * math.sinh(_GROWTH)
"""From the object to each edge of the grid."""
_TOLERANCE = 0.004
"""The error that `adaptive_map` allows between nodes. As a share of the light, it is under half an 8-bit level."""


def ground_points(nodes: int) -> Tensor:
    """Where the nodes of a map with `nodes` along each side lie, `(nodes, nodes, 3)`."""
    ticks = _CORE * torch.linspace(-_GROWTH, _GROWTH, nodes).sinh()
    x, z = torch.meshgrid(ticks, ticks, indexing="xy")
    return torch.stack([x, torch.zeros_like(x), z], -1)


def on_ground(values: Tensor, points: Tensor) -> Tensor:
    """A ground map's `values` under `(..., 3)` points, as `(..., channels)`. Beyond `REACH` its edge repeats."""
    scaled = points[..., ::2] / _CORE
    inverse_sinh = (scaled.abs() + (scaled.square() + 1).sqrt()).log().copysign(scaled)  # torch's is not vectorised
    return sample(values, inverse_sinh * ((1 - 1 / len(values)) / _GROWTH))


def resized_map(values: Tensor, nodes: int) -> Tensor:
    """A ground map's `values`, interpolated to `nodes` along each side."""
    planes = values.permute(2, 0, 1)[None]
    return F.interpolate(planes, (nodes, nodes), mode="bilinear", align_corners=True)[0].permute(1, 2, 0)


def adaptive_map(function: Callable[[Tensor], Tensor], coarsest: int, nodes: int) -> Tensor:
    """The ground map of a function that is smooth in most places, and is worked out only where it is not.

    `function` takes `(points, 3)` and gives `(points, channels)`. `coarsest` and `nodes` count the nodes along a side
    at first and at last, and each is a power of two plus one.
    """
    coarsest = min(coarsest, nodes)
    values = function(ground_points(coarsest).flatten(0, 1)).unflatten(0, (coarsest, coarsest))
    while len(values) < nodes:
        finer = 2 * len(values) - 1
        is_wanted = resized_map(_is_curved(values).float()[..., None], finer)[..., 0] > 0
        is_wanted[::2, ::2] = False
        values = resized_map(values, finer)
        values[is_wanted] = function(ground_points(finer)[is_wanted])
    return values


def paint_ground(view: Viewpoint, photo: Tensor, is_ground: Tensor, radiance: Tensor, nodes: int) -> Tensor:
    """The ground map of the radiance that leaves the ground before the object is there.

    It is the linear `photo` where `view` shows the ground. `is_ground` spans the photo, from 0 to 1. `radiance` is the
    level map of the light, and `nodes` the number along each side.
    """
    points = ground_points(nodes)
    in_picture = view.project(points)
    seen = sample(photo, in_picture)
    inside = ((1 - in_picture.abs().amax(-1, keepdim=True)) / 0.1).clamp(0, 1)

    some = slice(None, None, 1 + nodes // 128), slice(None, None, 1 + nodes // 128)
    is_near = points[some].norm(dim=-1) < 2
    shows_ground = (inside[some][..., 0] > 0) & (sample(is_ground[..., None], in_picture[some])[..., 0] > 0.5)
    known = seen[some][is_near & shows_ground]
    colour = known.median(0).values if len(known) else sample(photo, view.project(torch.zeros(3)))

    # Outside the picture it has that colour, with the pattern that the probe shows in each direction.
    below = lookup(radiance, points - view.eye) + 1e-6 * radiance.mean() + 1e-30
    typical = below[some][is_near].median(0).values
    return torch.lerp(colour * (below / typical).clamp(0.25, 2.5), seen, inside).clamp(min=0)


def _is_curved(values: Tensor) -> Tensor:
    """For each node, whether a straight line to its neighbours would miss by more than `_TOLERANCE`."""
    level = values.mean(-1)
    down = F.pad(level.diff(2, dim=0).abs(), (0, 0, 1, 1))
    across = F.pad(level.diff(2, dim=1).abs(), (1, 1))
    return down.maximum(across) / 8 > _TOLERANCE
