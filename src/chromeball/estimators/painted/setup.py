"""From settings to a loaded painter."""

from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel

from chromeball.diffusion.autoencoder import Autoencoder
from chromeball.diffusion.denoiser import Denoiser
from chromeball.diffusion.inpainting import load_scheduler
from chromeball.diffusion.memory import Footprint, memory_advice, place, plan_memory, size_of, stream, streamable
from chromeball.diffusion.painter import Painter
from chromeball.diffusion.patching import patch_layers
from chromeball.errors import explain_out_of_memory, out_of_memory, require
from chromeball.estimators.painted.checkpoints import locate
from chromeball.estimators.painted.prompts import encoded_prompts
from chromeball.estimators.settings import Settings
from chromeball.models.depth import Depth
from chromeball.models.devices import GB, free_memory, precision
from chromeball.models.loading import load_model
from chromeball.models.lora import Lora, LoraSwitch, read_lora
from chromeball.models.table import LORA_FILE
from chromeball.progress import log

# Peak working memory, fragmentation included, of the published architectures in half precision at 1024 pixels.
_FRAME = 0.9 * GB
_SURROUNDINGS = 1.4 * GB
_DECODE = 3.0 * GB


def load_painter(settings: Settings, device: torch.device) -> tuple[Painter, Footprint]:
    folders, dtype = locate(settings), precision(device)
    unet = load_model(UNet2DConditionModel, folders["base"] / "unet")
    controlnet = load_model(ControlNetModel, folders["controlnet"])
    for key in ("block_out_channels", "cross_attention_dim", "in_channels", "addition_embed_type"):
        require(
            unet.config[key] == controlnet.config[key],
            f"{folders['base']} and {folders['controlnet']} are not an SDXL and its ControlNet: their {key} differ",
        )
    vae, depth = load_model(AutoencoderKL, folders["vae"]), Depth(folders["depth"])
    scales = {"turbo": settings.turbo_lora_scale, "exposure": settings.exposure_lora_scale}
    loras = {name: read_lora(_lora_file(folders[name]), unet, scales[name]) for name in scales if name in folders}
    footprint = measure(settings, device, unet, controlnet, vae, depth.model, list(loras.values()))
    free = free_memory(device)
    advice = memory_advice(free, footprint.least)
    if (plan := plan_memory(free, footprint)) is None:
        raise out_of_memory(advice, device=device)
    if plan.streamed:
        log.info("%.1f GB is free on %s, so %.1f GB of weights stay on the host", free / GB, device, plan.streamed / GB)
    if plan.tiled:
        log.warning("memory on %s is short, so the VAE works in tiles, which changes the result a little", device)

    with explain_out_of_memory(advice, device=device):
        prompts = [settings.negative_prompt, settings.prompt, settings.dark_prompt]
        text = encoded_prompts(folders["base"], prompts, device)
        graphs = plan.roomy and device.type == "cuda"
        switch = LoraSwitch(loras, device, dtype, resident=graphs)
        place([unet, controlnet], device, dtype, plan.streamed - size_of([depth.model], torch.float32))
        place([vae], device, dtype)
        if plan.streamed:
            stream(depth.model, device)  # the first to go, since it runs once a pass
        else:
            depth.model.to(device)
        denoiser = Denoiser(unet, controlnet, switch, settings.canvas, settings.control_scale, graphs)
    vae.use_tiling = plan.tiled
    patch_layers(vae)
    scheduler = load_scheduler(folders["base"])
    return Painter(denoiser, Autoencoder(vae), depth, text, scheduler, plan), footprint


def _lora_file(source: Path) -> Path:
    return source / LORA_FILE if source.is_dir() else source


def measure(
    settings: Settings, device: torch.device, unet: Any, controlnet: Any, vae: Any, depth: Any, loras: list[Lora]
) -> Footprint:
    dtype = precision(device)
    scale = (settings.canvas / 1024) ** 2 * dtype.itemsize / 2
    depth_size = size_of([depth], torch.float32)
    return Footprint(
        weights=size_of([unet, controlnet, vae], dtype) + depth_size,
        streamable=size_of(streamable([unet, controlnet]), dtype) + depth_size if device.type == "cuda" else 0,
        loras=sum(size_of(lora, dtype) for lora in loras) if device.type == "cuda" else 0,
        frame=int((_FRAME + _SURROUNDINGS * settings.fast) * scale * unet.config.block_out_channels[0] / 320),
        decode=int(_DECODE * scale * vae.config.block_out_channels[0] / 128),
    )
