"""Denoisers that are shown a subject and its new light, as a map. `train relight` trains them."""

from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from diffusers import DPMSolverMultistepScheduler, UNet2DConditionModel
from torch import Tensor, nn

from chromeball.diffusion.autoencoder import Autoencoder
from chromeball.diffusion.loop import Schedule, denoise
from chromeball.errors import require
from chromeball.estimators.shading import SIDE
from chromeball.models.table import SD15, Checkpoint
from chromeball.relighting.conditions import GREY

TOKENS = 3


def perceptron(widths: list[int]) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.LeakyReLU())]
    return nn.Sequential(*layers[:-1])


class MapEncoder(nn.Module):
    """From `(batch, 32, 32, 3)` maps in linear light to the tokens that take a prompt's place."""

    def __init__(self, hidden: int, width: int) -> None:
        super().__init__()
        self.layers: Any = perceptron([3 * SIDE**2, hidden, hidden, hidden, TOKENS * width])
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # the default would shrink what tells maps apart at every layer
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, maps: Tensor) -> Tensor:
        return self.layers(maps.log1p().flatten(1).to(self.layers[0].weight.dtype)).unflatten(1, (TOKENS, -1))


def map_autoencoder(vae: Any) -> Autoencoder:
    """These models see the subject's grey as zero, and draw it so too."""
    return Autoencoder(vae, encoder_grey=GREY, decoder_grey=GREY)


def side_multiple(autoencoder: Autoencoder) -> int:
    """A picture's sides are multiples of this many pixels: two latent cells, which are one token of Flux's."""
    return 2 * autoencoder.cell


class MapModel(nn.Module):
    """A denoiser whose input is widened by the subject's latents, and the encoder of its maps."""

    family: ClassVar[str]
    base: ClassVar[Checkpoint]
    folder: ClassVar[str]
    """Of the denoiser, within the base."""
    kind: ClassVar[Any]
    first_layer: ClassVar[str]
    token_width: ClassVar[str]
    """Its name in the denoiser's configuration."""
    steps: ClassVar[int]
    """Of sampling, by default."""

    def __init__(self, denoiser: Any, encoder_width: int) -> None:
        """The new inputs start with zero weights, so that they do not yet disturb the base."""
        super().__init__()
        self.denoiser, self.encoder_width = denoiser, encoder_width
        self.encoder = MapEncoder(encoder_width, denoiser.config[self.token_width])
        first, inputs = getattr(denoiser, self.first_layer), denoiser.config.in_channels
        require(inputs == (denoiser.config.out_channels or inputs), "the base must be a plain text-to-image model")
        first.weight = nn.Parameter(F.pad(first.weight.movedim(1, -1), (0, inputs)).movedim(-1, 1).contiguous())

    def forward(self, noisy: Tensor, subject: Tensor, maps: Tensor, times: Tensor) -> Tensor:
        raise NotImplementedError

    def corrupt(self, clean: Tensor, noise: Tensor, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Noisy latents, their times, and what `forward` should give for them. `draws` are uniform in [0, 1)."""
        raise NotImplementedError

    def schedule(self, steps: int, latents: Tensor) -> Schedule:
        raise NotImplementedError

    @torch.no_grad()
    def sample(self, subject: Tensor, maps: Tensor, seed: int, steps: int | None = None) -> Tensor:
        """The subjects' latents under the maps, all from the same noise."""
        schedule, maps = self.schedule(steps or self.steps, subject), maps.to(subject.device)
        generator = torch.Generator().manual_seed(seed)
        draws = torch.stack([torch.randn(subject.shape[1:], generator=generator) for _ in schedule.levels])
        draws = draws.to(subject.device)
        return denoise(
            lambda noisy, step: self(noisy, subject, maps, noisy.new_full((len(noisy),), schedule.timesteps[step])),
            schedule,
            draws[0].expand_as(subject),
            partial(schedule.with_fresh_noise, draws[1:]),
        )


class MappedUNet(MapModel):
    """Stable Diffusion 1.5, which predicts noise. Unlike the published IC-Light, it keeps the base's betas."""

    family, base, folder, kind = "sd15", SD15, "unet", UNet2DConditionModel
    first_layer, token_width, steps = "conv_in", "cross_attention_dim", 25

    def __init__(self, denoiser: Any, encoder_width: int) -> None:
        require(not denoiser.config.addition_embed_type, "the base must be a Stable Diffusion 1.5, not an SDXL")
        super().__init__(denoiser, encoder_width)
        with torch.device("cpu"):
            self.signal_power = _solver().alphas_cumprod

    def forward(self, noisy: Tensor, subject: Tensor, maps: Tensor, times: Tensor) -> Tensor:
        both = torch.cat([noisy, subject], 1).to(self.denoiser.conv_in.weight.dtype)
        return self.denoiser(both, times, self.encoder(maps)).sample.float()

    def corrupt(self, clean: Tensor, noise: Tensor, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        times = (draws * len(self.signal_power)).long()
        power = self.signal_power.to(clean.device)[times].view(-1, 1, 1, 1)
        return power.sqrt() * clean + (1 - power).sqrt() * noise, times, noise

    def schedule(self, steps: int, latents: Tensor) -> Schedule:
        return Schedule.trace(_solver(), steps, 0, latents.device)


def _solver() -> DPMSolverMultistepScheduler:
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    return DPMSolverMultistepScheduler(**betas, algorithm_type="sde-dpmsolver++", timestep_spacing="trailing")
