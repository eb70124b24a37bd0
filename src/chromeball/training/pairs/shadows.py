"""Masks for hard shadows, `(size, size, 1)`, with 1 where the light falls."""

import math
import random
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import ChromeballError
from chromeball.files.photos import read_photo
from chromeball.files.pictures import to_tensor
from chromeball.light.camera import pixel_centres
from chromeball.light.frame import sample
from chromeball.progress import log


class Shadows:
    """Random crops of a user's pictures or, without any, generated ones."""

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self.paths, self.bad = paths, set[Path]()

    def __call__(self, size: int, rng: random.Random) -> Tensor:
        if not self.paths:
            return generated(size, rng)
        first = rng.randrange(len(self.paths))
        for step in range(len(self.paths)):
            if (path := self.paths[(first + step) % len(self.paths)]) not in self.bad:
                try:
                    return _cropped(to_tensor(read_photo(path, 2 * size).image.convert("L")) / 255, size, rng)
                except ChromeballError as error:
                    log.warning("skipped %s", error)
                    self.bad.add(path)
        raise ChromeballError(f"{self.paths[0].parent}: none of the shadow masks can be read; leave out --shadows")


def generated(size: int, rng: random.Random) -> Tensor:
    """Leaves, blinds, a window or one edge, cast at a slant with a penumbra."""
    angle, slant = rng.uniform(0, 2 * math.pi), rng.uniform(-0.6, 0.6)
    x, y = pixel_centres(size, size).unbind(-1)
    across = x * math.cos(angle) + y * math.sin(angle) + rng.uniform(-0.4, 0.4)
    along = y * math.cos(angle) - x * math.sin(angle) + slant * across + rng.uniform(-0.4, 0.4)
    kind = rng.choices(("leaves", "blinds", "window", "edge"), (4, 2, 2, 1))[0]
    if kind == "leaves":  # each kind gives about the distance from the shadow's edge
        cells = rng.randint(5, 14)
        inside = (_noise(size, cells, rng) + rng.uniform(-0.5, 0.3)) / cells
    elif kind == "blinds":
        inside = _bars(across, rng.uniform(0.12, 0.5), rng.uniform(0.3, 0.7))
    elif kind == "window":
        pane, bar = rng.uniform(0.4, 0.9), rng.uniform(0.1, 0.25)
        panes = _bars(across, pane, bar).minimum(_bars(along, pane * rng.uniform(1, 1.6), bar))
        inside = panes.minimum(rng.uniform(0.6, 1.2) - across.abs())
    else:
        inside = across + rng.uniform(0, 0.1) * _noise(size, 4, rng)
    penumbra = max(0.003 * 8 ** rng.random(), 0.5 / size)
    return (0.5 + 0.6 * (inside / (2 * penumbra)).tanh()).clamp(0, 1)[..., None]


def _bars(place: Tensor, period: float, dark: float) -> Tensor:
    return ((place / period % 1 - 0.5).abs() - dark / 2) * period


def _noise(size: int, cells: int, rng: random.Random) -> Tensor:
    generator = torch.Generator().manual_seed(rng.getrandbits(63))
    octaves = [torch.randn(1, 1, cells << n, cells << n, generator=generator) * 0.6**n for n in range(3)]
    return torch.cat([F.interpolate(octave, (size, size), mode="bicubic") for octave in octaves]).sum((0, 1))


def _cropped(grey: Tensor, size: int, rng: random.Random) -> Tensor:
    """Stretched to run from black to white, so that a photo of a shadow on a wall serves."""
    darkest, lightest = grey.aminmax()
    grey = (grey - darkest) / (lightest - darkest) if lightest > darkest else grey
    grey = (grey.flip(0) if rng.random() < 0.5 else grey).rot90(rng.randrange(4))
    reach = rng.uniform(0.6, 1) * min(grey.shape) / torch.tensor(grey.shape[::-1])
    centre = (1 - reach) * torch.tensor([rng.uniform(-1, 1), rng.uniform(-1, 1)])
    return sample(grey[..., None], centre + reach * pixel_centres(size, size))
