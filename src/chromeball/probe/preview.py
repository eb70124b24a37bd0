"""Pictures of a probe, for people to look at."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageFont

from chromeball.files.inputs import PhotoSource
from chromeball.files.outputs import save_png
from chromeball.files.photos import Photo, read_photo
from chromeball.files.pictures import to_image
from chromeball.light.ball import BallView, disc
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import resize
from chromeball.light.lights import Light
from chromeball.light.spheres import Spheres
from chromeball.probe.clicks import PixelCamera
from chromeball.probe.guides import draw_guides
from chromeball.probe.lighting import camera_for
from chromeball.probe.probe import Probe
from chromeball.probe.summary import describe_camera, describe_key, main_light

_HEIGHT, _PHOTO_HEIGHT = 256, 336
_PAPER = (32, 32, 32)
_GREY = 0.4
"""Darkens the near-white diffuse sphere, which a sun would clip."""
_GAP = 6
_LETTERS, _SMALL_LETTERS = 18, 11
"""The size of captions, in pixels."""


def preview(probe: Probe, photo: PhotoSource | Photo | None = None) -> Image.Image:
    """The photo with the probe's horizon, key light and shadows, and the map, above balls as the camera sees them."""
    if photo is not None and not isinstance(photo, Photo):
        photo = read_photo(photo, 3 * _HEIGHT)
    shown, key = probe.as_shown(photo), main_light(probe)
    top = [("map", map_picture(shown))]
    if photo is not None:
        top.insert(0, ("photo, with two poles' shadows", _guided(photo, probe, key)))
    rows = [montage([top], _PHOTO_HEIGHT), montage([_balls(shown)], _HEIGHT)]
    return _stacked(rows, [describe_key(probe, key), describe_camera(probe.camera)])


def save_preview(
    probe: Probe, path: str | os.PathLike[str], photo: PhotoSource | Photo | None = None, force: bool = False
) -> None:
    """Saves a picture of a probe: its photo with the horizon, key light and shadows, its map, and three balls.

    Parameters
    ----------
    probe
        The probe.
    path
        The `.png` file.
    photo
        The probe's photo. Without it, only the map and the balls are shown.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.
    """
    save_png(Path(path), preview(probe, photo), probe.recipe, force)


def map_picture(probe: Probe, height: int = _HEIGHT, auto_exposure: bool = False) -> Image.Image:
    radiance = resize(probe.tensor, min(height, len(probe.radiance)))
    return _displayed(radiance * (gain_to(radiance, 50, 0.18) if auto_exposure else 1)).resize((2 * height, height))


def balls_picture(probe: Probe) -> Image.Image:
    return montage([_balls(probe)], _HEIGHT)


def montage(rows: Sequence[Sequence[tuple[str, Image.Image]]], height: int) -> Image.Image:
    """Rows of captioned pictures, all scaled to one height."""
    widths = [[max(1, round(picture.width * height / picture.height)) for _, picture in row] for row in rows]
    letters = _LETTERS if height >= _HEIGHT else _SMALL_LETTERS
    caption_height = letters + _GAP
    pitch = height + caption_height + _GAP
    widest = max(sum(row) + _GAP * len(row) for row in widths)
    sheet = Image.new("RGB", (widest + _GAP, pitch * len(rows) + _GAP), _PAPER)
    for index, row in enumerate(rows):
        left, top = _GAP, _GAP + index * pitch
        for (caption, picture), width in zip(row, widths[index], strict=True):
            cell = Image.new("RGB", (width, height + caption_height), _PAPER)
            _write(cell, (0, 0), caption.encode("ascii", "replace").decode(), letters)
            cell.paste(picture.resize((width, height)), (0, caption_height))
            sheet.paste(cell, (left, top))
            left += width + _GAP
    return sheet


def _guided(photo: Photo, probe: Probe, key: Light | None) -> Image.Image:
    """It is drawn at twice its size, which smooths the lines."""
    aspect = photo.aspect if photo.scene else photo.visible_aspect
    size = (round(2 * _PHOTO_HEIGHT * aspect), 2 * _PHOTO_HEIGHT)
    view = PixelCamera(camera_for(photo, probe).reframed(aspect), size)
    return draw_guides(_in_its_border(photo, size), view, probe, key).reduce(2)


def _in_its_border(photo: Photo, size: tuple[int, int]) -> Image.Image:
    """The probe's camera takes in a trimmed border too, which is left blank here."""
    if not photo.scene:
        return photo.image.resize(size)
    left, top, right, bottom = (round(share * side) for share, side in zip(photo.visible_box, size * 2, strict=True))
    whole = Image.new("RGB", size, _PAPER)
    whole.paste(photo.image.resize((right - left, bottom - top)), (left, top))
    return whole


def _stacked(pictures: Sequence[Image.Image], lines: Sequence[str]) -> Image.Image:
    """Lines of text, with the pictures one below the other under them."""
    line_height = _LETTERS + _GAP
    top = _GAP + line_height * len(lines)
    size = (max(picture.width for picture in pictures), top + sum(picture.height for picture in pictures))
    sheet = Image.new("RGB", size, _PAPER)
    for number, line in enumerate(lines):
        _write(sheet, (_GAP, _GAP + number * line_height), line, _LETTERS)
    for picture in pictures:
        sheet.paste(picture, (0, top))
        top += picture.height
    return sheet


def _write(image: Image.Image, at: tuple[int, int], text: str, letters: int) -> None:
    ImageDraw.Draw(image).text(at, text, "white", ImageFont.load_default(letters))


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
