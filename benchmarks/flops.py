"""Counts a whole default `turbo` estimate on the full-size architectures, with no weights, and prints TFLOP as JSON.

    python benchmarks/flops.py

`exact` and `fast` run the product's own painter on the meta device. `baseline` is the authors' procedure.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from diffusers import UniPCMultistepScheduler
from torch.utils.flop_counter import FlopCounterMode

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.checkpoints import FULL, scheduler
from chromeball import Settings
from chromeball.diffusion.autoencoder import Autoencoder
from chromeball.diffusion.canvas import Placement
from chromeball.diffusion.denoiser import Denoiser
from chromeball.diffusion.memory import Plan
from chromeball.diffusion.painter import BallRequest, Painter, Pass, SamplerOptions
from chromeball.models.lora import Factors, LoraSwitch
from chromeball.models.text import Text

META, SETTINGS = torch.device("meta"), Settings()


def tflop(work: Callable[[], Any]) -> float:
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        work()
    return counter.get_total_flops() / 1e12


def blank(*shape: int) -> torch.Tensor:
    return torch.empty(shape, device=META)


def baseline(unet: Any, controlnet: Any, vae: Any, depth: float) -> float:
    sample, text, picture = blank(2, 4, 128, 128), blank(2, 77, 2048), blank(1, 3, 1024, 1024)
    extra = {"added_cond_kwargs": {"text_embeds": blank(2, 1280), "time_ids": blank(2, 6)}}
    step = tflop(
        lambda: (unet(sample, 1, text, **extra), controlnet(sample, 1, text, blank(2, 3, 1024, 1024), **extra))
    )
    coding = 2 * tflop(lambda: vae.encode(picture)) + tflop(lambda: vae.decode(sample[:1]))
    return len(SETTINGS.ev) * (SETTINGS.steps * step + coding + depth)


def ours(painter: Painter, refreshes: int | None) -> float:
    """A pass of the networks costs the same at every step, so each kind is traced once and then only counted."""
    denoiser, traced, repeated = painter.denoiser, {}, []

    def predict(*inputs: torch.Tensor) -> torch.Tensor:
        mode = denoiser.state.mode
        if mode in traced:
            repeated.append(traced[mode][0])
        else:
            outputs = []
            traced[mode] = tflop(lambda: outputs.append(Denoiser._predict(denoiser, *inputs))), outputs[0]
        return traced[mode][1]

    def estimate() -> None:
        canvas, place = torch.zeros(1024, 1024, 3, dtype=torch.uint8), Placement(1024, 256, 384, 384)
        balls, scene = [BallRequest(canvas, 0, ev) for ev in SETTINGS.ev], painter.encode_canvas(canvas, place)
        groups = [balls] if refreshes else [[ball] for ball in balls]
        how = Pass(lambda timestep: "turbo" if timestep >= SETTINGS.swap_timestep else "exposure")
        sampling = SamplerOptions(SETTINGS.steps, SETTINGS.guidance, refreshes)
        for latents in painter.latents(groups, [scene] * len(groups), place, how, sampling).flatten(0, 1):
            painter.autoencoder.decode(latents[None])

    denoiser._predict = predict
    return tflop(estimate) + sum(repeated)


def main() -> None:
    with META:
        unet, controlnet, vae, dpt = (
            getattr(FULL, name)().requires_grad_(False) for name in ("unet", "controlnet", "vae", "depth")
        )
    depth = tflop(lambda: dpt(blank(1, 3, 384, 384)))
    counts = {"baseline": baseline(unet, controlnet, vae, depth)}
    lora = {
        layer: Factors(blank(layer.out_features, 4), blank(4, layer.in_features))
        for name, layer in unet.named_modules()
        if name.endswith(("to_q", "to_k", "to_v", "to_out.0"))
    }
    switch = LoraSwitch({"turbo": lora, "exposure": lora}, META, torch.float32, resident=True)
    painter = Painter(
        Denoiser(unet, controlnet, switch, 1024, SETTINGS.control_scale, graphs=False),
        Autoencoder(vae),
        SimpleNamespace(prepare=lambda picture: blank(1), nearness=lambda prepared, size: blank(1, 1, size, size)),
        Text(blank(3, 77, 2048), blank(3, 1280)),
        UniPCMultistepScheduler.from_config(scheduler().config, final_sigmas_type="sigma_min"),
        Plan(3),
    )
    counts |= {"exact": ours(painter, None) + depth, "fast": ours(painter, SETTINGS.refreshes) + depth}
    print(json.dumps({name: round(count, 1) for name, count in counts.items()}))


if __name__ == "__main__":
    main()
