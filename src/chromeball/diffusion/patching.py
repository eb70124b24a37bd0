"""Fits diffusers' models with faster layers, which can also work on a window."""

from typing import Any

import torch
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.transformers.transformer_2d import Transformer2DModel
from torch import Tensor, nn

from chromeball.diffusion.attention import CrossAttention, SelfAttention
from chromeball.diffusion.window import WindowConv, WindowNorm, WindowState


class SpatialTransformer(nn.Module):
    """diffusers' `Transformer2DModel`, without the copy that takes its result out of channels-last."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.norm, self.blocks = original.norm, original.transformer_blocks
        self.proj_in, self.proj_out = original.proj_in, original.proj_out

    def forward(self, features: Tensor, **unused: Any) -> tuple[Tensor]:
        tokens = _pointwise(self.proj_in, self.norm(features).flatten(2).mT)
        for block in self.blocks:
            tokens = block(tokens)
        return (features + _pointwise(self.proj_out, tokens).mT.unflatten(2, features.shape[2:]),)


class TokenNorm(nn.Module):
    """A layer norm that compiles to two plain sums, which are faster than the running variance it would get."""

    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, tokens: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            return self.norm(tokens)
        values = tokens.float()
        mean, power = values.mean(-1, keepdim=True), values.square().mean(-1, keepdim=True)
        scale = ((power - mean * mean).clamp(min=0) + self.norm.eps).rsqrt()
        return ((values - mean) * scale * self.norm.weight + self.norm.bias).to(tokens.dtype)


def patch_layers(model: nn.Module, state: WindowState | None = None) -> None:
    """Replaces layers in place. They share the weights, so call this once those are on their device.

    Without a `state`, the model always works on whole frames.
    """
    state = state or WindowState()
    for name, child in model.named_children():
        if isinstance(child, nn.GroupNorm) and name != "group_norm":  # that one, in the VAE's attention, takes tokens
            setattr(model, name, WindowNorm(child, state))
        elif isinstance(child, nn.Conv2d) and child.padding == (1, 1):
            setattr(model, name, WindowConv(child, state))
        elif isinstance(child, BasicTransformerBlock):
            child.attn1, child.attn2 = SelfAttention(child.attn1, state), CrossAttention(child.attn2)
            child.norm1, child.norm2, child.norm3 = map(TokenNorm, (child.norm1, child.norm2, child.norm3))
        else:
            patch_layers(child, state)
            if isinstance(child, Transformer2DModel):
                setattr(model, name, SpatialTransformer(child))


def _pointwise(layer: Any, tokens: Tensor) -> Tensor:
    """A linear layer, or the 1x1 convolution that older models have in its place."""
    return nn.functional.linear(tokens, layer.weight.flatten(1), layer.bias)
