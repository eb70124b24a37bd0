"""Scores `relight --method physical` on path-traced cut-outs, times it, and prints JSON.

    python -m benchmarks.relight_meshes MESHES PANORAMAS [--pairs 2] [--renders FOLDER] [--sheet FILE]

Mitsuba renders each mesh under a pair of panoramas, each exposed for that mesh. One picture, as an 8-bit cut-out, is
relit with the other's panorama, both ways round. PSNR is over the mesh's whole pixels, in sRGB. The input is given the
colour gain that brings it closest to the truth, and the result is scored both with its own such gain and with none.
"""

import argparse
import json
import math
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import mitsuba as mi
import numpy as np
import torch
from PIL import Image
from torch import Tensor

import chromeball
from chromeball.files.pictures import to_image
from chromeball.insertion import tracer
from chromeball.insertion.meshes.reading import read_mesh
from chromeball.insertion.objects import extremes, hull
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.light.camera import Camera
from chromeball.light.colour import linear_to_srgb, luminance, to_bytes
from chromeball.light.frame import resize
from chromeball.light.rotation import rotate, yaw
from chromeball.synthetic.example import PHOTO_FILE

SIDE, SAMPLES, FOV_DEGREES = 256, 36, 35.0
BRIGHT = 0.7
"""The luminance to which the 95th percentile of a mesh's pixels is exposed."""


class Shot(NamedTuple):
    linear: Tensor
    alpha: Tensor
    light: Tensor
    """In the camera's frame, at the picture's exposure."""

    @property
    def cutout(self) -> np.ndarray:
        return to_bytes(torch.dstack([linear_to_srgb(self.linear), self.alpha])).numpy()


def shoot(mesh: Path, panoramas: list[Path], rng: random.Random) -> list[Shot]:
    """One view of a mesh under each panorama, which is turned at random."""
    spin = yaw(rng.uniform(0, 360))
    parts = [part.spun(spin) for part in read_mesh(mesh, "y")]
    centre = extremes(parts).mean(0)
    distance = 1.05 * (hull(parts) - centre).norm(dim=-1).max() / math.sin(math.radians(FOV_DEGREES / 2))
    camera = Camera(FOV_DEGREES, 1.0, rng.uniform(-30, 0))
    view = Viewpoint(camera, (SIDE, SIDE), centre + distance * camera.to_level()[:, 2])
    shots = []
    with tracer.scalar_variant():
        shapes = [tracer.shape(part) for part in parts]
        for path in panoramas:
            level = resize(chromeball.Probe.load(path).tensor, 256).roll(rng.randrange(512), 1)
            half_turn = mi.ScalarTransform4f().rotate([0, 1, 0], 180)
            sky = {"type": "envmap", "bitmap": mi.Bitmap(level.numpy() + 1e-20), "to_world": half_turn}
            sensor = tracer.camera(view, Window(0, 0, SIDE, SIDE, 1), SAMPLES)
            film = tracer.world(sky, *shapes).trace(sensor, seed=0, depth=4)
            alpha = film[..., 3]
            linear = film[..., :3] / alpha[..., None].clamp(min=1e-3)
            gain = BRIGHT / luminance(linear[alpha > 0.99]).quantile(0.95)
            shots.append(Shot(linear * gain, alpha, rotate(level, camera.to_level().T) * gain))
    return shots


def pairs(meshes: Path, panoramas: Path, count: int, renders: Path) -> Iterator[tuple[Shot, Shot]]:
    """Each picture, and the truth under its new light. Renders are kept in their folder for the next run."""
    skies = sorted(panoramas.glob("*.exr"))
    renders.mkdir(parents=True, exist_ok=True)
    for mesh in sorted(meshes.glob("*.glb")):
        for number in range(count):
            path = renders / f"{mesh.stem}-{number}.pt"
            if not path.exists():
                rng = random.Random(path.stem)
                torch.save([tuple(shot) for shot in shoot(mesh, rng.sample(skies, 2), rng)], path)
            first, second = (Shot(*shot) for shot in torch.load(path))
            yield from ((first, second), (second, first))


def psnr(linear: Tensor, truth: Shot, with_best_gain: bool) -> float:
    whole = truth.alpha > 0.99
    pixels, wanted = linear[whole][::3], linear_to_srgb(truth.linear[whole][::3])
    gains = 2 ** torch.linspace(-4, 4, 161) if with_best_gain else torch.ones(1)
    errors = (linear_to_srgb(gains[:, None, None] * pixels) - wanted).square().mean(1)
    return float(-10 * errors.amin(0).mean().log10())


def warm_seconds(relighter: chromeball.Relighter, shot: Shot, folder: Path) -> dict[str, float]:
    """From file to file, for a subject that fills 2 megapixels. The least of five calls."""
    cutout = Image.fromarray(shot.cutout)
    cutout.crop(cutout.getbbox()).resize((1200, 1680), Image.Resampling.BICUBIC).save(folder / "subject.png")
    Image.open(PHOTO_FILE).resize((1632, 1224)).save(folder / "background.jpg")
    chromeball.Probe(resize(shot.light, 512).numpy()).save(folder / "light.exr")
    lights = {"probe": folder / "light.exr", "light": "left", "background": folder / "background.jpg"}
    times = {}
    for name, light in lights.items():
        calls = []
        for _ in range(5):
            start = time.perf_counter()
            relighter(folder / "subject.png", "", folder / "relit.png", force=True, method="physical", **{name: light})
            calls.append(time.perf_counter() - start)
        times[name] = round(min(calls), 2)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, help="a folder of .glb files that the scene model was not trained on")
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--pairs", type=int, default=2, help="for each mesh")
    parser.add_argument("--renders", type=Path, help="a folder that keeps the renders of these panoramas")
    parser.add_argument("--sheet", type=Path, help="a picture of inputs, results and truths")
    arguments = parser.parse_args()
    relighter, rows, tiles = chromeball.Relighter("cpu"), [], []
    with tempfile.TemporaryDirectory() as folder:
        renders = arguments.renders or Path(folder)
        for given, truth in pairs(arguments.meshes, arguments.panoramas, arguments.pairs, renders):
            relit = relighter(given.cutout, method="physical", probe=chromeball.Probe(truth.light.numpy()))
            ours = torch.from_numpy(relit.pixels[..., :3])
            rows.append((psnr(given.linear.clamp(max=1), truth, True), *(psnr(ours, truth, fit) for fit in (1, 0))))
            tiles.append(torch.cat([given.linear, ours, truth.linear]) * truth.alpha.repeat(3, 1)[..., None])
        seconds = warm_seconds(relighter, given, Path(folder))
    if arguments.sheet:
        to_image(to_bytes(linear_to_srgb(torch.cat(tiles[:: max(len(tiles) // 8, 1)], 1)))).save(arguments.sheet)
    before, with_gain, without = (statistics.mean(column) for column in zip(*rows, strict=True))
    gains = [after - given for given, after, _ in rows]
    report = {
        "pictures": len(rows),
        "input_db": round(before, 2),
        "relit_db": round(with_gain, 2),
        "relit_without_gain_db": round(without, 2),
        "improved": sum(gain > 0 for gain in gains),
        "gain_db_quartiles": [round(each, 2) for each in statistics.quantiles(gains)],
        "warm_seconds_at_2_megapixels": seconds,
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
