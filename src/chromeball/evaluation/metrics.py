"""Errors between rendered pixels, `(..., pixels, 3)`, as DiffusionLight's evaluation scripts compute them."""

import torch
from torch import Tensor

from chromeball.light.exposure import percentile

_TINY = 1e-20
_TOP_PERCENT = 0.1 * 960 * 540 / 61_451
"""The scripts take the 99.9th percentile of a whole frame, in which 61,451 pixels show the sphere."""


def rmse(difference: Tensor) -> Tensor:
    """Channels are summed, not averaged, which gives root 3 times the usual figure."""
    return (difference.square().sum((-2, -1)) / difference.shape[-2] + _TINY).sqrt()


def si_rmse(guess: Tensor, truth: Tensor) -> Tensor:
    """After the one scale that fits the guess best."""
    scale = (guess * truth).sum((-2, -1), keepdim=True) / (guess.square().sum((-2, -1), keepdim=True) + _TINY)
    return rmse(scale * guess - truth)


def colour_angle(guess: Tensor, truth: Tensor) -> Tensor:
    """The mean angle between RGB vectors, in degrees. A black pixel counts as no error."""
    (r, g, b), (x, y, z) = guess.unbind(-1), truth.unbind(-1)
    sine = ((g * z - b * y).square() + (b * x - r * z).square() + (r * y - g * x).square() + _TINY**1.5).sqrt()
    return torch.atan2(sine, r * x + g * y + b * z + 1e-10).mean(-1).rad2deg()


def normalised_rmse(guess: Tensor, truth: Tensor) -> Tensor:
    """After each picture's highlights are brought to 1."""
    guess, truth = (
        pixels / (percentile(pixels.flatten(-2), 100 - _TOP_PERCENT)[..., None, None] + _TINY)
        for pixels in (guess, truth)
    )
    return rmse(guess - truth)


PIXEL_METRICS = {"si_rmse": si_rmse, "angular": colour_angle, "norm_rmse": normalised_rmse}
