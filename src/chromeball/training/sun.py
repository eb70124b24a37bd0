"""Fits the prior by which the finish step restores a sun."""

import random
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.finish import finish
from chromeball.finish.sun import find_suspect
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, turn
from chromeball.light.measures import SUNNY_SHARE, brightest_source, sun_share
from chromeball.synthetic.painters import paint


class Cases(NamedTuple):
    signs: Tensor
    answers: Tensor
    """1 if the suspect is a sun, then that sun's log strength, red and blue."""
    scene: Tensor


def collect_cases(panoramas: Iterable[Tensor], views: int = 6, seed: int = 0) -> Cases:
    """Half from each painter."""
    chance, cases = random.Random(seed), []
    for scene, panorama in enumerate(panoramas):
        sunny = bool(sun_share(panorama) > SUNNY_SHARE)
        for view in range(views):
            painted = paint(turn(panorama, chance.uniform(0, 360)), view % 2 == 1, chance)
            if not (evidence := painted.evidence(True)).clipped:
                continue
            soft = replace(evidence, clipped=False)
            suspect, sun = find_suspect(finish(soft, painted.photo).ambient), brightest_source(painted.truth)
            if not suspect.possible:
                continue
            found = sunny and bool(angle_between(suspect.towards, sun.towards) < 0.2)
            red, _, blue = ((sun.energy + 1e-9) / (sun.energy[1] + 1e-9)).log().clamp(-2, 1)
            answer = torch.stack(
                [torch.tensor(float(found)), (luminance(sun.energy) / suspect.ambient).log(), red, blue]
            )
            cases.append((suspect.signs, answer, torch.tensor(scene)))
    return Cases(*map(torch.stack, zip(*cases, strict=True)))


def fit_prior(cases: Cases) -> Tensor:
    """Logistic regression for the odds, and ridge regression on the suns for the rest: `(signs, 4)`."""
    mean, spread = cases.signs.mean(0), cases.signs.std(0)
    standardise = torch.diag(1 / spread.clamp(min=1e-6))
    standardise[-1] = -mean / spread.clamp(min=1e-6)
    standardise[-1, -1] = 1  # the last sign is the constant
    signs, is_sun = cases.signs @ standardise, cases.answers[:, 0]
    penalty = torch.diag(F.pad(torch.ones(len(mean) - 1), (0, 1)))
    odds = torch.zeros(len(mean))
    for _ in range(12):  # Newton's method
        chances, ridge = (signs @ odds).sigmoid(), 0.01 * len(signs) * penalty
        curvature = (signs.T * chances * (1 - chances)) @ signs + ridge
        odds -= torch.linalg.solve(curvature, signs.T @ (chances - is_sun) + ridge @ odds)
    suns, answers = signs[is_sun > 0], cases.answers[is_sun > 0, 1:].clamp(max=3)
    rest = torch.linalg.solve(suns.T @ suns + 0.05 * len(suns) * penalty, suns.T @ answers)
    return standardise @ torch.cat([odds[:, None], rest], 1)
