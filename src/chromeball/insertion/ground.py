"""The ground that the object reflects: a plane painted with the photo where that shows it, and elsewhere the probe."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.insertion.objects import Material, Part
from chromeball.insertion.placement import View
from chromeball.light.frame import lookup, sample
from chromeball.light.shading import irradiance

_TICKS = 0.6 * torch.linspace(-6.5, 6.5, 17).sinh()
"""The grid lines of its mesh. They crowd towards the object, and its texels with them."""
_MOST_ALBEDO = 1.5
"""Above 1, since a probe that is a little too dim must still show the ground as bright as it is."""


@dataclass(frozen=True)
class Ground:
    part: Part
    albedo: Tensor
    """Near the object."""
    irradiance: Tensor


def paint_ground(view: View, photo: Tensor, radiance: Tensor, texels: int) -> Ground:
    """From the linear photo and the level map."""
    ticks = sample(_TICKS.view(1, -1, 1), F.pad(_centres(texels)[:, None] * (1 - 1 / len(_TICKS)), (0, 1)))[:, 0]
    points = _on_plane(ticks)
    where = view.project(points)
    seen = sample(photo, where)
    inside = ((1 - where.abs().amax(-1, keepdim=True)) / 0.1).clamp(0, 1)
    near = (inside[..., 0] > 0) & (points.norm(dim=-1) < 2)
    colour = seen[near].median(0).values if near.any() else sample(photo, view.project(torch.zeros(3)))
    below = lookup(radiance, points - view.eye) + 1e-6 * radiance.mean() + 1e-30
    pattern = (below / below.flatten(0, 1)[::7].median(0).values).clamp(0.25, 2.5)
    received = irradiance(radiance, torch.tensor([[0.0, 1, 0]]), 128)[0].clamp(min=1e-9)
    texture, albedo = (
        (shown * torch.pi / received).clamp(0.001, _MOST_ALBEDO)
        for shown in (torch.lerp(colour * pattern, seen, inside), colour)
    )
    corners, uv = (_triangles(_on_plane(line)) for line in (_TICKS, torch.linspace(0, 1, len(_TICKS))))
    up = torch.tensor([0.0, 1, 0]).expand_as(corners)
    return Ground(Part(corners, up, Material(texture), uv[:, ::2]), albedo.clamp(max=0.9), received)


def _centres(count: int) -> Tensor:
    return (torch.arange(count) + 0.5) * (2 / count) - 1


def _on_plane(ticks: Tensor) -> Tensor:
    x, z = torch.meshgrid(ticks, ticks, indexing="xy")
    return torch.stack([x, torch.zeros_like(x), z], -1)


def _triangles(grid: Tensor) -> Tensor:
    far_left, far_right, near_left, near_right = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    return torch.stack([far_left, near_left, near_right, far_left, near_right, far_right], 2).view(-1, 3)
