"""Scores `relight --method physical` and `estimate --method shading` against Mitsuba, and prints JSON.

    python -m benchmarks.relight_truth PANORAMAS [--every 1] [--size 64] [--samples 256] [--fov DEGREES] [--only M]

Relighting: PSNR on a sphere's whole pixels, in sRGB, with the truth's 99th percentile at 1 and no fitted scale.
Shading: the relative L1 error of the probe's cosine convolution, over the half that faces the camera.
"""

import argparse
import json
import math
import statistics
import tempfile
from pathlib import Path
from typing import Any

import mitsuba as mi
import numpy as np
import torch

import chromeball
from chromeball.estimators.shading import SIDE, facing
from chromeball.light.colour import linear_to_srgb
from chromeball.light.frame import directions
from chromeball.light.shading import irradiance

COLOUR = {"type": "rgb", "value": [0.7, 0.5, 0.3]}
MATERIALS: dict[str, tuple[dict[str, Any], dict[str, float]]] = {
    "lambertian": ({"type": "diffuse", "reflectance": COLOUR}, {"specular": 0}),
    "metal": (
        {"type": "principled", "base_color": COLOUR, "metallic": 1.0, "roughness": 0.3},
        {"metallic": 1, "roughness": 0.3},
    ),
    "plastic": (
        {"type": "roughplastic", "diffuse_reflectance": COLOUR, "distribution": "ggx", "alpha": 0.09, "int_ior": 1.5},
        {"roughness": 0.3},
    ),
}
"""Mitsuba's, and the options that mean the same."""


def render(
    path: Path, radiance: np.ndarray, material: str, size: int, samples: int, fov: float | None = None
) -> np.ndarray:
    """Writes a sphere as one EXR with alpha and the layers `normal` and `albedo`. Gives its RGBA."""
    mi.set_variant("scalar_rgb")
    transform = mi.ScalarTransform4f
    distance = 1.05 / math.sin(math.radians(fov / 2)) if fov else 3
    lens = {"type": "perspective", "fov": fov} if fov else {"type": "orthographic"}
    rows = np.repeat(radiance, 4, 0)  # Mitsuba puts its first and last rows on the poles; thin rows hide that
    scene = {
        "type": "scene",
        "integrator": {"type": "aov", "aovs": "normal:sh_normal", "light": {"type": "direct", "hide_emitters": True}},
        "sky": {"type": "envmap", "bitmap": mi.Bitmap(rows), "to_world": transform().rotate([0, 1, 0], 180)},
        "ball": {"type": "sphere", "bsdf": MATERIALS[material][0]},
        "camera": {
            **lens,
            "to_world": transform().look_at([0, 0, distance], [0, 0, 0], [0, 1, 0]),
            "sampler": {"type": "multijitter", "sample_count": samples},
            "film": {"type": "hdrfilm", "width": size, "height": size, "rfilter": {"type": "box"}},
        },
    }
    layers = np.array(mi.render(mi.load_dict(scene)))
    normals = layers[..., -3:]
    cover = np.linalg.norm(normals, axis=-1, keepdims=True)
    cover[cover > 0.98] = 1
    names = ["R", "G", "B", "A", "normal.X", "normal.Y", "normal.Z", "albedo.R", "albedo.G", "albedo.B"]
    pixels = np.dstack([layers[..., :3], cover, normals, cover * COLOUR["value"]]).astype(np.float32)
    mi.Bitmap(pixels, mi.Bitmap.PixelFormat.MultiChannel, names).write(str(path))
    return pixels[..., :4]


def psnr(ours: np.ndarray, truth: np.ndarray) -> float:
    whole = truth[..., 3] == 1
    white = np.percentile(truth[whole][:, :3], 99)
    first, second = (linear_to_srgb(torch.from_numpy(each[whole][:, :3] / white)) for each in (ours, truth))
    return float(-10 * (first - second).square().mean().log10())


def convolution_error(ours: chromeball.Probe, truth: chromeball.Probe) -> float:
    first, second = (irradiance(each.tensor, facing(directions(SIDE)), 128) for each in (ours, truth))
    return float((first - second).abs().sum() / second.sum())


def score(probe: chromeball.Probe, folder: Path, arguments: argparse.Namespace) -> dict[str, float]:
    path, row, fov = folder / "sphere.exr", {}, arguments.fov
    for material in arguments.only:
        truth = render(path, probe.radiance, material, arguments.size, arguments.samples, fov)
        options = MATERIALS[material][1]
        passes = {"normals": path, "albedo": path}
        ours = chromeball.relight(path, method="physical", probe=probe, cutout=True, fov=fov, **passes, **options)
        row[f"{material}_db"] = psnr(ours.pixels, truth)
        if material == "lambertian":
            saved = chromeball.estimate(path, "shading", **passes).save(folder / "probe.exr")
            row["shading_percent"] = 100 * convolution_error(chromeball.Probe.load(saved), probe)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--samples", type=int, default=256)
    parser.add_argument("--fov", type=float, help="a perspective camera that the sphere fills; else orthographic")
    parser.add_argument("--only", nargs="+", choices=MATERIALS, default=list(MATERIALS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            score(chromeball.Probe.load(path), Path(folder), arguments)
            for path in sorted(arguments.panoramas.glob("*.exr"))[:: arguments.every]
        ]
    summaries = {"least": min, "median": statistics.median, "most": max}
    report = {key: {name: round(of(row[key] for row in rows), 2) for name, of in summaries.items()} for key in rows[0]}
    print(json.dumps({"scenes": len(rows), **report}, indent=2))


if __name__ == "__main__":
    main()
