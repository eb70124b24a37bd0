"""The twins, without branches, of what the finish step does to the key light. Tests hold them to the originals."""

import math
from typing import cast

import torch
from torch import Tensor

from chromeball.estimators.instant.light import ROWS, PredictedLight
from chromeball.finish import blobs, daylight, placing, visible
from chromeball.finish.evidence import KeyEvidence
from chromeball.light import discs
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import directions, solid_angles
from chromeball.light.harmonics import basis
from chromeball.light.measures import SUN_DEGREES
from chromeball.onnx_export.operators import at_highest, quantile_among
from chromeball.onnx_export.view import HEIGHT, GraphLight, GraphView, reduced_map

_SOFT_HEIGHT = 64
_SOFT_PLACES = 768
"""The most texels of that map that a soft key can reach, which is near a pole."""


def finished_key(predicted: PredictedLight, ambient: Tensor, view: GraphView) -> GraphLight:
    """Of `finish.finish._predicted_key`, for one photo."""
    towards = predicted.towards_key @ view.camera.to_level()
    sun = GraphLight(towards, predicted.sun, torch.tensor(SUN_DEGREES))
    soft = GraphLight(towards, predicted.soft_key, 2 * predicted.soft_radius.rad2deg())
    is_sunny, is_outdoors = predicted.sun_log_odds > 0, predicted.outdoor_log_odds > 0

    is_seen, lamp = _visible_source(view, predicted, soft.unless(is_sunny, sun), is_outdoors)
    is_in_sky = is_outdoors & (lamp.direction @ view.camera.to_level()[1] > -0.05)
    is_in_daylight = is_in_sky & visible.is_daylit(view.picture)
    may_be_sun = predicted.sun_log_odds.sigmoid() > visible.LEAST_SUN_PROBABILITY
    looks_like_sun = (is_in_sky & is_sunny) | (is_in_daylight & may_be_sun)
    veiled = lamp._replace(diameter_degrees=lamp.diameter_degrees.clamp(min=visible.VEILED_SUN_DEGREES))
    lamp = lamp.unless(is_in_daylight, veiled)
    sun = _placed_sun(sun, view).unless(is_seen, sun._replace(direction=lamp.direction))
    sun = sun.unless(is_outdoors, _warmed_sun(sun, ambient, view))
    soft = _placed_soft(soft, view, is_outdoors).unless(is_seen, lamp)
    return soft.unless((is_seen & looks_like_sun) | (~is_seen & is_sunny), sun)


def key_harmonics(key: GraphLight, to_level: Tensor) -> Tensor:
    """Of the disc that `light.discs.add_light` draws, in the level frame."""
    radius = key.diameter_degrees.deg2rad() / 2
    edge = (discs.SOFTNESS * (radius - discs.WIDEST_CRISP)).clamp(1e-3, discs.SOFTEST)
    offsets = (torch.arange(64) + 0.5) / 64 * (radius + edge / 2)
    rings = ((radius - offsets) / edge + 0.5).clamp(0, 1) * offsets.sin()
    cosines = offsets.cos()
    legendre = torch.stack([torch.ones_like(cosines), *[cosines] * 3, *[1.5 * cosines.square() - 0.5] * 5])
    shares = legendre @ rings / (rings * cosines.clamp(min=0)).sum()
    return (basis(to_level @ key.direction) * shares)[:, None] * key.irradiance


def _visible_source(
    view: GraphView, predicted: PredictedLight, guess: GraphLight, is_outdoors: Tensor
) -> tuple[Tensor, GraphLight]:
    """Of `finish.visible.visible_source`: whether a blob is the key, and the lamp that it would be."""
    camera = cast(Camera, view.camera)  # it has the same methods
    found = blobs.measure_blobs(view.picture, camera)
    guide = KeyEvidence(predicted.key_log_probabilities.exp().unflatten(0, (ROWS, -1)))
    odds = visible.key_odds(found, camera, guide, is_outdoors)

    colour = at_highest(found.halo, odds) + 0.02
    diameter = (1.4 * at_highest(found.radius_degrees, odds)).clamp(min=visible.LEAST_LAMP_DEGREES)
    lamp = GraphLight(at_highest(found.towards, odds), _recoloured(guess, colour), diameter)
    return odds.max() >= 0, lamp


def _placed_sun(sun: GraphLight, view: GraphView) -> GraphLight:
    """Of `finish.placing.place_sun`."""
    rays = directions(HEIGHT).flatten(0, 1)
    allowed = ((view.weight * (1 - view.clipped)).flatten() < 0.1).float()
    nearness = rays @ sun.direction
    moved = sun._replace(direction=at_highest(rays, nearness + 2 * allowed))
    return sun.unless(at_highest(allowed, nearness) == 0, moved)


def _placed_soft(light: GraphLight, view: GraphView, is_outdoors: Tensor) -> GraphLight:
    """Of `finish.placing.place_soft`."""
    narrowed = light._replace(diameter_degrees=light.diameter_degrees.clamp(max=placing.WIDEST_INDOORS_DEGREES))
    light = narrowed.unless(is_outdoors, light)
    rays, radius = directions(_SOFT_HEIGHT).flatten(0, 1), light.diameter_degrees.deg2rad() / 2
    is_known = view.weight * (view.shown.amax(-1, keepdim=True) < 0.7)
    is_dim = reduced_map(is_known, _SOFT_HEIGHT).flatten() > 0.5
    away = (rays @ light.direction).clamp(-1, 1).acos()
    hides_dim = (is_dim & (away < radius + 0.03)).sum() > 0

    farthest = math.radians(placing.FARTHEST_SOFT_DEGREES)
    distances, nearest = away.topk(_SOFT_PLACES, largest=False)
    obstacles = rays.where((is_dim & (away < farthest + radius + 0.03))[:, None], 0)
    room = (rays[nearest] @ obstacles.T).amax(1).clamp(max=1).acos().minimum(radius)
    scores = (room - 0.7 * distances).where(distances < farthest, -1e9)
    diameter = 2 * at_highest(room, scores).maximum(radius / 3).rad2deg()
    return light.unless(hides_dim, GraphLight(at_highest(rays[nearest], scores), light.irradiance, diameter))


def _warmed_sun(sun: GraphLight, ambient: Tensor, view: GraphView) -> GraphLight:
    """Of `finish.daylight.warm_sun`."""
    up = view.camera.to_level()[1]
    sine = (sun.direction @ up).clamp(0.02, 1)
    air_mass = 1 / (sine + 0.50572 * (sine.asin().rad2deg() + 6.07995) ** -1.6364)
    pixels = view.picture[::8, ::8].flatten(0, 1) + 0.01
    is_bright = (luminance(pixels) >= luminance(pixels).median()) & (pixels.amin(-1) < 0.9)
    white_balance = quantile_among(_blueness(pixels), is_bright, 0.1)[0]
    by_height = white_balance.clamp(min=0) - 0.7 * daylight.EXTINCTION[2] * air_mass + daylight.LEEWAY

    upward = (directions(len(ambient)) @ up).clamp(min=0) * solid_angles(len(ambient))
    by_sky = _blueness((ambient * upward[..., None]).sum((0, 1))) - daylight.SHADE_MARGIN
    excess = (_blueness(sun.irradiance) - by_height.minimum(by_sky)).clamp(min=0)
    colour = sun.irradiance * (-excess * daylight.EXTINCTION / daylight.EXTINCTION[2]).exp()
    return sun._replace(irradiance=_recoloured(sun, colour))


def _recoloured(light: GraphLight, colour: Tensor) -> Tensor:
    return colour * luminance(light.irradiance) / luminance(colour)


def _blueness(colours: Tensor) -> Tensor:
    return ((colours[..., 2] + 1e-9) / (colours[..., 0] + 1e-9)).log()
