"""The number formats that the network runs in."""

from functools import partial

import torch
from torch import Tensor

from chromeball.estimators.instant.network import Network
from chromeball.models.devices import has_bfloat16
from chromeball.models.dinov2 import Dinov2, Layer, Linear, normalised
from chromeball.models.int8 import InputRanges, Int8Linear


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16, in which the network was trained, where the hardware has it."""
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def in_int8(network: Network, backbone: Dinov2, input_ranges: Tensor, dtype: torch.dtype) -> Dinov2:
    """Like `network.adapt`, with integer products where they suit. `input_ranges` is from `measure_input_ranges`."""
    by_layer = input_ranges.split([linear.weight.shape[1] for linear in backbone.linears], dim=1)

    def converted(linear: Linear, ranges: InputRanges) -> Layer:
        return Int8Linear(linear.weight, linear.bias, ranges, dtype) if ranges.suit_int8() else linear.to(dtype)

    pairs = zip(network.merged(backbone), by_layer, strict=True)
    return backbone.with_linears(converted(linear, InputRanges(*ranges)) for linear, ranges in pairs)


@torch.no_grad()
def measure_input_ranges(network: Network, backbone: Dinov2, photos: Tensor) -> Tensor:
    """The `InputRanges` of all the adapted backbone's linear layers, side by side: `(3, channels)`.

    `photos` are a few dozen varied ones, as `Network` takes them.
    """
    ranges = []

    def measuring(layer: Layer, values: Tensor) -> Tensor:
        ranges.append(torch.stack(InputRanges.of(values)))
        return layer(values)

    measured = backbone.with_linears(partial(measuring, linear) for linear in network.merged(backbone))
    for _ in measured(normalised(photos)):
        pass
    return torch.cat(ranges, dim=1)
