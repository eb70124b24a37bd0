"""Gives a clipped or painted sun its energy back.

A bracket ends at a radiance of 32, and a sun is thousands of times that. What is left of it is a small bright blob,
which looks much like a lamp or a window. The rest of the map tells them apart: a blue, even sky above, and a ground
too bright for that sky alone. A linear model of such features, fitted by `training.sun`, says whether and how strong.
The photo's shadows say so too, through the evidence of a guide.
"""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.key import backing, combine_keys, is_sunny
from chromeball.finish.sun_candidate import SunCandidate, blob_rows, find_candidate
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import enlarge, lookup
from chromeball.light.lights import Light
from chromeball.light.measures import SUN_DEGREES, received

Prior = Mapping[str, Sequence[float]]
"""Each feature's weights in the log odds of a sun, and in that sun's log strength, redness and blueness."""
PRIOR_FILE = Path(__file__).with_name("sun.json")
_CAUTION = 3.0
"""Taken from the log odds of a guided sun. The map and the guide both see the photo, so they partly count it twice."""
_GUIDE_WEIGHT = 0.3
"""In a sun's log strength and colour."""


@cache
def shipped_prior() -> Prior:
    return json.loads(PRIOR_FILE.read_bytes())


def apply_prior(prior: Prior, features: Mapping[str, float]) -> Tensor:
    return torch.tensor([features[name] for name in prior]) @ torch.tensor(list(prior.values()))


def restore_sun(
    radiance: Tensor, sun_allowed: Tensor, camera: Camera, guide: Evidence | None = None, prior: Prior | None = None
) -> tuple[Tensor, Light | None]:
    """The map without its sun's remains, and that sun; or the same map and None. All is in the camera's frame.

    No sun is put, and no light is taken away, where the map `sun_allowed` is 0.
    """
    to_level = camera.to_level()
    candidate = find_candidate(radiance, to_level)
    towards = candidate.towards @ to_level
    key = combine_keys([_painted_key(candidate, guide, prior or shipped_prior()), guide.key if guide else None])
    if key.sun is None or not is_sunny(key) or lookup(sun_allowed[..., None], towards) < 0.5:
        return radiance, None
    rows, remains = blob_rows(radiance, towards, candidate.surroundings)
    ambient = radiance.clone()
    ambient[rows] -= remains.mul_(enlarge(sun_allowed[..., None], len(radiance), (rows, slice(None))))
    return ambient, key.sun.rotated(to_level.T)


def _painted_key(candidate: SunCandidate, guide: Evidence | None, prior: Prior) -> KeyEvidence:
    odds, strength, red, blue = apply_prior(prior, candidate.features)
    colour = torch.stack([red, torch.zeros(()), blue]).clamp(-2, 1).exp()
    relative = colour / luminance(colour) * strength.clamp(-1, 3).exp()
    if guide and guide.key and guide.key.sun:
        guessed = torch.tensor(guide.key.sun.irradiance) / received(guide.radiance, 16).max().clamp(min=1e-9)
        relative = relative ** (1 - _GUIDE_WEIGHT) * guessed.clamp(1e-3, 1e3) ** _GUIDE_WEIGHT
        odds = odds + backing(guide.key, candidate.towards) - _CAUTION
    elif not (candidate.is_lone_and_round and candidate.looks_outdoors):
        odds = torch.tensor(-math.inf)

    irradiance = relative * candidate.ambient
    irradiance = irradiance * (luminance(candidate.energy) / luminance(irradiance)).clamp(min=1)
    sun = Light(tuple(candidate.towards.tolist()), tuple(irradiance.tolist()), SUN_DEGREES)
    return KeyEvidence(sun_probability=float(odds.sigmoid()), sun=sun, towards=candidate.towards)
