"""Rays against spheres. Origins, points and directions are all `(count, 3)`, and directions are unit vectors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from chromeball.insertion.objects import BALL_RADIUS, Sphere


def first_hits(balls: Sequence[Sphere], origins: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    """How far `rays` go from `origins` before they enter one of the `balls`, and that ball's index.

    A ray that enters none has an infinite distance and the index -1. One that starts on a ball never enters it.
    """
    centres = torch.stack([ball.centre for ball in balls])
    along = centres @ rays.T - dot(origins, rays).T
    squared_distances = dot(centres, centres) - 2 * centres @ origins.T + dot(origins, origins).T
    squared_half_chords = BALL_RADIUS**2 - squared_distances + along.square()
    enters = (squared_half_chords > 0) & (along > 0) & (squared_distances > 1.01 * BALL_RADIUS**2)
    distances = (along - squared_half_chords.clamp(min=0).sqrt()).where(enters, math.inf)

    nearest, indices = torch.full((len(rays),), math.inf), torch.full((len(rays),), -1, dtype=torch.int8)
    for index, distance in enumerate(distances):
        indices.masked_fill_(distance < nearest, index)
        nearest = nearest.minimum(distance)
    return nearest, indices


def cover(balls: Sequence[Sphere], points: Tensor, towards: Tensor, blur: float) -> Tensor:
    """`(points, directions)`: 1 where one of the `balls` hides a direction of `towards` from one of the `points`.

    A ball's edge fades to 0 over the distance `blur`.
    """
    deepest = torch.full((len(points), len(towards)), -math.inf)
    for ball in balls:
        offsets = ball.centre - points
        along = (offsets @ towards.T).clamp_(min=0)
        squared_half_chords = torch.addcmul(BALL_RADIUS**2 - dot(offsets, offsets), along, along)
        deepest = deepest.maximum(squared_half_chords)
    return deepest.div_(2 * BALL_RADIUS * blur).add_(0.5).clamp_(0, 1)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """Row by row, as `(count, 1)`. On a CPU, a product with ones is several times as fast as a sum of three numbers."""
    return (first * second) @ torch.ones(3, 1)
