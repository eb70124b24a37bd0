"""The one place where evidence on the key light is combined, and where the key is chosen."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.evidence import KeyEvidence
from chromeball.light.frame import directions, enlarge, solid_angles
from chromeball.light.lights import Light

PAINTED_DEGREES = 20.0
"""How far a sun that comes with no distribution, as a painted one does, is likely to be from the true one."""
_CONFIDENT_DEGREES = 30.0
_MOST_CONFIDENCE = 0.97
_GRID = 90
"""Rows of the grid on which distributions are multiplied."""
_LEAST_DENSITY = 1e-5
"""Per steradian. No source is so sure that it rules a direction out against all others."""
_PEAK_DEGREES = 12
"""The radius within which probability counts as one peak."""
_NEAR_SHARPNESS = 12
"""A direction's neighbourhood reaches about 20 degrees."""
_NEUTRAL_PROBABILITY = 0.2
"""A source that puts this much in a direction's neighbourhood neither backs it nor doubts it."""


def combine_keys(sources: Sequence[KeyEvidence | None]) -> KeyEvidence:
    """Takes the sources as independent: their distributions multiply, and so do their odds of a sun.

    The lights are those of the first source that has them, and so is a certainty. Where several sources give a
    distribution, the sun moves to the peak of the product.
    """
    known = [source for source in sources if source is not None]
    distributions = [source.distribution for source in known if source.distribution is not None]
    probabilities = [source.sun_probability for source in known if source.sun_probability is not None]
    sun = next((source.sun for source in known if source.sun), None)
    soft = next((source.soft for source in known if source.soft), None)
    towards = next((source.towards for source in known if source.towards is not None), None)

    distribution = distributions[0] if distributions else None
    if len(distributions) > 1:
        product = torch.stack([density(each, _GRID) for each in distributions]).log().sum(0)
        distribution = as_distribution(product)
        sun = sun and pointed(sun, likeliest(distribution))
    if towards is not None:
        sun, soft = sun and pointed(sun, towards), soft and pointed(soft, towards)
    return KeyEvidence(distribution, _joint_probability(probabilities), sun, soft, towards)


def is_sunny(key: KeyEvidence) -> bool:
    return key.sun is not None and (key.sun_probability or 0) > 0.5


def chosen_light(key: KeyEvidence) -> Light | None:
    return key.sun if is_sunny(key) else key.soft


def backing(key: KeyEvidence, towards: Tensor) -> Tensor:
    """What a source's distribution adds to the log odds that the key is in each of `(..., 3)` directions."""
    if key.distribution is None:
        return torch.zeros(towards.shape[:-1])
    cosines = towards @ directions(len(key.distribution)).flatten(0, 1).T
    nearby = (_NEAR_SHARPNESS * (cosines - 1)).exp() @ key.distribution.flatten()
    return (nearby / _NEUTRAL_PROBABILITY).log().clamp(-2.5, 1.5)


def density(distribution: Tensor, height: int) -> Tensor:
    """A distribution's probability per steradian, smoothly interpolated to a grid `height` high."""
    coarse = (distribution / solid_angles(len(distribution))).clamp(min=_LEAST_DENSITY)
    return enlarge(coarse.log()[..., None], height)[..., 0].exp()


def as_distribution(log_density: Tensor) -> Tensor:
    """The probability in each texel, from the logarithm of any multiple of a density."""
    log_probabilities = log_density + solid_angles(len(log_density)).log()
    return log_probabilities.flatten().softmax(0).view_as(log_density)


def confidence_in(towards: Tensor, distribution: Tensor) -> float:
    """The probability that the key is within 30 degrees of a unit vector. It never claims certainty."""
    is_near = directions(len(distribution)) @ towards > math.cos(math.radians(_CONFIDENT_DEGREES))
    return round(_MOST_CONFIDENCE * float(distribution[is_near].sum()), 3)


def likeliest(distribution: Tensor) -> Tensor:
    """The centre of a distribution's strongest peak. A plain mean would point up when the azimuth is in doubt."""
    rays = directions(len(distribution)).flatten(0, 1)
    probabilities = distribution.flatten()
    sharpness = 1 / math.radians(_PEAK_DEGREES) ** 2

    def nearby(towards: Tensor) -> Tensor:
        return probabilities * (sharpness * (towards @ rays.T - 1)).clamp(min=-30).exp()

    starts = rays[probabilities.topk(min(32, len(rays))).indices]
    towards = starts[nearby(starts).sum(-1).argmax()]
    for _ in range(6):
        towards = F.normalize(nearby(towards) @ rays, dim=0)
    return towards


def pointed(light: Light, towards: Tensor) -> Light:
    """The same light from another direction."""
    return replace(light, direction=tuple(towards.tolist()))


def _joint_probability(probabilities: Sequence[float]) -> float | None:
    certainties = [probability for probability in probabilities if probability in (0, 1)]
    if certainties or not probabilities:
        return next(iter(certainties), None)
    return float(torch.tensor(probabilities, dtype=torch.float64).logit().sum().sigmoid())
