"""The dataset of rendered photos: how a scene's photos are made, stored and held for training."""

import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.colour import luminance, to_bytes
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.photos import RenderedPhoto, random_scene, take_photos
from chromeball.training.instant.panoramas import Panoramas
from chromeball.training.samples import Sample
from chromeball.training.shards import DatasetSource

PHOTOS_PER_SCENE = 8
PHOTO_BYTES = 370_000
_GAMMA = 2.2
_GREY = 0.15
"""A stored photo's typical luminance."""


class Renders(NamedTuple):
    """Each is `(photos, ...)`. Directions are in each photo's level frame."""

    colours: Tensor
    """`(height, width, 3)` bytes; see `decode_light`."""
    maps: Tensor
    """At half that size, in bytes: what is not sky, what is ground, the sunlit share, the shading, and the normal."""
    fill: Tensor
    """A small map of all the light but the sun's."""
    towards_sun: Tensor
    sun: Tensor
    """Its RGB irradiance, which is zero where there is none."""
    camera: Tensor
    """The field of view and the pitch, in degrees."""
    outdoors: Tensor

    @classmethod
    def from_samples(cls, samples: Iterable[Sample], scenes: int, device: torch.device) -> "Renders":
        parts: dict[str, Tensor] = {}
        for index, sample in enumerate(samples):
            for name in cls._fields:
                values = sample[f"{name}.npy"]
                if name not in parts:
                    parts[name] = values.new_empty(scenes, *values.shape, device=device)
                parts[name][index] = values
        return cls(**{name: values.flatten(0, 1) for name, values in parts.items()})


class SceneMaker:
    """Makes one sample of each source: a random scene's photos."""

    def __init__(self, panoramas: Sequence[Path], assets: Sequence[Path], seed: int, device: str | None) -> None:
        self.panoramas, self.assets = Panoramas(panoramas), Assets(assets, seed)

    def read(self, source: DatasetSource) -> None:
        """A scene follows from its seed alone."""

    def samples(self, read: None, seed: int) -> Iterator[Sample]:
        rng = random.Random(seed)
        scene = random_scene(self.panoramas.pick, self.assets, rng)
        photos = [_stored(photo) for photo in take_photos(scene, self.assets, rng, PHOTOS_PER_SCENE)]
        yield {f"{name}.npy": torch.stack(parts) for name, *parts in zip(Renders._fields, *photos, strict=True)}


def encode_light(linear: Tensor) -> Tensor:
    """Any brightness as a byte, in steps of 2 to 3% over the range that a photo shows."""
    return to_bytes((linear / (1 + linear)) ** (1 / _GAMMA))


def decode_light(shares: Tensor) -> Tensor:
    """The inverse of `encode_light`, from its bytes over 255."""
    compressed = shares.clamp(0, 0.999) ** _GAMMA
    return compressed / (1 - compressed)


def _stored(photo: RenderedPhoto) -> Renders:
    rendering = photo.rendering
    gain = _GREY / (luminance(rendering.radiance[::4, ::4]).pow(0.25).mean() ** 4 + 1e-12)
    found = rendering.found.float()
    layers = [found, rendering.support.float(), rendering.sunlit, rendering.shading * found * gain]
    planes = torch.cat([torch.stack(layers), rendering.normals.movedim(-1, 0) * found])
    shares, shading, normals = F.avg_pool2d(planes, 2).split([3, 1, 3])
    maps = torch.cat([to_bytes(shares), encode_light(shading / shares[0].clamp(min=0.25)), to_bytes(normals / 2 + 0.5)])
    return Renders(
        encode_light(rendering.radiance.clamp(min=0) * gain),
        maps.movedim(0, -1),
        photo.fill * gain,
        photo.sun.towards,
        photo.sun.energy * gain,
        torch.tensor([photo.camera.fov_degrees, photo.camera.pitch_degrees], dtype=torch.float32),
        torch.tensor(float(photo.outdoors)),
    )
