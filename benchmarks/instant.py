"""Measures `instant`: its speed, its camera and its confidence, or its scores under cross-validation.

python -m benchmarks.instant PANORAMAS                     the shipped head, on test/
python -m benchmarks.instant PANORAMAS --cross-validate    new heads, each scored on a fold of train/ that it never saw
"""

import argparse
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from chromeball.estimators.instant.backbone import Backbone, input_size
from chromeball.estimators.instant.head import Head
from chromeball.training.instant.examples import collect
from chromeball.training.instant.targets import Targets
from PIL import Image

import chromeball
from benchmarks.batch import bare_backbone
from benchmarks.scenes import FOLDS, split
from chromeball.estimators.instant.engine import save_head
from chromeball.evaluation.evaluate import score
from chromeball.evaluation.protocols import PROTOCOLS, take_photo
from chromeball.light.frame import angle_between, turn
from chromeball.light.measures import key_direction
from chromeball.synthetic.example import example_photo
from chromeball.training.instant.recipe import fit

CPU = torch.device("cpu")


def speed(folder: Path) -> None:
    estimator, example = chromeball.Estimator("instant", device="cpu"), example_photo()
    model, pixels = bare_backbone(), torch.randn(1, 3, *input_size(4 / 3)[::-1])
    for size in ((640, 480), (4000, 3000), (8000, 6000)):
        example.resize(size).save(path := folder / "photo.jpg", quality=90)
        works: dict[str, Callable[[], object]] = {
            "decode": lambda path=path: Image.open(io.BytesIO(path.read_bytes())).load(),
            "backbone": torch.no_grad()(lambda: model(pixels)),
            "estimate": lambda path=path: estimator(path),
            "and save": lambda path=path: estimator(path).save(folder / "photo.exr"),
        }
        seconds = {name: [] for name in works}
        for name, work in list(works.items()) * 9:
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
        medians = {name: statistics.median(each) for name, each in seconds.items()}
        floor = medians["decode"] + medians["backbone"]
        print(
            size,
            ", ".join(f"{name} {1000 * median:.0f} ms ({median / floor:.2f}x)" for name, median in medians.items()),
        )


def camera_and_confidence(panoramas: Path) -> None:
    (scenes, _, _), estimator = split(panoramas, "test"), chromeball.Estimator("instant")
    lenses, keys = [], []
    for index, path in enumerate(scenes.paths):
        for yaw in range(0, 360, 90):
            true = PROTOCOLS["random-camera"].camera(path.stem, yaw)
            found = estimator(take_photo(scenes.load(index), yaw, true)).camera
            lenses.append([[camera.fov_degrees, camera.pitch_degrees] for camera in (true, found)])
            probe = estimator(take_photo(scenes.load(index), yaw, PROTOCOLS["three-spheres"].camera(path.stem, yaw)))
            error = angle_between(key_direction(probe.tensor), key_direction(turn(scenes.load(index), yaw))).rad2deg()
            keys.append([probe.record.confidence, float(error)])
    true, found = torch.tensor(lenses).unbind(1)
    print("field of view and pitch: mean error", (found - true).abs().mean(0).tolist())
    print("  of the best constant", (true.median(0).values - true).abs().mean(0).tolist())
    for third in torch.tensor(sorted(keys)).tensor_split(3):
        confidence, error = third.mean(0)
        print(
            f"confidence {confidence:.2f}: {(third[:, 1] < 30).float().mean():.2f} within 30 degrees, mean {error:.1f}"
        )


def cross_validate(panoramas: Path, folder: Path, members: int) -> None:
    """Studios and bare skies are trained on, but not scored: real photos are seldom of those."""
    (scenes, rows, folds), rules = split(panoramas, "train"), PROTOCOLS["three-spheres"]
    examples, spread = collect(scenes.load, len(folds), 12_288, Backbone(None, CPU), 0)
    targets, estimators = Targets(examples, scenes.load, CPU), []
    for fold in range(FOLDS):
        others = (folds[examples.scene] != fold).nonzero()[:, 0]
        save_head(
            Head([fit(examples, targets, others, 1000, seed) for seed in range(members)], spread), folder / str(fold)
        )
        estimators.append(chromeball.Estimator("instant", head=folder / str(fold)))
    held_out = {row["name"]: estimators[fold] for row, fold in zip(rows, folds, strict=True) if row["kind"] == "scene"}

    def guess(name: str, yaw: int, panorama: torch.Tensor) -> torch.Tensor:
        return held_out[name](take_photo(panorama, yaw, rules.camera(name, yaw))).tensor

    paths, yaws = {path.stem: path for path in scenes.paths}, {name: rules.yaws(name, 4) for name in held_out}
    print(score("cross-validation", paths, yaws, rules, guess, sheet=False).table())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--cross-validate", action="store_true")
    parser.add_argument("--members", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.cross_validate:
            cross_validate(arguments.panoramas, Path(scratch), arguments.members)
        else:
            speed(Path(scratch))
            camera_and_confidence(arguments.panoramas)
