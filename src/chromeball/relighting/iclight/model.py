"""IC-Light (Zhang et al., 2025): a pass that lights the subject, and a larger one that refines it."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import torch
from diffusers import AutoencoderKL, DPMSolverMultistepScheduler
from PIL import Image
from torch import Tensor

from chromeball.diffusion.autoencoder import Autoencoder, require_finite, vae_precision
from chromeball.diffusion.compiling import compile_blocks
from chromeball.diffusion.loop import Schedule, denoise
from chromeball.diffusion.memory import place
from chromeball.diffusion.patching import patch_layers
from chromeball.files.pictures import to_image, to_tensor
from chromeball.models.devices import precision
from chromeball.models.fetch import fetch
from chromeball.models.loading import load_model
from chromeball.models.table import IC_LIGHT, ic_light_checkpoints
from chromeball.models.text import LongPrompts
from chromeball.relighting.conditions import GREY, Picture, cover, ramp, stretch, truncated
from chromeball.relighting.iclight.network import Network, load_unet
from chromeball.relighting.settings import ICLightSettings, Model, Side, Size

Lights = Sequence[Picture | Side | None]
"""For fbc, backgrounds or sides. For the others, sides, or None to leave the light to the prompt."""


class ICLight:
    """One of the published models. It keeps the prompt inside its layers, so only one thread may use it at a time."""

    def __init__(
        self, model: Model, device: torch.device, models: Path | None, base: str | None = None, compile: bool = False
    ) -> None:
        self.model, self.device = model, device
        base_folder, folder = fetch(ic_light_checkpoints(model, base), models)
        (offsets,) = IC_LIGHT[model].files
        unet = load_unet(base_folder, folder / offsets, 12 if model == "fbc" else 8, precision(device))
        vae = load_model(AutoencoderKL, base_folder / "vae")
        place([vae], device, vae_precision(device))
        patch_layers(vae)
        self.network = Network(unet, device)
        self.autoencoder = Autoencoder(vae, encoder_grey=GREY)
        self.text = lru_cache(8)(LongPrompts(base_folder, device))
        self.schedule = lru_cache(partial(Schedule.trace, solver(), device=device))
        self.ramp = lru_cache(16)(partial(_encoded_ramp, self.autoencoder, model))
        if compile:
            compile_blocks([unet, vae], device)

    @torch.no_grad()
    def __call__(
        self,
        subject: Picture,
        lights: Lights,
        prompt: str,
        sizes: tuple[Size, Size],
        settings: ICLightSettings,
    ) -> Tensor:
        """Display values, `(lights, height, width, 3)`, all from the same noise."""
        steps = settings.steps_with(self.model)
        guidance = 7.0 if self.model == "fbc" else 2.0
        guidance = guidance if settings.guidance is None else settings.guidance
        prompt = ", ".join(part for part in (prompt, settings.added_prompt) if part.strip())
        self.network.read(self.text(settings.negative_prompt, prompt), len(lights))
        run = partial(self._pass, steps, guidance, torch.Generator().manual_seed(settings.seed))
        first, second = sizes
        start = None if self.model == "fbc" or None in lights else self._lights(lights, first, first)
        latents = run(self.conditions(subject, lights, first, first), start, settings.lowres_denoise)
        larger = self.conditions(subject, lights, first, second)  # the host resizes while the device still denoises
        drafts = [stretch(to_image(truncated(draft)), second) for draft in self._decode(latents)]
        refined = run(larger, self._encode(*drafts), settings.highres_denoise)
        return self._decode(refined)

    def conditions(self, subject: Picture, lights: Lights, first: Size, size: Size) -> Tensor:
        """The UNet's extra input channels."""
        latents = self._encode(subject(size)).expand(len(lights), -1, -1, -1)
        return torch.cat([latents, self._lights(lights, first, size)], 1) if self.model == "fbc" else latents

    def _pass(
        self,
        steps: int,
        guidance: float,
        generator: torch.Generator,
        conditions: Tensor,
        start: Tensor | None,
        strength: float,
    ) -> Tensor:
        """From pure noise, or from `start`: then `steps` are the last `strength` of a longer schedule."""
        strength = 1.0 if start is None else strength
        total = round(steps / strength)
        schedule = self.schedule(total, total - max(int(total * strength), 1))
        shape = (1, 4, *conditions.shape[2:])
        draws = torch.stack([torch.randn(shape, generator=generator) for _ in schedule.levels]).to(self.device)
        noise = draws[0].expand(len(conditions), -1, -1, -1)
        return denoise(
            lambda latents, step: self.network(latents, conditions, schedule.timesteps[step], guidance),
            schedule,
            noise if start is None else schedule.noised(start, noise, 0),
            partial(schedule.with_fresh_noise, draws[1:]),
        )

    def _lights(self, lights: Lights, first: Size, size: Size) -> Tensor:
        return torch.cat(
            [self._encode(each(size)) if callable(each) else self.ramp(each, first, size) for each in lights]
        )

    def _encode(self, *pictures: Image.Image) -> Tensor:
        return self.autoencoder.encode(torch.stack([to_tensor(picture) for picture in pictures])).mean

    def _decode(self, latents: Tensor) -> Tensor:
        pictures = self.autoencoder.decode(latents)
        require_finite(pictures, "IC-Light")
        return pictures.clamp_(0, 1)


def _encoded_ramp(autoencoder: Autoencoder, model: Model, side: Side, first: Size, size: Size) -> Tensor:
    bright, dark = (224, 32) if model == "fbc" else (255, 0)
    picture = cover(ramp(side, first, bright, dark), size)
    return autoencoder.encode(to_tensor(picture)[None]).mean


def solver() -> DPMSolverMultistepScheduler:
    """The authors' betas are linear, unlike those that the base model was trained with."""
    return DPMSolverMultistepScheduler(
        beta_start=0.00085, beta_end=0.012, algorithm_type="sde-dpmsolver++", use_karras_sigmas=True, steps_offset=1
    )
