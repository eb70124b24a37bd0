"""Times `instant` on folders of 640x480 JPEGs, and prints JSON.

    python -m benchmarks.batch rate PANORAMAS [--photos 256] [--rounds 3] [--maps] [--cpu-time]
    python -m benchmarks.batch flat PANORAMAS [--counts 500 5000] [--stand-in] [--cpu-time]
    python -m benchmarks.batch rerun PANORAMAS [--photos 100000] [--cpu-time]

The photos are crops of the panoramas. `rate` alternates whole `--table-only` jobs, loading included, with the bare
backbone on batches that are ready on the device. `flat` runs each count in a process of its own; `--stand-in` keeps
only the backbone's patch embedding, to save time. `rerun` times a finished job, whose rows are copies of one.
"""

import argparse
import json
import logging
import multiprocessing
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from chromeball import estimate_folder
from chromeball.batch.jobs import Place
from chromeball.batch.table import Table
from chromeball.estimators.instant.inputs import input_size
from chromeball.files.hashes import stat_hash
from chromeball.files.hdr import read_hdr
from chromeball.files.pictures import to_image
from chromeball.light.camera import Camera
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import turn
from chromeball.models.devices import choose_device, describe
from chromeball.models.dinov2 import Dinov2
from chromeball.models.fetch import fetch
from chromeball.models.table import DINOV2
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


def seconds(work: Callable[[], object], arguments: argparse.Namespace) -> float:
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    start = clock()
    work()
    return clock() - start


def job(photos: Path, output: Path, expected: int, table_only: bool = True) -> None:
    tally = estimate_folder(photos, output, "instant", table_only=table_only)
    assert (tally.estimated, tally.failed) == (expected, 0), tally


def bare_backbone() -> torch.nn.Module:
    """The peer: transformers' own."""
    from transformers import Dinov2Model

    return Dinov2Model.from_pretrained(fetch([DINOV2], None)[0])


@torch.no_grad()
def rate(arguments: argparse.Namespace, work: Path) -> dict:
    count, device = arguments.photos or 256, choose_device(None)
    photos, model = write_photos(arguments.panoramas, work / "photos", count), bare_backbone().to(device)
    job(photos / "0/0.jpg", work / "warm", 1)

    def bare(size: int) -> float:
        pixels, passes = torch.randn(size, 3, *input_size(4 / 3)[::-1], device=device), max(1, count // 4 // size)
        model(pixels[:1]).last_hidden_state.sum().item()
        spent = seconds(lambda: sum(model(pixels).pooler_output.sum() for _ in range(passes)).item(), arguments)
        return passes * size / spent

    def ours(table_only: bool) -> float:
        shutil.rmtree(work / "out", ignore_errors=True)
        return count / seconds(lambda: job(photos, work / "out", count, table_only), arguments)

    rounds = [{"bare_8": bare(8), "table_only": ours(True), "bare_32": bare(32)} for _ in range(arguments.rounds)]
    rates = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    result = {"photos_a_second": rates, "share_of_bare": rates["table_only"] / max(rates["bare_8"], rates["bare_32"])}
    if arguments.maps:
        rates["with_maps"] = ours(False)
        result["map_bytes"] = sum(path.stat().st_size for path in (work / "out").rglob("*.exr")) / count
    return result | {"row_bytes": Table(work / "out").path.stat().st_size / count}


def peak_mb() -> float:
    """On Linux. `getrusage` would count the parent's peak too."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(arguments: argparse.Namespace, photos: Path, count: int, expected: int) -> dict:
    if arguments.stand_in:
        Dinov2._block = lambda self, tokens, layer: tokens
    if expected:  # a finished job loads no model
        job(photos / "0/0.jpg", photos.with_name(f"warm{count}"), 1)
    before = peak_mb()
    spent = seconds(lambda: job(photos, photos.with_suffix(".out"), expected), arguments)
    return {"ms_a_photo": 1e3 * spent / count, "peak_mb": peak_mb(), "peak_mb_before": before}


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
    parser.add_argument("what", choices=["rate", "flat", "rerun"])
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--photos", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--counts", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--maps", action="store_true", help="also time one job that writes its maps")
    parser.add_argument("--stand-in", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    arguments = parser.parse_args()
    log.setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as work:
        result = {"rate": rate, "flat": flat, "rerun": rerun}[arguments.what](arguments, Path(work))
    text = json.dumps({"device": describe(choose_device(None)), "threads": torch.get_num_threads(), **result})
    print(json.dumps(json.loads(text, parse_float=lambda number: round(float(number), 3)), indent=2))


if __name__ == "__main__":
    main()
