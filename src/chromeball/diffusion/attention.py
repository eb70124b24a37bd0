"""Stand-ins for the attention in diffusers' transformer blocks, sharing its weights."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chromeball.diffusion.window import WindowState


class _Attention(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.heads, self.to_out = original.heads, original.to_out[0]
        self.to_q, self.to_k, self.to_v = original.to_q, original.to_k, original.to_v

    def attend(self, *query_key_value: Tensor) -> Tensor:
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in query_key_value)
        return self.to_out(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class SelfAttention(_Attention):
    """One projection in place of three, and a window's view of its recorded surroundings."""

    def __init__(self, original: Any, state: WindowState) -> None:
        super().__init__(original)
        self.state, self.recorded, self.slots = state, torch.empty(0), torch.empty(0)
        layers = (self.to_q, self.to_k, self.to_v)
        self.fused = nn.Parameter(torch.cat([layer.weight for layer in layers]), requires_grad=False)
        for layer, rows in zip(layers, self.fused.chunk(3), strict=True):
            layer.weight.data = rows  # so that a LoRA written into the layer lands in the fused weight

    def forward(self, tokens: Tensor, **unused: Any) -> Tensor:
        width = len(self.fused) // 3
        query, key_value = F.linear(tokens, self.fused).split([width, 2 * width], -1)
        if self.state.mode == "window":
            turns, results = len(tokens) // len(self.recorded), []
            for turn in range(turns):  # rows that share a recorded row take turns to fill its window
                self.recorded[:, self.slots] = key_value[turn::turns]
                results.append(self.attend(query[turn::turns], *self.recorded.chunk(2, -1)))
            return torch.stack(results, 1).flatten(0, 1)
        if self.state.mode == "record":
            frame = math.isqrt(tokens.shape[1])
            indices = torch.arange(frame**2, device=tokens.device).view(frame, frame)
            self.slots = self.state.window.crop(indices).flatten()
            self.recorded = key_value.repeat_interleave(self.state.copies, 0)
        return self.attend(query, *key_value.chunk(2, -1))


class CrossAttention(_Attention):
    """The prompt's keys and values are computed once, by `read`, in place of once a step."""

    def __init__(self, original: Any) -> None:
        super().__init__(original)
        self.key = self.value = torch.empty(0)

    def read(self, text: Tensor) -> None:
        """`text` is `(groups, members, tokens, width)`. A pass with one row a group takes the middle member's."""
        shape = (*text.shape[:-1], self.to_k.out_features)
        if self.key.shape != shape:  # otherwise they stay where a CUDA graph expects them
            self.key, self.value = text.new_empty(shape), text.new_empty(shape)
        torch.matmul(text, self.to_k.weight.T, out=self.key)
        torch.matmul(text, self.to_v.weight.T, out=self.value)

    def forward(self, tokens: Tensor, **unused: Any) -> Tensor:
        groups, members = self.key.shape[:2]
        prompt = [
            part[:, members // 2] if len(tokens) == groups else part.flatten(0, 1) for part in (self.key, self.value)
        ]
        return self.attend(self.to_q(tokens), *prompt)


def cross_attentions(model: nn.Module) -> list[CrossAttention]:
    """The layers of a patched model that must `read` each new prompt."""
    return [layer for layer in model.modules() if isinstance(layer, CrossAttention)]
