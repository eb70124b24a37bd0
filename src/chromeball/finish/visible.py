"""A sun or a lamp that is in the photo, as evidence on the key light."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from chromeball.finish.blobs import Blobs, find_blobs
from chromeball.finish.evidence import KeyEvidence
from chromeball.finish.key import backing, is_sunny
from chromeball.finish.view import View
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import lookup
from chromeball.light.lights import Light

WEIGHTS_FILE = Path(__file__).with_name("visible.json")
"""Each feature's weight in the log odds that a blob is the key, `outdoors` and `indoors`, by `training.visible`."""
LEAST_SUN_PROBABILITY = 0.3
"""Where an engine sees less sign of hard shadows than this, a sun in the frame is taken to be behind thin cloud."""
VEILED_SUN_DEGREES = 8.0
LEAST_LAMP_DEGREES = 1.0
_WIDEST_SUN_DEGREES, _WIDEST_LAMP_DEGREES = 16.0, 9.0
"""The radius of a blob. A wider one is a white sky or a window, whose centre means little."""
_LEANING = 0.5
"""Added to the log odds. A doubtful light is about as near the true key as an engine's guess, and looks right."""
_GLARE_CAUTION = 1.5
"""Taken from the log odds of a light indoors that glares as a sun does, such as a bare bulb."""
_NEVER = -1e9


@cache
def shipped_weights() -> Mapping[str, Mapping[str, float]]:
    return json.loads(WEIGHTS_FILE.read_bytes())


def visible_source(view: View, predicted: KeyEvidence, outdoors: bool) -> KeyEvidence | None:
    """A blob's shape says whether it is a light, and the engine's `predicted` key whether it is the main one.

    A clipped blob cannot say how strong it is, so the strength stays the engine's.
    """
    blobs = find_blobs(view.picture, view.camera)
    if blobs is None:
        return None
    odds = key_odds(blobs, view.camera, predicted, torch.tensor(outdoors))
    if view.excess is not None:  # a light that an HDR photo measured is in the map already
        clipped = view.on_map(view.clipped[..., None], view.height)
        odds = odds.where(lookup(clipped, blobs.towards)[:, 0] > 0.5, _NEVER)
    best = int(odds.argmax())
    if odds[best] < 0:
        return None

    towards = view.camera.to_level() @ blobs.towards[best]
    is_in_sky = outdoors and bool(towards[1] > -0.05)
    is_in_daylight = is_in_sky and bool(is_daylit(view.picture))
    may_be_sun = (predicted.sun_probability or 0) > LEAST_SUN_PROBABILITY
    if (is_in_sky and is_sunny(predicted)) or (is_in_daylight and may_be_sun):
        return KeyEvidence(sun_probability=1.0, towards=towards)

    guess = predicted.sun if is_sunny(predicted) else predicted.soft
    least_diameter = VEILED_SUN_DEGREES if is_in_daylight else LEAST_LAMP_DEGREES
    diameter = max(1.4 * float(blobs.radius_degrees[best]), least_diameter)  # its glow clips too
    lamp = guess and _lamp(guess, diameter, blobs.halo[best])
    return KeyEvidence(sun_probability=0.0, soft=lamp, towards=towards)


def key_odds(blobs: Blobs, camera: Camera, predicted: KeyEvidence, outdoors: Tensor) -> Tensor:
    """The log odds that each blob is the key light.

    A lamp is told by other signs than a sun is: it may have a shade, it is warm, and its room darkens away from it.
    """
    as_sun, as_lamp = (_by_shape(blobs, shipped_weights()[setting]) for setting in ("outdoors", "indoors"))
    by_shape = torch.where(outdoors, as_sun, as_lamp.maximum(as_sun - _GLARE_CAUTION))
    odds = by_shape + backing(predicted, blobs.towards @ camera.to_level().T) + _LEANING
    is_narrow = blobs.radius_degrees < torch.where(outdoors, _WIDEST_SUN_DEGREES, _WIDEST_LAMP_DEGREES)
    is_in_frame = camera.project(blobs.towards).abs().amax(-1) < 1
    return odds.where(blobs.exists & is_narrow & is_in_frame, _NEVER)


def _by_shape(blobs: Blobs, weights: Mapping[str, float]) -> Tensor:
    return torch.tensor(list(weights.values())) @ torch.stack([blobs.features[name] for name in weights])


def is_daylit(picture: Tensor) -> Tensor:
    """Around a street lamp, the top of the photo is dark."""
    return luminance(picture[: picture.shape[0] // 4 + 1]).median() > 0.1


def _lamp(guess: Light, diameter_degrees: float, halo: Tensor) -> Light:
    """It has the colour of its glow."""
    colour = halo + 0.02
    irradiance = colour * guess.illuminance / luminance(colour)
    return replace(guess, irradiance=tuple(irradiance.tolist()), angular_diameter_degrees=diameter_degrees)
