"""The sun's position by EXIF, as evidence beside the engine's. It may move a sun, and never adds or removes one."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.files.inputs import UNNAMED
from chromeball.files.photos import Photo
from chromeball.files.solar import SunPosition
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.finish import Finished
from chromeball.finish.key import (
    PAINTED_DEGREES,
    as_distribution,
    combine_keys,
    confidence_in,
    density,
    likeliest,
    pointed,
)
from chromeball.light.frame import angles, direction, directions
from chromeball.probe.layers import HARD_DEGREES, Correction, Layers
from chromeball.progress import log

_GRID = 90
"""Rows of the grid on which the distributions are compared."""
_ELEVATION_DEGREES = 3.0
"""A standard deviation, as are the next two. The elevation is exact, but the camera's tilt is not."""
_COMPASS_DEGREES = 15.0
_MAGNETIC_DEGREES = 20.0
"""Where most people live, magnetic north is up to 20 degrees from true north."""
_SET_DEGREES = -1.0
_LEAST_ODDS = 0.1
"""The picture contradicts what it makes this much less likely than a sun anywhere in the sky."""
_PLAINLY_HIGHER_DEGREES, _PLAINLY_TURNED_DEGREES = 25.0, 60.0
"""However sure an engine is, a smaller difference is no contradiction."""


class Located(NamedTuple):
    light: Finished
    confidence: float | None
    sources: tuple[dict[str, str], ...] = ()
    """For the probe's record. They name no place, time or angle."""


def locate_sun(light: Finished, evidence: Evidence, photo: Photo, shows_photo: bool) -> Located:
    """Moves a finished sun, with its glow, to where the picture and the photo's EXIF together put it.

    `shows_photo` says whether the map holds the photo, whose pixels then stay as they are.
    """
    unchanged, key, position = Located(light, evidence.confidence), light.key, photo.sun
    is_indoors = evidence.outdoor_probability is not None and evidence.outdoor_probability < 0.5
    if position is None or key is None or key.angular_diameter_degrees > HARD_DEGREES or is_indoors:
        return unchanged

    to_level = evidence.camera.to_level()
    seen = to_level @ torch.tensor(key.direction)
    picture = _picture_distribution(evidence, seen)
    position = _uncontradicted(position, picture, seen, photo.name or UNNAMED)
    is_in_view = evidence.camera.project(torch.tensor(key.direction)).abs().max() < 1
    if position is None or is_in_view:
        return unchanged

    combined = combine_keys([KeyEvidence(picture), KeyEvidence(sun_distribution(position))]).distribution
    assert combined is not None
    azimuth, _ = angles(likeliest(combined))
    towards = direction(azimuth, torch.tensor(math.radians(max(position.elevation_degrees, 0.0))))
    moved = pointed(key, towards @ to_level)
    layers = Layers(light.ambient, key, evidence.camera, photo_white=1.0 if shows_photo else None)
    ambient = layers.fill(Correction(evidence.camera, moved))

    confidence, used = evidence.confidence, "elevation"
    if position.azimuth_degrees is not None:
        confidence = confidence and confidence_in(towards, combined)
        used = "elevation and heading"
    return Located(Finished(ambient, moved), confidence, ({"kind": "exif", "name": f"EXIF (the sun's {used})"},))


def sun_distribution(position: SunPosition) -> Tensor:
    """In the level frame: a ring at its elevation, or with a heading, an arc of that ring."""
    azimuths, elevations = angles(directions(_GRID))
    log_density = -0.5 * ((elevations.rad2deg() - position.elevation_degrees) / _ELEVATION_DEGREES) ** 2
    if position.azimuth_degrees is not None:
        deviation = math.radians(_MAGNETIC_DEGREES if position.magnetic else _COMPASS_DEGREES)
        log_density += ((azimuths - math.radians(position.azimuth_degrees)).cos() - 1) / deviation**2
    return as_distribution(log_density)


def _picture_distribution(evidence: Evidence, seen: Tensor) -> Tensor:
    """The engine's own, unless its sun was found in a painted map. `seen` is that sun, in the level frame."""
    if evidence.key and evidence.key.distribution is not None and not evidence.clipped:
        return evidence.key.distribution
    return as_distribution((directions(_GRID) @ seen - 1) / math.radians(PAINTED_DEGREES) ** 2)


def _uncontradicted(position: SunPosition, picture: Tensor, seen: Tensor, name: str) -> SunPosition | None:
    """What the picture lets stand of it. A compass is wrong far more often than a clock, so it may go alone."""
    azimuth, elevation = (float(angle.rad2deg()) for angle in angles(seen))
    ring = replace(position, azimuth_degrees=None)
    is_far = abs(elevation - position.elevation_degrees) > _PLAINLY_HIGHER_DEGREES
    if position.elevation_degrees < _SET_DEGREES or (is_far and _odds(ring, picture) < _LEAST_ODDS):
        log.warning("%s: the sun's height by its EXIF contradicts the picture, so the picture wins", name)
        return None
    if position.azimuth_degrees is None:
        return position

    turn = abs((azimuth - position.azimuth_degrees + 180) % 360 - 180)
    if turn > _PLAINLY_TURNED_DEGREES and _odds(position, picture) < _LEAST_ODDS * _odds(ring, picture):
        log.warning("%s: the compass heading in its EXIF contradicts the picture, so the picture wins", name)
        return ring
    return position


def _odds(position: SunPosition, picture: Tensor) -> float:
    """How much likelier the picture makes this position than a sun anywhere above the horizon (a Bayes factor)."""
    return 2 * math.pi * float((density(picture, _GRID) * sun_distribution(position)).sum())
