"""Filters on pictures that are `(rows, columns, channels)`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def gaussian_blur(pictures: Tensor, sigma: float) -> Tensor:
    """`sigma` is in pixels. Any leading dimensions are a batch, and edges are continued outwards."""
    if sigma < 0.6:  # sampled so coarsely, a bell curve would blur too little
        reach, side = 1, sigma**2 / 2
        weights = torch.tensor([side, 1 - 2 * side, side])
    else:
        reach = math.ceil(3 * sigma)
        weights = torch.softmax(-(torch.arange(-reach, reach + 1) ** 2) / (2 * sigma**2), 0)
    for dimension in (-3, -2):
        length = pictures.shape[dimension]
        padded = pictures.index_select(dimension, torch.arange(-reach, length + reach).clamp(0, length - 1))
        pictures = torch.zeros_like(pictures)
        for shift, weight in enumerate(weights.tolist()):
            pictures.add_(padded.narrow(dimension, shift, length), alpha=weight)
    return pictures


def denoise(first: Tensor, second: Tensor, radius: int, speck: float) -> Tensor:
    """Two independent renders as one.

    A speck that only one of them has is cut. Then each pixel moves towards its neighbours' mean as far as their
    variance is noise (Lee, 1980).
    """
    first, second = _without_specks(first, second, speck), _without_specks(second, first, speck)
    mean = (first + second) / 2
    local = _box_blur(mean, radius)
    noise = _box_blur((first - second).square().sum(-1, keepdim=True) / 4, radius)
    variance = _box_blur((mean - local).square().sum(-1, keepdim=True), radius)
    detail = (1 - 1.5 * noise / variance.clamp(min=1e-9)).clamp(0, 1)
    return torch.lerp(local, mean, detail).clamp(min=0)


def _without_specks(picture: Tensor, other: Tensor, speck: float) -> Tensor:
    return picture.minimum(2 * other.clamp(min=0) + speck)


def _box_blur(picture: Tensor, radius: int) -> Tensor:
    planes, side = picture.permute(2, 0, 1), 2 * radius + 1
    planes = F.avg_pool2d(planes, (1, side), 1, (0, radius), count_include_pad=False)
    planes = F.avg_pool2d(planes, (side, 1), 1, (radius, 0), count_include_pad=False)
    return planes.permute(1, 2, 0)
