"""Two independent renders as one with less noise. Pictures are `(rows, columns, channels)`."""

import torch
import torch.nn.functional as F
from torch import Tensor

_RADIUS = 3
"""In pixels, of the neighbourhood that `denoise_object` averages over."""
_TOLERANCE = 1.3
"""Neighbours count as far as they differ by less than this many times their noise."""
_NORMAL_TOLERANCE = 0.4
"""The same, for the distance between their unit normals."""
_LEAST_ALBEDO = 0.03
_SPECK = 0.1
_PIXELS_AT_ONCE = 2**15


def denoise_ground(first: Tensor, second: Tensor) -> Tensor:
    """For smooth light on the ground, in units in which the light that it usually gets is about 1.

    A speck that only `first` or `second` has is cut. Then each pixel moves towards its neighbours' mean as far as their
    variance is noise (Lee, 1980).
    """
    first, second = _without_specks(_planes(first), _planes(second), 4 * _SPECK)
    mean = (first + second) / 2
    local = _box_blur(mean, 2)
    noise = _box_blur((first - second).square().sum(0, keepdim=True) / 4, 2)
    variance = _box_blur((mean - local).square().sum(0, keepdim=True), 2)
    detail = (1 - 1.5 * noise / variance.clamp(min=1e-9)).clamp(0, 1)
    return torch.lerp(local, mean, detail).permute(1, 2, 0)


def denoise_object(first: Tensor, second: Tensor, albedo: Tensor, normals: Tensor) -> Tensor:
    """For premultiplied RGBA, in units in which a white surface has a radiance of about 1.

    `albedo` and `normals` are the means over the rays of `first`. The colours of `first` and `second` are divided by
    the albedo, so that only the light is smoothed and textures stay sharp. The filter is non-local means, with the
    noise of each pixel as its yardstick (Rousselle, Manzi and Zwicker, 2013).
    """
    first, second, albedo, normals = map(_planes, (first, second, albedo, normals))
    cover = (first[3:] + second[3:]) / 2
    first_colour, second_colour = _without_specks(first[:3], second[:3], _SPECK)
    albedo = (albedo.clamp(min=0) / first[3:].clamp(min=1e-3)).clamp(max=1).add(_LEAST_ALBEDO) * cover
    light = (first_colour + second_colour) / 2 / albedo.clamp(min=1e-4)
    noise = (first_colour - second_colour) / 2 / albedo.clamp(min=1e-4)
    noise -= light * (first[3:] - second[3:]) / 2 / cover.clamp(min=1e-4)  # a different cover is not noise in the light
    variance = _box_blur(noise.square().mean(0, keepdim=True) * cover, 2) / _box_blur(cover, 2).clamp(min=1e-4)

    features = torch.cat([light, variance, cover, normals / first[3:].clamp(min=1e-3)])
    border = _RADIUS + 1
    padded = F.pad(features, (border,) * 4)
    rows = max(_PIXELS_AT_ONCE // features.shape[2], 16)
    strips = (padded[:, top : top + rows + 2 * border] for top in range(0, features.shape[1], rows))
    light = torch.cat([_non_local_means(strip) for strip in strips], 1)
    return torch.cat([light * albedo, cover]).permute(1, 2, 0)


def _non_local_means(features: Tensor) -> Tensor:
    """The smoothed light of planes of light, variance, cover and normals, less a border of `_RADIUS + 1`."""
    rows, columns = (side - 2 * _RADIUS for side in features.shape[1:])

    def shifted(down: int, right: int) -> list[Tensor]:
        return list(features.narrow(1, _RADIUS + down, rows).narrow(2, _RADIUS + right, columns).split([3, 1, 1, 3]))

    inner = slice(None), slice(1, -1), slice(1, -1)
    light, variance, cover, normals = shifted(0, 0)
    total, weights = torch.zeros_like(light[inner]), torch.zeros_like(cover[inner])
    offsets = [(down, right) for down in range(-_RADIUS, _RADIUS + 1) for right in range(-_RADIUS, _RADIUS + 1)]
    for down, right in offsets:
        other_light, other_variance, other_cover, other_normals = shifted(down, right)
        by_chance = variance + variance.minimum(other_variance)
        excess = (light - other_light).square_().mean(0, keepdim=True) - by_chance
        distances = (excess / (_TOLERANCE**2 * (variance + other_variance) + 1e-9)).clamp_(max=50)
        distance = _mean_of_nine(distances * (cover * other_cover).ceil_()).clamp_(min=0)
        distance += (normals - other_normals)[inner].square_().sum(0, keepdim=True) / _NORMAL_TOLERANCE**2
        distance += (down**2 + right**2) / (0.8 * _RADIUS**2)
        weight = distance.clamp_(max=30).neg_().exp_() * other_cover[inner]
        total.addcmul_(weight, other_light[inner])
        weights += weight
    return total / weights.clamp(min=1e-20)


def _without_specks(first: Tensor, second: Tensor, speck: float) -> tuple[Tensor, Tensor]:
    """Each is cut where it is far brighter than anything that the other has nearby."""
    first_peaks, second_peaks = (F.max_pool2d(planes, 3, 1, 1) for planes in (first, second))
    return first.minimum(2 * second_peaks + speck), second.minimum(2 * first_peaks + speck)


def _mean_of_nine(planes: Tensor) -> Tensor:
    """Of each pixel and its neighbours, less a border of 1. It is several times as fast as pooling."""
    lines = planes[:, :-2] + planes[:, 1:-1] + planes[:, 2:]
    return (lines[..., :-2] + lines[..., 1:-1] + lines[..., 2:]) / 9


def _box_blur(planes: Tensor, radius: int) -> Tensor:
    side = 2 * radius + 1
    planes = F.avg_pool2d(planes, (1, side), 1, (0, radius), count_include_pad=False)
    return F.avg_pool2d(planes, (side, 1), 1, (radius, 0), count_include_pad=False)


def _planes(picture: Tensor) -> Tensor:
    return picture.permute(2, 0, 1).contiguous()
