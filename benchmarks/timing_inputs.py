"""Inputs for `benchmarks.timing`: one sunny square, as a photo, a cut-out, three balls, a panorama and a probe.

The square is turned and tinted at random, and has grain so that nothing compresses better than a photo does.
"""

import random
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

import chromeball
from chromeball.files.hdr import write_hdr
from chromeball.files.pictures import to_image
from chromeball.files.png_writing import png_bytes
from chromeball.light.ball import BallView, render_ball
from chromeball.light.colour import PAPER_GAMMA, linear_to_srgb, to_bytes
from chromeball.light.fields import enlarged
from chromeball.light.frame import turn
from chromeball.light.lights import split
from chromeball.probe.record import Record
from chromeball.synthetic.example import CAMERA, example_panorama

SIZES = {"small": ((640, 480), 256), "large": ((8000, 6000), 8192)}
"""A photo's size, and a map's width."""
_SUBJECT = (200, 60, 440, 330)


class Inputs:
    """The files of one size. Each is drawn when it is first asked for, unless the folder has it already."""

    def __init__(self, folder: Path, size: str) -> None:
        self.folder, self.size = folder, size
        self.pixels, self.map_width = SIZES[size]

    @property
    def photo(self) -> Path:
        return self._file(f"{self.size}.jpg", lambda path: _grainy(_picture(), self.pixels).save(path, quality=92))

    @property
    def cutout(self) -> Path:
        """Its alpha spares relighting the matting model."""

        def write(path: Path) -> None:
            alpha = Image.new("L", _picture().size)
            ImageDraw.Draw(alpha).ellipse(_SUBJECT, 255)
            picture = _grainy(_picture(), self.pixels)
            picture.putalpha(alpha.resize(self.pixels, Image.Resampling.BILINEAR))
            path.write_bytes(png_bytes(np.asarray(picture)))

        return self._file(f"{self.size}.png", write)

    @property
    def balls(self) -> list[Path]:
        return [self._ball(ev) for ev in (0.0, -2.5, -5.0)]

    @property
    def panorama(self) -> Path:
        """It is level, and alone in its folder."""
        return self._file(f"{self.size}/map.exr", lambda path: write_hdr(path, self._map(_scene()).numpy(), ".exr"))

    @property
    def probe(self) -> Path:
        """As `estimate` makes one: it knows its sun, and its camera is tilted, so an export must level it."""

        def write(path: Path) -> None:
            (sun,), sky = split(_scene(), 1)
            camera = chromeball.Camera(60, 4 / 3, pitch_degrees=-12, size=self.pixels)
            chromeball.Probe.from_parts(self._map(sky), sun, camera, Record(method="instant")).save(path)

        return self._file(f"{self.size}_probe.exr", write)

    @property
    def models(self) -> Path:
        """Tiny stand-ins for IC-Light, Marigold and the matting model. `instant` keeps its real weights."""
        from tests.relighting.standins import write_hub

        return self._file("models", write_hub)

    def _ball(self, ev: float) -> Path:
        def write(path: Path) -> None:
            side = round((self.pixels[0] * self.pixels[1]) ** 0.5)
            display = (render_ball(_scene(), 512, BallView()) * 2**ev) ** (1 / PAPER_GAMMA)
            _grainy(to_image(to_bytes(display)), (side, side)).save(path, quality=92)

        return self._file(f"{self.size}_ev{ev}.jpg", write)

    def _map(self, radiance: Tensor) -> Tensor:
        width, height = self.map_width, self.map_width // 2
        return enlarged(radiance, (width, height), slice(None)) * (1 + 0.05 * torch.rand(height, width, 1))

    def _file(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path)
        return path


@cache
def _scene() -> Tensor:
    tint = torch.tensor([random.uniform(0.8, 1.2) for _ in "RGB"])
    return turn(example_panorama(128), random.uniform(0, 360)) * tint


@cache
def _picture() -> Image.Image:
    picture = to_image(to_bytes(linear_to_srgb(0.5 * CAMERA.photograph(_scene(), 480, 640))))
    ImageDraw.Draw(picture).ellipse(_SUBJECT, (230, 140, 90))  # red enough for the stand-in's matte
    return picture


def _grainy(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    grain = np.random.default_rng().integers(0, 6, (*size[::-1], 1), np.uint8)
    dimmed = picture.point(lambda level: level * 0.98)
    return Image.fromarray(np.asarray(dimmed.resize(size, Image.Resampling.BILINEAR)) + grain)
