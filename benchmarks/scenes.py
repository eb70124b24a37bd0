"""Panoramas for cross-validation: a folder with `train/`, `test/` and a `manifest.csv` of names and groups."""

import csv
import logging
import random
from pathlib import Path

import torch

from chromeball.progress import log
from chromeball.training.instant.recipe import Scenes

FOLDS = 4


def split(folder: Path, name: str) -> tuple[Scenes, list[dict[str, str]], torch.Tensor]:
    """The scenes, their rows of the manifest, and the fold of each. Scenes from one location share a fold."""
    log.setLevel(logging.ERROR)
    scenes = Scenes(folder / name)
    with (folder / "manifest.csv").open() as file:
        manifest = {row["name"]: row for row in csv.DictReader(file)}
    rows = [manifest[path.stem] for path in scenes.paths]
    groups = sorted({row["group"] for row in rows})
    random.Random(0).shuffle(groups)
    return scenes, rows, torch.tensor([groups.index(row["group"]) % FOLDS for row in rows])
