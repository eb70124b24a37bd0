"""The digest by which format 1 tables and probes name their settings, so that their jobs resume."""

from collections.abc import Sequence

from chromeball.estimators.engine import Position
from chromeball.estimators.instant.heads import SHIPPED_HEAD
from chromeball.estimators.settings import Settings
from chromeball.files.hashes import digest, format_1_hash

_PAINTING = {
    *("width", "finish", "fast", "ev", "steps", "guidance", "prompt", "dark_prompt", "negative_prompt"),
    *("base", "controlnet", "control_scale", "turbo_lora", "turbo_lora_scale", "exposure_lora", "exposure_lora_scale"),
    *("swap_timestep", "canvas", "ball_size", "rounds", "balls_per_round", "strength"),
    *("refreshes", "separate_contexts"),
}
_UNPAINTED = {"instant": {"width", "finish", "head"}, "shading": {"width", "normals", "albedo"}}


def format_1_fingerprint(settings: Settings, fov: float | None, positions: Sequence[Position]) -> str | None:
    """None for a request that format 1 had no way to make."""
    known = _UNPAINTED.get(settings.method, _PAINTING)
    recorded = settings.recorded()
    if (recorded.keys() - known) & set(settings.changed()):
        return None
    values = {name: float(value) if type(value) is int else value for name, value in recorded.items() if name in known}
    files = {"head": SHIPPED_HEAD} | settings.own_files()
    named = [path for name, path in files.items() if name in values]
    hashes = [format_1_hash(file) for path in named for file in [path, *sorted(path.rglob("*.safetensors"))]]
    places = [list(map(float, position)) for position in positions]
    return digest(settings.method, settings.seed, values, fov and float(fov), places, hashes)[:16]
