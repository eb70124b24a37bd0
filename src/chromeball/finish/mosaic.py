"""Several photos as they lie in one map."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.finish.exposure import lit_ground
from chromeball.finish.posed import PosedView
from chromeball.finish.view import View, edge_fade, shrunk
from chromeball.light.exposure import clipping
from chromeball.light.frame import directions, sample

_SEAM_SHARPNESS = 8
"""A texel comes mostly from the view that has it nearest its centre, so that parallax leaves few ghosts."""


class Patch(NamedTuple):
    """What one view shows of some directions."""

    indices: Tensor
    """Of the directions that it holds. Each of the following covers those."""
    points: Tensor
    light: Tensor
    """In the view's own exposure."""
    clipped: Tensor
    """1 where `light` is only a lower bound."""


def patch_of(view: PosedView, rays: Tensor, height: int) -> Patch:
    """`rays` are the `(texels, 3)` of a map `height` high, in the first view's frame."""
    camera, photo = view.camera, view.photo
    to_corner = 1 / math.hypot(1, *camera.half_extent)
    near = (rays @ view.ahead > to_corner).nonzero()[:, 0]
    points = camera.project(rays[near] @ view.rotation)
    is_inside = points.abs().amax(-1) < 1
    points = points[is_inside]

    linear = photo.linear(max(photo.image.size))
    clipped = clipping(linear.amax(-1, keepdim=True) / photo.ceiling)
    texels_across = 2 * max(camera.half_extent) * height / math.pi
    seen = sample(shrunk(torch.cat([linear, clipped], -1), texels_across), points)
    return Patch(near[is_inside], points, seen[:, :3], (4 * seen[:, 3]).clamp(max=1))


def typical_ground(views: Sequence[PosedView]) -> Tensor:
    """The median of their `lit_ground`. One view may look through a door at ground that has other light."""
    pictures = (view.photo.linear(128).clamp(max=1) for view in views)
    grounds = [
        lit_ground(each, view.camera, view.evidence.pixels) * view.gain
        for each, view in zip(pictures, views, strict=True)
    ]
    return torch.stack(grounds).median(0).values


def with_views(first: View, views: Sequence[PosedView]) -> View:
    """The first photo's `View`, grown to hold all the views. Where one clips, a darker one supplies the highlights."""
    if not views:
        return first
    height = first.height
    rays = directions(height).flatten(0, 1)
    total, lower_bound = torch.zeros(len(rays), 3), torch.zeros(len(rays), 3)
    votes, weight, clipped = torch.zeros(len(rays)), torch.zeros(len(rays)), torch.ones(len(rays))
    for view in views:
        indices, points, light, is_clipped = patch_of(view, rays, height)
        centrality = (1 - points.square()).prod(-1).clamp(min=0.01) ** _SEAM_SHARPNESS
        above_noise = light.amax(-1).clamp(0.001, 0.25).square()
        vote = centrality * above_noise * ((1 - is_clipped).square() + 1e-12)
        light = light * view.gain
        total.index_add_(0, indices, light * vote[:, None])
        votes.index_add_(0, indices, vote)
        lower_bound[indices] = lower_bound[indices].maximum(light * is_clipped[:, None])
        weight[indices] = weight[indices].maximum(edge_fade(points))
        clipped[indices] = clipped[indices].minimum(is_clipped)

    clipped = clipped * (votes > 0)
    light = total / votes[:, None].clamp(min=1e-36)
    light = torch.lerp(light, light.maximum(lower_bound), clipped[:, None]).view(height, -1, 3)
    weight, clipped = weight.view(height, -1), clipped.view(height, -1)
    everywhere = slice(0, height), slice(0, 2 * height)
    excess = (light - 1).clamp(min=0) * (8 * weight[..., None]).clamp(max=1)
    return first._replace(texels=everywhere, shown=light.clamp(max=1), weight=weight, excess=excess, clipped=clipped)
