"""Pictures of a probe, for people to look at."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from PIL import Image, ImageDraw

from chromeball.files.outputs import save_png
from chromeball.files.photos import Photo, PhotoSource, read_photo
from chromeball.files.pictures import to_image
from chromeball.light.ball import BallView, disc
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import resize
from chromeball.light.spheres import Spheres
from chromeball.probe.probe import Probe

_HEIGHT = 256
_PAPER = (32, 32, 32)
_GREY = 0.4
"""Darkens the near-white diffuse sphere, which a sun would clip."""
_GAP, _CAPTION = 6, 16


def preview(probe: Probe, photo: PhotoSource | Photo | None = None) -> Image.Image:
    """The photo and the map, above mirror, matte and diffuse balls as the camera would see them."""
    top = []
    if photo is not None:
        photo = photo if isinstance(photo, Photo) else read_photo(photo, 3 * _HEIGHT)
        top = [("photo", photo.image)]
    probe = probe.as_shown(photo)
    return montage([[*top, ("map", map_picture(probe))], _balls(probe)], _HEIGHT)


def save_preview(
    probe: Probe, path: str | os.PathLike[str], photo: PhotoSource | Photo | None = None, force: bool = False
) -> None:
    """As PNG, by the rule in `files.outputs`."""
    save_png(Path(path), preview(probe, photo), probe.recipe, force)


def map_picture(probe: Probe, height: int = _HEIGHT, auto_exposure: bool = False) -> Image.Image:
    radiance = resize(probe.tensor, min(height, len(probe.radiance)))
    return _displayed(radiance * (gain_to(radiance, 50, 0.18) if auto_exposure else 1)).resize((2 * height, height))


def balls_picture(probe: Probe) -> Image.Image:
    return montage([_balls(probe)], _HEIGHT)


def montage(rows: Sequence[Sequence[tuple[str, Image.Image]]], height: int) -> Image.Image:
    """Rows of captioned pictures, all scaled to one height."""
    widths = [[max(1, round(picture.width * height / picture.height)) for _, picture in row] for row in rows]
    pitch = height + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (max(sum(row) + _GAP * len(row) for row in widths) + _GAP, pitch * len(rows) + _GAP), _PAPER
    )
    for index, row in enumerate(rows):
        left, top = _GAP, _GAP + index * pitch
        for (caption, picture), width in zip(row, widths[index], strict=True):
            cell = Image.new("RGB", (width, height + _CAPTION), _PAPER)
            ImageDraw.Draw(cell).text((0, 1), caption.encode("ascii", "replace").decode(), "white")
            cell.paste(picture.resize((width, height)), (0, _CAPTION))
            sheet.paste(cell, (left, top))
            left += width + _GAP
    return sheet


def _balls(probe: Probe) -> list[tuple[str, Image.Image]]:
    spheres, outline = _spheres(), to_image(to_bytes(disc(3 * _HEIGHT).float())).reduce(3)
    renders, balls = spheres(resize(probe.tensor, min(_HEIGHT, len(probe.radiance)))), []
    for name in ("mirror", "matte", "diffuse"):
        square = renders[name].view(spheres.sizes[name], -1, 3) * (_GREY if name == "diffuse" else 1)
        ball = _displayed(square).resize(outline.size, Image.Resampling.BICUBIC)
        balls.append((name, Image.composite(ball, Image.new("RGB", ball.size, _PAPER), outline)))
    return balls


@cache
def _spheres() -> Spheres:
    return Spheres(BallView(), 56, _HEIGHT, 40, whole_squares=True)


def _displayed(linear: torch.Tensor) -> Image.Image:
    return to_image(to_bytes(linear_to_srgb(linear)))
