"""A real ball photographed from two sides, about 90 degrees apart.

Each picture shows the photographer in its centre, and squeezes what lies behind the ball into its rim. The other
picture shows both places well.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.evidence import Evidence
from chromeball.light.ball import BallView, unwrap_ball
from chromeball.light.camera import levelling
from chromeball.light.colour import luminance
from chromeball.light.fields import reduced
from chromeball.light.frame import directions, lookup, resize, solid_angles
from chromeball.light.rotation import rotate, yaw

_SEARCH_HEIGHT, _FINE_HEIGHT = 32, 96
_TURNS_DEGREES = [sign * degrees for sign in (1, -1) for degrees in range(40, 141, 4)]
_PITCHES_DEGREES = range(-48, 17, 8)
_PLAINLY_ALIKE, _LEAST_LIKENESS, _LEAST_LEAD = 0.8, 0.35, 0.1
"""Correlations of detail. A turn must give the second, and beat no turn at all by the third."""


class SecondSide(NamedTuple):
    balls: list[int]
    """The indices of those that were taken from there."""
    rotation: Tensor
    """From its camera's frame to the first's."""

    @property
    def degrees(self) -> float:
        return math.degrees(math.acos(min(float(self.rotation.trace() - 1) / 2, 1)))


def find_second_side(balls: Tensor, view: BallView) -> SecondSide | None:
    """Among `(balls, size, size, 3)` display values: those not taken from where the first was. None for one bracket."""
    small = torch.stack([reduced(ball, (192, 192)) for ball in balls]) if balls.shape[1] > 192 else balls
    maps = unwrap_ball(luminance(small)[..., None], _FINE_HEIGHT, view)
    coarse, fine = (_detail(resize(maps, height)) for height in (_SEARCH_HEIGHT, _FINE_HEIGHT))
    still = torch.eye(3)[None]
    if all(_likeness(fine[0], other, still) > _PLAINLY_ALIKE for other in fine[1:]):
        return None

    turns = torch.stack([_turn(degrees, pitch) for degrees in _TURNS_DEGREES for pitch in _PITCHES_DEGREES])
    found = []
    for other in range(1, len(balls)):
        rough = turns[_likeness(coarse[0], coarse[other], turns).argmax()]
        rotation = _refined(fine[0], fine[other], _refined(coarse[0], coarse[other], rough, (4, 2)), (1, 0.5, 0.2))
        turned, unturned = _likeness(fine[0], fine[other], torch.stack([rotation, still[0]])).tolist()
        found.append((turned if turned > unturned + _LEAST_LEAD else 0.0, other, rotation))
    likeness, anchor, rotation = max(found, key=lambda each: each[0])
    if likeness < _LEAST_LIKENESS:
        return None
    there = [_likeness(fine[anchor], each, still) > _likeness(fine[0], each, still) for each in fine]
    return SecondSide([index for index, is_there in enumerate(there) if is_there], rotation)


def merge_sides(sides: Sequence[Evidence], ceilings: Sequence[float], rotation: Tensor) -> Evidence:
    """In the first's frame and exposure. `ceilings` are the radiances at which each side's bracket clips."""
    first, second = sides[0].radiance, rotate(sides[1].radiance, rotation)
    rays = directions(len(first))
    trust = [_trust(rays), _trust(rays @ rotation)]
    headroom = [_headroom(radiance, ceiling) for radiance, ceiling in zip((first, second), ceilings, strict=True)]

    is_lit = (luminance(first) > 0.01) & (luminance(second) > 0.01)
    shared = is_lit & (trust[0] * trust[1] * headroom[0] * headroom[1] > 0.3)
    gain = ((first + 1e-6) / (second + 1e-6))[shared].median(0).values if shared.any() else torch.ones(3)
    second = second * gain
    is_second_darker = float(ceilings[1] * luminance(gain)) > ceilings[0]
    floors = (1e-4, 1e-2) if is_second_darker else (1e-2, 1e-4)  # where both clip, the darker says more
    ours, theirs = ((each + 1e-3) * (room + floor) for each, room, floor in zip(trust, headroom, floors, strict=True))
    radiance = torch.lerp(first, second, (theirs / (ours + theirs))[..., None])
    return replace(sides[0], radiance=radiance, clipped=sides[0].clipped and sides[1].clipped)


def _trust(rays: Tensor) -> Tensor:
    """0 towards the photographer and behind the ball, and 1 where the ball shows the scene well."""
    from_camera = rays[..., 2].clamp(-1, 1).acos().rad2deg()
    return ((from_camera - 22) / 13).clamp(0, 1) * ((150 - from_camera) / 60).clamp(0, 1).square()


def _headroom(radiance: Tensor, ceiling: float) -> Tensor:
    return ((0.9 - radiance.amax(-1) / ceiling) / 0.2).clamp(0, 1)


def _detail(maps: Tensor) -> Tensor:
    """Local contrast, bounded so that no one lamp decides."""
    logs = (maps + 0.05).log().movedim(-1, 1)
    wrapped = F.pad(logs, (3, 3, 0, 0), "circular")
    surroundings = F.avg_pool2d(wrapped, 7, 1, (3, 0), count_include_pad=False)
    detail = logs - surroundings
    return (detail / (detail.std((2, 3), keepdim=True) + 1e-4)).tanh().movedim(1, -1)


def _likeness(first: Tensor, second: Tensor, rotations: Tensor) -> Tensor:
    """For each rotation of the second map, its correlation with the first where both are trusted.

    Each row's mean is left out, since the horizon looks the same from every side.
    """
    rays = directions(len(first))
    turned = rays @ rotations[:, None]
    weights = _trust(rays) * _trust(turned) * solid_angles(len(first))
    totals = weights.sum(-1, keepdim=True) + 1e-12
    ours, theirs = first[..., 0], lookup(second, turned)[..., 0]
    ours, theirs = (each - (each * weights).sum(-1, keepdim=True) / totals for each in (ours, theirs))
    products = [(weights * a * b).sum((1, 2)) for a, b in ((ours, theirs), (ours, ours), (theirs, theirs))]
    return products[0] / (products[1] * products[2] + 1e-12).sqrt()


def _turn(degrees: float, pitch_degrees: float) -> Tensor:
    """About the vertical, as two cameras of the same pitch see it."""
    to_level = levelling(torch.tensor(math.radians(pitch_degrees)), torch.zeros(()))
    return to_level.T @ yaw(degrees) @ to_level


def _refined(first: Tensor, second: Tensor, rotation: Tensor, steps_degrees: Sequence[float]) -> Tensor:
    """Climbs by turns about each axis."""
    for degrees in steps_degrees:
        about_axes = [yaw(sign * degrees).roll((axis, axis), (0, 1)) for axis in range(3) for sign in (1, -1)]
        steps = torch.stack([torch.eye(3), *about_axes])
        for _ in range(6):
            best = int(_likeness(first, second, steps @ rotation).argmax())
            rotation = steps[best] @ rotation
            if best == 0:
                break
    return rotation
