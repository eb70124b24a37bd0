"""Times `turbo` beside its peers in one run, and prints JSON.

    python -m benchmarks.speed MODELS [--only plain exact ...] [--steps 30] [--canvas 1024]

MODELS holds checkpoints in the published layout (see `checkpoints.py`). Each contender has a process of its own.
Those that compile do so side by side; each is then timed alone, on photos that it has not seen:
the median of seven for ours, and of three for the slower and steadier peers.
Our times include the finish step; the peers stop at their balls.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import chromeball
from benchmarks.plain import Compiled, Plain, synchronised
from chromeball.models.devices import GB, choose_device, describe

PEERS = {"plain": Plain, "compiled": Compiled}
OURS = {
    "exact": {"compile": True},
    "fast": {"compile": True, "fast": True},
    "exact-uncompiled": {"compile": False},
    "fast-uncompiled": {"compile": False, "fast": True},
}


def photo(seed: int) -> Image.Image:
    blobs = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(blobs).resize((1024, 768), Image.Resampling.BICUBIC)


def contender(name: str, arguments: argparse.Namespace, device: torch.device) -> Callable[[Image.Image], np.ndarray]:
    models, sizes = arguments.models, {"steps": arguments.steps, "canvas": arguments.canvas}
    if name in PEERS:
        return PEERS[name](models, chromeball.Settings(**sizes), device)
    estimator = chromeball.Estimator("turbo", models=models, **sizes, **OURS[name])
    estimator.engine.prepare(1)
    return lambda picture: np.stack(list(estimator(picture).balls.values()))


def measure(name: str, arguments: argparse.Namespace, ready: Any, turn: Any) -> tuple[dict[str, float], np.ndarray]:
    device = choose_device(None)
    try:
        start = synchronised(device)
        paint = contender(name, arguments, device)
        loaded = synchronised(device)
        balls = np.asarray(paint(photo(0)))
        row = {"load_seconds": loaded - start, "first_photo_seconds": synchronised(device) - loaded}
    finally:
        ready.wait()
    with turn:
        seconds, reloads = [], []
        for seed in range(1, 1 + (3 if name in PEERS else 7)):
            picture, reloaded, start = photo(seed), getattr(paint, "reload_seconds", 0), synchronised(device)
            paint(picture)
            seconds.append(synchronised(device) - start)
            reloads.append(getattr(paint, "reload_seconds", 0) - reloaded)
    row |= {"seconds": statistics.median(seconds), "slowest_seconds": max(seconds)}
    if name == "plain":
        row["reload_seconds"] = statistics.median(reloads)
    if device.type == "cuda":
        row["peak_gb"] = torch.cuda.max_memory_reserved() / GB
    print(name, row, flush=True, file=sys.stderr)
    return row, balls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*PEERS, *OURS], default=[*PEERS, *OURS])
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--canvas", type=int, default=1024)
    arguments = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    compiling = [name for name in arguments.only if name in ("compiled", "exact", "fast")]
    results = {}
    for group in filter(None, [compiling, *([name] for name in arguments.only if name not in compiling)]):
        with spawn.Manager() as manager, ProcessPoolExecutor(len(group), spawn) as pool:
            ready, turn = manager.Barrier(len(group)), manager.Lock()
            running = {name: pool.submit(measure, name, arguments, ready, turn) for name in group}
            results |= {name: future.result() for name, future in running.items()}
    rows = {name: row for name, (row, _) in results.items()}
    for name, (row, balls) in results.items():
        for peer in PEERS.keys() & rows.keys() - {name}:
            row[f"times_{peer}"] = rows[peer]["seconds"] / row["seconds"]
        if name != "plain" and "plain" in rows:
            row["times_plain_without_reloads"] = (rows["plain"]["seconds"] - rows["plain"]["reload_seconds"]) / row[
                "seconds"
            ]
            row["mean_levels_from_plain"] = float(np.abs(balls.astype(int) - results["plain"][1]).mean())
    rounded = {name: {key: round(value, 3) for key, value in row.items()} for name, row in rows.items()}
    print(json.dumps({"device": describe(choose_device(None)), "torch": torch.__version__, **rounded}, indent=2))


if __name__ == "__main__":
    main()
