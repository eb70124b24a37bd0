"""What a relighting will take, for those who must be told before it starts."""

from typing import NamedTuple

from chromeball.models.devices import cpu_flops
from chromeball.relighting.settings import ICLightSettings, Model

_UNET_FLOP, _ATTENTION_FLOP = 1.66e8, 7.25e3
"""Of Stable Diffusion 1.5's UNet, for each latent pixel and each pair of them, as torch's `FlopCounterMode` counts."""
_VAE_FLOP = 1.2e9
"""For each latent pixel of a pass, which encodes about twice and decodes once."""
_GUIDANCE_BRANCHES = 2


class Cost(NamedTuple):
    """What a relighting would take."""

    download_bytes: int
    """The size of the models that are not yet on this machine."""
    steps: int | None = None
    """The number of denoising steps in all, if the method denoises."""
    seconds: float | None = None
    """Roughly how long it takes after the download. It is known only where it is long: for IC-Light on a CPU."""


def ic_light_cpu_seconds(settings: ICLightSettings, model: Model, aspect: float) -> float:
    """On this machine, for a subject of this width over height. The UNet runs about as fast as a matrix product."""
    evaluations = _GUIDANCE_BRANCHES * settings.steps_with(model)
    operations = 0.0
    for width, height in settings.sizes(aspect):
        latents = width * height / 64
        operations += evaluations * (_UNET_FLOP * latents + _ATTENTION_FLOP * latents**2) + _VAE_FLOP * latents
    return operations / cpu_flops()


def rough_duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute or less"
    return f"about {seconds / 60:.0f} minutes" if seconds < 2 * 3600 else f"about {seconds / 3600:.0f} hours"
