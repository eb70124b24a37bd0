"""Filters on pictures that are `(rows, columns, channels)`."""

import math

import torch
from torch import Tensor


def gaussian_blur(pictures: Tensor, sigma: float) -> Tensor:
    """`sigma` is in pixels. Any leading dimensions of `pictures` are a batch, and edges are continued outwards."""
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
