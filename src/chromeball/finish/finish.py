"""The finish step: from an engine's evidence and its photo to an ambient map and a key light."""

from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.exposure import local_gain, overall_gain, overlap
from chromeball.finish.key import combine_keys, is_sunny, pointed
from chromeball.finish.sun import restore_sun
from chromeball.finish.view import View, project_photo, show_photo, sun_allowed
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.discs import add_light
from chromeball.light.frame import directions, enlarge, resize
from chromeball.light.lights import Light
from chromeball.light.measures import SUNNY_SHARE, brightest_source, received


class Finished(NamedTuple):
    """In the camera's frame."""

    ambient: Tensor
    key: Light | None
    """Its light is not in `ambient`."""

    @property
    def radiance(self) -> Tensor:
        """The whole map."""
        return add_light(self.ambient, self.key) if self.key else self.ambient

    def times(self, gain: float) -> "Finished":
        return self if gain == 1 else Finished(self.ambient * gain, self.key and self.key.scaled(gain))


def finish(evidence: Evidence, photo: Photo | None, height: int | None = None) -> Finished:
    """The light in a map `height` high, by default as high as the evidence's. 1 is the photo's white.

    Without a photo, only the key is chosen.
    """
    height = height or len(evidence.radiance)
    radiance = enlarge(evidence.radiance, height)
    allowed = torch.ones(height, 2 * height)
    gain = 1.0
    if photo is not None:
        view = project_photo(photo, evidence.camera, height)
        shared = overlap(radiance, view)
        gain = 1.0 if evidence.calibrated else overall_gain(shared)
        radiance = radiance * enlarge(gain * local_gain(shared, gain), height)
        show_photo(radiance, view)
        if _shows_a_sun(radiance, view):
            return Finished(radiance, None)
        allowed = sun_allowed(view, height)

    if evidence.clipped:
        return Finished(*restore_sun(radiance, allowed))
    key = _key_light(combine_keys([evidence.key] if evidence.key else []), evidence.camera, allowed)
    return Finished(radiance, key and key.scaled(gain))


def _key_light(key: KeyEvidence, camera: Camera, allowed: Tensor) -> Light | None:
    """In the camera's frame. A sun moves to the nearest texel where the photo leaves room for it."""
    light = key.sun if is_sunny(key) else key.soft
    if light is None:
        return None
    towards = torch.tensor(light.direction) @ camera.to_level()
    if is_sunny(key):
        rays = directions(len(allowed)).flatten(0, 1)
        towards = rays[(rays @ towards).add_(allowed.flatten() > 0.9, alpha=2).argmax()]
    return pointed(light, towards)


def _shows_a_sun(radiance: Tensor, view: View) -> bool:
    """Whether the photo measured a sun, beside which no guess at one may stand."""
    if view.excess is None:
        return False
    measured = torch.zeros_like(radiance)
    measured[view.texels] = view.excess * (1 - view.clipped[..., None])
    peak = received(resize(radiance, 16), 16).max()
    return bool(luminance(brightest_source(measured).energy) > SUNNY_SHARE * peak)
