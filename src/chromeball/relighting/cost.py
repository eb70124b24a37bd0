"""What a relighting will take, for those who must be told before it starts."""

import timeit
from functools import cache
from typing import NamedTuple

import torch

from chromeball.relighting.settings import RelightSettings

_UNET_FLOP, _ATTENTION_FLOP = 1.66e8, 7.25e3
"""Of Stable Diffusion 1.5's UNet, for each latent pixel and each pair of them, as torch's `FlopCounterMode` counts."""
_VAE_FLOP = 1.2e9
"""For each latent pixel of a pass, which encodes about twice and decodes once."""
_GUIDANCE_BRANCHES = 2
_EFFICIENCY = 0.7
"""The UNet's rate on a CPU, as a share of a plain matrix product's."""
_TRIAL_SIDE = 768


class Cost(NamedTuple):
    download_bytes: int
    steps: int | None = None
    """Of denoising, in all."""
    seconds: float | None = None
    """Roughly, after the download. Known only where it is long: for IC-Light on a CPU."""


def ic_light_cpu_seconds(settings: RelightSettings, aspect: float) -> float:
    """On this machine, for a subject of this width over height."""
    evaluations = _GUIDANCE_BRANCHES * settings.steps_with(settings.chosen_model)
    operations = 0.0
    for width, height in settings.sizes(aspect):
        latents = width * height / 64
        operations += evaluations * (_UNET_FLOP * latents + _ATTENTION_FLOP * latents**2) + _VAE_FLOP * latents
    return operations / (_EFFICIENCY * _cpu_flops())


@cache
def _cpu_flops() -> float:
    matrix = torch.ones(_TRIAL_SIDE, _TRIAL_SIDE)
    return 2 * _TRIAL_SIDE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))
