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
from chromeball.finish.key import backing, combine_keys, density, is_sunny, pointed
from chromeball.finish.sun_candidate import SunCandidate, blob_rows, find_candidate
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import enlarge, lookup, resize, rotated
from chromeball.light.lights import Light
from chromeball.light.measures import SUN_DEGREES, brightest_source, received

Prior = Mapping[str, Sequence[float]]
"""Each feature's weights in the log odds of a sun, and in that sun's log strength, redness and blueness."""
PRIOR_FILE = Path(__file__).with_name("sun.json")
_CAUTION = 3.0
"""Taken from the log odds of a guided sun. The map and the guide both see the photo, so they partly count it twice."""
_GUIDE_WEIGHT = 0.3
"""In a sun's log strength and colour."""
_SURE = 0.9
"""Above this probability, the guide's sun stands without the painter's."""
_LEAST_STRENGTH = 0.25
"""The share of its strength that the most doubtful sun gets. It still casts a shadow."""
_SEARCH_HEIGHT = 64


@cache
def shipped_prior() -> Prior:
    return json.loads(PRIOR_FILE.read_bytes())


def apply_prior(prior: Prior, features: Mapping[str, float]) -> Tensor:
    return torch.tensor([features[name] for name in prior]) @ torch.tensor(list(prior.values()))


def restore_sun(
    radiance: Tensor, sun_allowed: Tensor, camera: Camera, guide: Evidence | None = None, prior: Prior | None = None
) -> tuple[Tensor, Light | None]:
    """The map without its sun's remains, and that sun, if it has one. All is in the camera's frame.

    Parameters
    ----------
    radiance
        A map whose brightest lights may have been cut short.
    sun_allowed
        A one-channel map of any size. Where it is 0, no sun is put and the light stays as it is.
    camera
        Its tilt says where the sky is.
    guide
        What `instant` makes of the photo, if the map was painted.
    prior
        In place of the shipped one.
    """
    to_level = camera.to_level()
    candidate = find_candidate(radiance, to_level)
    key = combine_keys([_painted_key(candidate, guide, prior or shipped_prior()), guide.key if guide else None])

    def is_allowed(sun: Light) -> bool:
        return bool(lookup(sun_allowed[..., None], torch.tensor(sun.direction) @ to_level) >= 0.5)

    if key.sun and is_sunny(key) and is_allowed(key.sun):
        strength = _strength(key, 0.5) if guide else 1.0
        rows, remains = blob_rows(radiance, candidate.towards @ to_level, candidate.surroundings)
        removed = strength * enlarge(sun_allowed[..., None], len(radiance), (rows, slice(None)))
        ambient = radiance.clone()
        ambient[rows] -= remains.mul_(removed)
        return ambient, key.sun.scaled(strength).rotated(to_level.T)
    if guide and (sun := _guides_sun(guide, radiance, to_level, candidate.ambient)) and is_allowed(sun):
        return radiance, sun.rotated(to_level.T)
    return radiance, None


def _guides_sun(guide: Evidence, radiance: Tensor, to_level: Tensor, ambient: float) -> Light | None:
    """A sun of which the guide is sure, though the painter left it out or made other lights as bright.

    It stands at the brightest of the places that the guide finds likely, in the level frame.
    """
    key = guide.key
    if not (key and key.sun and key.distribution is not None and (key.sun_probability or 0) > _SURE):
        return None
    level = rotated(resize(radiance, _SEARCH_HEIGHT), to_level)
    towards = brightest_source(level * density(key.distribution, _SEARCH_HEIGHT)[..., None], 5).towards
    return pointed(key.sun, towards).scaled(_strength(key, _SURE) * ambient / _peak_irradiance(guide))


def _strength(key: KeyEvidence, threshold: float) -> float:
    """A sun whose probability barely passes the threshold is most often a hazy one, so it gets less than its due."""
    return max(((key.sun_probability or 0) - threshold) / (1 - threshold), _LEAST_STRENGTH)


def _peak_irradiance(guide: Evidence) -> float:
    """Of its map, which does not hold its key."""
    return max(float(received(guide.radiance, 16).max()), 1e-9)


def _painted_key(candidate: SunCandidate, guide: Evidence | None, prior: Prior) -> KeyEvidence:
    odds, strength, red, blue = apply_prior(prior, candidate.features)
    colour = torch.stack([red, torch.zeros(()), blue]).clamp(-2, 1).exp()
    relative = colour / luminance(colour) * strength.clamp(-1, 3).exp()
    if guide and guide.key and guide.key.sun:
        guessed = torch.tensor(guide.key.sun.irradiance) / _peak_irradiance(guide)
        relative = relative ** (1 - _GUIDE_WEIGHT) * guessed.clamp(1e-3, 1e3) ** _GUIDE_WEIGHT
        odds = odds + backing(guide.key, candidate.towards) - _CAUTION
    elif not (candidate.is_lone_and_round and candidate.looks_outdoors):
        odds = torch.tensor(-math.inf)

    irradiance = relative * candidate.ambient
    irradiance = irradiance * (luminance(candidate.energy) / luminance(irradiance)).clamp(min=1)
    sun = Light(tuple(candidate.towards.tolist()), tuple(irradiance.tolist()), SUN_DEGREES)
    return KeyEvidence(sun_probability=float(odds.sigmoid()), sun=sun, towards=candidate.towards)
