"""Fits the prior by which the finish step restores a sun."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.finish import finish
from chromeball.finish.sun import Prior
from chromeball.finish.sun_candidate import find_candidate
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, turn
from chromeball.light.measures import SUNNY_SHARE, brightest_source, sun_share
from chromeball.synthetic.painters import paint

_SAME_LIGHT_RADIANS = 0.2


class Case(NamedTuple):
    """One candidate, and the truth about it."""

    scene: int
    features: dict[str, float]
    is_sun: bool
    light: Tensor
    """The true sun's log strength, redness and blueness."""


def collect_cases(panoramas: Iterable[Tensor], views: int = 6, seed: int = 0) -> list[Case]:
    """Half from each painter."""
    rng, cases = random.Random(seed), []
    for scene, panorama in enumerate(panoramas):
        sunny = bool(sun_share(panorama) > SUNNY_SHARE)
        for view in range(views):
            painted = paint(turn(panorama, rng.uniform(0, 360)), view % 2 == 1, rng)
            evidence = painted.evidence(True)
            if not evidence.clipped:
                continue
            candidate = find_candidate(finish(replace(evidence, clipped=False), painted.photo).ambient)
            if not (candidate.is_lone_and_round and candidate.looks_outdoors):
                continue
            sun = brightest_source(painted.truth)
            is_sun = sunny and bool(angle_between(candidate.towards, sun.towards) < _SAME_LIGHT_RADIANS)
            strength = (luminance(sun.energy) / candidate.ambient).log().clamp(max=3)
            red, _, blue = ((sun.energy + 1e-9) / (sun.energy[1] + 1e-9)).log().clamp(-2, 1)
            cases.append(Case(scene, candidate.features, is_sun, torch.stack([strength, red, blue])))
    return cases


def fit_prior(cases: Sequence[Case]) -> Prior:
    """Logistic regression for the odds, and ridge regression on the suns for the rest."""
    features = torch.tensor([list(case.features.values()) for case in cases])
    standardise = _standardising(features)
    features = features @ standardise
    is_sun = torch.tensor([case.is_sun for case in cases])
    penalty = torch.diag(F.pad(torch.ones(features.shape[1] - 1), (0, 1)))  # none on the constant

    odds = torch.zeros(features.shape[1])
    ridge = 0.01 * len(features) * penalty
    for _ in range(12):  # Newton's method
        probabilities = (features @ odds).sigmoid()
        slope = features.T @ (probabilities - is_sun.float()) + ridge @ odds
        curvature = (features.T * probabilities * (1 - probabilities)) @ features + ridge
        odds -= torch.linalg.solve(curvature, slope)

    suns = features[is_sun]
    lights = torch.stack([case.light for case in cases])[is_sun]
    light = torch.linalg.solve(suns.T @ suns + 0.05 * len(suns) * penalty, suns.T @ lights)
    weights = standardise @ torch.cat([odds[:, None], light], 1)
    return dict(zip(cases[0].features, weights.tolist(), strict=True))


def _standardising(features: Tensor) -> Tensor:
    """The matrix that gives each feature a mean of 0 and a deviation of 1. The last feature is the constant."""
    deviation = features.std(0).clamp(min=1e-6)
    matrix = torch.diag(1 / deviation)
    matrix[-1] = -features.mean(0) / deviation
    matrix[-1, -1] = 1
    return matrix
