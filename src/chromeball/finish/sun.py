"""Gives a clipped or painted sun its energy back.

A bracket ends at a radiance of 32, and a sun is thousands of times that. What is left of it is a small bright blob,
which looks much like a lamp or a window. The rest of the map tells them apart: a blue, even sky above, and a ground
too bright for that sky alone. A linear model of such features, fitted by `training.sun`, says whether and how strong.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from chromeball.finish.sun_candidate import blob_light, find_candidate
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import enlarge, lookup
from chromeball.light.lights import SUN_DEGREES, Light

Prior = Mapping[str, Sequence[float]]
"""Each feature's weights in the log odds of a sun, and in that sun's log strength, redness and blueness."""
PRIOR_FILE = Path(__file__).with_name("sun.json")
_LEAST_ODDS = -0.25
"""A little under even, since the candidates that cannot be suns are ruled out apart."""


@cache
def shipped_prior() -> Prior:
    return json.loads(PRIOR_FILE.read_bytes())


def apply_prior(prior: Prior, features: Mapping[str, float]) -> Tensor:
    return torch.tensor([features[name] for name in prior]) @ torch.tensor(list(prior.values()))


def restore_sun(
    radiance: Tensor, sun_allowed: Tensor, camera: Camera, prior: Prior | None = None
) -> tuple[Tensor, Light | None]:
    """The map without its sun's remains, and that sun; or the same map and None."""
    candidate = find_candidate(radiance)
    odds, strength, red, blue = apply_prior(prior or shipped_prior(), candidate.features)
    is_allowed = lookup(sun_allowed[..., None], candidate.towards) >= 0.5
    if not (odds > _LEAST_ODDS and is_allowed and candidate.is_lone_and_round and candidate.looks_outdoors):
        return radiance, None

    colour = torch.stack([red, torch.zeros(()), blue]).clamp(-2, 1).exp()
    illuminance = luminance(candidate.energy).maximum(candidate.ambient * strength.clamp(-1, 3).exp())
    irradiance = colour * illuminance / luminance(colour)
    remains = blob_light(radiance, candidate.towards, candidate.surroundings) * enlarge(
        sun_allowed[..., None], len(radiance)
    )
    return radiance - remains, Light(tuple(candidate.towards.tolist()), tuple(irradiance.tolist()), SUN_DEGREES)
