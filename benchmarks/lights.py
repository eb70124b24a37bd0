"""How well lights plus ambient stand for real panoramas: `python benchmarks/lights.py FOLDER`."""

import sys
import time
from pathlib import Path

import torch

import chromeball
from chromeball.light.camera import Camera
from chromeball.light.frame import directions, energy
from chromeball.light.harmonics import sh_irradiance
from chromeball.light.rotation import rotate
from chromeball.light.shading import cosine_transport, shade


def main(folder):
    normals = directions(24).view(-1, 3)
    matrix = cosine_transport(normals, 256)
    errors, sh_errors, drifts, counts = [], [], [], []
    for path in sorted(Path(folder).glob("*.exr")):
        probe = chromeball.Probe.load(path)
        lighting = chromeball.find_lights(probe)
        truth = shade(matrix, probe.tensor)
        direct = sum(
            (normals @ torch.tensor(light.direction)).clamp(min=0)[:, None] * torch.tensor(light.irradiance)
            for light in lighting.lights
        )
        for results, ambient in (
            (errors, shade(matrix, lighting.ambient.tensor)),
            (sh_errors, sh_irradiance(torch.from_numpy(lighting.sh), normals)),
        ):
            results.append(float((direct + ambient - truth).abs().max() / truth.max()))
        turned = rotate(probe.tensor, Camera(pitch_degrees=-35, roll_degrees=10).to_level())
        drifts.append(float((energy(turned) / energy(probe.tensor) - 1).abs().max()))
        counts.append(len(lighting.lights))
        print(f"{path.stem:40} {counts[-1]} lights, error {errors[-1]:.2%}", file=sys.stderr)
    for name, values in (("lights + map", errors), ("lights + sh", sh_errors), ("energy after levelling", drifts)):
        print(f"{name}: median {torch.tensor(values).median():.2%}, worst {max(values):.2%}")
    print("panoramas with 0, 1, ... lights:", torch.tensor(counts).bincount().tolist())
    for width in (256, 1024, 4096):
        tilted = chromeball.Probe(chromeball.resize(probe, width).radiance, Camera(pitch_degrees=-20))
        start = time.process_time()
        chromeball.find_lights(tilted)
        print(f"find_lights, {width} wide and tilted: {time.process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    main(sys.argv[1])
