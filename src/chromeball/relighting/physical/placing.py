"""Where a cutout stands in a background, and how large."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.estimators.instant.standing import believable_metres, find_spot
from chromeball.files.borders import Box
from chromeball.light.camera import Camera
from chromeball.relighting.physical.cutout import Cutout, bounding_box
from chromeball.relighting.settings import RelightSettings

_PERSON_METRES, _PERSON_SLENDERNESS = 1.7, 2.0
"""A subject this many times as tall as it is wide is taken for a person, if one fits in the picture."""
_SHARE_WITHOUT_GROUND = 0.6
_LEAST_DIP = math.sin(math.radians(0.5))
_LARGEST = 4
"""A subject may have this many times the background's longer side."""


@dataclass(frozen=True)
class Placement:
    at: tuple[float, float]
    """The background's pixel, right and down, under the middle of the subject's lowest edge."""
    scale: float
    """The background's pixels for each of the subject's."""
    metres: float | None = None
    """The subject's longer side, if it stands on the ground."""

    def box(self, cutout: Cutout) -> Box:
        """What the cutout's box covers of the background, and beyond it."""
        left, _, right, bottom = solid_box(cutout)
        width, height = (max(round(side * self.scale), 1) for side in cutout.size)
        new_left = round(self.at[0] - self.scale * (left + right) / 2)
        new_top = round(self.at[1] - bottom * height / cutout.size[1])
        return new_left, new_top, new_left + width, new_top + height

    def __str__(self) -> str:
        size = "" if self.metres is None else f" (--size {self.metres:.3g})"
        return f"--at {self.at[0]:.0f},{self.at[1]:.0f} --scale {self.scale:.3g}{size}"


def solid_box(cutout: Cutout) -> Box:
    """Within the cutout's box: the subject without its wisps, or any faint shadow that its alpha holds."""
    matte = cutout.subject.matte
    return bounding_box(matte >= matte.max() / 2)


def place(
    cutout: Cutout, size: tuple[int, int], camera: Camera, ground: Tensor, settings: RelightSettings
) -> Placement:
    """As the settings say, and otherwise sensibly. The background has this size, camera and map of its ground."""
    placer = _Placer(cutout, size, camera, ground)
    if settings.at is not None:
        across, down = settings.at
        require(
            0 <= across <= size[0] and 0 <= down <= size[1],
            f"the point {across:g} {down:g} is outside the background, which is {size[0]}x{size[1]} pixels",
        )
    if cutout.cut_sides[3] and settings.metres is None:
        placement = placer.from_the_bottom_edge(settings.at, settings.scale)
    elif settings.at is None:
        placement = placer.on_open_ground(settings.metres, settings.scale)
    else:
        placement = placer.at(settings.at, settings.metres, settings.scale)
    longest = placement.scale * max(cutout.size)
    require(
        1 <= longest <= _LARGEST * max(size),
        f"the subject would be {longest:.3g} pixels long in a background of {size[0]}x{size[1]}; "
        "give another --size or --scale",
    )
    return placement


class _Placer:
    def __init__(self, cutout: Cutout, size: tuple[int, int], camera: Camera, ground: Tensor) -> None:
        self.cutout, self.size, self.camera, self.ground = cutout, size, camera, ground
        left, top, right, bottom = solid_box(cutout)
        self.width, self.height = right - left, bottom - top
        self.longest = max(self.width, self.height)
        self.extent = torch.tensor([self.width, self.height, min(self.width, self.height)]) / self.longest

    def from_the_bottom_edge(self, at: tuple[float, float] | None, scale: float | None) -> Placement:
        """A portrait keeps its framing, and the edges that cut it stay out of sight."""
        (width, height), (frame_width, frame_height) = self.size, self.cutout.frame
        is_cut_left, is_cut_above, is_cut_right, _ = self.cutout.cut_sides
        if scale is None:
            fitting = height / frame_height, width / self.width
            scale = fitting[0] if is_cut_above else min(fitting)
            scale = max(scale, fitting[1]) if is_cut_left and is_cut_right else scale
        left, _, right, _ = solid_box(self.cutout)
        middle = (self.cutout.box[0] + (left + right) / 2) / frame_width * width
        half = min(scale * self.width, width) / 2
        across = min(max(middle, half), width - half)
        if is_cut_left != is_cut_right:
            across = scale * self.width / 2 if is_cut_left else width - scale * self.width / 2
        return Placement(at or (across, max(height, scale * self.height)), scale)

    def on_open_ground(self, metres: float | None, scale: float | None) -> Placement:
        if metres is None and scale is None and self.height >= _PERSON_SLENDERNESS * self.width:
            person = self._on_a_spot(_PERSON_METRES)
            if person and person.scale * self.height < 0.97 * person.at[1]:
                return person
        placement = self._on_a_spot(metres)
        if placement is None:
            require(metres is None, f"found no ground in the background with room for {metres} m; give --at X,Y")
            return Placement((self.size[0] / 2, self.size[1]), scale or self._scale_without_ground)
        return placement if scale is None else self.at(placement.at, None, scale)

    def at(self, at: tuple[float, float], metres: float | None, scale: float | None) -> Placement:
        point = torch.tensor(at) / torch.tensor(self.size) * 2 - 1
        ray = self.camera.rays(point)
        dip = -float(self.camera.to_level()[1] @ ray)
        if dip <= _LEAST_DIP:
            require(
                metres is None,
                f"the point {at[0]:g} {at[1]:g} is above the background's horizon, so metres have no size there; "
                "choose a lower one, or give --scale",
            )
            return Placement(at, scale or self._scale_without_ground)
        depth = self.camera.height_metres * -float(ray[2]) / dip
        scale_per_metre = self.size[0] / (2 * self.camera.half_extent[0] * depth) / self.longest
        if scale is not None:
            return Placement(at, scale, scale / scale_per_metre)
        metres = metres or float(believable_metres(self.camera, point, self.extent))
        return Placement(at, metres * scale_per_metre, metres)

    def _on_a_spot(self, metres: float | None) -> Placement | None:
        spot = find_spot(self.ground, self.camera, self.extent, metres)
        if spot is None:
            return None
        return self.at((round(spot.across * self.size[0]), round(spot.down * self.size[1])), spot.metres, None)

    @property
    def _scale_without_ground(self) -> float:
        return _SHARE_WITHOUT_GROUND * min(self.size[0] / self.width, self.size[1] / self.height)
