"""Which checkpoints a painting method needs, and where they are. Imports no model library."""

from pathlib import Path

from chromeball.estimators.settings import Settings
from chromeball.models.fetch import fetch
from chromeball.models.table import CONTROLNET, DEPTH, EXPOSURE_LORA, SDXL, SDXL_VAE, TURBO_LORA, Checkpoint


def checkpoints(settings: Settings) -> dict[str, Checkpoint]:
    """Just those that these settings use."""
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


def locate(settings: Settings) -> dict[str, Path]:
    needed = checkpoints(settings)
    return dict(zip(needed, fetch(list(needed.values()), settings.models), strict=True))
