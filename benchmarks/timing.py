"""Every command that needs no GPU, through the command line, the API and the studio, as a Markdown table.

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
            "insert", both, [photo, "--probe", probe, "-o", "."], lambda: chromeball.insert(photo, "balls", probe, ".")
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


def time_studio(folder: Path, size: str, names: list[str], clock: Clock) -> dict[str, list[float]]:
    """In Chromium, from the action to its result on the page. Insert and export use the photo's own probe."""
    from benchmarks.studio import open_page

    times = {}
    with open_page(device="cpu", models=folder / "models") as page:

        def drop(slot: str, path: Path) -> None:
            page.locator(f"#{slot} input").set_input_files(path)
            page.locator(f"#{slot}.filled").wait_for()

        def press(button: str, row: str) -> Callable[[], None]:
            def until_offered() -> None:
                page.locator(button).click()
                page.locator(f"#start:visible, #{row} a[href]").wait_for()
                if page.locator("#start").is_visible():
                    page.locator("#start").click()
                page.locator(f"#{row} a[href]").wait_for()

            return until_offered

        def estimate() -> None:
            drop("photo", folder / f"{size}.jpg")
            page.locator("#summary:not(:empty)").wait_for()

        if {"estimate", "export --to blender", "insert"} & {*names}:
            for _ in range(2):
                page.reload()
                times.setdefault("estimate", []).append(clock(estimate))
                page.locator("#picture[data-shows=draft]").wait_for()
        for name, row in {"export --to blender": "get-export", "insert": "get-picture"}.items():
            if name in names:
                times[name] = clock.twice(press(f"#{row} > button", row))
        if any(name.startswith("relight") for name in names):
            page.get_by_role("tab", name="Relight").click()
            drop("subject", folder / f"{size}.jpg")
        if (name := "relight --light left") in names:
            page.select_option("[name=method]", "ic-light")
            page.select_option("[name=source]", "left")
            for field, value in QUICK.items():
                page.fill(f"[name={field}]", str(value))
            times[name] = clock.twice(press("#relight", "get-relit"))
        if (name := "relight --method physical") in names:
            page.select_option("[name=method]", "physical")
            page.select_option("[name=source]", "panorama")
            drop("panorama", folder / size / "map.exr")
            times[name] = clock.twice(press("#relight", "get-relit"))
    return times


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
    print("| Command | Input | Command line | API, cold | API, warm | Studio, cold | Studio, warm |")
    print("|---" * 7 + "|")
    for size, names in chosen.items():
        in_studio = [name for name in names if name.startswith(("estimate", "export", "insert", "relight"))]
        studio = time_studio(folder, size, in_studio, clock) if in_studio else {}
        for name in names:
            row = next(row for row in rows(folder, size) if row.name == name)  # with no model loaded
            with tempfile.TemporaryDirectory() as empty, chdir(empty):
                cells = [f"{time_command(row, clock):.1f}"]
            with tempfile.TemporaryDirectory() as empty, chdir(empty):
                api = clock.twice(row.call)
            for times in (api, studio.get(name, [])):
                cells += [*(f"{seconds:.{1 + (seconds < 1)}f}" for seconds in times), "", ""][:2]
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
