"""Every error of a batch of maps against their truths."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.evaluation.scenes import HEIGHT, Scene
from chromeball.light.frame import angle_between, resize
from chromeball.light.measures import contrast_stops, key_light, sun_share


class Lit(NamedTuple):
    """What a batch of maps does to a scene."""

    renders: dict[str, Tensor]
    key: Tensor
    contrast: Tensor
    sun: Tensor


def light(scene: Scene, maps: Sequence[Tensor]) -> Lit:
    small = torch.stack([resize(radiance, HEIGHT) for radiance in maps])
    coarse = resize(small, 32)
    keys, peaks = key_light(coarse)
    shares = [sun_share(radiance, (key, peak)) for radiance, key, peak in zip(small, keys, peaks, strict=True)]
    return Lit(scene.render(small), keys, contrast_stops(coarse), torch.stack(shares))


def errors(scene: Scene, guess: Lit, truth: Lit) -> dict[str, Tensor]:
    """A value for each map. One guess is compared with every truth."""
    return scene.errors(guess.renders, truth.renders) | {
        "key_light_degrees": angle_between(guess.key, truth.key).rad2deg(),
        "contrast_stops": (guess.contrast - truth.contrast).abs(),
        "sun_share_error": (guess.sun - truth.sun).abs(),
    }
