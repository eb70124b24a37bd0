"""A LoRA on SDXL's attention that learns the ball's noise, under a prompt that says how dark the ball is."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, UNet2DConditionModel
from peft import LoraConfig, get_peft_model_state_dict
from PIL import Image
from safetensors.torch import save
from torch import Tensor

from chromeball.diffusion.autoencoder import Autoencoder
from chromeball.diffusion.canvas import Placement
from chromeball.diffusion.inpainting import exposure_prompts, inpaint, load_scheduler, size_ids
from chromeball.diffusion.loop import Schedule
from chromeball.errors import require
from chromeball.estimators.settings import Settings
from chromeball.files.atomic import replacing
from chromeball.files.pictures import to_image
from chromeball.light.ball import disc
from chromeball.light.colour import to_bytes
from chromeball.models.fetch import fetch
from chromeball.models.loading import load_model
from chromeball.models.table import LORA_FILE, SDXL, SDXL_VAE
from chromeball.models.text import Text, encode_sdxl
from chromeball.training.balls.settings import ExposureTraining
from chromeball.training.balls.staging import centred
from chromeball.training.dataset import Dataset
from chromeball.training.learner import Recipe
from chromeball.training.samples import Sample

_SHOWN_STEPS, _TILE = 15, 256


class BallRecipe(Recipe):
    def __init__(self, data: Dataset, options: ExposureTraining, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.data, self.options, self.device = data, options, device
        self.place = centred(data.settings["canvas"], data.settings["ball_size"])
        base, vae = fetch([SDXL.or_else(options.base), SDXL_VAE], options.models)
        self.scheduler = load_scheduler(base)
        require(self.scheduler.config.prediction_type == "epsilon", f"{base}: does not predict noise, as SDXL does")
        self.signal_power = self.scheduler.alphas_cumprod.to(device)
        text = encode_sdxl(base, [Settings.negative_prompt, options.prompt, options.dark_prompt], device)
        self.text = Text(*(part.float() for part in text))
        self.unet = _load(UNet2DConditionModel, base / "unet", device, dtype)
        require(self.unet.config.addition_embed_type == "text_time", f"{base}: is not an SDXL")
        add_lora(self.unet, options.rank)
        self.vae = _load(AutoencoderKL, vae, device, dtype)
        self.autoencoder = Autoencoder(self.vae)
        self.mask = loss_mask(self.place, self.place.canvas // self.autoencoder.cell).to(device)
        self.size_ids = size_ids(self.place.canvas, device)

    def forward(self, samples: list[Sample], generator: torch.Generator) -> dict[str, Tensor]:
        mean, deviation = self.autoencoder.encode(torch.stack([sample["png"] for sample in samples]))
        lowest, highest = self.options.timesteps
        timesteps = torch.randint(lowest, highest + 1, (len(samples),), generator=generator).to(self.device)
        draw, noise = torch.randn(2, *mean.shape, generator=generator).to(self.device)
        power = self.signal_power[timesteps].view(-1, 1, 1, 1)
        noisy = power.sqrt() * (mean + deviation * draw) + (1 - power).sqrt() * noise
        _, guided = self._prompts([sample["json"]["ev"] for sample in samples])
        predicted = self._predict(noisy, timesteps, guided)
        return {"loss": ((predicted - noise).square() * self.mask).mean() / self.mask.mean()}

    def pictures(self) -> Image.Image:
        """A row for one or two samples: itself, then a ball painted in at each exposure, with no ControlNet."""
        rows = []
        for position in range(1 if self.place.canvas > 512 else 2):
            canvas = self.data.draw(self.options.seed, position)["png"]
            with torch.autocast(self.device.type, enabled=False):  # the solver needs float32
                rows.append(torch.cat([self._tile(each) for each in (canvas, *self._paint(canvas, position))], 1))
        return to_image(torch.cat(rows))

    def export(self, folder: Path) -> None:
        tensors = {name: values.float().cpu().contiguous() for name, values in lora_tensors(self.unet).items()}
        with replacing(folder / LORA_FILE) as partial:
            partial.write_bytes(save(tensors, {"format": "pt"}))

    def _prompts(self, evs: list[float]) -> tuple[Text, Text]:
        """Of the unguided and the guided branch."""
        tokens, pooled = exposure_prompts(self.text, torch.tensor(evs, dtype=torch.float32, device=self.device))
        return Text(tokens[0], pooled[0]), Text(tokens[1], pooled[1])

    def _predict(self, noisy: Tensor, timesteps: Tensor | int, text: Text) -> Tensor:
        dtype = self.vae.dtype
        extra = {"text_embeds": text.pooled.to(dtype), "time_ids": self.size_ids.expand(len(noisy), -1)}
        return self.unet(noisy.to(dtype), timesteps, text.tokens.to(dtype), added_cond_kwargs=extra).sample.float()

    def _paint(self, canvas: Tensor, seed: int) -> Tensor:
        """The canvas with a ball at each default exposure, in 8 bits."""
        evs = list(Settings.ev)
        branches = self._prompts(evs)
        clean = self.autoencoder.encode(canvas[None]).mean
        noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(seed)).to(self.device)
        schedule = Schedule.trace(self.scheduler, _SHOWN_STEPS, 0, self.device)
        mask = self.place.latent_mask(clean.shape[-1]).to(self.device)

        def predict(latents: Tensor, step: int) -> Tensor:
            unguided, guided = (self._predict(latents, schedule.timesteps[step], text) for text in branches)
            return unguided.lerp(guided, Settings.guidance)

        painted = inpaint(predict, schedule, clean, noise.expand(len(evs), -1, -1, -1), mask)
        return to_bytes(self.autoencoder.decode(painted)).cpu()

    def _tile(self, canvas: Tensor) -> Tensor:
        """The ball, with as much again around it."""
        around = centred(self.place.canvas, min(self.place.canvas, 2 * self.place.size)).crop(canvas)
        tile = F.interpolate(around.permute(2, 0, 1)[None].float(), (_TILE, _TILE), mode="area")
        return tile[0].permute(1, 2, 0).byte()


def _load(kind: Any, folder: Path, device: torch.device, dtype: torch.dtype) -> Any:
    return torch.nn.Module.to(load_model(kind, folder), device, dtype)  # diffusers' own `to` warns of any cast


def add_lora(unet: Any, rank: int) -> None:
    layers = ["to_q", "to_k", "to_v", "to_out.0"]
    unet.add_adapter(LoraConfig(r=rank, lora_alpha=rank, init_lora_weights="gaussian", target_modules=layers))


def lora_tensors(unet: Any) -> dict[str, Tensor]:
    """Under the published names, but with one `unet.` where those have two, which diffusers no longer loads."""
    return {
        f"unet.{name}".replace("lora_A", "lora.down").replace("lora_B", "lora.up"): values
        for name, values in get_peft_model_state_dict(unet, save_embedding_layers=False).items()
    }


def loss_mask(place: Placement, frame: int) -> Tensor:
    """1 for each latent that the ball's disc reaches when it is reduced as the paper's trainer reduces it."""
    mask = torch.zeros(place.canvas, place.canvas, 1)
    place.crop(mask).copy_(disc(place.size)[..., None])
    return (F.interpolate(mask.permute(2, 0, 1)[None], (frame, frame), mode="bilinear")[0, 0] > 0).float()
