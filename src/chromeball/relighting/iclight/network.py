"""IC-Light's UNet: Stable Diffusion 1.5's, with more inputs and the published offsets added."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import UNet2DConditionModel
from safetensors import safe_open
from torch import Tensor, nn

from chromeball.diffusion.attention import cross_attentions
from chromeball.diffusion.compiling import CudaGraph
from chromeball.diffusion.memory import place
from chromeball.diffusion.patching import patch_layers
from chromeball.errors import require
from chromeball.models.devices import precision
from chromeball.models.loading import explain_bad_checkpoint, load_model

_KEPT_GRAPHS = 4
"""Both passes, at two sizes."""


def load_unet(base: Path, offsets: Path, inputs: int, dtype: torch.dtype) -> Any:
    """The sums are taken in float32, and only then cast."""
    unet = load_model(UNet2DConditionModel, base / "unet")
    first = unet.conv_in.weight
    first.data = F.pad(first.data, (0, 0, 0, 0, 0, inputs - first.shape[1]))
    require(offsets.is_file(), f"{offsets}: no such file; put it there, or remove that folder to have it downloaded")
    with explain_bad_checkpoint(offsets), safe_open(offsets, "pt") as file:
        weights = dict(unet.named_parameters())
        require(
            {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
            == {name: list(weight.shape) for name, weight in weights.items()},
            f"{offsets}: does not fit {base}; it takes IC-Light's offsets with {inputs} inputs, and an SD 1.5 base",
        )
        for name, weight in weights.items():
            weight.data = (weight.data.float() + file.get_tensor(name)).to(dtype)
    return unet


class Network:
    """Predicts guided noise for a batch that shares one pair of prompts."""

    def __init__(self, unet: Any, device: torch.device) -> None:
        self.unet, self.dtype, self.graphs = unet, precision(device), device.type == "cuda"
        place([unet], device, self.dtype)
        patch_layers(unet)
        first = unet.down_blocks[0]
        first.resnets[0] = _Unprompted(first.resnets[0])
        first.attentions[0].blocks[0].attn1 = _Unprompted(first.attentions[0].blocks[0].attn1)
        self.readers = cross_attentions(unet)
        self.passes = lru_cache(_KEPT_GRAPHS)(lambda shape: CudaGraph())

    def read(self, text: Tensor, batch: int) -> None:
        """`text` is `(2, tokens, width)`: the unguided branch's, then the guided one's."""
        text = text[:, None].repeat(1, batch, 1, 1)
        if self.readers[0].key.shape[:-1] != text.shape[:-1]:  # the keys will move from where the graphs read them
            self.passes.cache_clear()
        for layer in self.readers:
            layer.read(text)

    def __call__(self, latents: Tensor, conditions: Tensor, timestep: int, guidance: float) -> Tensor:
        inputs = (latents, conditions, latents.new_full((1,), timestep))
        noise = self.passes(latents.shape)(self._predict, *inputs) if self.graphs else self._predict(*inputs)
        unguided, prompted = noise.chunk(2)
        return torch.lerp(unguided, prompted, guidance)

    def _predict(self, latents: Tensor, conditions: Tensor, timestep: Tensor) -> Tensor:
        both = torch.cat([latents, conditions], 1).repeat(2, 1, 1, 1)
        return self.unet(both.to(self.dtype, memory_format=torch.channels_last), timestep, None).sample.float()


class _Unprompted(nn.Module):
    """A layer ahead of the first cross-attention. The guidance branches are still equal there, so one is run."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, *inputs: Tensor, **unused: Any) -> Tensor:
        return torch.cat([self.layer(*(both.chunk(2)[0] for both in inputs))] * 2)
