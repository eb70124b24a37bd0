"""Measures what `evaluate` does not of `instant`: its speed, its camera, its confidence and its steadiness.

python -m benchmarks.instant speed
python -m benchmarks.instant scenes PANORAMAS    on a folder of panoramas that it has not seen
"""

import argparse
import io
import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image, ImageOps
from transformers import Dinov2Model

import chromeball
from benchmarks.scenes import Scenes
from chromeball.estimators.instant.inputs import input_size
from chromeball.evaluation.protocols import PROTOCOLS
from chromeball.light.frame import angle_between
from chromeball.light.measures import key_direction
from chromeball.models.fetch import fetch
from chromeball.models.table import DINOV2
from chromeball.progress import log
from chromeball.synthetic.example import example_photo


def speed(folder: Path) -> None:
    estimator, example = chromeball.Estimator("instant", device="cpu"), example_photo()
    model = Dinov2Model.from_pretrained(fetch([DINOV2], None)[0])
    pixels = torch.randn(1, 3, *input_size(4 / 3)[::-1])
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


def camera_errors(estimator: chromeball.Estimator, scenes: Scenes) -> None:
    rules, lenses = PROTOCOLS["random-camera"], []
    for index, path in enumerate(scenes.paths):
        panorama = scenes.load(index)
        for yaw in range(0, 360, 90):
            true = rules.camera(path.stem, yaw)
            found = estimator(rules.photo(panorama, yaw, true)).camera
            lenses.append([[camera.fov_degrees, camera.pitch_degrees] for camera in (true, found)])
    true, found = torch.tensor(lenses).unbind(1)
    print("field of view and pitch: mean error", (found - true).abs().mean(0).tolist())
    print("  of the best constant", (true.median(0).values - true).abs().mean(0).tolist())


def confidence_and_steadiness(estimator: chromeball.Estimator, scenes: Scenes) -> None:
    rules, keys, moves = PROTOCOLS["composite"], [], []
    for index, path in enumerate(scenes.paths):
        panorama = scenes.load(index)
        for yaw in rules.yaws(path.stem, rules.views):
            camera = rules.camera(path.stem, yaw)
            photo = rules.photo(panorama, yaw, camera)
            probe = estimator(photo)
            true = key_direction(rules.truth(panorama, yaw, camera))
            error = angle_between(key_direction(chromeball.level(probe).tensor), true).rad2deg()
            keys.append([probe.record.confidence, float(error)])
        photo.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        others = estimator([ImageOps.mirror(photo), jpeg.getvalue()])
        plain, mirrored, compressed = (torch.tensor(each.key.direction) for each in (probe, *others))
        moves.append(angle_between(plain, torch.stack([mirrored * torch.tensor([-1, 1, 1]), compressed])).rad2deg())
    for third in torch.tensor(sorted(keys)).tensor_split(3):
        confidence, error = third.mean(0)
        within = (third[:, 1] < 30).float().mean()
        print(f"confidence {confidence:.2f}: {within:.2f} within 30 degrees, mean {error:.1f}")
    print("mirrored and as JPEG, the key moves by a median of", torch.stack(moves).median(0).values.tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "scenes"])
    parser.add_argument("panoramas", type=Path, nargs="?")
    arguments = parser.parse_args()
    log.setLevel(logging.ERROR)
    if arguments.what == "speed":
        with tempfile.TemporaryDirectory() as scratch:
            speed(Path(scratch))
    else:
        for measure in (camera_errors, confidence_and_steadiness):
            measure(chromeball.Estimator("instant"), Scenes(arguments.panoramas))
