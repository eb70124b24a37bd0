"""A level panorama of a place like the photo's, as planes. Its edges and textures matter, and not its broad light."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.detail import layouts
from chromeball.finish.detail.room import FLOOR, empty_room, main_window
from chromeball.finish.detail.swatches import Patch, Swatches
from chromeball.light.frame import angles
from chromeball.light.lights import Light

_NARROWEST_WINDOW_DEGREES = 12
_FOOT = -0.07
"""The slope at which an outdoor backdrop meets the ground."""
_MOST_TEXTURE = 0.55


def landscape(swatches: Swatches, light: Tensor, height: int) -> Tensor:
    """Ground, and a backdrop against the sky. Where the photo shows no sky, the level map `light` gives its colour."""
    low_sky = light[len(light) // 4 : 3 * len(light) // 8].mean((0, 1))
    sky = swatches.sky or Patch(low_sky, torch.zeros(1, 1), torch.ones(3))
    scenery = torch.cat([_plane(sky, height, True, 0.06), _plane(swatches.ground, height, False, 0.11)], 1)
    layout = layouts.landscape(height)
    if swatches.shows_horizon:
        tallness = min(1.3 * swatches.backdrop.shape[1] / swatches.backdrop.shape[2], 0.9)
    else:  # the backdrop is more ground, which gets less light once it stands upright
        tallness, layout = 0.42, layout._replace(shade=0.55 * layout.shade)
    _stand_backdrop(scenery, swatches, layout, _FOOT, _FOOT + max(tallness, 0.2))
    return scenery


def room(swatches: Swatches, light: Tensor, key: Light | None, height: int) -> Tensor:
    """Its main window is around a wide, low key, or else where the map `light` is brightest. Both are level."""
    along_walls = light[len(light) // 3 : len(light) // 2].mean((0, 2))
    peak, column = along_walls.max(0)
    azimuth, elevation, radius = ((int(column) + 0.5) / len(light) - 1) * math.pi, 0.25, 0.33
    if key and key.angular_diameter_degrees > _NARROWEST_WINDOW_DEGREES and abs(key.direction[1]) < 0.7:
        azimuth, elevation = map(float, angles(torch.tensor(key.direction)))
        radius = 0.7 * math.radians(key.angular_diameter_degrees)  # out to where its soft edge ends
    turn = round(azimuth / math.pi * height)

    shell = empty_room(height, turn)
    wall = torch.lerp(swatches.wall, swatches.wall.mean(), 0.3)[:, None, None]
    scenery = shell.paint * wall
    lower = slice(height // 2, None)
    scenery[:, lower].lerp_(_plane(swatches.ground, height, False, 0.06), shell.floor[lower])
    _stand_backdrop(scenery, swatches, shell.layout, FLOOR, 1.3 if swatches.shows_horizon else 0.5)

    glass = torch.lerp(wall, wall.mean(), 0.5)
    scenery.lerp_(glass * 2.5, shell.side_window)
    contrast = (1.5 * peak / along_walls.median()).clamp(2.5, 7)
    scenery.lerp_(glass * contrast, main_window(height, turn, elevation, radius))
    return scenery


def _plane(patch: Patch, height: int, overhead: bool, mottling: float) -> Tensor:
    plane = layouts.plane(height, overhead)
    tile = F.interpolate(patch.texture[None, None], layouts.TEXTURE_SIZE, mode="bilinear").flatten()
    copies = tile.index_select(0, plane.places.flatten()).view_as(plane.places).mul_(plane.strengths)
    texture = copies[0].add_(copies[1]).add_(plane.mottling, alpha=mottling).clamp_(-_MOST_TEXTURE, _MOST_TEXTURE)
    return (texture * (patch.colour * patch.tint)[:, None, None]).add_(patch.colour[:, None, None])


def _stand_backdrop(scenery: Tensor, swatches: Swatches, layout: layouts.Layout, foot: float, top: float) -> None:
    """Draws the backdrop around the camera, in place. `foot` and `top` are heights above the camera."""
    height = scenery.shape[1]
    reach = layouts.slopes(height)[:, 0] * layout.distance.min()
    rows = slice(int((reach > top).sum()), int((reach > foot - 0.05).sum()))
    slopes = layouts.slopes(height)[rows]
    up = (slopes * layout.distance - foot) / (top - foot)

    place = layout.across * (len(swatches.columns) - 1)
    across = torch.lerp(swatches.columns[place.floor().long()], swatches.columns[place.ceil().long()], place.frac())
    points = torch.view_as_real(torch.complex(across.expand_as(up), 1 - 2 * up))  # faster than a stack
    seen = F.grid_sample(swatches.backdrop[None], points[None], padding_mode="border", align_corners=False)[0]
    texel = layouts.texel_height(slopes, layout.distance, height) / (top - foot)
    inside = layouts.above(up, 0, 2 * texel) * (1 - layouts.above(up, layout.skyline, texel))
    scenery[:, rows].mul_(1 - seen[3] * inside).addcmul_(seen[:3], inside * layout.shade)
