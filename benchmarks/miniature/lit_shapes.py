"""Matte boxes and ellipsoids under panoramas, as cutouts with their true light."""

import math
import random
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.miniature.shapes import Shape, render_shapes
from chromeball.files.hdr import write_hdr
from chromeball.files.panoramas import list_panoramas
from chromeball.files.pictures import to_image
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import oriented, resize
from chromeball.light.rotation import rotate
from chromeball.probe.probe import Probe
from chromeball.relighting.trained.maps import conditioning_map

SIZE = 32
_DISTANCE = 6.0


class Item(NamedTuple):
    """One shape, in the middle of a camera's view."""

    shape: Shape
    camera: Camera

    @classmethod
    def random(cls, chance: random.Random) -> "Item":
        box, pitch = chance.random() < 0.4, chance.uniform(5, 30)
        radii = tuple(chance.uniform(0.55, 0.9) * (1 if box else 1.45) for _ in range(3))
        colour = tuple(chance.uniform(0.55, 0.8) for _ in range(3))
        shape = Shape(box, (0, -_DISTANCE), radii, colour, chance.uniform(0, 90))
        return cls(shape, Camera(25, 1, -pitch, 0, radii[1] + _DISTANCE * math.tan(math.radians(pitch))))

    def cover(self) -> Tensor:
        """Which pixels it covers, at twice the size."""
        rays = (self.camera.rays(pixel_centres(2 * SIZE, 2 * SIZE)) @ self.camera.to_level().T).view(-1, 3)
        return (
            self.shape.distance(torch.zeros(3, 1), rays.T, -self.camera.height_metres).isfinite().view(2 * SIZE, -1, 1)
        )

    def cutout(self, sky: Tensor) -> Tensor:
        """8-bit RGBA, under a level map."""
        cover = self.cover().float()
        view = render_shapes(sky, self.camera, [self.shape], cover.shape[:2], 1, torch.Generator().manual_seed(0))
        colour, alpha = F.avg_pool2d(torch.cat([view * cover, cover], -1).movedim(-1, 0), 2).movedim(0, -1).split(3, -1)
        return to_bytes(torch.cat([linear_to_srgb(colour / alpha.clamp(min=0.25)), alpha], -1))

    def seen(self, sky: Tensor) -> Tensor:
        """A level map, in the camera's frame."""
        return rotate(sky, self.camera.to_level().T)


def load_skies(folder: Path) -> dict[str, Tensor]:
    return {name: resize(Probe.load(path).tensor, 32) for name, path in list_panoramas(folder).items()}


def varied(sky: Tensor, chance: random.Random) -> Tensor:
    """Turned, tinted and exposed at random. The brightest white surface is 0.3 to 1.2, so no shape clips."""
    tint = torch.tensor([chance.gauss(0, 0.15) for _ in range(3)]).exp()
    sky = oriented(sky, chance.uniform(0, 360), chance.random() < 0.5) * tint
    return sky * (0.3 * 4 ** chance.random() / conditioning_map(sky).max())


def write_subjects(folder: Path, panoramas: Path, subjects: int, lightings: int) -> None:
    """In the layout that `chromeball dataset relight` takes."""
    skies = list(load_skies(panoramas).values())
    for number in range(subjects):
        chance, place = random.Random(f"subject {number}"), folder / f"{number:04}"
        item = Item.random(chance)
        place.mkdir(parents=True, exist_ok=True)
        for name in range(lightings):
            sky = varied(chance.choice(skies), chance)
            to_image(item.cutout(sky)).save(place / f"{name}.png")
            write_hdr(place / f"{name}.light.exr", item.seen(sky).numpy(), ".exr")
