"""A subject's normals and albedo: from the user's passes where there are any, and else from Marigold."""

import threading
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import require
from chromeball.files.inputs import PhotoSource, label
from chromeball.files.passes import read_albedo, read_normals
from chromeball.files.subjects import Subject
from chromeball.models.marigold import Marigold
from chromeball.models.table import MARIGOLD_ALBEDO, MARIGOLD_NORMALS, Checkpoint


class Passes(NamedTuple):
    """At the subject's size, or None where the user gave none."""

    subject: Subject
    """Its matte leaves out whatever has no normal."""
    normals: Tensor | None
    albedo: Tensor | None


def read_passes(subject: Subject, normals: PhotoSource | None, albedo: PhotoSource | None) -> Passes:
    """Checks them against the subject and each other. It loads no model."""
    vectors = colours = length = None
    if normals is not None:
        vectors = _on_subject(read_normals(normals), subject, name := label(normals, "the normals"))
        length = vectors.norm(dim=-1)
        require(0.9 < length[length > 0].median() < 1.1, f"{name}: holds no normals of length 1 where the subject is")
        require(
            (vectors[..., 2] < -0.5).sum() <= 0.1 * length.count_nonzero(),
            f"{name}: many normals face away; they must be in the camera's space, with +Z towards the viewer",
        )
        subject = replace(subject, found=subject.matte * (length > 0))
    if albedo is not None:
        colours = _on_subject(read_albedo(albedo), subject, label(albedo, "the albedo")).clamp_(min=0)
        if length is not None:  # at a render's edges, every pass is multiplied by the pixel's coverage
            colours /= length.maximum(subject.matte).clamp(1e-3, 1)[..., None]
    return Passes(subject, vectors, colours)


def surface_checkpoints(has_normals: bool, has_albedo: bool) -> list[Checkpoint]:
    """What `Surfaces` loads for a subject that has these passes of its own."""
    return ([] if has_normals else [MARIGOLD_NORMALS]) + ([] if has_albedo else [MARIGOLD_ALBEDO])


class Surfaces:
    """Loads each model at its first use. Threads take turns, since a pipeline keeps its solver's state."""

    def __init__(self, device: torch.device, models: Path | None) -> None:
        self.marigold = cache(partial(Marigold, device=device, models=models))
        self._lock = threading.Lock()

    def __call__(self, passes: Passes, seed: int) -> tuple[Tensor, Tensor]:
        """Unit normals and linear albedo, each `(rows, columns, 3)`. An estimate has its model's size."""
        subject, normals, albedo = passes
        with self._lock:
            if normals is None:
                normals = self.marigold("normals")(subject.image, seed)
            if albedo is None:
                albedo = self.marigold("albedo")(subject.image, seed)
        return F.normalize(normals, dim=-1), albedo


def _on_subject(values: Tensor, subject: Subject, name: str) -> Tensor:
    subject.check_fits(values, name)
    values = values.masked_fill(subject.matte[..., None] == 0, 0)
    faults = int((~values.isfinite()).any(-1).sum())
    require(not faults, f"{name}: {faults} of the subject's pixels are NaN or infinite; render the pass again")
    return values
