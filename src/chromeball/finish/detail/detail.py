"""Gives a smooth map the look of invented scenery, while it keeps its own light."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.detail import scenery
from chromeball.finish.detail.layouts import noise
from chromeball.finish.detail.matching import (
    CHECKED_HEIGHT,
    HEIGHT,
    gain_for_irradiance,
    gain_through_a_blur,
    irradiance_error,
)
from chromeball.finish.detail.swatches import cut_swatches, find_lights, ramp
from chromeball.finish.evidence import PixelMaps
from chromeball.finish.view import View, points_of, resampled, texels_around
from chromeball.light.camera import Camera
from chromeball.light.frame import Texels, cosines_to, enlarge, resize, resize_part, rotated, rows_near
from chromeball.light.lights import Light
from chromeball.light.measures import SUN_DEGREES

_MIRROR = torch.diag(torch.tensor([-1.0, 1, 1]))
_FINEST = 512
"""The height of the largest map whose detail is not simply enlarged."""
_MARGIN = 1.5
"""How far the photo is mirrored past its edges, as a multiple of its size."""
_AUREOLE_RADIANS = math.radians(1.6)
_AUREOLE_SHARE = 0.005
"""Of the sun's light. No sky is dimmed to make up for it, which would darken surfaces that the sun just misses."""
_TOLERANCE = 0.014
"""Of irradiance. Scenery that changes it by more is faded, as if by haze."""


class _Margin(NamedTuple):
    """The photo, mirrored past its edges to a ragged outline, so that no rectangle shows."""

    texels: Texels
    colour: Tensor
    cover: Tensor


def add_detail(smooth: Tensor, key: Light | None, view: View, pixels: PixelMaps | None, outdoors: bool) -> Tensor:
    """A map of the view's height that, outside the photo, lights every surface as `smooth` does.

    The scenery's layout is fixed, but mirrored for photos that are brighter on their left. That way a mirrored photo
    gets the mirrored map.
    """
    height, camera = min(view.height, _FINEST), view.camera
    picture = _planes(view.picture, height // 2)
    ground = pixels.ground if pixels else None
    is_mirrored = bool(picture.sum((0, 1)) @ torch.linspace(-1, 1, picture.shape[2]) < 0)
    smooth = enlarge(smooth, HEIGHT)
    level = rotated(smooth, camera.to_level()) + 1e-6
    lights = find_lights(picture)

    if is_mirrored:
        mirrored = replace(camera, roll_degrees=-camera.roll_degrees)
        swatches = cut_swatches(picture.flip(2), lights.flip(1), _flipped(ground), mirrored, outdoors)
        light, to_scenery = level.flip(1), _MIRROR @ camera.to_level()
    else:
        swatches = cut_swatches(picture, lights, ground, camera, outdoors)
        light, to_scenery = level, camera.to_level()
    if outdoors:
        planes = scenery.landscape(swatches, light, height)
    else:
        planes = scenery.room(swatches, light, key and key.rotated(to_scenery), height)
    detailed = rotated(planes.permute(1, 2, 0), to_scenery.T).contiguous()

    margin = _margin(picture, lights, camera, height, is_mirrored)
    outside = view.outside(HEIGHT)
    shows = outside * (1 - resize_part(margin.cover, margin.texels, height, HEIGHT)).clamp(min=0)
    glows = smooth / rotated(level.mean(1, keepdim=True).expand_as(level), camera.to_level().T)
    gain = glows * gain_through_a_blur(resize(detailed, HEIGHT) * glows * shows, smooth * shows)
    detailed.mul_(enlarge(gain, height))
    detailed[margin.texels].lerp_(margin.colour, margin.cover)
    _match_irradiance(detailed, smooth, key, view)
    if key and key.angular_diameter_degrees <= SUN_DEGREES:
        _add_aureole(detailed, key)
    return enlarge(detailed, view.height)


def _match_irradiance(detailed: Tensor, smooth: Tensor, key: Light | None, view: View) -> None:
    """Scales the map in place so that, outside the photo, it gives the light of `smooth`."""
    height = len(detailed)
    texels, weight = view.texels, view.weight
    if view.height != height:
        texels, weight = (slice(None), slice(None)), view.on_map(weight[..., None], height)[..., 0]

    def outside_photo(rows: int) -> Tensor:
        hidden = resize_part(detailed[texels] * weight[..., None], texels, height, rows)
        return (resize(detailed, rows) - hidden).clamp(min=0)

    wanted = enlarge(smooth, CHECKED_HEIGHT) * view.outside(CHECKED_HEIGHT)
    gain = gain_for_irradiance(outside_photo(HEIGHT), resize(wanted, HEIGHT))
    detailed.mul_(enlarge(gain, height))

    photo = view.on_map(view.shown * view.weight[..., None], CHECKED_HEIGHT)
    error = irradiance_error(outside_photo(CHECKED_HEIGHT) + photo, wanted + photo, key)
    if error > _TOLERANCE:
        detailed.lerp_(enlarge(smooth, height), 1 - _TOLERANCE / error)


def _add_aureole(radiance: Tensor, sun: Light) -> None:
    """The bright haze right around a sun, without which it is too small to see in a mirror. It draws in place."""
    towards = torch.tensor(sun.direction)
    rows = rows_near(towards, 6 * _AUREOLE_RADIANS, len(radiance))
    squared_offsets = (2 - 2 * cosines_to(towards, len(radiance), rows)) / _AUREOLE_RADIANS**2
    profile = ((1 + squared_offsets).square().reciprocal() - 1 / 37**2).clamp(min=0)  # it ends 6 radii out
    peak = torch.tensor(sun.irradiance) * (_AUREOLE_SHARE / (math.pi * _AUREOLE_RADIANS**2))
    radiance[rows].view(-1, 3).addr_(profile.flatten(), peak)


def _margin(picture: Tensor, lights: Tensor, camera: Camera, height: int, is_mirrored: bool) -> _Margin:
    texels = texels_around(camera, height, _MARGIN)
    points = points_of(texels, camera, height).clamp(-2, 2)
    planes = torch.cat([picture, lights[None]])
    seen = F.grid_sample(planes[None], points[None], padding_mode="reflection", align_corners=False)[0]
    right, down = points.square().square().unbind(-1)
    raggedness = noise(points * torch.tensor([-3.5 if is_mirrored else 3.5, 3.5]), 40)
    distance = (right + down).sqrt().sqrt() + 0.04 * raggedness
    cover = ramp(distance, _MARGIN - 0.12, 1.0) * (1 - seen[3])
    return _Margin(texels, seen[:3].permute(1, 2, 0), cover[..., None])


def _planes(picture: Tensor, longest: int) -> Tensor:
    rows, columns = (max(round(side * longest / max(picture.shape[:2])), 32) for side in picture.shape[:2])
    return resampled(picture.permute(2, 0, 1), rows, columns).contiguous()


def _flipped(values: Tensor | None) -> Tensor | None:
    return None if values is None else values.flip(-1)
