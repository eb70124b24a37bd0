"""Light as a few hundred parallel beams, and the object as the ground sees it along each.

Every ray of a beam passes close to the object, so none is wasted. All points of the ground then look into the same
pictures, so the result has no grain.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import pixel_centres
from chromeball.light.frame import directions, resize, solid_angles, texel_direction
from chromeball.light.lights import Light, tangents

_PAIRS_AT_ONCE = 2**17
"""Of a point and a beam. So many stay in a processor's cache."""
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_SKY_HEIGHT = 128
_LOWEST = 1e-3
"""The least sine of a beam's elevation."""
_START = 4.0
"""How far before the origin a beam's rays start. The object lies within this distance."""


@dataclass(frozen=True)
class Beams:
    directions: Tensor
    """Unit vectors from the ground towards the light, `(beams, 3)`."""
    weights: Tensor
    """Each one's share of the light on open ground, `(beams, 3)`. They add up to 1 in each channel."""

    def __len__(self) -> int:
        return len(self.directions)

    def __getitem__(self, some: slice) -> "Beams":
        return Beams(self.directions[some], self.weights[some])


@dataclass(frozen=True)
class Frames:
    """For each beam, a rectangle at right angles to it that holds the object. Each is `(beams, 3)`."""

    centres: Tensor
    """Well before the object, on the ground's side."""
    right: Tensor
    """From the centre to the middle of the right edge."""
    down: Tensor
    """The same, to the bottom edge."""

    @staticmethod
    def around(points: Tensor, beams: Beams, margin: float) -> "Frames":
        """The smallest that hold `(points, 3)` with a `margin`, in the object's sizes, on each side."""
        right = horizontal_across(beams.directions)
        axes = torch.stack([right, torch.linalg.cross(beams.directions, right)], 1)
        low, high = (axes @ points.T).aminmax(dim=-1)
        centres = (axes * (low + high)[..., None] / 2).sum(1) - _START * beams.directions
        halves = axes * ((high - low) / 2 + margin)[..., None]
        return Frames(centres, *halves.unbind(1))

    def origins(self, side: int) -> Tensor:
        """The centre of every texel of pictures `side` texels square, `(beams, side, side, 3)`."""
        halves = torch.stack([self.right, self.down], 1)
        return self.centres[:, None, None] + pixel_centres(side, side) @ halves[:, None]

    def gather(self, pictures: Tensor, weights: Tensor, points: Tensor) -> Tensor:
        """The weighted sum of what `(points, 3)` see along all the beams, as `(points, 3)` RGB.

        `pictures` are `(beams, 1 or 3, side, side)`, and nothing is seen beyond them. `weights` are `(beams, 3)`.
        """
        halves = torch.stack([self.right, self.down], -1)
        axes = halves / halves.square().sum(1, keepdim=True)
        offsets = -self.centres[:, None] @ axes

        def summed(some: Tensor) -> Tensor:
            places = torch.baddbmm(offsets, some.expand(len(axes), -1, -1), axes)
            seen = F.grid_sample(pictures, places[:, None], align_corners=False)[:, :, 0]
            return seen[:, 0].T @ weights if seen.shape[1] == 1 else (seen * weights[..., None]).sum(0).T

        return in_batches(summed, len(pictures), points)


def in_batches(function: Callable[[Tensor], Tensor], beams: int, points: Tensor) -> Tensor:
    """A `function` of many `points` that pairs each with a number of `beams`, worked out a few points at a time."""
    return torch.cat([function(some) for some in points.split(max(_PAIRS_AT_ONCE // beams, 1))])


def sky_beams(radiance: Tensor, count: int) -> Beams:
    """`count` beams that stand for the level map `radiance`. They crowd where it lights the ground most."""
    upwards = directions(_SKY_HEIGHT)[..., 1:2].clamp(min=0)
    flux = resize(radiance, _SKY_HEIGHT) * solid_angles(_SKY_HEIGHT)[..., None] * upwards
    towards, shares = draw_from_sky(flux, spread_points(count))
    shares = shares + 1e-30
    return Beams(_above_horizon(towards), shares / shares.sum(0))


def even_beams(count: int) -> Beams:
    """`count` beams that stand for an even white sky."""
    return _equal_beams(_on_disc(count, torch.tensor([0.0, 1, 0]), 1.0))


def sun_beams(sun: Light, count: int) -> Beams:
    """`count` beams from all over the disc of `sun`."""
    radius = math.sin(math.radians(sun.angular_diameter_degrees) / 2)
    return _equal_beams(_on_disc(count, torch.tensor(sun.direction), radius))


def spread_points(count: int) -> Tensor:
    """`(count, 2)` points all over the unit square, one in each of `count` rows and columns."""
    order = torch.arange(count)
    shuffled = (order.double() * _GOLDEN_RATIO).frac().argsort().argsort()
    return (torch.stack([order, shuffled], -1) + 0.5) / count


def draw_from_sky(flux: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """Directions above the horizon in proportion to a level map of RGB `flux`, and the flux that each stands for.

    `draws` are `(count, 2)` points of the unit square. Points that are evenly spread give directions that are too.
    """
    height = len(flux)
    flux = flux[: height // 2].double()
    flux = flux + 1e-9 * flux.mean() + 1e-40
    weights = flux.sum(-1)
    row_weights = weights.sum(-1)
    rows, within_row = _inverted(row_weights, draws[:, 0].double() * row_weights.sum())
    before_row = row_weights.cumsum(0) - row_weights
    texels, within_texel = _inverted(weights.flatten(), before_row[rows] + draws[:, 1] * row_weights[rows])
    towards = texel_direction(rows + within_row, texels % (2 * height) + within_texel, height)
    colours = flux.flatten(0, 1)[texels] / weights.flatten()[texels, None]
    return towards, (colours * weights.sum() / len(draws)).float()


def horizontal_across(towards: Tensor) -> Tensor:
    """A level unit vector at right angles to each of `(..., 3)` unit vectors."""
    heading = torch.atan2(towards[..., 0], towards[..., 2])
    return torch.stack([heading.cos(), torch.zeros_like(heading), -heading.sin()], -1)


def _inverted(weights: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The bin in which a running total of `weights` reaches each target, and how far into that bin."""
    totals = weights.cumsum(0)
    bins = torch.searchsorted(totals, targets).clamp(max=len(weights) - 1)
    return bins, (1 - (totals[bins] - targets) / weights[bins]).clamp(0, 1).float()


def _on_disc(count: int, centre: Tensor, radius: float) -> Tensor:
    """Unit vectors whose shadows along `centre` cover a disc evenly."""
    area, turn = spread_points(count).unbind(-1)
    angle = 2 * math.pi * turn
    offsets = radius * area.sqrt()[:, None] * torch.stack([angle.cos(), angle.sin()], -1)
    return offsets @ tangents(centre) + (1 - radius**2 * area).sqrt()[:, None] * centre


def _equal_beams(towards: Tensor) -> Beams:
    return Beams(_above_horizon(towards), torch.full_like(towards, 1 / len(towards)))


def _above_horizon(towards: Tensor) -> Tensor:
    return F.normalize(towards.maximum(torch.tensor([-1, _LOWEST, -1])), dim=-1)
