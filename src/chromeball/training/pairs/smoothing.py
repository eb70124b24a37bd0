"""Two filters that flatten shading and keep edges. Both take and give `(height, width, 3)` sRGB display values."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import srgb_to_linear

WEIGHT = 0.02
"""Of edges against error, for either filter at 512 pixels. It looks the same if it grows with the side."""
_REACH, _PENALTY, _CELLS = 5, 0.15, 22
_TO_XYZ = torch.tensor([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def l0_smooth(picture: Tensor, weight: float = WEIGHT) -> Tensor:
    """Xu et al. (2011): squared error, plus `weight` for each pixel with a gradient, by half-quadratic splitting."""
    given, (height, width) = picture.permute(2, 0, 1).contiguous(), picture.shape[:2]
    laplacian = (_curvature(torch.fft.fftfreq(2 * height))[:, None] + _curvature(torch.fft.rfftfreq(2 * width))).to(
        given
    )
    smooth, stiffness = given, 2 * weight
    while stiffness < 1e5:
        down, across = smooth.diff(dim=1, append=smooth[:, -1:]), smooth.diff(dim=2, append=smooth[..., -1:])
        edges = (down.square() + across.square()).sum(0) > weight / stiffness
        down, across = down * edges, across * edges
        right = given + stiffness * (down.roll(1, 1) - down + across.roll(1, 2) - across)
        for dim in (1, 2):  # mirrored, so that the FFT does not join opposite borders
            right = torch.cat([right, right.flip(dim)], dim)
        smooth = torch.fft.irfft2(torch.fft.rfft2(right) / (1 + stiffness * laplacian))[:, :height, :width]
        stiffness *= 2
    return smooth.permute(1, 2, 0).clamp(0, 1)


def l1_flatten(picture: Tensor, weight: float = WEIGHT, distant: float = 5e-4, steps: int = 20) -> Tensor:
    """Bi et al. (2015), by split Bregman: half the squared error, plus absolute differences between like colours.

    Those are counted within 11x11 windows and, `distant` times as much, between typical pixels all over the picture.
    The picture is unrolled into one ring, so that a neighbour is a shift and the linear solve is an FFT.
    """
    given, looks = _ring(picture), _ring(_features(picture))
    span, count = range(-_REACH, _REACH + 1), given.shape[1]
    shifts, inside = _pairs(picture, [(down, across) for down in span for across in span if (down, across) > (0, 0)])
    limits = [
        weight / _PENALTY * _affinity(looks, looks.roll(-shift, 1)) * counted
        for shift, counted in zip(shifts, inside, strict=True)
    ]
    typical = _typical(picture)
    far_limits = weight * distant * _affinity(looks[:, typical, None], looks[:, None, typical])
    duals, far_duals = given.new_zeros(len(shifts), 3, count), given.new_zeros(3, len(typical), len(typical))
    turns = torch.fft.rfftfreq(count, dtype=torch.float64)
    system = 1 + _PENALTY * torch.stack([_curvature(shift * turns).float() for shift in shifts]).sum(0).to(given)
    flat, last = given, torch.zeros_like(given)
    for _ in range(steps):
        twice, pull = flat.repeat(1, 2), given.new_zeros(3, 2 * count)
        for shift, dual, limit in zip(shifts, duals, limits, strict=True):
            dual.add_(twice[:, shift : shift + count]).sub_(flat).clamp_(-limit, limit)
            pull[:, shift : shift + count] += dual
            pull[:, :count] -= dual
        pull = _PENALTY * pull.view(3, 2, count).sum(1)
        far_duals += (flat[:, typical, None] - flat[:, None, typical]) / (2 * len(typical))
        pull.index_add_(1, typical, far_duals.clamp_(-far_limits, far_limits).sum(-1))
        flat, last = flat + torch.fft.irfft(torch.fft.rfft(given - flat + last - 2 * pull) / system, count), pull
    return flat.T.reshape(picture.shape).clamp(0, 1)


def _ring(picture: Tensor) -> Tensor:
    return picture.flatten(0, 1).T.contiguous()


def _pairs(picture: Tensor, offsets: Sequence[tuple[int, int]]) -> tuple[list[int], Tensor]:
    """Each offset's shift along the ring, and the pixels whose neighbour at that offset is in the picture."""
    height, width = picture.shape[:2]
    rows, columns = (torch.arange(side, device=picture.device) for side in (height, width))
    inside = [(rows < height - down)[:, None] & (columns >= -over) & (columns < width - over) for down, over in offsets]
    return [(down * width + over) % (height * width) for down, over in offsets], torch.stack(inside).flatten(1)


def _curvature(turns: Tensor) -> Tensor:
    """The spectrum of a difference's transpose times itself, for waves that advance this far between its pixels."""
    return (2 * (math.pi * turns).sin()).square()


def _features(picture: Tensor) -> Tensor:
    """CIELAB, scaled as the authors' code does, so that lightness counts for little."""
    xyz = srgb_to_linear(picture) @ F.normalize(_TO_XYZ, p=1).T.to(picture)
    x, y, z = torch.where(xyz > 216 / 24389, xyz ** (1 / 3), xyz * (841 / 108) + 4 / 29).unbind(-1)
    return torch.stack([(116 * y - 16) / 10, 500 * (x - y) * (120 / 220), 200 * (y - z) * (120 / 220)], -1)


def _affinity(first: Tensor, second: Tensor) -> Tensor:
    return (-0.5 * (first - second).square().sum(0)).clamp(min=-30).exp()  # denormals would be slow


def _typical(picture: Tensor) -> Tensor:
    """Where on the ring each cell of a grid of about 500 comes nearest to its own mean colour."""
    planes, cell = picture.permute(2, 0, 1)[None], math.ceil(max(picture.shape[:2]) / _CELLS)
    means = F.avg_pool2d(planes, cell, ceil_mode=True).repeat_interleave(cell, 2).repeat_interleave(cell, 3)
    error = (planes - means[..., : len(picture), : picture.shape[1]]).square().sum(1, keepdim=True)
    return F.max_pool2d(-error, cell, ceil_mode=True, return_indices=True)[1].flatten()
