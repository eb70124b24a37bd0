"""CPU seconds of everything around the models, on small and large subjects, as JSON.

    python -m benchmarks.relight_sizes [--megapixels 1 12]

IC-Light is tiny and takes one step, so its row is reading, carrying the light, compositing and writing. `api` is a
second call of one `Relighter`, `studio` adds the page's preview, and `command` is a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import chromeball
from benchmarks.relight import subject
from benchmarks.relight_checkpoints import write_ic_light
from chromeball.files.hdr import write_hdr
from chromeball.light.camera import pixel_centres
from chromeball.studio.widgets import preview


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = sum(os.times()[:4])
    result = action()
    return round(sum(os.times()[:4]) - start, 1), result


def measure(folder: Path, megapixels: float) -> dict[str, dict[str, float]]:
    side, picture, normals = round(1000 * megapixels**0.5), folder / "subject.png", folder / "normals.exr"
    subject(0, (side, side)).save(picture, compress_level=1)
    dome = torch.nn.functional.pad(pixel_centres(side, side) * torch.tensor([1, -1]), (0, 1), value=0.5)
    write_hdr(normals, torch.nn.functional.normalize(dome, dim=-1).numpy(), ".exr")
    probe = chromeball.Probe(np.random.default_rng(0).random((256, 512, 3))).save(folder / "probe.exr", force=True)
    passes, relighter, rows = {"normals": normals, "albedo": picture}, chromeball.Relighter("cpu", folder), {}
    features: dict[str, dict[str, Any]] = {
        "ic-light": {"size": "64x64", "steps": 1},
        "physical": {"probe": probe, **passes},
        "shading": passes,
    }
    for method, options in features.items():
        estimating = method == "shading"
        call = partial(chromeball.estimate if estimating else partial(relighter, output=folder), picture, method=method)
        call(**options)
        seconds, result = timed(partial(call, **options))
        flags = [f"--{name}={value}" for name, value in {"method": method, "models": folder, **options}.items()]
        command = [sys.executable, "-m", "chromeball", "estimate" if estimating else "relight", str(picture), *flags]
        rows[method] = {"api": seconds, "command": timed(partial(subprocess.check_output, command))[0]}
        if not estimating:
            rows[method]["studio"] = round(seconds + timed(partial(preview, result))[0], 1)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[1, 12])
    with tempfile.TemporaryDirectory() as folder:
        write_ic_light(Path(folder), tiny=True)
        print(json.dumps({each: measure(Path(folder), each) for each in parser.parse_args().megapixels}, indent=2))
