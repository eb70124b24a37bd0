"""Which weights a method uses, and what tells one set of weights, or of passes, from another."""

import secrets
from pathlib import Path

from chromeball.estimators.instant.heads import SHIPPED_HEAD, backbone_for
from chromeball.estimators.painted.checkpoints import job_checkpoints
from chromeball.estimators.settings import Settings
from chromeball.files.hashes import weights_hash
from chromeball.models.fetch import spellings
from chromeball.models.surfaces import surface_checkpoints
from chromeball.models.table import Checkpoint


def own_file_hashes(settings: Settings) -> dict[str, str]:
    """Of all that the method reads besides the photo and the published weights, wherever it lies."""
    used = settings.used() | ({"head"} if settings.paints and settings.finish else set())
    files = {"head": SHIPPED_HEAD} | settings.own_files()
    hashes = {name: weights_hash(path) for name, path in files.items() if name in used}
    for name in ("normals", "albedo"):
        if getattr(settings, name) is not None and name not in files:
            hashes[name] = secrets.token_hex(16)  # it is in memory, and is never taken for an earlier one
    if settings.models:
        for checkpoint in method_checkpoints(settings):
            hashes |= _replaced_files(checkpoint, settings.models / checkpoint.repo)
    return hashes


def method_checkpoints(settings: Settings) -> list[Checkpoint]:
    """Every published model that an estimate with these settings loads, the finish step's included."""
    if settings.method == "shading":
        return surface_checkpoints(has_normals=settings.normals is not None, has_albedo=settings.albedo is not None)
    return job_checkpoints(settings) if settings.paints else [backbone_for(settings.head)]


def _replaced_files(checkpoint: Checkpoint, folder: Path) -> dict[str, str]:
    """The weights under `--models` that are not the published ones. A true copy of those counts as the hub's."""
    hashes = {}
    for name, published in checkpoint.files.items():
        if name.endswith((".json", ".txt")):
            continue
        found = next(filter(None, (weights_hash(folder / spelling) for spelling in spellings(name))), None)
        if found and found != published:
            hashes[f"{checkpoint.repo}/{name}"] = found
    return hashes
