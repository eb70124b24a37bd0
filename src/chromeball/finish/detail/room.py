"""An empty room to furnish from a photo: four walls, a ceiling, a door and windows. Lengths are in metres."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.finish.detail.layouts import Layout, above, headings, slopes, sweeps, texel_height

FLOOR, _CEILING = -1.1, 1.5
"""Above the camera."""
_AHEAD, _RIGHT, _BEHIND, _LEFT = range(4)
_DISTANCES = torch.tensor([2.0, 1.8, 2.3, 2.2])
_SHADES = torch.tensor([0.8, 1.05, 1.2, 0.95])
_BAYS = 19


class Room(NamedTuple):
    """Its main window is straight ahead. The maps have one channel, `(rows, columns)`."""

    layout: Layout
    paint: Tensor
    """The brightness of walls and ceiling, around 1."""
    floor: Tensor
    window: Tensor
    side_window: Tensor


@lru_cache(maxsize=4)
def empty_room(height: int) -> Room:
    x, z = headings(height).unbind(-1)
    nearness, wall = (torch.stack([-z, x, z, -x]) / _DISTANCES[:, None]).max(0)
    distance = 1 / nearness
    along = torch.stack([x, z, -x, -z]).gather(0, wall[None])[0] * distance
    rise = slopes(height) * distance
    texel = texel_height(slopes(height), distance, height)

    def panel(side: int, left: float, right: float, bottom: float, top: float) -> Tensor:
        wide = texel[height // 2] * distance / _DISTANCES[side]
        across = above(along, left, wide) - above(along, right, wide)
        return (wall == side) * across * (above(rise, bottom, texel) - above(rise, top, texel))

    def window(side: int, centre: float, half_width: float) -> Tensor:
        glass = panel(side, centre - half_width, centre + half_width, -0.15, 1.2)
        for bar in (centre - half_width / 3, centre + half_width / 3):
            glass = glass * (1 - panel(side, bar - 0.03, bar + 0.03, -1, 2))
        return glass * (1 - panel(side, -3, 3, 0.75, 0.8))

    paint = _SHADES[wall] * (1 - 0.55 * panel(_BEHIND, 0.2, 1.1, FLOOR, 0.95))
    paint = paint * (1 - 0.5 * panel(_RIGHT, -0.9, -0.1, 0.35, 0.95)) * (1 - 0.4 * panel(_BEHIND, -1.4, -0.6, 0.5, 1))
    paint = torch.lerp(paint, 0.7 * _SHADES[wall], above(rise, _CEILING - 0.1, texel))
    beams = ((z * _CEILING / slopes(height).clamp(min=0.1) * 6).cos() * 5 - 3).clamp(0, 1)
    paint = torch.lerp(paint, 1.4 - 0.25 * beams, above(rise, _CEILING, texel))

    bay = (torch.arange(2 * height) * _BAYS // (2 * height) + 1) % _BAYS
    tops = 0.6 + 0.4 * torch.rand(_BAYS, generator=torch.Generator().manual_seed(30))
    layout = Layout(sweeps(height), distance, tops[bay], _SHADES[wall])
    return Room(layout, paint, 1 - above(rise, FLOOR, texel), window(_AHEAD, 0, 0.85), window(_LEFT, -0.4, 0.55))


def turned(room: Room, columns: int) -> Room:
    """To the right. The backdrop's content stays where it is, since it continues the photo."""
    across, *shape = room.layout
    layout = Layout(across, *(values.roll(columns) for values in shape))
    return Room(layout, *(values.roll(columns, 1) for values in room[1:]))
