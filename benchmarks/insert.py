"""What exporting and inserting cost on small and large inputs: `python benchmarks/insert.py`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image

import chromeball
from chromeball.files.plates import read_plate
from chromeball.light.frame import spot
from chromeball.preview import balls_picture, map_picture
from chromeball.probe import Record


def cpu_seconds():
    return sum(psutil.Process().cpu_times()[:4])


def timed(label, action, *arguments, **options):
    start, clock = cpu_seconds(), time.perf_counter()
    result = action(*arguments, **options)
    print(f"{label:58} {cpu_seconds() - start:6.2f} s of CPU, {time.perf_counter() - clock:6.2f} s in all", flush=True)
    return result


def command(*arguments):
    subprocess.run([sys.executable, "-m", "chromeball", *arguments], check=True, stdout=subprocess.DEVNULL)


def turn_light(probe):
    turned = chromeball.adjust(probe, 40)
    return map_picture(turned), balls_picture(turned)


def grainy_photo(path, width):
    random = np.random.default_rng(0)
    smooth = Image.fromarray(random.integers(110, 150, (60, 80, 3), np.uint8)).resize((width, width * 3 // 4))
    Image.fromarray(np.asarray(smooth) + random.integers(0, 6, (*smooth.size[::-1], 1), np.uint8)).save(
        path, quality=92
    )
    return path


def main(folder):
    sun = spot(torch.tensor([0.6, 0.7, 0.2]), 1, 256)[..., None].repeat(1, 1, 3)
    probe = chromeball.Probe((0.3 + 3 * sun).numpy(), chromeball.Camera(pitch_degrees=-20), Record(method="benchmark"))
    small, large = (grainy_photo(folder / f"{width}.jpg", width) for width in (1632, 8000))
    preview = Image.open(small).resize((800, 600))
    chromeball.insert(preview, probe=probe, quality="draft", expose=False)  # imports
    turn_light(probe)
    timed("studio preview: map and balls", turn_light, probe)
    timed("studio preview: 0.5 MP, draft", chromeball.insert, preview, probe=probe, quality="draft", expose=False)

    for label, photo, size in (
        ("2 MP, balls 195 pixels wide", small, 0.37),
        ("48 MP, balls 195 pixels wide", large, 0.37 * 1632 / 8000),
        ("48 MP, balls 955 pixels wide", large, 0.37),
    ):
        at = np.multiply(Image.open(photo).size, (0.5, 0.8)).tolist()
        plate = timed(f"insert, {label}", chromeball.insert, photo, probe=probe, at=at, size=size, expose=False)
        timed("  of which reading the JPEG", read_plate, photo)
        timed("  and then saving a PNG", plate.save, folder)
    saved = probe.save(folder / "probe.exr")
    timed("command: insert --probe, 2 MP", command, "insert", small, "--probe", saved, "--no-expose")

    for width in (512, 4096):
        saved = chromeball.resize(probe, width).save(folder / f"{width}.exr")
        timed(f"export to three, {width} wide", chromeball.export, saved, "three")
        timed(f"command: export --to three, {width} wide", command, "export", saved, "--to", "three")
    timed("export to blender with a 48 MP backdrop", chromeball.export, probe, "blender", folder, photo=large)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
