"""Runs a model on a window of its frame, against surroundings recorded from an earlier pass over all of it.

Only three kinds of layer look beyond their own pixel. A convolution needs the ring around the window, a group norm
the sums outside it, and self-attention the keys and values outside it (see `attention`). With those recorded from
the same input, the window equals the full frame. Several rows of a batch may share one recorded row.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Mode = Literal["frame", "record", "window"]


class LatentWindow(NamedTuple):
    """In a square frame. Its edges must stay whole through every downsampling."""

    top: int
    bottom: int
    left: int
    right: int
    frame: int

    @classmethod
    def around(cls, mask: Tensor, multiple: int) -> "LatentWindow":
        rows, columns = mask.nonzero().T // multiple
        edges = (rows.min(), rows.max() + 1, columns.min(), columns.max() + 1)
        top, bottom, left, right = (int(edge) * multiple for edge in edges)
        return cls(top, bottom, left, right, len(mask))

    def at(self, frame: int) -> "LatentWindow":
        """The same window at another resolution."""
        return LatentWindow(*[edge * frame // self.frame for edge in self])

    def crop(self, features: Tensor) -> Tensor:
        """A view of `(..., frame, frame)` features."""
        top, bottom, left, right, _ = self.at(features.shape[-1])
        return features[..., top:bottom, left:right]


@dataclass
class WindowState:
    """What every layer of a model is asked to do in the next pass."""

    mode: Mode = "frame"
    window: LatentWindow = LatentWindow(0, 1, 0, 1, 1)  # noqa: RUF009
    copies: int = 1
    """Of each recorded row of keys and values. A copy for every row that shares it trades memory for speed."""


class WindowConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, state: WindowState) -> None:
        super().__init__()
        self.conv, self.state, self.ring = conv, state, torch.empty(0)

    def forward(self, features: Tensor) -> Tensor:
        if self.state.mode == "window":
            padded = _add_recorded(F.pad(features, (1, 1, 1, 1)), self.ring)
            padded = padded.contiguous(memory_format=torch.channels_last)
            return F.conv2d(padded, self.conv.weight, self.conv.bias, self.conv.stride)
        if self.state.mode == "record":
            top, bottom, left, right, frame = self.state.window.at(features.shape[-1])
            nearby = features[..., max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
            beyond = (int(left == 0), int(right == frame), int(top == 0), int(bottom == frame))
            self.ring = F.pad(nearby, beyond) - F.pad(self.state.window.crop(features), (1, 1, 1, 1))
        return self.conv(features)


class WindowNorm(nn.Module):
    """Also the faster group norm for whole frames on CUDA, whose own kernel would transpose channels-last input."""

    def __init__(self, norm: nn.GroupNorm, state: WindowState) -> None:
        super().__init__()
        self.norm, self.state, self.outside = norm, state, torch.empty(0)

    def forward(self, features: Tensor) -> Tensor:
        if self.state.mode == "frame" and not features.is_cuda:
            return self.norm(features)
        sums = _sums(features)
        pixels = features.shape[-2] * features.shape[-1]
        if self.state.mode == "record":
            self.outside = sums - _sums(self.state.window.crop(features))
        elif self.state.mode == "window":
            top, bottom, left, right, frame = self.state.window
            sums = _add_recorded(sums, self.outside)
            pixels = pixels * frame**2 // ((bottom - top) * (right - left))
        groups = (self.norm.num_groups, -1)
        mean, power = (sums.unflatten(-1, groups).mean(-1, keepdim=True) / pixels).unbind(1)
        scale = ((power - mean * mean).clamp(min=0) + self.norm.eps).rsqrt() * self.norm.weight.view(groups)
        shift = self.norm.bias.view(groups) - mean * scale
        scale, shift = (part.flatten(1)[..., None, None].to(features.dtype) for part in (scale, shift))
        if torch.compiler.is_compiling():
            return torch.addcmul(shift, features, scale)
        return (features * scale).add_(shift)


def _add_recorded(values: Tensor, recorded: Tensor) -> Tensor:
    """Neighbouring rows share a recorded one."""
    return (values.unflatten(0, (len(recorded), -1)) + recorded[:, None]).flatten(0, 1)


def _sums(features: Tensor) -> Tensor:
    """Of the values and of their squares, for each channel: `(rows, 2, channels)` in float32."""
    root = torch.linalg.vector_norm(features, dim=(2, 3), dtype=torch.float32)
    return torch.stack([features.sum((2, 3), dtype=torch.float32), root * root], 1)
