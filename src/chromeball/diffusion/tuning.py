"""Fits diffusers' models with faster layers, compiles their repeated blocks, and replays CUDA graphs."""

from collections.abc import Callable
from typing import Any

import torch
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.transformers.transformer_2d import Transformer2DModel
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn

from chromeball.diffusion.attention import CrossAttention, SelfAttention
from chromeball.diffusion.window import Focus, WindowConv, WindowNorm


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


def refit(model: nn.Module, focus: Focus) -> None:
    """Replaces layers in place. They share the weights, so call this once those are on their device."""
    for name, child in model.named_children():
        if isinstance(child, nn.GroupNorm) and name != "group_norm":  # that one, in the VAE's attention, takes tokens
            setattr(model, name, WindowNorm(child, focus))
        elif isinstance(child, nn.Conv2d) and child.padding == (1, 1):
            setattr(model, name, WindowConv(child, focus))
        elif isinstance(child, BasicTransformerBlock):
            child.attn1, child.attn2 = SelfAttention(child.attn1, focus), CrossAttention(child.attn2)
            child.norm1, child.norm2, child.norm3 = map(TokenNorm, (child.norm1, child.norm2, child.norm3))
        else:
            refit(child, focus)
            if isinstance(child, Transformer2DModel):
                setattr(model, name, SpatialTransformer(child))


def compile_blocks(model: nn.Module) -> None:
    """Blocks of one shape share their compiled code, which takes a fraction of the time that a whole UNet would."""
    config = torch._dynamo.config
    config.recompile_limit = max(config.recompile_limit, 256)
    config.accumulated_recompile_limit = max(config.accumulated_recompile_limit, 2048)
    for module in model.modules():
        if isinstance(module, BasicTransformerBlock | ResnetBlock2D | Upsample2D):
            module.compile(dynamic=False)
        elif isinstance(module, SpatialTransformer):
            module.norm.compile(dynamic=False)


class Replay:
    """A function of tensors, captured as a CUDA graph at its first call. Each result is valid until the next call."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        with torch.cuda.device(inputs[0].device):
            if self.graph is None:
                self.inputs = [tensor.clone() for tensor in inputs]
                self.function(*self.inputs)  # compiling and choosing kernels cannot be captured
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
                    self.output = self.function(*self.inputs)
                self.graph = graph
            for slot, tensor in zip(self.inputs, inputs, strict=True):
                slot.copy_(tensor)
            self.graph.replay()
        return self.output


def _pointwise(layer: Any, tokens: Tensor) -> Tensor:
    """A linear layer, or the 1x1 convolution that older models have in its place."""
    return nn.functional.linear(tokens, layer.weight.flatten(1), layer.bias)
