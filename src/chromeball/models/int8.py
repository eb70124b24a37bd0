"""Linear layers in 8-bit integers, which an x86 processor multiplies twice as fast as bfloat16."""

from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.models.devices import cpu_has

_TOP_LEVEL = 255
_SHARED_STEP = 0.85
"""This share of a layer's input channels have one step. Only the few widest get coarser ones of their own."""
_WIDEST_STEP = 12
"""In shared steps. A channel that needs more would leave too few levels for the weights of the others."""


class InputRanges(NamedTuple):
    """What a layer was given in each channel, over some typical inputs."""

    low: Tensor
    high: Tensor
    mean: Tensor

    @classmethod
    def of(cls, inputs: Tensor) -> "InputRanges":
        """Of `(..., channels)` values."""
        rows = inputs.flatten(0, -2).float()
        return cls(rows.amin(0), rows.amax(0), rows.mean(0))

    def steps(self) -> Tensor:
        """What one level stands for in each channel."""
        spans = self.high - self.low
        return spans.clamp(min=spans.quantile(_SHARED_STEP) + 1e-6) / _TOP_LEVEL

    def suit_int8(self) -> bool:
        steps = self.steps()
        return bool(steps.max() < _WIDEST_STEP * steps.min())


def has_int8(device: torch.device) -> bool:
    """Whether `Int8Linear` runs there, and is faster than floats."""
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and cpu_has("avx2")


class Int8Linear:
    """Its inputs' steps are fixed beforehand, so a row's result does not depend on the rows beside it."""

    def __init__(self, weight: Tensor, bias: Tensor, ranges: InputRanges, dtype: torch.dtype) -> None:
        """`weight` is float32, and is overwritten. `dtype` is that of the outputs."""
        spans, step = ranges.high - ranges.low, ranges.steps()
        # What is spare goes above the range, as much as the range lies above zero: GELU has a floor but no ceiling.
        below_zero = (-ranges.low / (spans + 1e-6)).clamp(0, 1)
        lowest = ranges.low - below_zero * (_TOP_LEVEL * step - spans)
        self._per_level = 1 / step
        self._level_of_zero = 0.5 - lowest / step  # the half makes truncation round

        mean_output = weight @ ranges.mean + bias
        weight = weight.mul_(step)
        self._row_steps = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=1e-12) / _top_weight()
        weight = weight.div_(self._row_steps[:, None]).round_()
        self._bias = mean_output - self._row_steps * (weight @ ((ranges.mean - lowest) / step))
        self._weight = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)
        self._row_zeros = torch.zeros(len(weight), dtype=torch.int32)
        self._dtype = dtype

    def __call__(self, values: Tensor) -> Tensor:
        levels = torch.addcmul(self._level_of_zero, values, self._per_level).clamp_(0, _TOP_LEVEL)
        return torch.ops.onednn.qlinear_pointwise(
            qx=levels.to(torch.int16).to(torch.uint8),  # three times as fast as going straight there
            x_scale=1.0,
            x_zero_point=0,
            qw=self._weight,
            w_scale=self._row_steps,
            w_zero_point=self._row_zeros,
            bias=self._bias,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=self._dtype,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )


def _top_weight() -> int:
    """Without VNNI, products are summed in pairs into 16 bits, which overflow unless the weights have only seven."""
    return 127 if cpu_has("avx512_vnni") or cpu_has("avx_vnni") else 63
