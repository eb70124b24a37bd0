"""Panoramas for cross-validation: a folder with `train/`, `test/` and a `manifest.csv` of names and groups."""

import csv
import logging
import random
from pathlib import Path

import torch

from chromeball import Probe
from chromeball.files.panoramas import list_panoramas
from chromeball.light.frame import resize
from chromeball.progress import log

FOLDS = 4


class Scenes:
    def __init__(self, folder: Path) -> None:
        self.paths = list(list_panoramas(folder).values())

    def load(self, index: int) -> torch.Tensor:
        radiance = Probe.load(self.paths[index]).tensor
        return resize(radiance, min(len(radiance), 512))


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
