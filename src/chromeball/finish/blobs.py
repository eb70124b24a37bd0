"""Clipped blobs in a photo, and the features that tell a sun or a lamp from a window, a wall or a cloud."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.frame import sample

_COUNT = 3
_CLIPPED = 0.95
_CELL = 5
"""Pixels along a cell of the grid on which blobs are sought."""
_ANGLES = (torch.arange(16) + 0.5) * (math.pi / 8)
_SPOKES = torch.stack([_ANGLES.cos(), _ANGLES.sin()], -1)
_WIDEST_DEGREES = 40
_RADII = torch.logspace(math.log10(0.2), math.log10(_WIDEST_DEGREES), 40).deg2rad()
_ALONG_SPOKES = _SPOKES[:, None] * _RADII[:, None]
_CIRCLE_TERMS = F.pad(_SPOKES, (0, 1), value=1)
_HALO_DEGREES = torch.tensor([1.0, 3.0, 8.0])
"""How far past a blob's edge its glow is read."""
_SCENE_POINTS = pixel_centres(24, 32).flatten(0, 1)


class Blobs(NamedTuple):
    """Each tensor has a row for each blob."""

    towards: Tensor
    """In the camera's frame."""
    radius_degrees: Tensor
    halo: Tensor
    """The linear colour just outside it, where the light's own hue is no longer clipped away."""
    features: dict[str, Tensor]
    exists: Tensor
    """False in the rows that are left over when a photo has fewer blobs."""


class _Whites(NamedTuple):
    """A photo's whitest parts."""

    whiteness: Tensor
    """`(rows, columns)`. It goes on rising after the first channel clips."""
    threshold: Tensor
    """The level above which a pixel is in a blob."""
    cores: Tensor
    """1 at those pixels, and 0 elsewhere."""


def find_blobs(picture: Tensor, camera: Camera) -> Blobs | None:
    """The few most prominent in a linear photo that is clipped at 1, or None if nothing in it nears that."""
    return measure_blobs(picture, camera) if picture.max() >= _CLIPPED else None


def measure_blobs(picture: Tensor, camera: Camera) -> Blobs:
    """`find_blobs` without a branch, so that the ONNX file can hold it too."""
    whiteness = picture @ torch.full((3,), 1 / 3)
    whitest = whiteness.max()
    threshold = 0.95 * whitest
    whites = _Whites(whiteness, threshold, (whiteness > threshold).float())
    starts, exists = _prominent_points(whites)
    exists = exists & (whitest >= 0.6) & (picture.max() >= _CLIPPED)

    half_extent = torch.as_tensor(camera.half_extent)
    centres = starts * half_extent
    for _ in range(2):
        radii, is_seen = _edges(whites, centres, half_extent)
        centres = centres + _towards_middle(radii, is_seen)
    radii, is_seen = _edges(whites, centres, half_extent)
    radius = radii.where(is_seen, math.nan).nanmedian(-1).values.nan_to_num(math.radians(_WIDEST_DEGREES))

    distances = 1.2 * radius[:, None] + _HALO_DEGREES.deg2rad()
    points = (centres[:, None, None] + distances[..., None, None] * _SPOKES) / half_extent
    rings = sample(picture, points).where((points.abs() <= 1).all(-1, keepdim=True), math.nan)
    levels = rings.mean(-1)
    near, middle, far = (levels.nanmedian(-1).values.nan_to_num(1) + 0.01).log().unbind(-1)

    towards = camera.rays(centres / half_extent)
    height = towards @ camera.to_level()[1]
    raggedness = (radii / radius[:, None]).log().abs().clamp(max=1)
    falls = -levels.diff(dim=1)
    area = whites.cores.mean() * 4 * half_extent.prod()
    scene = (sample(whiteness[..., None], _SCENE_POINTS)[:, 0] + 0.01).log()
    halo = rings[:, 0].nanmean(1).nan_to_num(1)
    features = {
        "size": radius.log(),
        "largeness": (radius / math.radians(8)).log().clamp(min=0),
        "raggedness": raggedness.where(is_seen, math.nan).nanmean(-1).nan_to_num(1),
        "cut_off": (0.75 - is_seen.float().mean(-1)).clamp(min=0),
        "rivals": (area / (math.pi * radius.square())).log().clamp(0, 6),
        "halo": near,
        "near_falloff": (near - middle).clamp(-0.5, 1),
        "far_falloff": (middle - far).clamp(-0.5, 1),
        "evenness": (falls > 0).sum((1, 2)) / (falls.isfinite().sum((1, 2)) + 2),
        "over_scene": (near - scene.median()).clamp(max=3),
        "scene_falloff": _scene_falloff(scene, camera.rays(_SCENE_POINTS), towards),
        "warmth": ((halo[:, 0] + 0.02) / (halo[:, 2] + 0.02)).log().clamp(-0.5, 1.5),
        "height": height,
        "height_near_horizon": height.clamp(-0.1, 0.1),
        "constant": torch.ones_like(radius),
    }
    return Blobs(towards, radius.rad2deg(), halo, features, exists)


def _scene_falloff(log_levels: Tensor, rays: Tensor, towards: Tensor) -> Tensor:
    """How steeply the whole photo darkens away from each blob, as a room does from the lamp that lights it."""
    log_distances = (2.01 - 2 * towards @ rays.T).log()
    log_distances = log_distances - log_distances.mean(1, keepdim=True)
    return -(log_distances @ log_levels) / (log_distances.square().sum(1) + 1e-3)


def _prominent_points(whites: _Whites) -> tuple[Tensor, Tensor]:
    """(right, down) of the deepest points of a few clipped areas that lie well apart, and which of them exist."""
    whiteness, _, core = whites
    size = (core.shape[0] + _CELL - 1) // _CELL, (core.shape[1] + _CELL - 1) // _CELL
    cells = F.adaptive_avg_pool2d(torch.stack([core, whiteness.square()]), size)
    down, across = ((torch.arange(count) + 0.5) * (2 / count) - 1 for count in size)
    prominence = 0.1 * cells[0]
    for width in (0.03, 0.12):
        rows, columns = (
            (-((axis[:, None] - axis) / width).square().clamp(max=30)).softmax(1) for axis in (down, across)
        )
        prominence = prominence + rows @ cells.sum(0) @ columns.T
    prominence = (prominence * (cells[0] > 0)).flatten()

    places = pixel_centres(*size).flatten(0, 1)
    points, exists = [], []
    for _ in range(_COUNT):
        highest, index = prominence.max(0, keepdim=True)
        points.append(places[index])
        exists.append(highest > 0)
        prominence = prominence * ((places - places[index]).norm(dim=-1) > 0.4)
    return torch.cat(points), torch.cat(exists)


def _edges(whites: _Whites, centres: Tensor, half_extent: Tensor) -> tuple[Tensor, Tensor]:
    """How far the clipped area reaches along each spoke, and whether it ends inside the photo.

    A short gap, such as a branch, does not end it. Lengths are one unit in front of the camera.
    """
    points = (centres[:, None, None] + _ALONG_SPOKES) / half_extent
    is_dim = sample(whites.whiteness[..., None], points)[..., 0] <= whites.threshold
    surplus = (1.5 * is_dim - 0.5).cumsum(-1)  # it is least at the edge that best parts clipped from dim
    edge = surplus.argmin(-1, keepdim=True)
    beyond = points.gather(2, (edge + 1).clamp(max=len(_RADII) - 1)[..., None].expand(-1, -1, 1, 2))
    return _RADII[edge[..., 0]] * 1.07, beyond.abs().amax((2, 3)) <= 1


def _towards_middle(radii: Tensor, is_seen: Tensor) -> Tensor:
    """The move to the centre of the circle that fits the edge best. Edges far from the usual radius count less."""
    usual = radii.median(-1, keepdim=True).values
    weight = (is_seen / (1 + ((radii - usual) / usual).square()))[..., None]
    weighted = (weight * _CIRCLE_TERMS).mT
    normal = weighted @ _CIRCLE_TERMS + 0.2 * torch.eye(3)
    return torch.linalg.solve(normal, weighted @ (radii - usual)[..., None])[:, :2, 0]
