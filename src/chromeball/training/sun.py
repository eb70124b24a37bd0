"""Fits the finish step's model of a sun in a painted map."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.finish.finish import finish
from chromeball.finish.sun import Prior
from chromeball.finish.sun_candidate import find_candidate
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, turn
from chromeball.light.measures import SUNNY_SHARE, brightest_source, sun_share
from chromeball.synthetic.painters import paint
from chromeball.training.regression import logistic_regression, ridge_regression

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
    odds = logistic_regression(features, is_sun, 0.01)
    light = ridge_regression(features, torch.stack([case.light for case in cases]), is_sun, 1.0)
    return dict(zip(cases[0].features, torch.cat([odds[:, None], light], 1).tolist(), strict=True))
