"""Between 8-bit pictures and latents."""

from typing import Any

import torch
from torch import Tensor

from chromeball.diffusion.tuning import refit
from chromeball.diffusion.window import Focus
from chromeball.errors import require


class Autoencoder:
    def __init__(self, vae: Any, tiled: bool, grey: float = 127.5) -> None:
        """`grey` is the level that the encoder sees as zero."""
        self.vae, self.scale, self.grey = vae, vae.config.scaling_factor, grey
        self.device, self.dtype = vae.device, vae.dtype
        self.cell = 2 ** (len(vae.config.block_out_channels) - 1)
        """Pixels along one side of a latent."""
        vae.use_tiling = tiled
        refit(vae, Focus())

    def encode(self, picture: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and deviation of a `(height, width, 3)` picture's latents, each `(4, rows, columns)`."""
        pixels = (picture.to(self.device) / self.grey - 1).to(self.dtype)
        posterior = self.vae.encode(pixels[None].permute(0, 3, 1, 2)).latent_dist
        return posterior.mean[0].float() * self.scale, posterior.std[0].float() * self.scale

    def decode(self, latents: Tensor) -> Tensor:
        """Display values, `(height, width, 3)`, not yet clipped to [0, 1]."""
        latents = (latents[None] / self.scale).to(self.dtype, memory_format=torch.channels_last)
        return self.vae.decode(latents).sample[0].permute(1, 2, 0).float() / 2 + 0.5


def require_finite(values: Tensor, stage: str) -> None:
    require(
        values.isfinite().all(),
        f"{stage} gave NaN or infinity: a checkpoint is damaged, a scale is too high, or half precision overflowed; "
        "`chromeball verify` checks the checkpoints",
    )
