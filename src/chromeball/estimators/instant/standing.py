"""Where a thing can stand in a photo, and at what size it looks right there."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.frame import sample

_SHARE_OF_PICTURE = 0.3
_SHARE_OF_CAMERA_HEIGHT = 0.75
"""Anything taller would reach the horizon, and look like a monument."""
_SHRINKS = (1.0, 0.85, 0.7, 0.58, 0.48, 0.4)
"""The shares of a believable size that are tried."""
_LEAST_DIP = math.sin(math.radians(1.5))
_CLEARANCE = 0.18
"""Of free ground around the thing's base, in its longest sides."""
_LEAST_SUPPORT = 0.7
"""The mean probability of ground under a thing, below which it has nothing to stand on."""
_SAFE_AREA = 0.93
_BEST_PLACE = (0.0, 0.55)
_UP = torch.tensor([0.0, 1, 0])


class Spot(NamedTuple):
    across: float
    """The middle of the thing's base, in shares of the picture's width and height."""
    down: float
    metres: float
    """Its longest side."""


def believable_metres(camera: Camera, points: Tensor, extent: Tensor) -> Tensor:
    """The longest side that suits a thing at `(..., 2)` points of the picture, whose edges are at -1 and 1.

    `extent` is its width, height and depth, in units of that side.
    """
    rays = camera.rays(points)
    depth = camera.height_metres * rays[..., 2] / (rays @ camera.to_level()[1])
    framed = _SHARE_OF_PICTURE * 2 * depth * min(camera.half_extent)
    return framed.clamp(max=_SHARE_OF_CAMERA_HEIGHT * camera.height_metres) / extent.max().sqrt()


def find_spot(
    ground: Tensor,
    camera: Camera,
    extent: Tensor,
    metres: float | None = None,
    sunlit: Tensor | None = None,
    towards_sun: Tensor | None = None,
) -> Spot | None:
    """Open ground near the middle of the picture, or None if there is none. It prefers sunlight to shade.

    `ground` and `sunlit` are probabilities that span the picture, `(rows, columns)`, and `towards_sun` is level.
    `extent` is as in `believable_metres`. Without `metres`, the thing shrinks as far as it must to fit.
    """
    points = pixel_centres(48, 40).flatten(0, 1)
    rays = camera.rays(points) @ camera.to_level().T
    is_possible = (rays[:, 1] < -_LEAST_DIP) & (sample(ground[..., None], points)[:, 0] > 0.5)
    points, rays = points[is_possible], rays[is_possible]
    if not len(points):
        return None
    shrinks = torch.tensor(_SHRINKS if metres is None else (1.0,))[:, None]
    sizes = shrinks * (
        believable_metres(camera, points, extent) if metres is None else metres * torch.ones(len(points))
    )
    feet = rays * (camera.height_metres / -rays[:, 1:2])

    def projected(offsets: Tensor) -> Tensor:
        """Points of the thing for every size and place, `(sizes, places, offsets, 2)`."""
        return camera.project((feet[:, None] + sizes[..., None, None] * offsets) @ camera.to_level())

    def seen(values: Tensor, offsets: Tensor) -> Tensor:
        return sample(values[..., None], projected(offsets))[..., 0]

    base = _lattice(extent + 2 * _CLEARANCE, (13, 1, 5))
    body = _lattice(extent, (9, 4, 2))
    # Small holes in the map are pebbles and leaves as often as things, but a thin post must still count.
    blocked = F.avg_pool2d(1 - ground[None], 5, 1, 2, count_include_pad=False)[0]
    under = seen(blocked, base)
    outside = (projected(torch.cat([body, _lattice(extent, (2, 1, 2))])).abs().amax((-2, -1)) - _SAFE_AREA).clamp(min=0)
    cost = 4 * under.mean(-1) + under.topk(4).values.mean(-1)
    cost += 0.5 * seen(blocked, body).mean(-1) + 12 * outside.clamp(max=0.3)
    cost += 0.35 * (points - torch.tensor(_BEST_PLACE)).norm(dim=-1) - 0.8 * shrinks.log()
    if metres is None:  # far away, a believable size is a speck
        cost += 0.8 * _smallness(camera, points, extent)
    if sunlit is not None and towards_sun is not None:
        shadow = body - towards_sun * (body[:, 1:2] / towards_sun[1]).clamp(max=2)
        cost += 0.4 * seen(blocked, shadow).mean(-1) + 0.3 * (projected(shadow).abs().amax(-1) > 1).float().mean(-1)
        cost += 0.6 * (1 - seen(sunlit, torch.cat([base, shadow]))).mean(-1)

    is_sound = 1 - under.mean(-1) > _LEAST_SUPPORT
    if metres is None:
        is_sound &= outside < 1 - _SAFE_AREA
    if not is_sound.any():
        return None
    size, place = divmod(int(cost.masked_fill(~is_sound, math.inf).argmin()), len(points))
    across, down = ((points[place] + 1) / 2).tolist()
    return Spot(across, down, float(sizes[size, place]))


def _smallness(camera: Camera, points: Tensor, extent: Tensor) -> Tensor:
    """The log of how much smaller a believable thing looks at each point than at the best of them."""
    rays = camera.rays(points)
    apparent = believable_metres(camera, points, extent) * (rays @ camera.to_level()[1]) / rays[:, 2]
    return (apparent.max() / apparent).log()


def _lattice(extent: Tensor, counts: tuple[int, int, int]) -> Tensor:
    """Points throughout a box that stands on the origin. With one layer, they lie on the ground."""
    unit = torch.cartesian_prod(*(torch.linspace(0, 1, count) for count in counts))
    return (unit - (1 - _UP) / 2) * extent
