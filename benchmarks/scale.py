"""Datasets, training and `evaluate` at one size and at ten times that, as a Markdown table.

python -m benchmarks.scale [WORDS...] [--times 1]

Samples and models are tiny, so that only the counts grow. Each job has a process of its own, in which a small run
first pays for the imports. Time is CPU time, and memory is the process's peak. `--times` multiplies both counts.
"""

import argparse
import logging
import math
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import chromeball
from chromeball.files.hdr import write_hdr

TIMEOUT_SECONDS = 3600
"""For one job, at `--times 1`."""
_GROWTH = 10
_WARMING_COUNT = 4
_PAINTING = {"device": "cpu", "canvas": 64, "steps": 2, "balls_per_round": 2, "rounds": 1, "strength": 0.5}
_TRAINING = {"device": "cpu", "batch_size": 1, "accumulation": 1, "sample_every": 0, "gradient_checkpointing": False}

Work = Callable[[], object]


def exposure_dataset(folder: Path, count: int) -> Work:
    for number in range(count):
        _write_panorama(folder / f"in/{number}.exr", number)
    return partial(chromeball.exposure_dataset, folder / "in", folder / "out", canvas=64, ball_size=16, crops=1)


def turbo_dataset(folder: Path, count: int) -> Work:
    for number in range(count):
        _write_picture(folder / f"in/{number}.png", number)
    return partial(chromeball.turbo_dataset, folder / "in", folder / "out", models=_sdxl(folder), **_PAINTING)


def relight_pairs(folder: Path, count: int) -> Work:
    """Four lightings of each subject."""
    for number in range(count):
        _write_picture(folder / f"in/{number // 4}/{number}.png", number)
        _write_panorama(folder / f"in/{number // 4}/{number}.light.exr", number)
    return partial(chromeball.relight_dataset, folder / "in", folder / "out", size=32)


def relight_photos(folder: Path, count: int) -> Work:
    """Each has its own normals and albedo, so no model runs."""
    from tests.relighting.standins import sphere

    for number in range(count):
        _write_picture(folder / f"in/{number}.png", number)
        write_hdr(folder / f"in/{number}.normals.exr", sphere(32), ".exr")
        write_hdr(folder / f"in/{number}.albedo.exr", np.full((32, 32, 3), 0.5), ".exr")
    return partial(chromeball.relight_dataset, folder / "in", folder / "out", size=32)


def trainer(folder: Path, count: int) -> Work:
    """The loop that every recipe shares, with a model of 81 weights. The dataset grows with the steps."""
    from tests.training import toys

    sources = toys.write_sources(folder / "in", [0] * max(count // 10, 1))
    data = toys.build(folder / "data", sources)
    return partial(toys.fit, data, folder / "out", steps=count, checkpoint_every=500, **_TRAINING)


def train_exposure(folder: Path, count: int) -> Work:
    data = exposure_dataset(folder, count)()
    return partial(chromeball.train_exposure, data, folder / "run", steps=count, models=_sdxl(folder), **_TRAINING)


def train_relight(folder: Path, count: int) -> Work:
    from tests.relighting.standins import write_hub

    data, models = relight_pairs(folder, count)(), _kept(folder.with_name("relighters"), write_hub)
    options = {"steps": count, "models": models, "encoder_width": 8, **_TRAINING}
    return partial(chromeball.train_relight, data, folder / "run", **options)


def evaluate(folder: Path, count: int) -> Work:
    """Another tool's maps, so that no estimator runs."""
    for number in range(count):
        _write_panorama(folder / f"in/{number}.exr", number)
        _write_panorama(folder / f"maps/{number}__yaw000.exr", count + number)
    return partial(chromeball.evaluate, folder / "in", predictions=folder / "maps", output=folder / "out")


class Job(NamedTuple):
    prepare: Callable[[Path, int], Work]
    """Writes the inputs for a count into an empty folder, and gives the work that is timed."""
    count: int
    unit: str


JOBS = {
    "`dataset exposure`": Job(exposure_dataset, 300, "panoramas"),
    "`dataset turbo`": Job(turbo_dataset, 10, "photos"),
    "`dataset relight`, known lights": Job(relight_pairs, 300, "pictures"),
    "`dataset relight`, photos": Job(relight_photos, 20, "photos"),
    "The trainer alone": Job(trainer, 2500, "steps"),
    "`train exposure`": Job(train_exposure, 20, "steps"),
    "`train relight`": Job(train_relight, 20, "steps"),
    "`evaluate`": Job(evaluate, 100, "scenes"),
}


def measure(job: Job, counts: list[int]) -> list[tuple[float, float]]:
    """For each count, the CPU seconds of the work and the peak megabytes so far."""
    logging.getLogger("chromeball").setLevel(logging.ERROR)
    results = []
    with tempfile.TemporaryDirectory() as temporary:
        for count in counts:
            work = job.prepare(Path(tempfile.mkdtemp(dir=temporary)), count)
            start = time.process_time()
            work()
            results.append((time.process_time() - start, _peak_megabytes()))
    return results


def _peak_megabytes() -> float:
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_a_unit / 1e6


def _write_panorama(path: Path, seed: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_hdr(path, np.random.default_rng(seed).lognormal(-1, 1, (16, 32, 3)), ".exr")


def _write_picture(path: Path, seed: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    colours = np.random.default_rng(seed).integers(30, 226, (4, 4, 3), np.uint8)
    Image.fromarray(colours).resize((32, 32), Image.Resampling.BICUBIC).save(path)


def _sdxl(folder: Path) -> Path:
    from benchmarks.checkpoints import TINY, write_checkpoints

    return _kept(folder.with_name("sdxl"), lambda path: write_checkpoints(path, TINY))


def _kept(folder: Path, write: Callable[[Path], Any]) -> Path:
    if not folder.exists():
        write(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="they choose rows, as in `dataset relight`")
    parser.add_argument("--times", type=float, default=1, help="a factor on every count")
    given = parser.parse_args()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    print("| Job | Counts | Seconds | Times as long | Peak MB |\n|---|---|---|---|---|")
    for name, job in JOBS.items():
        if not all(word in name for word in given.words):
            continue
        few = math.ceil(job.count * given.times)
        many = _GROWTH * few
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            running = pool.apply_async(measure, (job, [_WARMING_COUNT, few, many]))
            _, (short, low), (long, high) = running.get(TIMEOUT_SECONDS * given.times)
            pool.close()
            pool.join()  # a worker that is killed instead leaves its locks behind
        counts, seconds = f"{few:,} and {many:,} {job.unit}", f"{short:.1f} and {long:.1f}"
        print(f"| {name} | {counts} | {seconds} | {long / short:.1f} | {low:,.0f} and {high:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
