"""Prompts, as SDXL and IC-Light take them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.models.devices import precision
from chromeball.models.loading import load_model, load_tokenizer

_TOKENS = 77
_MOST_CHUNKS = 16


class Text(NamedTuple):
    tokens: Tensor
    """`(prompts, 77, width)`: the penultimate states of both encoders, side by side."""
    pooled: Tensor


@torch.no_grad()
def encode_sdxl(base: Path, prompts: Sequence[str], device: torch.device) -> Text:
    """The encoders are dropped once they have been used."""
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


class LongPrompts:
    """Stable Diffusion 1.5's encoder, for prompts that it reads in chunks of 75 tokens."""

    def __init__(self, base: Path, device: torch.device) -> None:
        from transformers import CLIPTextModel

        self.tokenizer = load_tokenizer(base / "tokenizer")
        self.encoder = load_model(CLIPTextModel, base / "text_encoder").to(device, precision(device))

    def __call__(self, *prompts: str) -> Tensor:
        """`(prompts, 77 * chunks, width)`. Shorter prompts repeat their chunks."""
        chunked = [self._chunks(prompt) for prompt in prompts]
        rows = [chunks[index % len(chunks)] for chunks in chunked for index in range(max(map(len, chunked)))]
        states = self.encoder(torch.tensor(rows, device=self.encoder.device)).last_hidden_state
        return states.reshape(len(prompts), -1, states.shape[-1])

    def _chunks(self, prompt: str) -> list[list[int]]:
        ids, room = self.tokenizer(prompt, add_special_tokens=False, verbose=False).input_ids, _TOKENS - 2
        require(
            len(ids) <= _MOST_CHUNKS * room,
            f"the prompt {prompt[:30]!r}... has {len(ids)} tokens; shorten it to {_MOST_CHUNKS * room}",
        )
        start, ends = self.tokenizer.bos_token_id, [self.tokenizer.eos_token_id] * _TOKENS
        return [[start, *ids[first : first + room], *ends][:_TOKENS] for first in range(0, len(ids) or 1, room)]
