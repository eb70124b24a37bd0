"""Prompts, as SDXL takes them. The encoders are dropped once they have been used."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.models.devices import precision
from chromeball.models.loading import load_model, load_tokenizer

_TOKENS = 77


class Text(NamedTuple):
    tokens: Tensor
    """`(prompts, 77, width)`: the penultimate states of both encoders, side by side."""
    pooled: Tensor


@torch.no_grad()
def encode_sdxl(base: Path, prompts: Sequence[str], device: torch.device) -> Text:
    from transformers import CLIPTextModel, CLIPTextModelWithProjection

    states = []
    for kind, suffix in ((CLIPTextModel, ""), (CLIPTextModelWithProjection, "_2")):
        rows = load_tokenizer(base / f"tokenizer{suffix}")(list(prompts), padding="max_length", max_length=_TOKENS)
        for prompt, row in zip(prompts, rows.input_ids, strict=True):
            require(len(row) == _TOKENS, f"the prompt {prompt[:30]!r}... is longer than SDXL's {_TOKENS - 2} tokens")
        encoder = load_model(kind, base / f"text_encoder{suffix}").to(device, precision(device))
        output = encoder(torch.tensor(rows.input_ids, device=device), output_hidden_states=True)
        states.append(output.hidden_states[-2])
    return Text(torch.cat(states, -1), output.text_embeds)
