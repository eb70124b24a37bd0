"""Which checkpoints a painting method needs, and where they are. Imports no model library."""

from pathlib import Path

from chromeball.estimators.instant.heads import backbone_for
from chromeball.estimators.settings import Settings
from chromeball.models.fetch import fetch
from chromeball.models.table import CONTROLNET, DEPTH, EXPOSURE_LORA, SDXL, SDXL_VAE, TURBO_LORA, Checkpoint


def checkpoints(settings: Settings) -> dict[str, Checkpoint]:
    """Those that these settings paint with, by role."""
    needed = {
        "base": SDXL.or_else(settings.base),
        "controlnet": CONTROLNET.or_else(settings.controlnet),
        "vae": SDXL_VAE,
        "depth": DEPTH,
    }
    if settings.turbo_lora_scale and settings.method.startswith("turbo"):
        needed["turbo"] = TURBO_LORA.or_else(settings.turbo_lora)
    if settings.exposure_lora_scale:
        needed["exposure"] = EXPOSURE_LORA.or_else(settings.exposure_lora)
    return needed


def job_checkpoints(settings: Settings) -> list[Checkpoint]:
    """Those too that the finish step loads."""
    return [*checkpoints(settings).values(), *([backbone_for(settings.head)] if settings.finish else [])]


def locate(settings: Settings) -> dict[str, Path]:
    """Where each of `checkpoints` is. It downloads all that the job lacks, so that there is one announcement."""
    folders = fetch(job_checkpoints(settings), settings.models)
    return dict(zip(checkpoints(settings), folders, strict=False))
