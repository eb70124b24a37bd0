"""A probe's horizon, key light and shadow drawn over its photo, to be compared with what the photo shows."""

import math

import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from torch import Tensor

from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_bytes
from chromeball.light.frame import angles, direction, resize
from chromeball.light.lights import Light
from chromeball.light.shading import irradiance
from chromeball.probe.clicks import PixelCamera
from chromeball.probe.probe import Probe

HORIZON_COLOUR, KEY_COLOUR, POLE_COLOUR = (80, 220, 255), (255, 210, 40), (255, 70, 70)
_POLE_PLACES = ((0.3, 0.8), (0.7, 0.8))
"""Shares of the picture's width and height. The middle of each shadow lies there."""
_POLE_HEIGHT = 0.2
"""As a share of the picture's shorter side."""
_LEAST_DIP = 0.05
_UP = torch.tensor([0.0, 1.0, 0.0], dtype=torch.float64)


def draw_guides(photo: Image.Image, view: PixelCamera, probe: Probe, key: Light | None) -> Image.Image:
    """`view` has the photo's camera and size, and `key` is levelled."""
    image, unit = photo.convert("RGB"), max(photo.size) / 400
    poles = [pole for place in _POLE_PLACES if (pole := _pole(view, place, key))]
    if key and key.direction[1] > 0:
        shade = image.point(_darkening(probe, key))
        for foot, height in poles:
            image = Image.composite(shade, image, _shadow(view, foot, height, key))
    draw = ImageDraw.Draw(image)
    for foot, height in poles:
        _line(draw, view.pixels(torch.stack([foot, foot + height * _UP])), POLE_COLOUR, 3 * unit)
    _draw_horizon(draw, view, unit)
    if key:
        _draw_key(draw, view, key, unit)
    return image


def label(draw: ImageDraw.ImageDraw, at: tuple[float, float], text: str, colour: tuple[int, ...], size: float) -> None:
    """Centred on a point, and outlined so that it reads on any ground."""
    font = ImageFont.load_default(size)
    draw.text(at, text, colour, font, anchor="mm", stroke_width=max(1, round(size / 8)), stroke_fill="black")


def _pole(view: PixelCamera, place: tuple[float, float], key: Light | None) -> tuple[Tensor, float] | None:
    """Its foot, on ground one unit below the camera, and its height. None if that pixel is not ground."""
    ray = view.rays(torch.tensor(place, dtype=torch.float64) * torch.tensor(view.size))
    if -ray[1] < _LEAST_DIP:
        return None
    middle = ray / -ray[1]
    height = 2 * _POLE_HEIGHT * min(view.camera.half_extent) * float(middle.norm())
    if key is None or key.direction[1] <= 0:
        return middle, height
    reach = _reach(key) * height / 2
    return middle - reach * min(1, 0.5 * height / float(reach.norm().clamp(min=1e-9))), height


def _reach(key: Light) -> Tensor:
    """From the foot of a pole one unit high to the tip of its shadow."""
    towards = torch.tensor(key.direction, dtype=torch.float64)
    return _UP - towards / towards[1].clamp(min=0.02)


def _shadow(view: PixelCamera, foot: Tensor, height: float, key: Light) -> Image.Image:
    """How much of the key light the pole hides from each pixel."""
    spine = foot + torch.linspace(0, 1, 48, dtype=torch.float64)[:, None] * height * _reach(key)
    azimuth = angles(torch.tensor(key.direction, dtype=torch.float64))[0]
    sideways = direction(azimuth + math.pi / 2, torch.zeros_like(azimuth)) * 0.06 * height
    left, right = view.pixels(spine - sideways), view.pixels(spine + sideways)
    in_front = left.abs().maximum(right.abs()).amax(-1) < 5 * max(view.size)
    outline = torch.cat([left[in_front], right[in_front].flip(0)])
    mask = Image.new("L", (round(view.size[0]), round(view.size[1])))
    if len(outline) > 2:
        ImageDraw.Draw(mask).polygon(outline.flatten().tolist(), 255)
    penumbra = math.radians(key.angular_diameter_degrees) * _POLE_HEIGHT * min(view.size) / 10
    return mask.filter(ImageFilter.GaussianBlur(max(penumbra, 0.5)))


def _darkening(probe: Probe, key: Light) -> list[int]:
    """For `Image.point`: each channel's levels on ground that the key light no longer reaches."""
    lit = irradiance(resize(probe.tensor, 32), probe.camera.to_level()[1:2])[0]
    kept = 1 - torch.tensor(key.irradiance) * key.direction[1] / lit.clamp(min=1e-20)
    levels = srgb_to_linear(torch.linspace(0, 1, 256))
    return to_bytes(linear_to_srgb(kept[:, None] * levels)).flatten().tolist()


def _draw_horizon(draw: ImageDraw.ImageDraw, view: PixelCamera, unit: float) -> None:
    azimuths = torch.linspace(-1.55, 1.55, 311, dtype=torch.float64)
    points = view.pixels(direction(azimuths, torch.zeros_like(azimuths)))
    seen = points[((points > 0) & (points < torch.tensor(view.size))).all(-1)]
    if not len(seen):
        above = view.camera.pitch_degrees < 0
        at = (view.size[0] / 2, 12 * unit if above else view.size[1] - 12 * unit)
        label(draw, at, f"the horizon is {'above' if above else 'below'} the photo", HORIZON_COLOUR, 12 * unit)
        return
    _line(draw, points[points.abs().amax(-1) < 5 * max(view.size)], HORIZON_COLOUR, unit)
    across, down = seen[0].tolist()
    label(draw, (across + 28 * unit, max(down - 9 * unit, 9 * unit)), "horizon", HORIZON_COLOUR, 12 * unit)


def _draw_key(draw: ImageDraw.ImageDraw, view: PixelCamera, key: Light, unit: float) -> None:
    """A ring around a key light that is in view. For any other, an arrow that points to its side of the picture."""
    towards, size = torch.tensor(key.direction, dtype=torch.float64), torch.tensor(view.size, dtype=torch.float64)
    pixel = view.pixels(towards)
    if ((pixel >= 0) & (pixel <= size)).all():
        draw.circle(pixel.tolist(), 14 * unit, outline="black", width=round(4 * unit))
        draw.circle(pixel.tolist(), 13 * unit, outline=KEY_COLOUR, width=round(2 * unit))
        return
    x, y, z = (towards @ view.camera.to_level(torch.float64)).tolist()
    outward = torch.tensor([x, -y], dtype=torch.float64) / max(math.hypot(x, y), 1e-9)
    margin = torch.tensor([36 * unit, 26 * unit])
    tip = size / 2 + outward * ((size / 2 - margin) / outward.abs()).min().clamp(max=size.max())
    across = outward.flip(0) * torch.tensor([-1, 1])
    barbs = [tip - (10 * outward + side * 7 * across) * unit for side in (1, -1)]
    _line(draw, torch.stack([tip - 32 * unit * outward, tip, barbs[0], tip, barbs[1]]), KEY_COLOUR, 2.5 * unit)
    left, top = (tip - 46 * unit * outward).tolist()
    caption = "key" if abs(z) < 0.38 else "key, behind" if z > 0 else "key, ahead"
    label(draw, (left, top), caption, KEY_COLOUR, 12 * unit)


def _line(draw: ImageDraw.ImageDraw, points: Tensor, colour: tuple[int, ...], width: float) -> None:
    places = points.flatten().tolist()
    draw.line(places, "black", round(width) + 2)
    draw.line(places, colour, max(1, round(width)))
