"""An example photo whose true light is known: a paved square, under a sun to the right."""

import math
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.files.marks import Role
from chromeball.files.outputs import save_png
from chromeball.light.camera import Camera
from chromeball.light.frame import angles, direction, directions, sample, spot
from chromeball.light.measures import SUN_DEGREES
from chromeball.synthetic.textures import folded

CAMERA = Camera(65, 4 / 3, pitch_degrees=-12)
SUN = direction(torch.tensor(math.radians(105)), torch.tensor(math.radians(38)))
PHOTO_FILE = Path(__file__).with_name("example.jpg")
"""Rendered by `benchmarks/example_scene.py`."""


def example_panorama(height: int) -> Tensor:
    random, rays = torch.Generator().manual_seed(3), directions(height)
    up = rays[..., 1:2]
    across = rays[..., ::2] / (up.abs() + 0.003)  # where a ray meets a plane above or below

    def noise(points: Tensor, octaves: int) -> Tensor:
        grain = torch.randn(128, 128, 1, generator=random)
        layers = (sample(grain, folded(points * 2.1**octave / 64 + 0.3)) for octave in range(octaves))
        return sum((layer * 0.6**octave for octave, layer in enumerate(layers)), torch.zeros(()))

    haze = (-5 * up.abs()).exp()
    sky = torch.lerp(torch.tensor([0.09, 0.2, 0.5]), torch.tensor([0.5, 0.6, 0.72]), haze)
    sky = sky + 0.8 * (10 * (rays @ SUN - 1)).exp()[..., None]
    cloud = noise(rays[..., ::2] / (up.abs() + 0.15) * 1.3, 5)
    sky = torch.lerp(sky, torch.tensor([0.85, 0.85, 0.87]), (cloud - 0.3).clamp(0, 1) * (1 - haze))
    slabs = across @ torch.tensor([[1.6, 0.7], [-0.7, 1.6]])
    joints = ((slabs.remainder(1) - 0.5).abs().amax(-1, keepdim=True) - 0.47).div(0.03).clamp(0, 1)
    detail = 0.08 * noise(slabs.floor() * 7, 1) + 0.05 * noise(across * 6, 4) - 0.5 * joints
    ground = torch.tensor([0.33, 0.29, 0.24]) * (1 + detail * (1 - (-12 * up.abs()).exp()))
    azimuth, elevation = angles(rays)
    ridge = 0.04 + 0.014 * noise(3 * torch.stack([azimuth.sin(), azimuth.cos()], -1), 5)
    hills = torch.tensor([0.09, 0.13, 0.1]) * (1 + 0.25 * noise(torch.stack([azimuth, elevation], -1) * 60, 2))
    land = torch.where(up < -0.012, ground, hills).clamp(min=0)
    sun = spot(SUN, SUN_DEGREES / 2, height)[..., None] * torch.tensor([4.0, 3.6, 3.0])
    return torch.where(elevation[..., None] > ridge, sky, land) + sun


def example_photo(width: int = 640) -> Image.Image:
    with Image.open(PHOTO_FILE) as photo:
        return photo.resize((width, width * 3 // 4), Image.Resampling.LANCZOS)


def save_example(path: Path, force: bool) -> Path:
    require(path.suffix.lower() == ".png", f"{path}: the example is saved as .png")
    save_png(path, example_photo(), {"photo": "example"}, force, Role.PHOTO)
    return path
