"""Keeps a key light off the parts of the photo that show there is no light."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.finish.key import pointed
from chromeball.finish.view import View
from chromeball.light.colour import luminance
from chromeball.light.frame import directions, energy
from chromeball.light.lights import Light

_HEIGHT = 64
WIDEST_INDOORS_DEGREES = 28.0
"""A predicted size also holds the doubt about where a window is. Drawn that wide, it would look like fog."""
FARTHEST_SOFT_DEGREES = 15
"""A phone's tone curve can leave a window unclipped, so the photo overrules a soft key only this far."""


def place_sun(sun: Light, view: View) -> Light:
    """Moved to the nearest direction that is outside the photo, or clipped in it."""
    towards = torch.tensor(sun.direction)
    if view.camera.project(towards).abs().max() >= 1:
        return sun
    rays = directions(view.height, rows=view.texels[0], columns=view.texels[1]).flatten(0, 1)
    is_allowed = (view.weight * (1 - view.clipped)).flatten() < 0.1
    nearness = rays @ towards
    if is_allowed[nearness.argmax()]:
        return sun
    return pointed(sun, rays[(nearness + 2 * is_allowed).argmax()])


def place_soft(light: Light, view: View, outdoors: bool) -> Light | None:
    """Moved and narrowed a little, if its disc then hides less of what the photo shows to be dim or has measured.

    None if an HDR photo holds much of that light already.
    """
    if not outdoors and light.angular_diameter_degrees > WIDEST_INDOORS_DEGREES:
        light = replace(light, angular_diameter_degrees=WIDEST_INDOORS_DEGREES)
    rays, towards = directions(_HEIGHT), torch.tensor(light.direction)
    radius = math.radians(light.angular_diameter_degrees) / 2
    if view.excess is None:
        is_known = view.weight * (view.shown.amax(-1) < 0.7)
    else:
        is_known = view.weight * (1 - view.clipped)
        near = rays @ towards > math.cos(min(radius + math.radians(FARTHEST_SOFT_DEGREES), math.pi))
        measured = energy(view.on_map(view.excess * is_known[..., None], _HEIGHT) * near[..., None])
        if luminance(measured) > 0.3 * light.illuminance:
            return None
    dim = view.on_map(is_known[..., None], _HEIGHT)[..., 0]
    away = _radians(rays @ towards)
    if not (dim[away < radius + 0.03] > 0.5).any():
        return light

    farthest = math.radians(FARTHEST_SOFT_DEGREES)
    places, obstacles = rays[away < farthest], rays[(dim > 0.5) & (away < farthest + radius + 0.03)]
    room = _radians((places @ obstacles.T).amax(1)).clamp(max=radius)
    best = (room - 0.7 * away[away < farthest]).argmax()
    diameter = 2 * math.degrees(max(float(room[best]), radius / 3))
    return Light(tuple(places[best].tolist()), light.irradiance, diameter)


def _radians(cosines: Tensor) -> Tensor:
    return cosines.clamp(-1, 1).acos()
