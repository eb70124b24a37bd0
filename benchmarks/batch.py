"""Times `instant` on folders of 640x480 JPEGs, which are crops of the panoramas.

    python -m benchmarks.batch against PANORAMAS --checkout FOLDER [--photos 200] [--rounds 2] [--cpu-time]
    python -m benchmarks.batch flat PANORAMAS [--counts 500 5000] [--cpu-time]
    python -m benchmarks.batch rerun PANORAMAS [--photos 100000] [--cpu-time]

`against` alternates the `estimate` command of this checkout with that of another, with default settings, and prints
a table of each one's best round. `flat` runs each count in a process of its own, with `--table-only`. `rerun` times
a finished job, whose rows are copies of one. Both print JSON.
"""

import argparse
import json
import logging
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from chromeball import estimate_folder
from chromeball.batch.jobs import Place
from chromeball.batch.table import Table
from chromeball.files.hashes import stat_hash
from chromeball.files.hdr import read_hdr
from chromeball.files.pictures import to_image
from chromeball.light.camera import Camera
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import turn
from chromeball.models.devices import choose_device, describe
from chromeball.parallel.executor import batched
from chromeball.progress import log

SCENES = 32


def write_photos(panoramas: Path, folder: Path, count: int) -> Path:
    """A thousand to a subfolder. Past the first few, they are hard links."""
    scenes = sorted(panoramas.glob("*.exr"))
    scenes = scenes[:: max(1, len(scenes) // SCENES)][:SCENES]
    for index in range(count):
        path = folder / f"{index // 1000}/{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if index < len(scenes):
            linear = Camera().photograph(turn(read_hdr(scenes[index]), 50 * index), 480, 640)
            to_image(to_bytes(linear_to_srgb(linear * gain_to(linear, 50, 0.18)))).save(path, quality=90)
        else:
            path.hardlink_to(folder / f"0/{index % len(scenes)}.jpg")
    return folder


def cpu_seconds() -> float:
    """Of this process and the commands that it has run."""
    return sum(os.times()[:4])


def seconds(work: Callable[[], object], arguments: argparse.Namespace) -> float:
    clock = cpu_seconds if arguments.cpu_time else time.perf_counter
    start = clock()
    work()
    return clock() - start


def job(photos: Path, output: Path, expected: int) -> None:
    tally = estimate_folder(photos, output, "instant", table_only=True)
    assert (tally.estimated, tally.failed) == (expected, 0), tally


def command(checkout: Path, photos: Path, output: Path, expected: int) -> None:
    words = [sys.executable, "-m", "chromeball", "estimate", photos, "-o", output, "--method", "instant"]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve() / "src")}
    subprocess.run(words, env=environment, check=True, capture_output=True, timeout=1800)
    assert len(list(output.rglob("*.exr"))) == expected


def against(arguments: argparse.Namespace, work: Path) -> str:
    count = arguments.photos or 200
    folders = {size: write_photos(arguments.panoramas, work / str(size), size) for size in (1, count)}
    checkouts = [arguments.checkout, Path(__file__).parents[1]]

    def run(checkout: Path, size: int) -> float:
        shutil.rmtree(work / "out", ignore_errors=True)
        return seconds(lambda: command(checkout, folders[size], work / "out", size), arguments)

    for checkout in checkouts:
        run(checkout, 1)  # fills the caches of the disk, of Python and of the models
    rounds = [[[run(each, size) for each in checkouts] for size in folders] for _ in range(arguments.rounds)]
    one, folder = torch.tensor(rounds).amin(0)
    rows = {
        "A command for one photo, seconds": (one, one[0] / one[1]),
        f"A command for {count} photos, photos a second": (count / folder, folder[0] / folder[1]),
    }
    further = (count - 1) / (folder - one)
    rows["Each further photo, photos a second"] = further, further[1] / further[0]
    lines = [f"| {name} | {old:.1f} | {new:.1f} | {ratio:.2f}x |" for name, ((old, new), ratio) in rows.items()]
    return "\n".join(["| | The other checkout | This one | Speed |", "|---|---|---|---|", *lines])


def peak_mb() -> float:
    """On Linux. `getrusage` would count the parent's peak too."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(arguments: argparse.Namespace, photos: Path, count: int, expected: int) -> dict:
    if expected:  # a finished job loads no model
        job(photos / "0/0.jpg", photos.with_name(f"warm{count}"), 1)
    before = peak_mb()
    spent = seconds(lambda: job(photos, photos.with_suffix(".out"), expected), arguments)
    return {"ms_a_photo": round(1e3 * spent / count, 3), "peak_mb": round(peak_mb()), "peak_mb_before": round(before)}


def apart(*arguments: object) -> dict:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def flat(arguments: argparse.Namespace, work: Path) -> dict:
    folders = {count: write_photos(arguments.panoramas, work / str(count), count) for count in arguments.counts}
    return {count: apart(arguments, photos, count, count) for count, photos in folders.items()}


def rerun(arguments: argparse.Namespace, work: Path) -> dict:
    count = arguments.photos or 100_000
    photos = write_photos(arguments.panoramas, work / "photos", count)
    job(photos / "0/0.jpg", work / "one", 1)
    (row,) = Table(work / "one")
    for paths in batched(photos.rglob("*.jpg"), 1000):
        own = [
            {
                "path": path.relative_to(photos).as_posix(),
                "folder_stamp": Place(path.parent, path.parent).folder_hash,
                "photo_stamp": stat_hash([path]),
            }
            for path in paths
        ]
        Table(photos.with_suffix(".out")).add([row | each for each in own])
    return apart(arguments, photos, count, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["against", "flat", "rerun"])
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--photos", type=int)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--counts", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--checkout", type=Path, help="of the code to compare with")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    arguments = parser.parse_args()
    if arguments.what == "against" and not arguments.checkout:
        parser.error("against needs --checkout")
    log.setLevel(logging.ERROR)
    print(f"{describe(choose_device(None))}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as work:
        result = {"against": against, "flat": flat, "rerun": rerun}[arguments.what](arguments, Path(work))
    print(result if isinstance(result, str) else json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
