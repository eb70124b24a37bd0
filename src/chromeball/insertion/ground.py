"""The ground that the object reflects: a plane painted with the photo where that shows it, and elsewhere the probe."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.insertion.illumination import on_level_ground
from chromeball.insertion.objects import Part, PbrMaterial
from chromeball.insertion.placement import Viewpoint
from chromeball.light.frame import lookup, sample

_TICKS = 0.6 * torch.linspace(-6.5, 6.5, 17).sinh()
"""The grid lines of its mesh. They crowd towards the object, and its texels with them."""
_MOST_ALBEDO = 3.0
"""Above 1, since the ground must show as bright as it is under a probe that is too dim, or from within a shadow."""


@dataclass(frozen=True)
class Ground:
    part: Part
    albedo: Tensor
    """Near the object."""
    irradiance: Tensor


def paint_ground(view: Viewpoint, photo: Tensor, ground: Tensor, radiance: Tensor, texels: int) -> Ground:
    """From the linear photo, a map of where it shows ground, and the level map of the light."""
    points = _on_plane(_texel_centres(texels))
    in_picture = view.project(points)
    seen = sample(photo, in_picture)
    inside = ((1 - in_picture.abs().amax(-1, keepdim=True)) / 0.1).clamp(0, 1)
    is_ground = (inside[..., 0] > 0) & (sample(ground[..., None], in_picture)[..., 0] > 0.5)
    near = is_ground & (points.norm(dim=-1) < 2)
    colour = seen[near].median(0).values if near.any() else sample(photo, view.project(torch.zeros(3)))

    # Outside the picture it has that colour, with the pattern that the probe shows in each direction.
    below = lookup(radiance, points - view.eye) + 1e-6 * radiance.mean() + 1e-30
    typical = below.flatten(0, 1)[::7].median(0).values
    shown = torch.lerp(colour * (below / typical).clamp(0.25, 2.5), seen, inside)

    received = on_level_ground(radiance)
    texture = (shown * torch.pi / received).clamp(0.001, _MOST_ALBEDO)
    albedo = (colour * torch.pi / received).clamp(0.001, 0.9)
    corners = _triangles(_on_plane(_TICKS))
    uv = _triangles(_on_plane(torch.linspace(0, 1, len(_TICKS))))[:, ::2]
    up = torch.tensor([0.0, 1, 0]).expand_as(corners)
    return Ground(Part(corners, up, PbrMaterial(texture), uv), albedo, received)


def _texel_centres(texels: int) -> Tensor:
    """Along one side of the ground."""
    edges_and_centres = F.interpolate(_TICKS.view(1, 1, -1), 2 * texels + 1, mode="linear", align_corners=True)
    return edges_and_centres[0, 0, 1::2]


def _on_plane(ticks: Tensor) -> Tensor:
    x, z = torch.meshgrid(ticks, ticks, indexing="xy")
    return torch.stack([x, torch.zeros_like(x), z], -1)


def _triangles(grid: Tensor) -> Tensor:
    far_left, far_right, near_left, near_right = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    return torch.stack([far_left, near_left, near_right, far_left, near_right, far_right], 2).view(-1, 3)
