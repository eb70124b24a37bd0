"""DINOv2, straight from its published weights.

transformers has this model, and the tests hold ours to it. But importing that library takes longer than all the rest of
the default command together.
"""

import copy
import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from chromeball.models.attention import attend
from chromeball.models.loading import explain_bad_checkpoint

PATCH = 14
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LINEARS = ("attention.qkv", "attention.output.dense", "mlp.fc1", "mlp.fc2")

Layer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Linear:
    """It runs in its weight's type."""

    weight: Tensor
    bias: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        return F.linear(values.to(self.weight.dtype), self.weight, self.bias)

    def to(self, dtype: torch.dtype) -> "Linear":
        return Linear(self.weight.to(dtype), self.bias.to(dtype))


class Dinov2:
    def __init__(self, folder: Path, device: torch.device) -> None:
        with explain_bad_checkpoint(folder):
            self.config = json.loads((folder / "config.json").read_bytes())
            self.layers = [f"encoder.layer.{index}" for index in range(self.config["num_hidden_layers"])]
            stored = load_file(folder / "model.safetensors")
            for layer in self.layers:
                for kind in ("weight", "bias"):
                    parts = (f"{layer}.attention.attention.{part}.{kind}" for part in ("query", "key", "value"))
                    stored[f"{layer}.attention.qkv.{kind}"] = torch.cat([stored.pop(part) for part in parts])
            self.weights = {name: values.to(device, torch.float32) for name, values in stored.items()}
            names = [f"{layer}.{linear}" for layer in self.layers for linear in _LINEARS]
            self.linears = [self._take_linear(name) for name in names]
            """The blocks' linear layers as published, in order."""
            self._running: dict[str, Layer] = dict(zip(names, self.linears, strict=True))
            list(self(torch.zeros(1, 3, PATCH, PATCH, device=device)))  # finds what it lacks

    @property
    def width(self) -> int:
        return self.config["hidden_size"]

    def with_linears(self, layers: Iterable[Layer]) -> "Dinov2":
        """A copy that runs these in the place of `linears`, which it does not keep."""
        changed = copy.copy(self)
        changed.linears = []
        changed._running = dict(zip(self._running, layers, strict=True))
        return changed

    def __call__(self, pixels: Tensor) -> Iterator[Tensor]:
        """The embeddings and then each layer's tokens, `(pictures, 1 + patches, width)`, the class token first.

        The pixels are `normalised`.
        """
        tokens = self._embed(pixels)
        yield tokens
        for layer in self.layers:
            tokens = self._block(tokens, layer)
            yield tokens

    def _embed(self, pixels: Tensor) -> Tensor:
        patches = F.conv2d(pixels, *self._pair("embeddings.patch_embeddings.projection"), PATCH)
        class_place, patch_places = self._places(*patches.shape[2:])
        first = self.weights["embeddings.cls_token"] + class_place
        return torch.cat([first.expand(len(pixels), -1, -1), patches.flatten(2).mT + patch_places], 1)

    def _places(self, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """The position embeddings of the class token, and of that many patches."""
        places = self.weights["embeddings.position_embeddings"]
        side = math.isqrt(places.shape[1] - 1)
        # Bicubic resizing, as one matrix for each axis: several times faster for so many channels.
        identity = torch.eye(side, dtype=places.dtype, device=places.device)[None, None]
        down, across = (F.interpolate(identity, (count, side), mode="bicubic")[0, 0] for count in (rows, columns))
        resized = across @ (down @ places[0, 1:].view(side, -1)).unflatten(1, (side, -1))
        return places[:, :1], resized.flatten(0, 1)

    def _block(self, tokens: Tensor, layer: str) -> Tensor:
        def normed(values: Tensor, name: str) -> Tensor:
            return F.layer_norm(values, (self.width,), *self._pair(f"{layer}.{name}"), self.config["layer_norm_eps"])

        def linear(values: Tensor, name: str) -> Tensor:
            return self._running[f"{layer}.{name}"](values)

        query, key, value = linear(normed(tokens, "norm1"), "attention.qkv").chunk(3, -1)
        mixed = attend(query, key, value, heads=self.config["num_attention_heads"])
        tokens = tokens.addcmul(linear(mixed, "attention.output.dense"), self.weights[f"{layer}.layer_scale1.lambda1"])
        hidden = F.gelu(linear(normed(tokens, "norm2"), "mlp.fc1"))
        return tokens.addcmul(linear(hidden, "mlp.fc2"), self.weights[f"{layer}.layer_scale2.lambda1"])

    def _take_linear(self, name: str) -> Linear:
        return Linear(self.weights.pop(f"{name}.weight"), self.weights.pop(f"{name}.bias"))

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def normalised(display: Tensor) -> Tensor:
    """`(pictures, 3, height, width)` sRGB values from 0 to 1, as the model takes them."""
    mean, deviation = display.new_tensor([_MEAN, _DEVIATION])[..., None, None]
    return (display - mean) / deviation
