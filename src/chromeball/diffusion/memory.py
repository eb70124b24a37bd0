"""Fits a job to the memory at hand: how many balls at once, which weights stay on the host, whether to tile."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from diffusers import ControlNetModel
from diffusers.models.attention import FeedForward
from diffusers.models.downsampling import Downsample2D
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.upsampling import Upsample2D
from torch import nn

from chromeball.models.devices import GB

T = TypeVar("T")

MAX_BATCH = 10
MOST_COPIES = 3
"""Of recorded surroundings, in the room that a roomy plan leaves for each frame."""
_RESERVE = 0.7 * GB
"""For fragmentation and the libraries' own workspaces."""
_TILED_SHARE = 0.33


@dataclass(frozen=True)
class Footprint:
    """Bytes."""

    weights: int
    streamable: int
    """Of the weights, those that can stay on the host and visit the device for each use."""
    loras: int
    """For each LoRA, a copy of the weights that it changes."""
    frame: int
    """To denoise one whole frame, both guidance branches."""
    decode: int

    @property
    def least(self) -> int:
        return int(self.weights - self.streamable + max(self.frame, self.decode * _TILED_SHARE) + _RESERVE)


@dataclass(frozen=True)
class Plan:
    batch: int
    """Whole frames denoised at once."""
    roomy: bool = False
    """There is room for CUDA graphs, and for each LoRA's weights on the device."""
    streamed: int = 0
    """Bytes of weights that stay on the host."""
    tiled: bool = False
    """The VAE works in tiles. Only this changes the result by more than rounding, so it comes last."""


def plan_memory(free: int, footprint: Footprint) -> Plan | None:
    """The fastest plan that fits, if one does."""
    spare = free - footprint.weights - _RESERVE
    # A graph keeps its activations while the VAE runs, and --fast's keeps copies of the surroundings too.
    batch = int((spare - footprint.loras - footprint.decode) // (2 * footprint.frame))
    if batch >= 3:
        return Plan(min(batch, MAX_BATCH), roomy=True)
    for tiled in (False, True):
        working = max(footprint.frame, footprint.decode * (_TILED_SHARE if tiled else 1))
        if (streamed := max(0, int(working - spare))) <= footprint.streamable:
            return Plan(min(int(max(working, spare) // footprint.frame), MAX_BATCH), False, streamed, tiled)
    return None


def even_batches(items: list[T], most: int) -> list[list[T]]:
    """As few as can be, of at most `most` items. Only the last may be shorter than the others."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def memory_advice(free: int, needed: int) -> str:
    """What to tell a user whose painting job does not fit. Both sizes are in bytes."""
    return (
        f"{free / GB:.1f} GB was free and this job needs about {needed / GB:.1f} GB: "
        "close other programs that use it, choose another --device, or use --method instant"
    )


def size_of(modules: Iterable[nn.Module], dtype: torch.dtype) -> int:
    return sum(weight.numel() for module in modules for weight in module.parameters()) * dtype.itemsize


def streamable(models: Sequence[nn.Module]) -> list[nn.Module]:
    """Modules whose weights are read only while they are called, and that no LoRA changes. The largest come first."""
    kinds = (FeedForward, ResnetBlock2D, Upsample2D, Downsample2D)
    blocks = [module for kind in kinds for model in models for module in model.modules() if isinstance(module, kind)]
    controlnets = [model for model in models if isinstance(model, ControlNetModel)]
    layers = [pair for model in controlnets for pair in model.named_modules()]
    return blocks + [layer for name, layer in layers if name.endswith(("attn2.to_q", "to_out.0"))]


def place(models: Sequence[nn.Module], device: torch.device, dtype: torch.dtype, streamed: int = 0) -> None:
    """Moves models to a device, channels last, but for at least `streamed` bytes of their weights."""
    stay: set[nn.Parameter] = set()
    for module in streamable(models):
        if streamed > 0:
            streamed -= size_of([module], dtype)
            stay.update(module.parameters())
            stream(module, device)
    for model in models:
        for weight in model.parameters():
            layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
            moved = weight.data.to("cpu" if weight in stay else device, dtype, memory_format=layout)
            weight.data = moved.pin_memory() if weight in stay and device.type == "cuda" else moved


def stream(module: nn.Module, device: torch.device) -> None:
    """Has a module's weights visit the device for each call."""
    homes: dict[nn.Parameter, torch.Tensor] = {}

    def fetch(called: nn.Module, *unused: Any) -> None:
        for weight in called.parameters():
            homes[weight], weight.data = weight.data, weight.data.to(device, non_blocking=True)

    def drop(*unused: Any) -> None:
        while homes:
            weight, home = homes.popitem()
            weight.data = home

    module.register_forward_pre_hook(fetch)
    module.register_forward_hook(drop, always_call=True)
