"""Attention over a picture's few hundred tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Each is `(pictures, tokens, width)`, and the result is shaped like `query`."""
    query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    if query.device.type == "cpu" and query.dtype == torch.bfloat16:
        # Torch's fused kernel takes over twice as long there as two plain products.
        scaled = query.contiguous() * query.shape[-1] ** -0.5
        # What all keys share does not change the softmax, but would use up the scores' few digits.
        key = key.contiguous()
        centred = key - key.mean(-2, keepdim=True)
        shares = (scaled @ centred.mT).softmax(-1, torch.float32)  # twice as fast as in bfloat16
        mixed = shares.to(value.dtype) @ value.contiguous()
    else:
        mixed = F.scaled_dot_product_attention(query, key, value)
    return mixed.transpose(1, 2).flatten(2)
