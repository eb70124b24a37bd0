"""What points in a photo say about its camera and its light."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import require
from chromeball.files.plates import Plate
from chromeball.light.camera import Camera, tilt_degrees
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between
from chromeball.light.lights import Triple
from chromeball.probe.edits import Pair, Shadow
from chromeball.progress import log

_LEAST_DIP = math.sin(math.radians(0.1))
"""Nearer to the horizon than this, a pixel of error moves a point on the ground without bound."""
_MOST_LEAN_DEGREES = 25
_MOST_DISAGREEMENT_DEGREES = 35
_SLACK = 0.01
"""How far a click may miss, as a share of the photo's longer side, without being taken for a mistake."""
_DEEPEST_SHADOW = 1000.0
_LEAST_CONTRAST = 1.03
_UP = torch.tensor([0.0, 1.0, 0.0], dtype=torch.float64)
_CAMERA_REMEDY = "if the camera is wrong, correct it with --horizon, or --pitch and --roll"


@dataclass(frozen=True)
class PixelCamera:
    """A camera with the size of the photo that was clicked on. Rays and points are in the level frame."""

    camera: Camera
    size: Pair

    def rays(self, pixels: Tensor) -> Tensor:
        points = pixels / pixels.new_tensor(self.size) * 2 - 1
        return self.camera.rays(points) @ self.camera.to_level(torch.float64).T

    def pixels(self, rays: Tensor) -> Tensor:
        points = self.camera.project(rays @ self.camera.to_level(torch.float64))
        return (points + 1) / 2 * rays.new_tensor(self.size)

    def ray(self, pixel: Pair, name: str) -> Tensor:
        check_inside(pixel, self.size, name)
        return self.rays(_tensor(pixel))


def check_inside(pixel: Pair, size: Pair, name: str) -> None:
    inside = all(0 <= place <= side for place, side in zip(pixel, size, strict=True))
    require(inside, f"{name} at {_shown(pixel)} is outside the photo, which is {size[0]:g}x{size[1]:g} pixels")


def level_by_horizon(view: PixelCamera, horizon: tuple[Pair, Pair]) -> Camera:
    """The camera with the pitch and roll that put the horizon through two pixels, which may lie outside the photo."""
    (left, left_height), (right, right_height) = sorted(horizon)
    require(math.dist(*horizon) >= 2, "--horizon's two points are at the same place; choose them far apart")
    require(
        right - left > 0.1 * abs(right_height - left_height),
        "--horizon's two points lie one above the other; each is X,Y, with X counted across the upright photo",
    )
    untilted = replace(view, camera=replace(view.camera, pitch_degrees=0.0, roll_degrees=0.0))
    first, second = untilted.rays(_tensor(sorted(horizon)))
    pitch, roll = tilt_degrees(up=torch.linalg.cross(second, first))
    return replace(view.camera, pitch_degrees=round(pitch, 6) + 0.0, roll_degrees=round(roll, 6) + 0.0)


def sun_from_shadows(view: PixelCamera, shadows: Sequence[Shadow]) -> Tensor:
    """The direction of the light that casts these shadows on level ground.

    Each thing is an upright pole. The sun, and each pole's place and height, are fitted by Gauss-Newton so that
    the clicks are missed by as few pixels as can be. A large, near shadow thus counts for more than a small one.
    """
    poles, reaches = map(torch.stack, zip(*(_pole(view, shadow) for shadow in shadows), strict=True))
    clicks = _tensor(shadows)

    def misses(unknowns: Tensor) -> Tensor:
        """For a batch of guesses, each a shadow's reach and then every pole's x, z and height."""
        reach, (x, z, height) = unknowns[:, None, :2], unknowns[:, 2:].unflatten(1, (-1, 3)).unbind(-1)
        foot = torch.stack([x, torch.full_like(x, -1), z], -1)
        tip = foot + height[..., None] * _UP
        shadow_tip = tip - height[..., None] * _towards(reach)
        return (view.pixels(torch.stack([foot, tip, shadow_tip], -2)) - clicks).flatten(1)

    unknowns = torch.cat([reaches.median(0).values, poles.flatten()])
    nudges = 1e-6 * torch.eye(len(unknowns), dtype=torch.float64)
    for _ in range(12):
        missed = misses(unknowns[None])
        jacobian = ((misses(unknowns + nudges) - missed) / 1e-6).T
        step = torch.linalg.lstsq(jacobian, -missed.T, driver="gelsd").solution.T
        tries = unknowns + step * _tensor([[1], [0.5], [0.1], [0]])
        unknowns = tries[misses(tries).square().sum(1).argmin()]

    sun = F.normalize(_towards(unknowns[:2]), dim=0)
    apart = math.degrees(angle_between(_towards(reaches)[:, None], _towards(reaches)).max())
    require(
        apart < _MOST_DISAGREEMENT_DEGREES or misses(unknowns[None]).abs().max() < _SLACK * max(view.size),
        f"the shadows point to lights {apart:.0f} degrees apart; each --shadow is a foot, a tip and a shadow's tip, "
        f"in that order, under one light; {_CAMERA_REMEDY}",
    )
    return sun


def shadow_contrast(plate: Plate, lit: Pair, shaded: Pair) -> Triple:
    """How many times as bright the lit pixel is as the shaded one, in each channel."""
    bright, dark = _colour_at(plate, lit, "the lit point"), _colour_at(plate, shaded, "the shaded point")
    require(
        luminance(bright) > _LEAST_CONTRAST * luminance(dark),
        f"the lit point at {_shown(lit)} is no brighter than the shaded one at {_shown(shaded)}; "
        "--match-shadow takes the lit point first, and both on ground of the same colour",
    )
    if not plate.is_linear and bright.max() > 0.99:
        log.warning("the lit point at %s is clipped, so the key light may be stronger than it seems", _shown(lit))
    seen = bright > 0  # a channel that is black in both takes the others' contrast
    contrast = torch.where(seen, bright / dark, luminance(bright) / luminance(dark))
    red, green, blue = contrast.clamp(1, _DEEPEST_SHADOW).tolist()
    return red, green, blue


def _pole(view: PixelCamera, shadow: Shadow) -> tuple[Tensor, Tensor]:
    """A first guess at its x, z and height, in camera heights, and at its shadow's x and z for each unit of height."""
    foot_pixel, tip_pixel, end_pixel = shadow
    foot, end = _on_ground(view, foot_pixel, "the foot"), _on_ground(view, end_pixel, "the shadow's tip")
    ray = view.ray(tip_pixel, "the tip")
    require(math.dist(foot_pixel, tip_pixel) >= 1, f"the foot and the tip are both at {_shown(foot_pixel)}")
    require(
        math.dist(foot_pixel, end_pixel) >= 1,
        f"the foot and the shadow's tip are both at {_shown(foot_pixel)}; for a light overhead, use --key 0,90",
    )

    rise = view.pixels(foot + 1e-4 * _UP) - _tensor(foot_pixel)
    seen_rise = _tensor(tip_pixel) - _tensor(foot_pixel)
    lean = float(angle_between(F.pad(rise, (0, 1)), F.pad(seen_rise, (0, 1))))
    sideways = float(seen_rise.norm()) * math.sin(lean)
    require(
        lean < math.pi / 2 and ray[::2] @ foot[::2] > 0,
        f"the tip at {_shown(tip_pixel)} is not above the foot at {_shown(foot_pixel)}; "
        "--shadow takes the foot, the tip and the shadow's tip, in that order",
    )
    require(
        math.degrees(lean) < _MOST_LEAN_DEGREES or sideways < _SLACK * max(view.size),
        f"the line from the foot at {_shown(foot_pixel)} to the tip at {_shown(tip_pixel)} leans "
        f"{math.degrees(lean):.0f} degrees; choose an upright thing, or {_CAMERA_REMEDY}",
    )
    height = (1 + ray[1] * foot[::2].norm() / ray[::2].norm()).clamp(min=1e-6)
    return torch.stack([foot[0], foot[2], height]), (end - foot)[::2] / height


def _on_ground(view: PixelCamera, pixel: Pair, name: str) -> Tensor:
    """The point that a pixel shows, on ground one unit below the camera."""
    ray = view.ray(pixel, name)
    require(
        -ray[1] > _LEAST_DIP,
        f"{name} at {_shown(pixel)} is on or above the horizon, so not on the ground; {_CAMERA_REMEDY}",
    )
    return ray / -ray[1]


def _towards(reach: Tensor) -> Tensor:
    """From the tip of a shadow to the tip of the pole, one unit high, that casts it."""
    x, z = reach.unbind(-1)
    return torch.stack([-x, torch.ones_like(x), -z], -1)


def _colour_at(plate: Plate, pixel: Pair, name: str) -> Tensor:
    """The median of a few pixels, which grain and small stones do not move."""
    check_inside(pixel, plate.size, name)
    reach = max(1, round(max(plate.size) / 600))
    column, row = (min(int(place), side - 1) for place, side in zip(pixel, plate.size, strict=True))
    patch = plate.pixels[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1, :3]
    return plate.decode(patch).flatten(0, 1).median(0).values


def _tensor(numbers: Sequence[object]) -> Tensor:
    return torch.tensor(numbers, dtype=torch.float64)


def _shown(pixel: Pair) -> str:
    return f"{pixel[0]:g},{pixel[1]:g}"
