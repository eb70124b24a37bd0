"""Rendered photos for benchmarks, made of folders of meshes, textures and panoramas that training never saw."""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.synthetic.assets import MESH_SUFFIXES, TEXTURE_SUFFIXES, Assets
from chromeball.synthetic.photos import random_scene
from chromeball.synthetic.scene import Scene
from chromeball.training.instant.panoramas import Panoramas

KINDS = ("day", "room", "day", "room", "day", "tabletop")
"""Scenes take these kinds in turn."""


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("assets", type=Path, help="a folder of meshes and textures")
    parser.add_argument("panoramas", type=Path, help="a folder of panoramas")
    parser.add_argument("--seed", type=int, default=0)


def read_assets(folder: Path) -> Assets:
    files = [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in MESH_SUFFIXES + TEXTURE_SUFFIXES]
    return Assets(files, seed=1)  # training's own shapes and textures have the seed 0


def scenes(assets: Assets, panoramas: Path, rng: random.Random) -> Iterator[tuple[str, Scene]]:
    """Without end, each with its kind."""
    skies = Panoramas(sorted(path for path in panoramas.iterdir() if path.suffix in (".exr", ".hdr")))
    while True:
        for kind in KINDS:
            yield kind, random_scene(skies.pick, assets, rng, kind)


def as_levels(radiance: Tensor) -> np.ndarray:
    return to_bytes(linear_to_srgb(radiance.clamp(0, 1))).numpy()
