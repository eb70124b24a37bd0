"""The finish step: from an engine's evidence and its photo to an ambient map and a key light."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.finish import exposure
from chromeball.finish.daylight import warm_sun
from chromeball.finish.detail.detail import add_detail
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.key import chosen_light, combine_keys, is_sunny
from chromeball.finish.mosaic import typical_ground, with_views
from chromeball.finish.placing import place_soft, place_sun
from chromeball.finish.posed import PosedView
from chromeball.finish.sun import restore_sun
from chromeball.finish.view import View, project_photo, show_photo
from chromeball.finish.visible import visible_source
from chromeball.light.colour import luminance
from chromeball.light.discs import add_light
from chromeball.light.frame import enlarge, resize
from chromeball.light.lights import Light
from chromeball.light.measures import SUNNY_SHARE, brightest_source, received
from chromeball.light.shading import irradiance

LEAST_HEIGHT = 256
"""All is decided at this height, and a smaller map is reduced from it, so that light does not depend on size."""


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


def finish(
    evidence: Evidence, photo: Photo | None, height: int | None = None, views: Sequence[PosedView] = ()
) -> Finished:
    """The light in a map `height` high, by default as high as the evidence's. 1 is the photo's white.

    Without a photo, only the key is chosen. `views` are all that the evidence was merged from, that photo's first.
    """
    height = height or len(evidence.radiance)
    if photo is None:
        ambient, key = _without_photo(evidence)
        return Finished(enlarge(ambient, height), key)
    view = with_views(project_photo(photo, evidence.camera, LEAST_HEIGHT), views)
    canvas = view
    if height > LEAST_HEIGHT:
        larger = [replace(each, photo=each.photo.larger or each.photo) for each in views]
        canvas = with_views(project_photo(photo.larger or photo, evidence.camera, height), larger)
    if evidence.smooth:
        ground = typical_ground(views) if views else exposure.lit_ground(view.picture, view.camera, evidence.pixels)
        ambient, key = _from_prediction(evidence, view, canvas, ground)
    else:
        ambient, key = _from_picture(evidence, view, canvas)
    return Finished(resize(ambient, height), key)


def _without_photo(evidence: Evidence) -> Finished:
    if evidence.clipped:
        return Finished(*restore_sun(evidence.radiance, torch.ones(1, 2), evidence.camera, evidence.guide))
    light = chosen_light(combine_keys([evidence.key]))
    return Finished(evidence.radiance, light and light.rotated(evidence.camera.to_level().T))


def _from_prediction(evidence: Evidence, view: View, canvas: View, ground: Tensor) -> Finished:
    """For a smooth map, whose key is apart from it. It is a guess, so physics may overrule it."""
    smooth = enlarge(evidence.radiance, exposure.HEIGHT)
    gains, gain = exposure.matching_gain(smooth, view, evidence.calibrated)
    smooth = smooth * gains
    outdoors = _is_outdoors(evidence)
    key = None
    if not _measured_a_sun(smooth, view):
        key = _predicted_key(evidence, smooth, view, outdoors)
    smooth, key = exposure.explain_ground(smooth, key and key.scaled(gain), view, ground)

    ambient = add_detail(smooth, key, canvas, evidence.pixels, outdoors)
    show_photo(ambient, canvas, behind=enlarge(smooth, canvas.height, canvas.texels))
    return Finished(ambient, key)


def _predicted_key(evidence: Evidence, smooth: Tensor, view: View, outdoors: bool) -> Light | None:
    predicted = combine_keys([evidence.key])
    key = combine_keys([visible_source(view, predicted, outdoors), predicted])
    light = chosen_light(key)
    if light is None:
        return None
    light = light.rotated(view.camera.to_level().T)
    was_seen = key.towards is not None
    if not is_sunny(key):
        return light if was_seen else place_soft(light, view, outdoors)
    sun = light if was_seen else place_sun(light, view)
    return warm_sun(sun, smooth, view) if outdoors else sun


def _from_picture(evidence: Evidence, view: View, canvas: View) -> Finished:
    """For the map of a painted or photographed ball, which holds its own lights and detail."""
    gains = exposure.ball_gain(enlarge(evidence.radiance, view.height), view, evidence.calibrated)
    radiance = enlarge(evidence.radiance, canvas.height) * enlarge(gains, canvas.height)
    show_photo(radiance, canvas, behind=radiance[canvas.texels])
    if not (evidence.clipped or evidence.key) or _measured_a_sun(radiance, view):
        return Finished(radiance, None)
    if not evidence.clipped:
        return _without_photo(evidence)._replace(ambient=radiance)
    return Finished(*restore_sun(radiance, view.sun_allowed(view.height), view.camera, evidence.guide))


def _is_outdoors(evidence: Evidence) -> bool:
    """Where the engine does not say: a sun, or light from above that is brighter and bluer than that from below."""
    if evidence.outdoor_probability is not None:
        return evidence.outdoor_probability > 0.5
    up = evidence.camera.to_level()[1]
    above, below = irradiance(evidence.radiance, torch.stack([up, -up]))
    return is_sunny(evidence.key or KeyEvidence()) or bool(above[2] > 3 * below[2])


def _measured_a_sun(radiance: Tensor, view: View) -> bool:
    """Whether an HDR photo holds a whole sun, beside which no guess at one may stand."""
    if view.excess is None:
        return False
    measured = view.on_map(view.excess * (1 - view.clipped[..., None]), LEAST_HEIGHT)
    whole = resize(radiance, 16) * view.outside(16) + view.on_map(view.shown + view.excess, 16)
    return bool(luminance(brightest_source(measured).energy) > SUNNY_SHARE * received(whole, 16).max())
