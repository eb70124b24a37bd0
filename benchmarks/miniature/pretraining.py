"""A small SDXL from scratch: its VAE, its UNet, and then its ControlNet. Text and depth models stay random."""

import random
import shutil
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from safetensors.torch import load_file, save_file
from torch import Tensor

from benchmarks.checkpoints import PLACES, Architecture, scheduler, write_checkpoints
from benchmarks.miniature.fitting import fit
from benchmarks.miniature.pictures import PLACE, load_panoramas, take_picture
from chromeball.estimators.settings import Settings
from chromeball.files.pictures import to_image
from chromeball.models import table
from chromeball.models.depth import Depth
from chromeball.models.loading import load_model
from chromeball.models.text import encode_sdxl

MINIATURE = Architecture(
    channels=(32, 48, 96),
    heads=(1, 2, 3),
    depths=(1, 1, 1),
    groups=2,
    size_embedding=8,
    control_channels=(4, 8, 16),
    vae_channels=(16, 16, 32),
    text=((16, 2, 1), (16, 2, 1)),
    dpt_narrowing=32,
    dpt_size=64,
    layers=1,
)
LATENT_DEVIATION = 2.0
"""Twice SDXL's. Fewer latents average less noise away; this moves the choice of the light back towards t = 900."""
_CONTROLLED = 2048
"""How many of the pictures get a control picture."""


def train_vae(work: Path, panoramas: Path, steps: int) -> None:
    write_checkpoints(work / "models", MINIATURE)
    for lora in (table.TURBO_LORA, table.EXPOSURE_LORA):
        shutil.rmtree(work / "models" / lora.repo)
    scenes = load_panoramas(panoramas)

    def batch(seed: int, count: int) -> Tensor:
        chance = random.Random(seed)
        return _pixels([take_picture(scenes, chance).canvas for _ in range(count)])

    def loss(step: int) -> Tensor:
        pixels = (batch(step, 6) + 1) * (torch.rand(6, 1, 1, 1) * 3).clamp(0.3, 1) - 1  # dark pictures too
        stains = F.interpolate(0.4 * torch.randn(6, 3, 4, 4), pixels.shape[-2:], mode="bilinear")
        stained = 4 if step < steps // 5 else 1  # or else it drops the rare axis from red to green
        pixels[:stained] = (pixels + stains)[:stained].clamp(-1, 1)
        posterior = vae.encode(pixels).latent_dist
        decoded = vae.decode(posterior.sample()).sample
        coarse = F.avg_pool2d(decoded - pixels, 8).abs().mean()
        return F.smooth_l1_loss(decoded, pixels, beta=0.05) + coarse + 3e-8 * posterior.kl().mean()

    torch.manual_seed(0)
    vae = MINIATURE.vae()
    vae.quant_conv.bias.data[4:] = -7  # starts with little noise, so that no latent channel is given up early
    fit(vae, loss, steps, 4e-3, work / "vae.pt")
    vae.register_to_config(scaling_factor=LATENT_DEVIATION / float(vae.encode(batch(-1, 128)).latent_dist.mean.std()))
    vae.save_pretrained(work / "models" / PLACES["vae"])


def encode_pictures(work: Path, panoramas: Path, count: int) -> None:
    scenes, chance = load_panoramas(panoramas), random.Random("latents")
    vae, depth = load_model(AutoencoderKL, work / "models" / PLACES["vae"]), Depth(work / "models" / PLACES["depth"])
    latents, captions, controls = [], [], []
    for start in range(0, count, 16):
        pictures = [take_picture(scenes, chance) for _ in range(16)]
        latents.append(vae.encode(_pixels([each.canvas for each in pictures])).latent_dist.mean)
        captions += [each.caption for each in pictures]
        if start < _CONTROLLED:
            controls += [depth.nearness(depth.prepare(to_image(each.plain)), PLACE.canvas) for each in pictures]
    data = {
        "latents": torch.cat(latents).contiguous() * vae.config.scaling_factor,
        "captions": torch.tensor(captions),
        "controls": torch.cat(controls).masked_fill(PLACE.depth_disc(), 1),
    }
    save_file(data, work / "latents.safetensors")


def train_unet(work: Path, steps: int) -> None:
    torch.manual_seed(0)
    unet = MINIATURE.unet()
    fit(unet, _Denoising(work, unet, None, 48), steps, 3e-3, work / "unet.pt")
    unet.half().save_pretrained(work / "models" / PLACES["unet"], variant="fp16")


def train_controlnet(work: Path, steps: int) -> None:
    torch.manual_seed(0)
    unet = load_model(UNet2DConditionModel, work / "models" / PLACES["unet"]).float()
    controlnet = ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=MINIATURE.control_channels)
    fit(controlnet, _Denoising(work, unet, controlnet, 24), steps, 3e-4, work / "controlnet.pt")
    controlnet.half().save_pretrained(work / "models" / PLACES["controlnet"], variant="fp16")


class _Denoising:
    """The error in the predicted noise, weighted towards the ball and towards the early steps that set its light."""

    def __init__(self, work: Path, unet: Any, controlnet: Any, batch: int) -> None:
        self.unet, self.controlnet, self.batch = unet, controlnet, batch
        self.data = load_file(work / "latents.safetensors")
        prompts = [Settings.negative_prompt, Settings.prompt, Settings.dark_prompt]
        self.text = encode_sdxl(work / "models" / table.SDXL.repo, prompts, torch.device("cpu"))
        self.kept = scheduler().alphas_cumprod
        self.emphasis = 0.25 + 2 * PLACE.latent_mask(self.data["latents"].shape[-1])

    def __call__(self, step: int) -> Tensor:
        rows = torch.randint(len(self.data["controls" if self.controlnet else "latents"]), (self.batch,))
        clean, captions = self.data["latents"][rows], self.data["captions"][rows]
        timesteps = ((torch.arange(self.batch) + torch.rand(self.batch)) / self.batch).pow(0.7).mul(999.9).long()
        kept, noise = self.kept[timesteps].view(-1, 1, 1, 1), torch.randn_like(clean)
        noisy = (kept.sqrt() * clean + (1 - kept).sqrt() * noise).contiguous(memory_format=torch.channels_last)
        sizes = torch.tensor([PLACE.canvas, PLACE.canvas, 0, 0, PLACE.canvas, PLACE.canvas]).expand(self.batch, -1)
        inputs = (noisy, timesteps, self.text.tokens[captions])
        extra: dict[str, Any] = {"added_cond_kwargs": {"text_embeds": self.text.pooled[captions], "time_ids": sizes}}
        if self.controlnet:
            control = self.data["controls"][rows].expand(-1, 3, -1, -1)
            down, middle = self.controlnet(*inputs, control, return_dict=False, **extra)
            extra |= {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
        return ((self.unet(*inputs, **extra).sample - noise).square() * self.emphasis / kept.sqrt()).mean()


def _pixels(canvases: list[Tensor]) -> Tensor:
    return (torch.stack(canvases) / 127.5 - 1).permute(0, 3, 1, 2)
