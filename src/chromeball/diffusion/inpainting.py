"""How SDXL is set up to inpaint a ball: its solver, prompts and mask. Estimating and training share it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from diffusers import UniPCMultistepScheduler
from torch import Tensor

from chromeball.diffusion.loop import Schedule, denoise
from chromeball.models.loading import explain_bad_checkpoint
from chromeball.models.text import Text

DARKEST_EV = -5.0
"""The exposure that the dark prompt stands for."""


def load_scheduler(base: Path) -> Any:
    with explain_bad_checkpoint(base / "scheduler"):
        # The paper's diffusers ended on the smallest sigma; today's default ends on zero.
        return UniPCMultistepScheduler.from_pretrained(base / "scheduler", final_sigmas_type="sigma_min")


def size_ids(canvas: int, device: torch.device) -> Tensor:
    """SDXL's original size, crop corner and target size, in pixels, for a square that was not cropped."""
    return torch.tensor([canvas, canvas, 0, 0, canvas, canvas], device=device)


def exposure_prompts(text: Text, evs: Tensor) -> Text:
    """The unguided and then the guided branch for each exposure, `(2, *evs.shape, ...)`.

    `text` holds the negative, the normal and the dark prompt. `evs` are in stops.
    """

    def branches(embeddings: Tensor) -> Tensor:
        negative, normal, dark = embeddings.float()
        darkness = (evs / DARKEST_EV).view(*evs.shape, *[1] * normal.ndim)
        guided = normal + darkness * (dark - normal)
        return torch.stack([negative.expand_as(guided), guided]).to(embeddings.dtype)

    return Text(branches(text.tokens), branches(text.pooled))


def inpaint(
    predict: Callable[[Tensor, int], Tensor],
    schedule: Schedule,
    clean: Tensor,
    noise: Tensor,
    mask: Tensor,
    from_picture: bool = False,
    stop: int | None = None,
) -> Tensor:
    """Latents that are painted where `mask` is 1, and are `clean` where it is 0.

    It starts from `noise`, or with `from_picture` from the noised picture (SDEdit). `predict` and `stop` are as in
    `denoise`.
    """

    def keep_known(latents: Tensor, step: int) -> Tensor:
        return torch.lerp(schedule.noised(clean, noise, step), latents, mask)

    start = schedule.noised(clean, noise, 0) if from_picture else noise
    return denoise(predict, schedule, start, keep_known, stop)
