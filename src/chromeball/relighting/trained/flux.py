"""Flux as a relighter, in the three parts of section 3 of IC-Light's supplement."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import FluxTransformer2DModel
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from chromeball.diffusion.loop import Schedule
from chromeball.models.table import FLUX
from chromeball.relighting.trained.model import TOKENS, MapModel

PARTS = range(3)
"""The double-stream blocks, and each half of the single-stream ones."""
GUIDANCE = 1.0
"""For the guidance embedding, in training and so in sampling: flow matching teaches the unguided velocity."""

Streams = tuple[Tensor, Tensor]
"""The map's tokens and the picture's."""


class MappedFlux(MapModel):
    """Predicts the velocity from a picture to noise. No text is read: the pooled prompt is zero."""

    family, base, folder, kind = "flux", FLUX, "transformer", FluxTransformer2DModel
    first_layer, token_width, steps = "x_embedder", "joint_attention_dim", 28
    trained: Collection[int] = PARTS

    def parts(self) -> list[Sequence[nn.Module]]:
        single = self.denoiser.single_transformer_blocks
        return [self.denoiser.transformer_blocks, single[: len(single) // 2], single[len(single) // 2 :]]

    def train_only(self, trained: Collection[int]) -> None:
        """Freezes the other parts.

        The inputs' layers go with the first part. The output's layer changes the shape, so no gradient could pass
        straight through it, and it always trains. The time's embedding feeds every part, and trains with all three.
        """
        self.trained, flux = trained, self.denoiser
        self.requires_grad_(len(trained) == len(PARTS))
        inputs = [self.encoder, flux.x_embedder, flux.context_embedder] if 0 in trained else []
        for module in (*inputs, *(block for part in trained for block in self.parts()[part])):
            module.requires_grad_(True)
        flux.norm_out.requires_grad_(True)
        flux.proj_out.requires_grad_(True)

    def forward(self, noisy: Tensor, subject: Tensor, maps: Tensor, times: Tensor) -> Tensor:
        """`FluxTransformer2DModel.forward`, a part at a time. Times run from 0 to 1000."""
        flux, dtype = self.denoiser, self.denoiser.x_embedder.weight.dtype
        packed = F.pixel_unshuffle(torch.cat([noisy, subject], 1), 2)
        rows, columns = packed.shape[2:]
        streams = flux.context_embedder(self.encoder(maps)), flux.x_embedder(packed.flatten(2).mT.to(dtype))
        guidance = [torch.full_like(times, 1000 * GUIDANCE)] * flux.config.guidance_embeds
        pooled = noisy.new_zeros(len(noisy), flux.config.pooled_projection_dim, dtype=dtype)
        time = flux.time_text_embed(times, *guidance, pooled)
        places = torch.cartesian_prod(*(torch.arange(count, device=noisy.device) for count in (1, rows, columns)))
        rotary = flux.pos_embed(F.pad(places, (0, 0, TOKENS, 0)))
        for part, blocks in enumerate(self.parts()):
            if part in self.trained:
                streams = self._through(blocks, streams, time, rotary)
            else:
                with torch.no_grad():
                    after = self._through(blocks, streams, time, rotary)
                streams = after if part < min(self.trained) else _straight(streams, after)
        velocity = flux.proj_out(flux.norm_out(streams[1], time))
        return F.pixel_shuffle(velocity.mT.unflatten(2, (rows, columns)), 2).float()

    def corrupt(self, clean: Tensor, noise: Tensor, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Shares of noise are logit-normal, and shifted as in sampling."""
        normal = torch.special.ndtri(draws.cpu()).to(clean.device)  # Apple's GPUs lack this function
        shares = shifted(normal.sigmoid(), clean)
        return torch.lerp(clean, noise, shares.view(-1, 1, 1, 1)), 1000 * shares, noise - clean

    def schedule(self, steps: int, latents: Tensor) -> Schedule:
        """Euler's method."""
        shares: Any = shifted(torch.linspace(1, 0, steps + 1), latents).tolist()
        weights = torch.block_diag(*(torch.tensor([[1, after - before]]) for before, after in pairwise(shares)))
        times, levels = [1000 * share for share in shares[:-1]], [(1 - share, share) for share in shares]
        return Schedule(times, levels, weights.to(latents.device), [0.0] * steps)

    def _through(self, blocks: Sequence[nn.Module], streams: Streams, time: Tensor, rotary: Streams) -> Streams:
        again = self.denoiser.gradient_checkpointing and torch.is_grad_enabled()
        for block in blocks:
            inputs = streams[1], streams[0], time, rotary
            streams = checkpoint(block, *inputs, use_reentrant=False) if again else block(*inputs)
        return streams


def shifted(shares: Tensor, latents: Tensor) -> Tensor:
    """Flux.1-dev's shift of time towards noise: by e^0.5 for 256 tokens, and e^1.15 for 4096."""
    tokens = latents.shape[-2] * latents.shape[-1] // 4
    shift = math.exp(0.5 + 0.65 * (tokens - 256) / (4096 - 256))
    return shift * shares / (1 + (shift - 1) * shares)


def _straight(before: Streams, after: Streams) -> Streams:
    """The supplement's x + detach(f(x) - x), arranged so that half precision does not round f(x).

    The streams go as one, or the last layers of the map's would get no gradient, which several processes wait for.
    """
    given = torch.cat(before, 1)
    result = torch.cat(after, 1) + (given - given.detach())
    return result[:, :TOKENS], result[:, TOKENS:]
