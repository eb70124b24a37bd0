"""An empty room to furnish from a photo: four walls, a ceiling, a door and windows. Lengths are in metres."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.finish.detail.layouts import Layout, above, headings, slopes, sweeps, texel_height

FLOOR, _CEILING = -1.1, 1.8
"""Above the camera."""
_AHEAD, _RIGHT, _BEHIND, _LEFT = range(4)
_DISTANCES = torch.tensor([1.9, 1.9, 2.4, 2.3])
_SHADES = torch.tensor([0.8, 1.05, 1.2, 0.95])
_BAYS = 19
"""Around the room. Each has furniture of its own height."""
_BAR = 0.025
"""Half the width of a window's bars."""


class Room(NamedTuple):
    """The maps have one channel, `(rows, columns)`."""

    layout: Layout
    paint: Tensor
    """The brightness of walls and ceiling, around 1."""
    floor: Tensor
    side_window: Tensor


class _Walls(NamedTuple):
    """Where each texel meets them."""

    side: Tensor
    distance: Tensor
    along: Tensor
    """To the right of a wall's nearest point."""
    rise: Tensor
    texel: Tensor

    def panel(self, side: int, left: float, right: float, bottom: float, top: float) -> Tensor:
        """A mask of a rectangle on one wall."""
        return self.upright(side, left, right) * self.band(bottom, top)

    def window(self, side: int, centre: float, half_width: float, bottom: float, top: float) -> Tensor:
        """A mask of its six panes."""
        across = self.upright(side, centre - half_width, centre + half_width)
        for bar in (centre - half_width / 3, centre + half_width / 3):
            across = across - self.upright(side, bar - _BAR, bar + _BAR)
        transom = 0.3 * bottom + 0.7 * top
        return across * (self.band(bottom, top) - self.band(transom - _BAR, transom + _BAR))

    def upright(self, side: int, left: float, right: float) -> Tensor:
        width = self.texel[len(self.texel) // 2] * self.distance / _DISTANCES[side]
        return (self.side == side) * (above(self.along, left, width) - above(self.along, right, width))

    def band(self, bottom: float, top: float) -> Tensor:
        return above(self.rise, bottom, self.texel) - above(self.rise, top, self.texel)


def empty_room(height: int, turn: int) -> Room:
    """With its front wall `turn` columns to the right. The backdrop does not turn, since it continues the photo."""
    (across, *shape), *maps = _room(height)
    layout = Layout(across, *(values.roll(turn) for values in shape))
    return Room(layout, *(values.roll(turn, 1) for values in maps))


def main_window(height: int, turn: int, elevation: float, radius: float) -> Tensor:
    """A mask of a window in that front wall, around a light at this elevation and of this radius, in radians."""
    distance = float(_DISTANCES[_AHEAD])
    top = min(max(distance * math.tan(min(elevation + radius, 1)), 0.6), _CEILING - 0.15)
    bottom = min(max(distance * math.tan(elevation - radius), FLOOR + 0.3), top - 0.8)
    half_width = min(max(1.2 * distance * math.tan(radius), 0.5), 1.2)
    columns = slice(3 * height // 4, 5 * height // 4)
    front = _Walls(*(values[..., columns] for values in _walls(height)))
    mask = torch.zeros(height, 2 * height)
    mask[:, columns] = front.window(_AHEAD, 0, half_width, bottom, top)
    return mask.roll(turn, 1)


@lru_cache(maxsize=4)
def _walls(height: int) -> _Walls:
    x, z = headings(height).unbind(-1)
    nearness, side = (torch.stack([-z, x, z, -x]) / _DISTANCES[:, None]).max(0)
    distance = 1 / nearness
    along = torch.stack([x, z, -x, -z]).gather(0, side[None])[0] * distance
    return _Walls(side, distance, along, slopes(height) * distance, texel_height(slopes(height), distance, height))


@lru_cache(maxsize=4)
def _room(height: int) -> Room:
    walls = _walls(height)
    door = walls.panel(_BEHIND, 0.2, 1.1, FLOOR, 0.95)
    pictures = walls.panel(_RIGHT, -0.9, -0.1, 0.35, 0.95) + walls.panel(_BEHIND, -1.4, -0.6, 0.5, 1.1)
    cornice = walls.band(_CEILING - 0.1, math.inf)
    paint = _SHADES[walls.side] * (1 - 0.55 * door - 0.45 * pictures - 0.3 * cornice)
    depth = headings(height)[:, 1] * _CEILING / slopes(height).clamp(min=0.1)
    beams = (5 * (6 * depth).cos() - 3).clamp(0, 1)
    paint = torch.lerp(paint, 1.4 - 0.25 * beams, walls.band(_CEILING, math.inf))

    bay = (torch.arange(2 * height) * _BAYS // (2 * height) + 1) % _BAYS
    tops = 0.6 + 0.4 * torch.rand(_BAYS, generator=torch.Generator().manual_seed(30))
    layout = Layout(sweeps(height), walls.distance, tops[bay], _SHADES[walls.side])
    return Room(layout, paint, walls.band(-math.inf, FLOOR), walls.window(_LEFT, -0.4, 0.55, -0.15, 1.2))
