"""Every command that needs no GPU, through the command line and the API, as a Markdown table.

    python -m benchmarks.timing [WORDS...] [--cpu] [--inputs DIR]

Words choose rows, as in `insert large` or `physical`. The inputs are drawn afresh, unless `--inputs` keeps them.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import chromeball
from chromeball.estimators.instant import engine

SIZES = {"small": ((640, 480), 256), "large": ((8000, 6000), 8192)}
"""A photo's size, and a map's width."""
QUICK = {"size": "64x64", "steps": 2}
"""IC-Light's stand-in is tiny, so its rows show the work around the model."""
MODULES = (
    *("estimators.estimator", "estimators.unwrap", "exports.export", "insertion.insert", "insertion.rendering"),
    *("relighting.relighter", "relighting.iclight", "models.marigold", "evaluation.evaluate", "synthetic.example"),
)


class Row(NamedTuple):
    name: str
    inputs: str
    arguments: list[Any]
    call: Callable[[], Any]


def rows(folder: Path, size: str) -> list[Row]:
    """They write into the current folder."""
    (width, height), texels = SIZES[size]
    photo, probe, models = folder / f"{size}.jpg", folder / size / "map.exr", folder / "models"
    balls = sorted(folder.glob(f"{size}_ev*.jpg"))
    pictured, mapped = f"{width * height / 1e6:.2g} MP", f"{texels} map"
    both = f"{pictured}, {mapped}"
    estimator = cache(lambda: chromeball.Estimator("instant", device="cpu"))
    relighter = cache(lambda: chromeball.Relighter("cpu", models))
    quick = [f"--{name}={value}" for name, value in {"models": models, "device": "cpu", **QUICK}.items()]
    spot = (width // 2, height * 4 // 5)
    instant = ["--method=instant", "--device=cpu"]

    def example() -> None:
        from chromeball.synthetic.example import save_example

        save_example(Path("example.png"), False)

    table = [
        Row("estimate", pictured, [photo, *instant, "-o", "a.exr"], lambda: estimator()(photo).save("a.exr")),
        Row(
            "unwrap",
            f"3 x {both}",
            [*balls, f"--width={texels}", "-o", "a.exr"],
            lambda: chromeball.unwrap(balls, width=texels).save("a.exr"),
        ),
        Row(
            "export --to blender",
            both,
            [probe, "--photo", photo, "-o", "."],
            lambda: chromeball.export(probe, "blender", ".", photo=photo),
        ),
        Row(
            "insert",
            both,
            [photo, "--probe", probe, "--at", *spot, "-o", "."],
            lambda: chromeball.insert(photo, "balls", probe, ".", at=spot),
        ),
        Row(
            "relight --method physical",
            both,
            [photo, "--probe", probe, *quick[:2], "-o", "."],
            lambda: relighter()(photo, method="physical", probe=probe, output="."),
        ),
        Row(
            "relight --light left",
            pictured,
            [photo, *quick, "-o", "."],
            lambda: relighter()(photo, light="left", output=".", **QUICK),
        ),
        Row("normals", pictured, [photo, *quick, "-o", "."], lambda: relighter().normals(photo, output=".", **QUICK)),
        Row(
            "evaluate --views 1",
            mapped,
            [probe.parent, *instant],
            lambda: chromeball.evaluate(probe.parent, views=1, method="instant", device="cpu", output="evaluation"),
        ),
    ]
    return table + [Row("example", "", [], example)] * (size == "small")


def make_inputs(folder: Path, sizes: list[str]) -> None:
    """A sunny square, turned and tinted at random, with grain so that nothing compresses better than a photo does."""
    import numpy as np
    import torch
    from PIL import Image, ImageDraw

    from chromeball.files.hdr import write_hdr
    from chromeball.files.pictures import to_image
    from chromeball.light.ball import BallView, render_ball
    from chromeball.light.colour import linear_to_srgb, to_bytes
    from chromeball.light.fields import enlarged
    from chromeball.light.frame import turn
    from chromeball.synthetic.example import CAMERA, example_panorama

    def save(picture: Image.Image, size: tuple[int, int], name: str) -> None:
        grain = np.random.default_rng().integers(0, 6, (*size[::-1], 1), np.uint8)
        pixels = np.asarray(picture.point(lambda level: level * 0.98).resize(size, Image.Resampling.BILINEAR))
        Image.fromarray(pixels + grain).save(folder / name, quality=92)

    scene = turn(example_panorama(128), random.uniform(0, 360)) * torch.tensor(
        [random.uniform(0.8, 1.2) for _ in "RGB"]
    )
    picture = to_image(to_bytes(linear_to_srgb(0.5 * CAMERA.photograph(scene, 480, 640))))
    ImageDraw.Draw(picture).ellipse((200, 60, 440, 330), (230, 140, 90))  # the subject, for the stand-in's matte
    ball = render_ball(scene, 512, BallView())

    def make(size: str) -> None:
        (width, height), texels = SIZES[size]
        save(picture, (width, height), f"{size}.jpg")
        for ev in (0.0, -2.5, -5.0):
            side = round((width * height) ** 0.5)
            save(to_image(to_bytes((ball * 2**ev) ** (1 / 2.4))), (side, side), f"{size}_ev{ev}.jpg")
        radiance = enlarged(scene, (texels, texels // 2), slice(None)) * (1 + 0.05 * torch.rand(texels // 2, texels, 1))
        (folder / size).mkdir(exist_ok=True)
        write_hdr(folder / size / "map.exr", radiance.numpy(), ".exr")

    with ThreadPoolExecutor() as pool:
        pictures = pool.map(make, sizes)
        from tests.relighting.standins import write_hub

        if not (folder / "models").exists():
            write_hub(folder / "models")
        list(pictures)


class Clock(NamedTuple):
    cpu: bool

    def now(self) -> float:
        """CPU time counts this process and those that it has waited for."""
        return sum(psutil.Process().cpu_times()[:4]) if self.cpu else time.perf_counter()

    def __call__(self, action: Callable[[], Any]) -> float:
        start = self.now()
        action()
        return self.now() - start

    def twice(self, action: Callable[[], Any]) -> list[float]:
        return [self(action), self(action)]


def time_command(row: Row, clock: Clock) -> float:
    command = [sys.executable, "-m", "chromeball", *row.name.split(), *map(str, row.arguments)]
    return clock(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True))


def print_table(folder: Path, words: list[str], clock: Clock) -> None:
    chosen = {
        size: [row.name for row in rows(folder, size) if all(word in f"{row.name} {size}" for word in words)]
        for size in SIZES
    }
    if missing := [size for size in SIZES if chosen[size] and not (folder / size / "map.exr").exists()]:
        make_inputs(folder, missing)
    for name in (
        *(f"chromeball.{name}" for name in MODULES),
        "diffusers",
    ):
        import_module(name)
    print("| Command | Input | Command line | API, cold | API, warm |")
    print("|---" * 5 + "|")
    for size, names in chosen.items():
        for name in names:
            engine._load_shipped.cache_clear()
            row = next(row for row in rows(folder, size) if row.name == name)  # with no model loaded
            with tempfile.TemporaryDirectory() as empty, chdir(empty):
                cells = [f"{time_command(row, clock):.1f}"]
            with tempfile.TemporaryDirectory() as empty, chdir(empty):
                cells += [f"{seconds:.{1 + (seconds < 1)}f}" for seconds in clock.twice(row.call)]
            print("|", " | ".join([f"`{name}`", row.inputs, *cells]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a busy machine")
    parser.add_argument("--inputs", type=Path, help="a folder to keep the inputs in, for another run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (inputs := (given.inputs or Path(temporary)).absolute()).mkdir(parents=True, exist_ok=True)
        print_table(inputs, given.words, Clock(given.cpu))
