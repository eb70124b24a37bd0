"""What `dataset relight` costs without its models: python -m benchmarks.relight_data PANORAMAS FOLDER

It leaves its sources, datasets and contact sheets in FOLDER, which must be new.
"""

import sys
import time
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.nn.functional as F

from chromeball.files.hdr import read_hdr, write_hdr
from chromeball.files.panoramas import list_panoramas
from chromeball.files.pictures import to_image
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import resize
from chromeball.relighting.trained.maps import conditioning_map, shading_at
from chromeball.training.pairs.dataset import relight_dataset
from chromeball.training.pairs.smoothing import l0_smooth, l1_flatten


def lumpy_ball(size, seed):
    """Normals, zero around it, and an albedo in patches."""
    random = torch.Generator().manual_seed(seed)
    bumps, colours = (
        F.interpolate(torch.randn(1, 3, cells, cells, generator=random), (size, size), mode=mode)[0].permute(1, 2, 0)
        for cells, mode in ((12, "bicubic"), (3, "nearest"))
    )
    points = pixel_centres(size, size) * torch.tensor([1.1, -1.1])
    depth = (1 - points.square().sum(-1, keepdim=True)).clamp(min=0).sqrt()
    normals = F.normalize(torch.cat([points, depth], -1) + 0.3 * depth * bumps, dim=-1) * (depth > 0)
    return normals, (0.5 + 0.12 * colours).clamp(0.1, 0.9)


def render(path, radiance, normals, albedo):
    behind = Camera(60, 1).photograph(radiance, *normals.shape[:2])
    linear = torch.where(
        normals.any(-1, keepdim=True), albedo * shading_at(conditioning_map(radiance), normals), behind
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    to_image(to_bytes(linear_to_srgb(linear))).save(path)
    return linear_to_srgb(linear)


@contextmanager
def timed(what, count=1):
    start = time.process_time()
    yield
    print(f"{what}: {1000 * (time.process_time() - start) / count:.0f} ms of CPU each")


def main(panoramas, folder):
    folder.mkdir(parents=True)
    lights = [resize(read_hdr(path), 128) for path in list(list_panoramas(panoramas).values())[::5][:10]]
    lights = [light * 0.6 / conditioning_map(light).mean() for light in lights]
    for number, light in enumerate(lights):
        normals, albedo = lumpy_ball(512, number)
        picture = render(folder / f"photos/{number}.png", light, normals, albedo)
        for name, values in (("normals", normals), ("albedo", albedo)):
            write_hdr(folder / f"photos/{number}.{name}.exr", values.numpy(), ".exr")
    for subject in range(50):
        normals, albedo = lumpy_ball(32, subject)
        for number, light in enumerate(lights):
            render(folder / f"renders/{subject}/{number}.png", light, normals, albedo)
            write_hdr(folder / f"renders/{subject}/{number}.light.exr", resize(light, 32).numpy(), ".exr")
        to_image(to_bytes(normals.any(-1).float())).save(folder / f"renders/{subject}/mask.png")
    for smooth in (l0_smooth, l1_flatten):
        with timed(f"{smooth.__name__}, 512 px"):
            smooth(picture)
    with timed("rendered pairs, 32 px", 50 * len(lights)):
        relight_dataset(folder / "renders", folder / "from-renders", size=32)
    with timed("photos with passes, 512 px", len(lights)):
        relight_dataset(folder / "photos", folder / "from-photos", device="cpu")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
