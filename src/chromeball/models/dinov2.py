"""DINOv2, straight from its published weights.

transformers has this model, and the tests hold ours to it. But importing that library takes longer than all the rest of
the default command together.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from chromeball.models.loading import explain_bad_checkpoint


class Dinov2:
    def __init__(self, folder: Path, device: torch.device) -> None:
        with explain_bad_checkpoint(folder):
            self.config = json.loads((folder / "config.json").read_bytes())
            stored = load_file(folder / "model.safetensors")
            self.weights = {name: values.to(device, torch.float32) for name, values in stored.items()}
            list(self(torch.zeros(1, 3, *[self.config["patch_size"]] * 2, device=device)))  # finds what it lacks

    def __call__(self, pixels: Tensor) -> Iterator[Tensor]:
        """The embeddings and then each layer's tokens, `(pictures, 1 + patches, width)`, the class token first."""
        tokens = self._embed(pixels)
        yield tokens
        for index in range(self.config["num_hidden_layers"]):
            tokens = self._block(tokens, f"encoder.layer.{index}")
            yield tokens

    def _embed(self, pixels: Tensor) -> Tensor:
        patches = F.conv2d(pixels, *self._pair("embeddings.patch_embeddings.projection"), self.config["patch_size"])
        places = self.weights["embeddings.position_embeddings"]
        grid = places[:, 1:].mT.unflatten(2, (math.isqrt(places.shape[1] - 1), -1))
        patches += F.interpolate(grid, patches.shape[2:], mode="bicubic")
        first = self.weights["embeddings.cls_token"] + places[:, :1]
        return torch.cat([first.expand(len(pixels), -1, -1), patches.flatten(2).mT], 1)

    def _block(self, tokens: Tensor, layer: str) -> Tensor:
        def normed(values: Tensor, name: str) -> Tensor:
            return F.layer_norm(
                values, values.shape[-1:], *self._pair(f"{layer}.{name}"), self.config["layer_norm_eps"]
            )

        def linear(values: Tensor, name: str) -> Tensor:
            return F.linear(values, *self._pair(f"{layer}.{name}"))

        seen, heads = normed(tokens, "norm1"), (self.config["num_attention_heads"], -1)
        query, key, value = (
            linear(seen, f"attention.attention.{part}").unflatten(-1, heads).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens.addcmul(linear(mixed, "attention.output.dense"), self.weights[f"{layer}.layer_scale1.lambda1"])
        hidden = F.gelu(linear(normed(tokens, "norm2"), "mlp.fc1"))
        return tokens.addcmul(linear(hidden, "mlp.fc2"), self.weights[f"{layer}.layer_scale2.lambda1"])

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
