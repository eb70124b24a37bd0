"""Fits the finish step's two small models: of a sun in a painted map, and of a light that is in the photo."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.evaluation.protocols import metered_gain
from chromeball.finish.blobs import Blobs, find_blobs
from chromeball.finish.finish import finish
from chromeball.finish.sun import Prior
from chromeball.finish.sun_candidate import find_candidate
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, angles, directions, resize, solid_angles, turn
from chromeball.light.measures import SUNNY_SHARE, brightest_source, received, sun_share
from chromeball.synthetic.painters import paint

_SAME_LIGHT_RADIANS = 0.2
_KEY_SHARE = 0.12
"""A blob that gives this share of the peak irradiance counts as the key."""


class Case(NamedTuple):
    """One candidate, and the truth about it."""

    scene: int
    features: dict[str, float]
    is_sun: bool
    light: Tensor
    """The true sun's log strength, redness and blueness."""


class BlobCase(NamedTuple):
    """One clipped blob in a photo, and the truth about it."""

    scene: int
    features: dict[str, float]
    is_key: bool
    error_degrees: float
    """From the scene's brightest light."""


def collect_cases(panoramas: Iterable[Tensor], views: int = 6, seed: int = 0) -> list[Case]:
    """Half from each painter."""
    rng, cases = random.Random(seed), []
    for scene, panorama in enumerate(panoramas):
        sunny = bool(sun_share(panorama) > SUNNY_SHARE)
        for view in range(views):
            painted = paint(turn(panorama, rng.uniform(0, 360)), view % 2 == 1, rng, tilted=True)
            evidence = painted.evidence(True)
            if not evidence.clipped:
                continue
            radiance = finish(replace(evidence, clipped=False), painted.photo).ambient
            candidate = find_candidate(radiance, painted.camera.to_level())
            sun = brightest_source(painted.truth)
            is_sun = sunny and bool(angle_between(candidate.towards, sun.towards) < _SAME_LIGHT_RADIANS)
            strength = (luminance(sun.energy) / candidate.ambient).log().clamp(max=3)
            red, _, blue = ((sun.energy + 1e-9) / (sun.energy[1] + 1e-9)).log().clamp(-2, 1)
            cases.append(Case(scene, candidate.features, is_sun, torch.stack([strength, red, blue])))
    return cases


def fit_prior(cases: Sequence[Case]) -> Prior:
    """Logistic regression for the odds, and ridge regression on the suns for the rest."""
    features = torch.tensor([list(case.features.values()) for case in cases])
    is_sun = torch.tensor([case.is_sun for case in cases])
    odds = _logistic_regression(features, is_sun, 0.01)

    standardise = _standardising(features)
    suns = features[is_sun] @ standardise
    lights = torch.stack([case.light for case in cases])[is_sun]
    light = standardise @ torch.linalg.solve(suns.T @ suns + _ridge(suns, 1.0), suns.T @ lights)
    return dict(zip(cases[0].features, torch.cat([odds[:, None], light], 1).tolist(), strict=True))


def collect_blobs(panoramas: Iterable[Tensor], views: int = 12, seed: int = 0) -> list[BlobCase]:
    """From photos of each panorama, half of which have its brightest light in the frame."""
    rng, cases = random.Random(seed), list[BlobCase]()
    for scene, panorama in enumerate(panoramas):
        for view in range(views):
            turned, camera = _aimed(panorama, rng, at_light=view % 4 < 2)
            picture = camera.photograph(turned, 192, 256)
            picture = picture * metered_gain(picture) * 2 ** rng.uniform(-1, 0.7)
            if view % 2:  # the shoulder of a camera's tone curve
                picture = 1.15 * picture / (1 + picture.square()).sqrt()
            if blobs := find_blobs(picture.clamp(max=1), camera):
                cases += _blob_cases(scene, blobs, camera, resize(turned, 128))
    return cases


def fit_blob_weights(cases: Sequence[BlobCase]) -> dict[str, float]:
    features = torch.tensor([list(case.features.values()) for case in cases])
    weights = _logistic_regression(features, torch.tensor([case.is_key for case in cases]), 0.001)
    return dict(zip(cases[0].features, weights.tolist(), strict=True))


def _aimed(panorama: Tensor, rng: random.Random, at_light: bool) -> tuple[Tensor, Camera]:
    fov, yaw, pitch = rng.uniform(45, 90), rng.uniform(0, 360), rng.uniform(-20, 15)
    if at_light:
        azimuth, elevation = (math.degrees(angle) for angle in angles(brightest_source(panorama).towards))
        yaw = azimuth + fov * rng.uniform(-0.42, 0.42)
        pitch = max(-10, min(elevation + fov * rng.uniform(-0.3, 0.1), 45))
    return turn(panorama, yaw), Camera(fov, 4 / 3, pitch)


def _blob_cases(scene: int, blobs: Blobs, camera: Camera, truth: Tensor) -> Iterator[BlobCase]:
    flux = luminance(truth) * solid_angles(len(truth))
    peak, brightest = received(truth, 16).max(), brightest_source(truth).towards
    for index, towards in enumerate(blobs.towards @ camera.to_level().T):
        cone = blobs.radius_degrees[index].clamp(4, 8).deg2rad()
        share = flux[directions(len(truth)) @ towards > cone.cos()].sum() / peak
        features = {name: float(values[index]) for name, values in blobs.features.items()}
        yield BlobCase(scene, features, bool(share > _KEY_SHARE), math.degrees(angle_between(towards, brightest)))


def _logistic_regression(features: Tensor, answers: Tensor, penalty: float) -> Tensor:
    """By Newton's method."""
    standardise = _standardising(features)
    features = features @ standardise
    weights, ridge = torch.zeros(features.shape[1]), _ridge(features, penalty)
    for _ in range(12):
        probabilities = (features @ weights).sigmoid()
        slope = features.T @ (probabilities - answers.float()) + ridge @ weights
        curvature = (features.T * probabilities * (1 - probabilities)) @ features + ridge
        weights -= torch.linalg.solve(curvature, slope)
    return standardise @ weights


def _ridge(features: Tensor, penalty: float) -> Tensor:
    """The last feature is the constant, which goes free."""
    return torch.diag(F.pad(torch.full((features.shape[1] - 1,), penalty * len(features)), (0, 1)))


def _standardising(features: Tensor) -> Tensor:
    """The matrix that gives each feature a mean of 0 and a deviation of 1. The last feature is the constant."""
    deviation = features.std(0).clamp(min=1e-6)
    matrix = torch.diag(1 / deviation)
    matrix[-1] = -features.mean(0) / deviation
    matrix[-1, -1] = 1
    return matrix
