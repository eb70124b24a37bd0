"""The pictures that IC-Light is shown, made as its authors make them."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from chromeball.files.pictures import to_image, to_tensor
from chromeball.light.camera import pixel_centres
from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_bytes
from chromeball.light.fields import average, strips
from chromeball.light.shading import irradiance
from chromeball.relighting.settings import Side, Size

Picture = Callable[[Size], Image.Image]
"""Each pass of a model asks for it at its own size."""
GREY = 127
"""The level that IC-Light sees as zero."""


def over_grey(image: Image.Image, matte: Tensor, lift: int = 0) -> Image.Image:
    levels = to_tensor(image)
    for rows in strips(image.size):
        levels[rows] = ((levels[rows].float() + (lift - GREY)) * matte[rows, :, None] + GREY).clamp_(0, 255)
    return to_image(levels)


def stretch(image: Image.Image, size: Size) -> Image.Image:
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def cover(image: Image.Image, size: Size) -> Image.Image:
    """Scaled until it covers `size`, and cropped to that about its centre."""
    scale = max(wanted / side for wanted, side in zip(size, image.size, strict=True))
    width, height = (round(side * scale) for side in image.size)
    left, top = round((width - size[0]) / 2), round((height - size[1]) / 2)
    # Around a lamp in linear light, Lanczos would ring far below zero.
    kernel = Image.Resampling.BILINEAR if image.mode == "F" else Image.Resampling.LANCZOS
    if width * height > 4 * size[0] * size[1]:  # most would be cropped, so spare the memory
        return ImageOps.fit(image, size, kernel)
    return image.resize((width, height), kernel).crop((left, top, left + size[0], top + size[1]))


def truncated(display: Tensor) -> Tensor:
    """Values in [0, 1] as 8-bit levels, rounded down."""
    return (display * 255).to(torch.uint8)


def ramp(side: Side, size: Size, bright: int, dark: int) -> Image.Image:
    """A grey gradient between two 8-bit levels, bright on this side."""
    ends = (bright, dark) if side in ("left", "top") else (dark, bright)
    shape = (size[1], 1) if side in ("top", "bottom") else (1, size[0])
    line = np.linspace(*ends, max(shape)).reshape(shape)
    return Image.fromarray(line.astype(np.uint8)).resize(size, Image.Resampling.NEAREST).convert("RGB")


def glow(radiance: Tensor, strength: float) -> Image.Image:
    """A map as a background like the ramps: each side has the brightness and colour of the light from that side.

    It is a white ball that fills the frame, the mean of its front and its back, with its peak at the ramps' 224.
    """
    points = pixel_centres(64, 64) * torch.tensor([1, -1])
    points /= points.norm(dim=-1, keepdim=True).clamp(min=1)
    depth = (1 - points.square().sum(-1, keepdim=True)).clamp(min=0).sqrt()
    light = irradiance(radiance, torch.stack([torch.cat([points, way * depth], -1) for way in (1, -1)])).mean(0)
    light = average(light, torch.ones(64, 64, 1), 0.12)  # or the model might draw the edges of its shadows
    gain = strength * srgb_to_linear(torch.tensor(224 / 255)) / light.max().clamp(min=1e-30)
    return to_image(to_bytes(linear_to_srgb(light * gain)))
