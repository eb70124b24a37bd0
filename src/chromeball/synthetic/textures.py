"""Textures: noise and patterns of our own, and the atlas that holds every texture of a scene."""

import math
import random
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from chromeball.files.pictures import to_image, to_tensor
from chromeball.light.colour import SRGB_LEVELS, linear_to_srgb, to_bytes

SIZE = 256
_LEVELS = int(math.log2(SIZE)) + 1
_SIDES = SIZE >> torch.arange(_LEVELS)
_LEVEL_STARTS = F.pad(_SIDES.square().cumsum(0), (1, 0))


class TextureAtlas:
    """Tiling textures with their mipmaps, in one table."""

    def __init__(self, pictures: Sequence[Image.Image]) -> None:
        self.texels = torch.stack([_mipmaps(picture) for picture in pictures])
        self.means = SRGB_LEVELS[self.texels[:, -1].long()]

    def sample(self, textures: Tensor, uvs: Tensor, footprints: Tensor) -> Tensor:
        """Linear RGB, from the level whose texels are as wide as the footprints, which are in tiles."""
        levels = (footprints * SIZE).clamp(1, SIZE).log2().add(0.3).long()
        sides = _SIDES[levels, None]
        column, row = ((uvs * sides).floor().long() & (sides - 1)).unbind(-1)
        places = textures * self.texels.shape[1] + _LEVEL_STARTS[levels] + row * sides[:, 0] + column
        texels = self.texels.view(-1, 3).index_select(0, places)
        return SRGB_LEVELS.index_select(0, texels.flatten().int()).view(-1, 3)


def as_texture(picture: Image.Image) -> Image.Image:
    """At the atlas's size. A 4K original would hold 256 times the memory."""
    return picture.convert("RGB").resize((SIZE, SIZE))


def generator_from(rng: random.Random) -> torch.Generator:
    return torch.Generator().manual_seed(rng.getrandbits(63))


def fractal_noise(size: int, rng: random.Random, falloff: float = 1.5) -> Tensor:
    """A square that tiles, with a deviation of 1. A greater falloff of its spectrum makes it smoother."""
    white = torch.randn(size, size, generator=generator_from(rng))
    frequencies = torch.hypot(torch.fft.fftfreq(size)[:, None], torch.fft.rfftfreq(size)) * size
    noise = torch.fft.irfft2(torch.fft.rfft2(white) * frequencies.clamp(min=2) ** -falloff)
    return (noise - noise.mean()) / noise.std()


def folded(points: Tensor) -> Tensor:
    """Any points, mirrored into the range from -1 to 1, so that a picture sampled at them has no edge."""
    return (points.remainder(4) - 2).abs() - 1


def random_colour(rng: random.Random, darkest: float = 0.03, saturation: float = 0.6) -> Tensor:
    """An albedo. Two in five are nearly grey."""
    grey = math.exp(rng.uniform(math.log(darkest), math.log(0.85)))
    spread = 0.08 if rng.random() < 0.4 else saturation
    warm, green = rng.gauss(0.3 * spread, spread), rng.gauss(0, 0.6 * spread)
    return (grey * torch.tensor([warm, green, -warm]).exp()).clamp(max=0.9)


def mottled(rng: random.Random) -> Image.Image:
    """Grey, like plaster, soil or fur."""
    noise = fractal_noise(SIZE, rng, rng.uniform(0.5, 1.6))
    linear = 0.45 * (rng.uniform(0.08, 0.45) * noise).exp()
    return to_image(to_bytes(linear_to_srgb(linear))).convert("RGB")


def printed(rng: random.Random) -> Image.Image:
    """Stripes, checks, blotches or scattered marks: dark paint that a model must not take for shadow."""
    paper, ink = (linear_to_srgb(random_colour(rng, darkest)) for darkest in (0.25, 0.02))
    ticks = torch.arange(SIZE) / SIZE * rng.randint(2, 8) % 1
    stripes = ticks < rng.uniform(0.1, 0.6)
    patterns = (
        stripes.expand(SIZE, -1),
        stripes ^ stripes[:, None],
        (ticks < 0.06) | (ticks < 0.06)[:, None],
        fractal_noise(SIZE, rng, 2.2) > rng.uniform(0, 1),
    )
    picture = to_image(to_bytes(torch.where(rng.choice(patterns)[..., None], ink, paper)))
    draw = ImageDraw.Draw(picture)
    for _ in range(rng.choice([0, 0, 40])):
        left, top = rng.randrange(SIZE), rng.randrange(SIZE)
        colour = tuple(to_bytes(linear_to_srgb(random_colour(rng))).tolist())
        shape = rng.choice([draw.rectangle, draw.ellipse])
        shape((left, top, left + rng.randint(4, 70), top + rng.randint(4, 50)), colour)
    return picture


def _mipmaps(picture: Image.Image) -> Tensor:
    level = as_texture(picture)
    return torch.cat([to_tensor(level.reduce(2**index)).view(-1, 3) for index in range(_LEVELS)])
