"""Random views, in linear light, of rendered photos and of real panoramas, each with what is true of it."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import levelling, pixel_centres, rays_through
from chromeball.light.frame import angles
from chromeball.light.rotation import yaws
from chromeball.synthetic import photos
from chromeball.training.instant.dice import Dice
from chromeball.training.instant.panoramas import PanoramaBank
from chromeball.training.instant.renders import Renders, decode_light

_LONGER_SIDE = 320
"""Views are taken this large, and then shrunk to what the network sees."""


class Views(NamedTuple):
    """Each is `(photos, ...)`. Light is in each view's level frame."""

    linear: Tensor
    """`(3, height, width)`."""
    camera: Tensor
    """The field of view across the longer side, the pitch and the roll, in degrees."""
    fill: Tensor
    towards_sun: Tensor
    sun: Tensor
    outdoors: Tensor
    surface: Tensor
    """`(rows, columns)`: the share of each cell that is not sky."""
    ground: Tensor
    sunlit: Tensor
    shading: Tensor
    normals: Tensor
    """In the camera's frame."""
    is_rendered: Tensor
    """Otherwise the five maps above mean nothing."""

    def mirrored(self, which: Tensor) -> "Views":
        flip_x = self.sun.new_tensor([-1, 1, 1])
        flipped = self._replace(
            linear=self.linear.flip(3),
            camera=self.camera * flip_x.flip(0),
            fill=self.fill.flip(2),
            towards_sun=self.towards_sun * flip_x,
            normals=self.normals.flip(2) * flip_x,
            **{name: getattr(self, name).flip(2) for name in ("surface", "ground", "sunlit", "shading")},
        )
        pairs = zip(flipped, self, strict=True)
        return Views(*(torch.where(which.view(-1, *[1] * (old.ndim - 1)), new, old) for new, old in pairs))


def views_of_renders(renders: Renders, rows: Tensor, aspect: float, cells: tuple[int, int], dice: Dice) -> Views:
    """A camera turned and zoomed inside each rendered frame sees just what a new render would."""
    source_fov, source_pitch = renders.camera[rows].deg2rad().unbind(-1)
    source_extent = (source_fov / 2).tan()[:, None] * source_fov.new_tensor([1, photos.HEIGHT / photos.WIDTH])
    shape = source_fov.new_tensor(_half_extent(aspect))
    zoom = dice.uniform(0.7 if aspect > 1 else 0.85, 1)
    half_longer = (source_extent / shape).amin(-1) * zoom
    room = (source_extent.atan() - (half_longer[:, None] * shape).atan()) / (1 + source_extent.square())
    yaw = room[:, 0] * dice.uniform(-1, 1)
    pitch = source_pitch + room[:, 1] * dice.uniform(-1, 1)
    camera = torch.stack([2 * half_longer.atan(), pitch, _random_roll(dice)], -1)

    to_level = levelling(camera[:, 1], camera[:, 2])
    to_source = levelling(source_pitch, torch.zeros_like(yaw)).mT @ yaws(yaw) @ to_level

    def seen(pictures: Tensor, size: tuple[int, int]) -> Tensor:
        rays = _rays(camera, aspect, size, to_source)
        points = rays[..., :2] / (-rays[..., 2:]).clamp(min=1e-3) / source_extent[:, None, None]
        planes = pictures[rows].movedim(-1, 1) / 255
        return F.grid_sample(planes, points * points.new_tensor([1, -1]), "bilinear", "reflection", False)

    maps = seen(renders.maps, cells)
    surface, ground, sunlit = maps[:, :3].unbind(1)
    normals = (2 * maps[:, 4:] - 1).movedim(1, -1) @ (yaws(yaw) @ to_level)[:, None]
    return Views(
        decode_light(seen(renders.colours, _view_size(aspect))),
        camera.rad2deg(),
        *_turned_light(renders.fill[rows], renders.towards_sun[rows], yaw),
        renders.sun[rows],
        renders.outdoors[rows],
        surface,
        ground,
        sunlit,
        decode_light(maps[:, 3]),
        F.normalize(normals, dim=-1),
        torch.ones_like(yaw),
    )


def views_of_panoramas(bank: PanoramaBank, aspect: float, cells: tuple[int, int], dice: Dice) -> Views:
    rows = dice.index(len(bank.sun))
    fov = dice.sometimes(0.6, dice.normal(67, 10), dice.uniform(30, 150))
    pitch = dice.sometimes(0.3, dice.uniform(-50, 46), dice.sometimes(0.4, dice.normal(0, 2), dice.normal(-8, 11)))
    yaw = dice.uniform(-math.pi, math.pi)
    camera = torch.stack([fov.deg2rad(), pitch.deg2rad(), _random_roll(dice)], -1)
    rays = _rays(camera, aspect, _view_size(aspect), yaws(yaw) @ levelling(camera[:, 1], camera[:, 2]))
    azimuth, elevation = angles(rays)
    points = torch.stack([azimuth / math.pi, -2 * elevation / math.pi], -1)
    unknown = yaw.new_zeros(len(rows), *cells)
    return Views(
        F.grid_sample(bank.radiance[rows], points, "bilinear", "border", False),
        camera.rad2deg(),
        *_turned_light(bank.fill[rows], bank.towards_sun[rows], yaw),
        bank.sun[rows],
        bank.outdoors[rows],
        surface=unknown,
        ground=unknown,
        sunlit=unknown,
        shading=unknown,
        normals=unknown[..., None].expand(-1, -1, -1, 3),
        is_rendered=torch.zeros_like(yaw),
    )


def _random_roll(dice: Dice) -> Tensor:
    return dice.sometimes(0.1, dice.normal(0, 7), dice.sometimes(0.6, dice.normal(0, 1.3))).deg2rad()


def _half_extent(aspect: float) -> tuple[float, float]:
    return min(aspect, 1), min(1 / aspect, 1)


def _view_size(aspect: float) -> tuple[int, int]:
    across, down = _half_extent(aspect)
    return round(_LONGER_SIDE * down), round(_LONGER_SIDE * across)


def _rays(camera: Tensor, aspect: float, size: tuple[int, int], rotation: Tensor) -> Tensor:
    """Through every pixel of each camera, whose angles are in radians, and then rotated."""
    half_extent = (camera[:, :1] / 2).tan() * camera.new_tensor(_half_extent(aspect))
    rays = rays_through(pixel_centres(*size, camera.device), half_extent[:, None, None])
    return (rays[..., None, :] * rotation[:, None, None]).sum(-1)


def _turned_light(fill: Tensor, towards_sun: Tensor, yaw: Tensor) -> tuple[Tensor, Tensor]:
    """As seen after each camera turns to the right."""
    columns = fill.shape[2]
    places = torch.arange(columns, device=yaw.device)
    wanted = places[:, None] + (yaw * columns / (2 * math.pi))[:, None, None]
    apart = ((wanted - places + columns / 2) % columns - columns / 2).abs()
    return (1 - apart).clamp(min=0)[:, None] @ fill, (towards_sun[:, None] @ yaws(yaw))[:, 0]
