"""Fits the finish step's model of a sun or a lamp that is in the photo."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.evaluation.protocols import metered_gain
from chromeball.finish.blobs import find_blobs
from chromeball.finish.view import PICTURE_SIDE
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, angles, cosines_to, resize, solid_angles, turn
from chromeball.light.measures import brightest_source, received
from chromeball.synthetic.lamplit import LamplitPhoto
from chromeball.training.regression import logistic_regression

_HEIGHT = 128
_KEY_SHARE = 0.12
"""In a panorama, a blob that gives this share of the peak irradiance counts as the key."""
_MAIN_LAMP_SHARE = 0.25
"""In a rendered room, a lamp that gives this share of the direct light does."""
_ON_LAMP_DEGREES = 6


class PanoramaPhoto(NamedTuple):
    picture: Tensor
    """Linear, and clipped at 1."""
    camera: Camera
    truth: Tensor
    """The level map."""

    def are_keys(self, towards: Tensor, radius_degrees: Tensor) -> Tensor:
        """Whether much of the light comes from each of some blobs, in the camera's frame."""
        flux = luminance(self.truth) * solid_angles(_HEIGHT)
        cosines = cosines_to(towards @ self.camera.to_level().T, _HEIGHT)
        is_within = cosines > radius_degrees.clamp(4, 8).deg2rad().cos()[:, None, None]
        return (flux * is_within).sum((1, 2)) > _KEY_SHARE * received(self.truth, 16).max()


class RoomPhoto(NamedTuple):
    picture: Tensor
    camera: Camera
    towards_bulbs: Tensor
    shares: Tensor
    """As in a `LamplitPhoto`."""

    def are_keys(self, towards: Tensor, radius_degrees: Tensor) -> Tensor:
        apart = angle_between(towards[:, None], self.towards_bulbs).rad2deg()
        is_on_bulb = apart < radius_degrees.clamp(min=_ON_LAMP_DEGREES)[:, None]
        return (is_on_bulb & (self.shares > _MAIN_LAMP_SHARE)).any(1)


class BlobCase(NamedTuple):
    """One clipped blob in a photo, and the truth about it."""

    features: dict[str, float]
    is_key: bool


def panorama_photos(panorama: Tensor, rng: random.Random, count: int) -> Iterator[PanoramaPhoto]:
    """Every other one has the panorama's brightest light in the frame."""
    azimuth, elevation = (math.degrees(angle) for angle in angles(brightest_source(panorama).towards))
    for index in range(count):
        fov, yaw, pitch = rng.uniform(45, 90), rng.uniform(0, 360), rng.uniform(-20, 15)
        if index % 2 == 0:
            yaw = azimuth + fov * rng.uniform(-0.42, 0.42)
            pitch = max(-10, min(elevation + fov * rng.uniform(-0.3, 0.1), 45))
        turned, camera = turn(panorama, yaw), Camera(fov, 4 / 3, pitch)
        linear = camera.photograph(turned, 3 * PICTURE_SIDE // 4, PICTURE_SIDE)
        yield PanoramaPhoto(_developed(linear, rng), camera, resize(turned, _HEIGHT))


def room_photo(rendered: LamplitPhoto, rng: random.Random) -> RoomPhoto:
    """Rendered rooms are needed since few panoramas are lit by a shaded lamp."""
    cast = rendered.linear[::4, ::4].flatten(0, 1).median(0).values + 1e-9
    balanced = rendered.linear / cast ** rng.uniform(0, 0.8)  # a camera takes out some of a lamp's colour
    return RoomPhoto(_developed(balanced, rng), rendered.camera, rendered.towards, rendered.shares)


def blob_cases(photos: Iterable[PanoramaPhoto | RoomPhoto]) -> Iterator[BlobCase]:
    for photo in photos:
        if blobs := find_blobs(photo.picture, photo.camera):
            are_keys = photo.are_keys(blobs.towards, blobs.radius_degrees)
            for index in blobs.exists.nonzero()[:, 0]:
                features = {name: float(values[index]) for name, values in blobs.features.items()}
                yield BlobCase(features, bool(are_keys[index]))


def fit_blob_weights(cases: Sequence[BlobCase]) -> dict[str, float]:
    features = torch.tensor([list(case.features.values()) for case in cases])
    weights = logistic_regression(features, torch.tensor([case.is_key for case in cases]), 0.001)
    return dict(zip(cases[0].features, weights.tolist(), strict=True))


def _developed(linear: Tensor, rng: random.Random) -> Tensor:
    """Exposed, and clipped at 1. Half the time, that is after the shoulder of a camera's tone curve."""
    picture = linear * metered_gain(linear[::4, ::4]) * 2 ** rng.uniform(-1.5, 0.7)
    if rng.random() < 0.5:
        picture = 1.15 * picture / (1 + picture.square()).sqrt()
    return picture.clamp(max=1)
