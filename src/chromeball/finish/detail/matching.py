"""The smooth gains that give one map the light of another."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.frame import directions, enlarge, resize, solid_angles
from chromeball.light.shading import cosine_transport, shade

HEIGHT = 32
"""Of the maps that are compared."""
_BLUR_HEIGHT = 16
_BLUR_SHARPNESS = 25
"""A blur of about 11 degrees."""
_DAMPING = 3e-4
_TINY = 1e-12


class _Tables(NamedTuple):
    blur: Tensor
    transport: Tensor
    """From texels to the irradiance of surfaces that face every way."""
    coarse_transport: Tensor
    bumps: Tensor
    """Wide, overlapping bumps, `(texels, bumps)`, of which the last correction is a sum."""


def gain_through_a_blur(ours: Tensor, wanted: Tensor) -> Tensor:
    """Times it, one map looks like another when both are blurred."""
    blur = _tables().blur
    floor = 1e-6 * wanted.mean() + _TINY
    ours, wanted = (resize(each, _BLUR_HEIGHT).flatten(0, 1).T.contiguous() + floor for each in (ours, wanted))
    wanted = wanted @ blur
    gain = torch.ones_like(ours)
    for _ in range(5):
        gain = gain * ((wanted / ((ours * gain) @ blur)).log() @ blur).exp()
    return enlarge(gain.T.reshape(_BLUR_HEIGHT, -1, 3), HEIGHT)


def gain_for_irradiance(ours: Tensor, wanted: Tensor) -> Tensor:
    """Times it, one map gives surfaces the irradiance that another does. It is a damped least-squares fit."""
    tables = _tables()
    irradiance, error = (shade(tables.transport, each).T[..., None] for each in (ours, wanted - ours))
    coarse = resize(ours, _BLUR_HEIGHT).flatten(0, 1).T
    slopes = tables.coarse_transport @ (coarse[..., None] * tables.bumps) / (irradiance + _TINY)
    damping = _DAMPING * torch.eye(slopes.shape[-1])
    steps = torch.linalg.solve(slopes.mT @ slopes + damping, slopes.mT @ (error / (irradiance + _TINY)))
    return (1 + tables.bumps @ steps[..., 0].T).clamp(0.3, 3).view(_BLUR_HEIGHT, -1, 3)


def irradiance_error(ours: Tensor, wanted: Tensor) -> float:
    """The largest relative error in the luminous irradiance of any surface."""
    ours, wanted = (luminance(shade(_tables().transport, each)) for each in (ours, wanted))
    return float(((ours - wanted).abs() / (wanted + _TINY)).max())


@cache
def _tables() -> _Tables:
    coarse = directions(_BLUR_HEIGHT).flatten(0, 1)
    blur = (_BLUR_SHARPNESS * (coarse @ coarse.T - 1)).clamp(min=-30).exp() * solid_angles(_BLUR_HEIGHT).flatten()
    bumps = (14 * coarse @ directions(6).flatten(0, 1).T).softmax(1)
    normals = directions(10).flatten(0, 1)
    transport, coarse_transport = (cosine_transport(normals, height) for height in (HEIGHT, _BLUR_HEIGHT))
    return _Tables((blur / blur.sum(1, keepdim=True)).T.contiguous(), transport, coarse_transport, bumps)
