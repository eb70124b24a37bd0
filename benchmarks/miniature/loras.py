"""Both LoRAs, and the painting that tests them, through the real commands."""

import csv
from collections.abc import Callable
from pathlib import Path

from benchmarks.miniature.pictures import PLACE
from benchmarks.miniature.stages import chromeball
from chromeball.evaluation.protocols import PROTOCOLS, take_photo
from chromeball.files.panoramas import list_panoramas
from chromeball.probe.probe import Probe

_SIZES = ("--canvas", PLACE.canvas, "--ball-size", PLACE.size)
ITERATIONS = ("--rounds", 2, "--balls-per-round", 5)


def painting(work: Path, steps: int = 10) -> tuple[object, ...]:
    """The options of every command that paints."""
    models = ("--models", work / "models", "--exposure-lora", work / "exposure")
    return (*models, *_SIZES, "--steps", steps)


def train_exposure(work: Path, panoramas: Path, steps: int) -> None:
    chromeball("dataset", "exposure", panoramas / "train", "-o", work / "exposure-data", *_SIZES, "--crops", 32)
    _train(work, "exposure", steps)


def make_turbo_data(work: Path, panoramas: Path, photos: int) -> None:
    with (panoramas / "manifest.csv").open() as file:
        settings = {row["name"]: row["setting"] for row in csv.DictReader(file)}
    folders = take_photos(panoramas / "train", work / "train-photos", 4, lambda index, name, yaw: settings[name])
    options = (*painting(work), *ITERATIONS, "--photos", photos)
    chromeball("dataset", "turbo", *folders, "-o", work / "turbo-data", *options)


def train_turbo(work: Path, steps: int) -> None:
    _train(work, "turbo", steps)


def take_photos(panoramas: Path, output: Path, views: int, folder: Callable[[int, str, int], str]) -> list[Path]:
    """The three-sphere protocol's, sorted into folders by their scene's number and name and their yaw."""
    rules = PROTOCOLS["three-spheres"]
    for index, (name, path) in enumerate(list_panoramas(panoramas).items()):
        panorama = Probe.load(path).tensor
        for yaw in rules.yaws(name, views):
            photo = output / folder(index, name, yaw) / f"{name}__yaw{yaw:03}.png"
            photo.parent.mkdir(parents=True, exist_ok=True)
            take_photo(panorama, yaw, rules.camera(name, yaw)).save(photo)
    return sorted(output.iterdir())


def _train(work: Path, kind: str, steps: int) -> None:
    options = ("--steps", steps, "--learning-rate", 2e-3, "--batch-size", 16, "--accumulation", 1)
    models = ("--models", work / "models", "--no-gradient-checkpointing")
    chromeball("train", kind, work / f"{kind}-data", "-o", work / kind, *models, *options)
