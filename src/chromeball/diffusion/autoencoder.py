"""Between pictures and latents, for Stable Diffusion 1.5, SDXL and Flux."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.models.devices import has_bfloat16

_PIXELS_AT_ONCE = 1024**2
"""Larger batches go through in parts, since at full size the VAE needs more memory than the denoiser."""


class Posterior(NamedTuple):
    """The distribution of pictures' latents. Both are `(batch, channels, rows, columns)` in float32."""

    mean: Tensor
    deviation: Tensor


class Autoencoder:
    """Takes batches, and scales the latents as the denoiser expects. It leaves the VAE's layers as they are."""

    def __init__(self, vae: Any, encoder_grey: float = 127.5, decoder_grey: float = 127.5) -> None:
        """The greys are the 8-bit levels that stand for zero in the VAE's input and output.

        The VAE must be on its device, in its precision.
        """
        self.vae, self.device, self.dtype = vae, vae.device, vae.dtype
        self.encoder_grey, self.decoder_grey = encoder_grey, decoder_grey
        self.scale = vae.config.scaling_factor
        self.shift = vae.config.shift_factor or 0.0
        self.cell = 2 ** (len(vae.config.block_out_channels) - 1)
        """Pixels along one side of a latent."""

    @torch.no_grad()
    def encode(self, pictures: Tensor) -> Posterior:
        """`pictures` is `(batch, height, width, 3)`, in levels from 0 to 255."""
        pixels = (pictures.to(self.device) / self.encoder_grey - 1).to(self.dtype).permute(0, 3, 1, 2)
        with self._own_precision():
            parts = [self.vae.encode(part).latent_dist for part in _split(pixels, cell=1)]
        mean = torch.cat([part.mean for part in parts]).float()
        deviation = torch.cat([part.std for part in parts]).float()
        return Posterior((mean - self.shift) * self.scale, deviation * self.scale)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """Display values, `(batch, height, width, 3)`, not yet clipped to [0, 1]."""
        unscaled = (latents / self.scale + self.shift).to(self.dtype, memory_format=torch.channels_last)
        with self._own_precision():
            pixels = torch.cat([self.vae.decode(part).sample for part in _split(unscaled, self.cell)])
        return (pixels.permute(0, 2, 3, 1).float() + 1) * (self.decoder_grey / 255)

    def _own_precision(self) -> AbstractContextManager[object]:
        """Training runs under autocast to float16, which some of these VAEs overflow."""
        if not torch.amp.is_autocast_available(self.device.type):
            return nullcontext()
        return torch.autocast(self.device.type, enabled=False)


def vae_precision(device: torch.device) -> torch.dtype:
    """For the VAEs that can overflow in float16: all but the one that painting uses."""
    return torch.bfloat16 if device.type == "cuda" and has_bfloat16(device) else torch.float32


def require_finite(values: Tensor, stage: str) -> None:
    require(
        values.isfinite().all(),
        f"{stage} gave NaN or infinity: a checkpoint is damaged, a scale is too high, or half precision overflowed; "
        "`chromeball verify` checks the checkpoints",
    )


def _split(batch: Tensor, cell: int) -> tuple[Tensor, ...]:
    pixels_each = batch.shape[-2] * batch.shape[-1] * cell**2
    return batch.split(max(_PIXELS_AT_ONCE // pixels_each, 1))
