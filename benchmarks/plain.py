"""The peers: the authors' Turbo procedure written plainly on current diffusers, and the same compiled.

They use diffusers' models and scheduler as they come, so they also serve as an independent twin in the tests.
"""

import copy
import time
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel, UniPCMultistepScheduler
from PIL import Image
from safetensors.torch import load_file
from transformers import CLIPTextModel, CLIPTextModelWithProjection

from chromeball.diffusion.canvas import Placement, letterbox
from chromeball.estimators.settings import CENTRE, Settings
from chromeball.files.pictures import to_image
from chromeball.light.colour import to_bytes
from chromeball.models import table
from chromeball.models.depth import Depth
from chromeball.models.devices import precision
from chromeball.models.loading import load_model, load_tokenizer


def synchronised(device: torch.device) -> float:
    """The time, once the device has caught up."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


class Plain:
    """Eager, one exposure at a time, with each LoRA read from disk and fused at each swap."""

    def __init__(self, models: Path, settings: Settings, device: torch.device) -> None:
        self.models, self.settings, self.device, self.dtype = models, settings, device, precision(device)
        base = models / table.SDXL.repo
        self.unet = self._load(UNet2DConditionModel, base / "unet")
        self.controlnet = self._load(ControlNetModel, models / table.CONTROLNET.repo)
        self.vae = self._load(AutoencoderKL, models / table.SDXL_VAE.repo)
        self.encoders = [
            (load_tokenizer(base / f"tokenizer{suffix}"), self._load(kind, base / f"text_encoder{suffix}"))
            for kind, suffix in ((CLIPTextModel, ""), (CLIPTextModelWithProjection, "_2"))
        ]
        self.depth = Depth(models / table.DEPTH.repo)
        self.depth.model.to(device)
        self.scheduler = UniPCMultistepScheduler.from_pretrained(base / "scheduler", final_sigmas_type="sigma_min")
        self.prompts = [self._encode(prompt) for prompt in (settings.prompt, settings.dark_prompt)]
        self.reload_seconds = 0.0

    @torch.no_grad()
    def __call__(self, photo: Image.Image) -> torch.Tensor:
        canvas = letterbox(photo, self.settings.canvas)
        place = Placement.on(photo, self.settings.canvas, self.settings.diameter, CENTRE)
        return torch.stack([self._ball(canvas, place, ev) for ev in self.settings.ev])

    def with_lora(self, name: str) -> Any:
        start = synchronised(self.device)
        if getattr(self.unet, "peft_config", None):
            self.unet.unfuse_lora()
            self.unet.unload_lora()
        self._fuse(self.unet, name)
        self.reload_seconds += synchronised(self.device) - start
        return self.unet

    def _fuse(self, unet: Any, name: str) -> None:
        repo = {"turbo": table.TURBO_LORA, "exposure": table.EXPOSURE_LORA}[name].repo
        weights = load_file(self.models / repo / table.LORA_FILE)
        unet.load_lora_adapter({key.removeprefix("unet."): value for key, value in weights.items()}, prefix="unet")
        unet.fuse_lora(getattr(self.settings, f"{name}_lora_scale"))

    def _load(self, kind: Any, folder: Path) -> Any:
        return torch.nn.Module.to(load_model(kind, folder), self.device, self.dtype)

    @torch.no_grad()
    def _encode(self, prompt: str) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = [
            encoder(
                tokenizer(prompt, padding="max_length", max_length=77, return_tensors="pt").input_ids.to(self.device),
                output_hidden_states=True,
            )
            for tokenizer, encoder in self.encoders
        ]
        return torch.cat([output.hidden_states[-2] for output in outputs], -1), outputs[1].text_embeds

    def _ball(self, canvas: torch.Tensor, place: Placement, ev: float) -> torch.Tensor:
        settings, device, scheduler, size = self.settings, self.device, self.scheduler, self.settings.canvas
        control = self.depth.nearness(self.depth.prepare(to_image(canvas)).to(device), size)
        control = control.masked_fill(place.depth_disc().to(device), 1).repeat(2, 3, 1, 1).to(self.dtype)
        text, pooled = (
            torch.cat([negative, normal + ev / -5 * (dark - normal)])
            for negative, normal, dark in zip(self._encode(settings.negative_prompt), *self.prompts, strict=True)
        )
        extra = {"text_embeds": pooled, "time_ids": pooled.new_tensor([[size, size, 0, 0, size, size]] * 2)}
        generator, scale = torch.Generator().manual_seed(settings.seed), self.vae.config.scaling_factor
        pixels = (canvas.to(device) / 127.5 - 1)[None].permute(0, 3, 1, 2).to(self.dtype)
        posterior = self.vae.encode(pixels).latent_dist
        draw, noise = (torch.randn(posterior.mean.shape, generator=generator).to(pixels) for _ in range(2))
        clean = (posterior.mean + posterior.std * draw) * scale
        self.vae.encode(pixels)  # the authors also encode the masked canvas, and never use the result
        mask = place.latent_mask(noise.shape[-1]).to(noise)
        scheduler.set_timesteps(settings.steps, device)
        latents, lora, steps = noise, None, scheduler.timesteps.tolist()
        for index, timestep in enumerate(scheduler.timesteps):
            if lora != (lora := "turbo" if steps[index] >= settings.swap_timestep else "exposure"):
                unet = self.with_lora(lora)
            torch.compiler.cudagraph_mark_step_begin()
            both = torch.cat([latents] * 2)
            down, middle = self.controlnet(
                both, timestep, text, control, settings.control_scale, added_cond_kwargs=extra, return_dict=False
            )
            residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
            unguided, guided = unet(both, timestep, text, added_cond_kwargs=extra, **residuals).sample.chunk(2)
            latents = scheduler.step(unguided + settings.guidance * (guided - unguided), timestep, latents).prev_sample
            kept = float(scheduler.alphas_cumprod[steps[index + 1]]) if index + 1 < len(steps) else 1.0
            latents = mask * latents + (1 - mask) * (kept**0.5 * clean + (1 - kept) ** 0.5 * noise)
        return to_bytes(place.crop(self.vae.decode(latents / scale).sample[0].permute(1, 2, 0).float() / 2 + 0.5)).cpu()


class Compiled(Plain):
    """A fused UNet for each LoRA, fused projections, channels last, and whole models compiled with CUDA graphs."""

    def __init__(self, models: Path, settings: Settings, device: torch.device) -> None:
        super().__init__(models, settings, device)
        self.unets = {"turbo": copy.deepcopy(self.unet), "exposure": self.unet}
        for name, unet in self.unets.items():
            self._fuse(unet, name)
            unet.unload_lora()
            unet.requires_grad_(False).fuse_qkv_projections()
        for model in (*self.unets.values(), self.controlnet):
            model.to(memory_format=torch.channels_last).compile(mode="reduce-overhead")
        self.vae.to(memory_format=torch.channels_last).decoder.compile()

    def with_lora(self, name: str) -> Any:
        return self.unets[name]
