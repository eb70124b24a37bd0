"""DINOv2, straight from its published weights.

transformers has this model, and the tests hold ours to it. But importing that library takes longer than all the rest of
the default command together.
"""

import copy
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from chromeball.models.loading import explain_bad_checkpoint

PATCH = 14
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MATRICES = ("attention.qkv", "attention.output.dense", "mlp.fc1", "mlp.fc2")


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
            list(self(torch.zeros(1, 3, PATCH, PATCH, device=device)))  # finds what it lacks

    @property
    def width(self) -> int:
        return self.config["hidden_size"]

    def matrices(self) -> list[Tensor]:
        """The weights of the blocks' linear layers, in order."""
        return [self.weights[name] for name in self._matrix_names()]

    def with_matrices(self, change: Callable[[int, Tensor], Tensor]) -> "Dinov2":
        """A copy in which each of `matrices` is changed, given its number. A layer runs in its matrix's type."""
        changed = copy.copy(self)
        changed.weights = self.weights.copy()
        for index, name in enumerate(self._matrix_names()):
            changed.weights[name] = change(index, self.weights[name])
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
        places = self.weights["embeddings.position_embeddings"]
        grid = places[:, 1:].mT.unflatten(2, (math.isqrt(places.shape[1] - 1), -1))
        patches = patches + F.interpolate(grid, patches.shape[2:], mode="bicubic")
        first = self.weights["embeddings.cls_token"] + places[:, :1]
        return torch.cat([first.expand(len(pixels), -1, -1), patches.flatten(2).mT], 1)

    def _block(self, tokens: Tensor, layer: str) -> Tensor:
        def normed(values: Tensor, name: str) -> Tensor:
            return F.layer_norm(values, (self.width,), *self._pair(f"{layer}.{name}"), self.config["layer_norm_eps"])

        def linear(values: Tensor, name: str) -> Tensor:
            weight, bias = self._pair(f"{layer}.{name}")
            return F.linear(values.to(weight.dtype), weight, bias.to(weight.dtype))

        projected = linear(normed(tokens, "norm1"), "attention.qkv")
        heads = projected.unflatten(-1, (3, self.config["num_attention_heads"], -1))
        query, key, value = (part.transpose(1, 2) for part in heads.unbind(2))
        mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens.addcmul(linear(mixed, "attention.output.dense"), self.weights[f"{layer}.layer_scale1.lambda1"])
        hidden = F.gelu(linear(normed(tokens, "norm2"), "mlp.fc1"))
        return tokens.addcmul(linear(hidden, "mlp.fc2"), self.weights[f"{layer}.layer_scale2.lambda1"])

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _matrix_names(self) -> list[str]:
        return [f"{layer}.{matrix}.weight" for layer in self.layers for matrix in _MATRICES]


def normalised(display: Tensor) -> Tensor:
    """`(pictures, 3, height, width)` sRGB values from 0 to 1, as the model takes them."""
    mean, deviation = display.new_tensor([_MEAN, _DEVIATION])[..., None, None]
    return (display - mean) / deviation
