"""Times IC-Light beside the authors' procedure on diffusers' own pipelines, in one run, and prints JSON.

    python -m benchmarks.relight_checkpoints MODELS     # full-size random weights; needs no network
    python -m benchmarks.relight MODELS [--size 512x640] [--steps 25] [--pictures 3] [--compile]

Each picture has a new subject, prompt and seed, with light from the left (fc). `raw` ends where the peer does, and
`default` goes on to the full-size result. `--compile` adds both again with compiled blocks, which takes minutes.
On a CPU the times are processor time, which other work on the machine disturbs less.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import AutoencoderKL, StableDiffusionImg2ImgPipeline, StableDiffusionPipeline
from PIL import Image
from transformers import CLIPTextModel

import chromeball
from benchmarks.plain import synchronised
from benchmarks.speed import photo
from chromeball.diffusion.autoencoder import vae_precision
from chromeball.models.devices import GB, choose_device, describe, precision
from chromeball.models.loading import load_model, load_tokenizer
from chromeball.models.table import IC_LIGHT, SD15
from chromeball.relighting.conditions import cover, ramp
from chromeball.relighting.iclight.model import solver
from chromeball.relighting.iclight.network import load_unet
from chromeball.relighting.settings import ICLightSettings


class Plain:
    """Two eager pipelines over one UNet, whose input a hook widens with the subject's latents."""

    def __init__(self, models: Path, device: torch.device) -> None:
        base, self.device, self.dtype = models / SD15.repo, device, precision(device)
        unet = load_unet(base, models / IC_LIGHT["fc"].repo / "iclight_sd15_fc.safetensors", 8, self.dtype).to(device)
        unet.register_forward_pre_hook(self._widen)
        self.vae = torch.nn.Module.to(load_model(AutoencoderKL, base / "vae"), device, vae_precision(device))
        encoder = load_model(CLIPTextModel, base / "text_encoder").to(device, self.dtype)
        parts = (self.vae, encoder, load_tokenizer(base / "tokenizer"), unet, solver(), None, None)
        self.first, self.second = (
            _with_float32_noise(kind)(*parts, requires_safety_checker=False)
            for kind in (StableDiffusionPipeline, StableDiffusionImg2ImgPipeline)
        )
        for pipeline in (self.first, self.second):
            pipeline.set_progress_bar_config(disable=True)

    @torch.no_grad()
    def __call__(self, subject: Image.Image, prompt: str, light: str | None, **options: Any) -> np.ndarray:
        sampling = ICLightSettings(**options)
        first, second = sampling.sizes(subject.width / subject.height)
        pixels = np.asarray(subject, np.float32)
        grey = Image.fromarray((127 + (pixels[..., :3] - 127) * (pixels[..., 3:] / 255)).astype(np.uint8))
        text = self.first.encode_prompt(
            f"{prompt}, {sampling.added_prompt}", self.device, 1, True, sampling.negative_prompt
        )
        shared = {"prompt_embeds": text[0], "negative_prompt_embeds": text[1], "guidance_scale": 2.0}
        shared |= {"generator": torch.Generator().manual_seed(sampling.seed), "output_type": "latent"}

        def refine(start: Image.Image, strength: float) -> torch.Tensor:
            steps = round(sampling.steps / strength)
            return self.second(image=self._encode(start), strength=strength, num_inference_steps=steps, **shared).images

        self.condition = self._encode(cover(grey, first))
        if light:
            latents = refine(ramp(light, first, 255, 0), sampling.lowres_denoise)
        else:
            latents = self.first(width=first[0], height=first[1], num_inference_steps=sampling.steps, **shared).images
        larger = Image.fromarray(self._decode(latents)).resize(second, Image.Resampling.LANCZOS)
        self.condition = self._encode(cover(grey, second))
        return self._decode(refine(larger, sampling.highres_denoise))

    def _widen(self, unet: Any, inputs: tuple) -> tuple:
        return torch.cat([inputs[0], torch.cat([self.condition] * 2)], 1), *inputs[1:]

    def _encode(self, picture: Image.Image) -> torch.Tensor:
        pixels = (torch.from_numpy(np.array(picture))[None] / 127 - 1).movedim(-1, 1).to(self.device, self.vae.dtype)
        return (self.vae.encode(pixels).latent_dist.mode() * self.vae.config.scaling_factor).to(self.dtype)

    def _decode(self, latents: torch.Tensor) -> np.ndarray:
        pixels = self.vae.decode(latents.to(self.vae.dtype) / self.vae.config.scaling_factor).sample[0].movedim(0, -1)
        return (pixels.float() * 127.5 + 127.5).clamp(0, 255).byte().cpu().numpy()


def _with_float32_noise(pipeline: Any) -> Any:
    """diffusers draws the starting noise in the UNet's precision, where a seed can give other numbers than ours."""

    class Pipeline(pipeline):
        def prepare_latents(self, *arguments: Any) -> torch.Tensor:
            before, dtype, after = arguments[:4], arguments[4], arguments[5:]
            return super().prepare_latents(*before, torch.float32, *after).to(dtype)

    return Pipeline


def subject(seed: int, size: tuple[int, int] = (1024, 1280)) -> Image.Image:
    picture = photo(seed).resize(size)
    picture.putalpha(Image.radial_gradient("L").resize(size).point(lambda level: 8 * (160 - level)))
    return picture


def contenders(models: Path, device: torch.device, compiled: bool) -> dict[str, Callable[..., Any]]:
    found: dict[str, Callable[..., Any]] = {"plain": Plain(models, device)}
    for suffix in ("", "-compiled")[: 1 + compiled]:
        relighter = chromeball.Relighter(models=models, compile=bool(suffix))
        relighter.ic_light.load("fc")
        found |= {f"raw{suffix}": partial(relighter, raw=True), f"default{suffix}": relighter}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--size", default="512x640")
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--pictures", type=int, default=3)
    parser.add_argument("--compile", action="store_true")
    arguments, device = parser.parse_args(), choose_device(None)
    clock = time.process_time if device.type == "cpu" else partial(synchronised, device)
    every = contenders(arguments.models, device, arguments.compile)
    seconds: dict[str, list[float]] = {name: [] for name in every}
    rows: dict[str, dict[str, float]] = {name: {} for name in every}
    for seed in range(arguments.pictures + 1):
        picture, options = subject(seed), {"size": arguments.size, "steps": arguments.steps, "seed": seed}
        for index, (name, relight) in enumerate(every.items()):
            start = clock()
            result = relight(picture, f"figure {seed}" + " " * index, light="left", **options)  # no prompt is cached
            seconds[name].append(clock() - start)
            if name == "plain":
                plain = result.astype(int)
            elif name.startswith("raw"):
                rows[name]["mean_levels_from_plain"] = float(np.abs(result.pixels - plain).mean())
    for name, (first, *later) in seconds.items():
        rows[name] |= {"first_seconds": first, "seconds": statistics.median(later)}
        rows[name]["times_plain"] = rows["plain"]["seconds"] / rows[name]["seconds"]
    report = {name: {key: round(value, 3) for key, value in row.items()} for name, row in rows.items()}
    peak = {"peak_gb_of_all": round(torch.cuda.max_memory_reserved() / GB, 1)} if device.type == "cuda" else {}
    print(json.dumps({"device": describe(device), "torch": torch.__version__, **report, **peak}, indent=2))


if __name__ == "__main__":
    main()
