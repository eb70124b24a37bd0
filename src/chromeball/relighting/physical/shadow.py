"""The shadow of a cutout on level ground.

A cutout has no back, so its outline is inflated into a cloud of points. Each light projects the cloud onto the ground,
and is dimmed by how many points fall on a cell (Beer and Lambert's law). Light from the whole sky gives the contact
shadow, and the key gives the cast one.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.borders import Box
from chromeball.files.photos import fitted_size
from chromeball.light.camera import Camera
from chromeball.light.fields import reduced
from chromeball.light.frame import directions, resize, sample, solid_angles
from chromeball.light.lights import Light, tangents
from chromeball.relighting.physical.cutout import points_in

_KEY_CELLS, _SKY_CELLS = 128, 64
"""Along the cutout's longer side."""
_KEY_BEAMS = 16
_SKY_HEIGHT = 16
_REACH = 5.0
"""The longest shadow, in the subject's sizes."""
_SKY_REACH = 1.3
_OPACITY = 5.0
"""The optical depth of a part that is one cell thick."""
_LEAST_DIP = math.sin(math.radians(4))
_LOWEST_LIGHT = math.sin(math.radians(2))
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class Body:
    """In the level frame, with the camera at the origin and the ground one unit below it."""

    points: Tensor
    """`(points, 3)`, within the subject."""
    cross_sections: Tensor
    """The area of light that each stops."""
    cell: float
    """The width of one of the matte's cells there."""

    @classmethod
    def inflated(cls, matte: Tensor, box: Box, size: tuple[int, int], camera: Camera, cells: int) -> "Body":
        """From a matte that covers a box of a picture of this size, and whose lowest row is on the ground."""
        left, top, right, bottom = box
        columns, rows = fitted_size(right - left, bottom - top, cells)
        matte = reduced(matte[..., None], (columns, rows))[..., 0]
        rays = camera.rays(points_in(box, size, rows, columns)) @ camera.to_level().T

        is_solid = matte >= matte.max() / 2
        to_feet = rays[_lowest_rows(is_solid, -float(rays[-1, columns // 2, 1])), torch.arange(columns)]
        feet = to_feet / (-to_feet[:, 1:2]).clamp(min=_LEAST_DIP / 2)
        feet_away = feet[:, ::2].norm(dim=-1)
        # Seen from above, an upright column would stretch without end, so the subject leans away from the camera.
        foot_distances = feet.norm(dim=-1)
        distances = torch.minimum(feet_away / rays[..., ::2].norm(dim=-1).clamp(min=1e-3), 1.1 * foot_distances)
        distances = distances.maximum(0.5 * foot_distances)
        cell = float(foot_distances.median()) * 2 * camera.half_extent[0] / size[0] * (right - left) / columns

        thickness = 2 * cell * _half_thickness(is_solid)
        layers = cells // 16
        jitter = torch.rand(rows, columns, 1, generator=torch.Generator().manual_seed(0))
        depths = ((torch.arange(layers) + jitter) / layers - 0.35) * thickness[..., None]
        points = rays[..., None, :] * (distances[..., None] + depths)[..., None]
        areas = (_OPACITY * cell * matte * (thickness + cell) / layers)[..., None].expand_as(depths)
        kept = (areas > 0) & (points[..., 1] > -1 - cell)
        return cls(points[kept], areas[kept], cell)

    @property
    def size(self) -> float:
        return float((self.points.amax(0) - self.points.amin(0)).max()) + self.cell

    def blocked(self, towards: Tensor, shares: Tensor, places: Tensor, reach: float) -> Tensor:
        """The share of some light that is stopped on its way to `(..., 2)` places on the ground, `(..., channels)`.

        It comes in beams from `(beams, 3)` directions, which carry `(beams, channels)` shares of it.
        """
        heights = (self.points[:, 1:2] + 1).clamp(min=0)
        shadows = self.points[:, ::2] - heights * (towards[:, ::2] / towards[:, 1:2])[:, None]
        centre, radius = self.points[:, ::2].mean(0), reach * self.size
        low = shadows.amin((0, 1)).maximum(centre - radius) - 4 * self.cell
        high = shadows.amax((0, 1)).minimum(centre + radius) + 4 * self.cell
        step = max(self.cell, float((high - low).prod().sqrt()) / 256)
        columns, rows = ((high - low) / step).ceil().int().tolist()

        column, row = ((shadows - low) / step).floor().long().unbind(-1)
        is_inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
        cell_numbers = (row * columns + column) * is_inside
        areas = self.cross_sections * is_inside / (step**2 * towards[:, 1:2])
        depth = torch.zeros(len(towards), rows * columns).scatter_add_(1, cell_numbers, areas)
        depth = F.avg_pool2d(depth.view(-1, rows, columns), 2, 1, 1)
        stopped = (1 - (-depth).exp()).permute(1, 2, 0) @ shares
        stopped = F.avg_pool2d(stopped.permute(2, 0, 1), 3, 1, 1).permute(1, 2, 0)

        within = ((places - low) / step + 0.5) / torch.tensor([columns + 1, rows + 1]) * 2 - 1
        fading = (3 - 3 * (places - centre).norm(dim=-1) / radius).clamp(0, 1)
        return sample(stopped, within) * (fading * (within.abs().amax(-1) < 1))[..., None]


@dataclass(frozen=True)
class Shadow:
    """The RGB irradiance of open ground, and how much of it the subject stops at each pixel, `(rows, columns, 3)`."""

    sky: Tensor
    sky_stopped: Tensor
    key: Tensor
    key_stopped: Tensor

    def multiplier(self, keylit: Tensor) -> Tensor:
        """Of the ground's colour. `keylit` is the share of the key that reached each pixel, `(rows, columns, 1)`."""
        before = (self.sky + self.key * keylit).clamp(min=1e-12)
        return 1 - (self.sky_stopped + self.key_stopped * keylit) / before


def cast_shadow(
    matte: Tensor, box: Box, size: tuple[int, int], camera: Camera, sky: Tensor, key: Light | None, grid: Tensor
) -> Shadow:
    """Of a matte that covers a box of a picture, at `(rows, columns, 2)` points of it. The light is level."""
    camera = _looking_down_at(camera, box, size)
    rays = camera.rays(grid) @ camera.to_level().T
    places = rays[..., ::2] / (-rays[..., 1:2]).clamp(min=1e-6)

    towards, beams = _sky_beams(sky)
    body = Body.inflated(matte, box, size, camera, _SKY_CELLS)
    sky_stopped = body.blocked(towards, beams, places, _SKY_REACH)
    if key is None or key.direction[1] < _LOWEST_LIGHT:
        return Shadow(beams.sum(0), sky_stopped, torch.zeros(3), torch.zeros_like(sky_stopped))

    towards = _key_beams(key)
    on_ground = torch.tensor(key.irradiance) * key.direction[1]
    body = Body.inflated(matte, box, size, camera, _KEY_CELLS)
    stopped = body.blocked(towards, towards[:, 1:2] / towards[:, 1].sum(), places, _REACH)
    return Shadow(beams.sum(0), sky_stopped, on_ground, stopped * on_ground)


def _looking_down_at(camera: Camera, box: Box, size: tuple[int, int]) -> Camera:
    """The camera, pitched further down if the box's foot would otherwise be on or near the horizon."""
    foot = torch.tensor([(box[0] + box[2]) / 2, box[3]]) / torch.tensor(size) * 2 - 1
    dip = -float(camera.to_level()[1] @ camera.rays(foot))
    lacking = math.degrees(max(math.asin(_LEAST_DIP) - math.asin(min(dip, 1)), 0))
    return Camera(camera.fov_degrees, camera.aspect, camera.pitch_degrees - lacking, camera.roll_degrees)


def _lowest_rows(is_solid: Tensor, dip: float) -> Tensor:
    """For each column, the row at which it meets the ground.

    Seen from above, far feet and wheels are higher in the picture than near ones. So this follows the outline's
    convex hull, as far up as a footprint could reach.
    """
    rows, columns = is_solid.shape
    lowest = (is_solid * torch.arange(rows)[:, None]).amax(0).float()
    across = torch.arange(columns).float()
    slopes = dip * torch.linspace(-1.2, 1.2, 25)[:, None]
    hull = ((lowest - slopes * across).amax(1, keepdim=True) + slopes * across).amin(0)
    return hull.clamp(min=float(lowest.max()) - 0.6 * dip * columns).round().long().clamp(0, rows - 1)


def _half_thickness(is_solid: Tensor) -> Tensor:
    """In cells: the height of a dome over the outline, which makes a ball of a disc and a rod of a strip."""
    inside, distance = F.pad(is_solid.float(), (1, 1, 1, 1))[None], torch.zeros(())
    while inside.any():
        distance = distance + inside
        inside = -F.max_pool2d(-inside, 3, 1, 1)
    window = 2 * (int(distance.max()) // 2) + 1
    widest = F.max_pool2d(F.max_pool2d(distance, (window, 1), 1, (window // 2, 0)), (1, window), 1, (0, window // 2))
    return (distance * (2 * widest - distance)).sqrt()[0, 1:-1, 1:-1]


def _sky_beams(sky: Tensor) -> tuple[Tensor, Tensor]:
    """Directions above the horizon, and the RGB irradiance that each gives level ground. Each stands for two texels."""
    upper = slice(_SKY_HEIGHT // 2 - 1)
    towards = directions(_SKY_HEIGHT)[upper]
    flux = (resize(sky, _SKY_HEIGHT) * solid_angles(_SKY_HEIGHT)[..., None])[upper] * towards[..., 1:2]
    is_taken = (torch.arange(len(flux))[:, None] + torch.arange(2 * _SKY_HEIGHT)) % 2 == 0
    return towards[is_taken], (flux + flux.roll(1, 1))[is_taken]


def _key_beams(key: Light) -> Tensor:
    """Directions all over the part of its disc that is above the horizon."""
    towards, number = torch.tensor(key.direction), torch.arange(_KEY_BEAMS)
    angles = math.radians(key.angular_diameter_degrees / 2) * (number / (_KEY_BEAMS - 0.5)).sqrt()[:, None]
    around = torch.stack([(number * _GOLDEN_ANGLE).cos(), (number * _GOLDEN_ANGLE).sin()], -1) @ tangents(towards)
    beams = towards * angles.cos() + around * angles.sin()
    return beams[beams[:, 1] >= _LOWEST_LIGHT * 0.99]
