"""`Camera`, `Light` and `finish.view.View`, with every number a tensor, as a graph needs them."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.view import edge_fade
from chromeball.light.camera import levelling, rays_through
from chromeball.light.exposure import clipping
from chromeball.light.frame import directions, sample, solid_angles
from chromeball.onnx_export.operators import bilinear, resampled

HEIGHT = 256
"""Of the map that the photo is drawn in."""
_SHOWN_SIZE = (96, 96)
"""About how many of that map's texels a photo covers."""


class GraphCamera(NamedTuple):
    degrees: Tensor
    """The field of view across the longer side, the pitch and the roll."""
    aspect: Tensor

    @property
    def half_extent(self) -> Tensor:
        sides = torch.stack([self.aspect, self.aspect.reciprocal()]).clamp(max=1)
        return (self.degrees[0].deg2rad() / 2).tan() * sides

    def to_level(self) -> Tensor:
        return levelling(self.degrees[1].deg2rad(), self.degrees[2].deg2rad())

    def rays(self, points: Tensor) -> Tensor:
        return rays_through(points, self.half_extent)

    def project(self, rays: Tensor) -> Tensor:
        points = rays[..., :2] * torch.tensor([1.0, -1.0]) / self.half_extent / -rays[..., 2:]
        return points.where(rays[..., 2:] < -1e-4, 1e4)


class GraphLight(NamedTuple):
    """In the camera's frame."""

    direction: Tensor
    irradiance: Tensor
    diameter_degrees: Tensor

    def unless(self, condition: Tensor, other: "GraphLight") -> "GraphLight":
        """The other light where the condition holds: a graph works out both, and then chooses."""
        return GraphLight(*(torch.where(condition, theirs, ours) for ours, theirs in zip(self, other, strict=True)))


class GraphView(NamedTuple):
    camera: GraphCamera
    picture: Tensor
    """Linear, `(height, width, 3)`."""
    shown: Tensor
    """This and the next two cover the whole map."""
    weight: Tensor
    clipped: Tensor


def project_picture(picture: Tensor, camera: GraphCamera) -> GraphView:
    points = camera.project(directions(HEIGHT))
    shown = sample(resampled(picture.permute(2, 0, 1), _SHOWN_SIZE, bilinear).permute(1, 2, 0), points)
    return GraphView(camera, picture, shown, edge_fade(points)[..., None], clipping(shown.amax(-1, keepdim=True)))


def reduced_map(values: Tensor, height: int) -> Tensor:
    """`light.frame.resize`, from `HEIGHT` to a height that divides it."""
    areas = solid_angles(HEIGHT)[None]
    sums, totals = (F.avg_pool2d(each[None], HEIGHT // height) for each in (values.permute(2, 0, 1) * areas, areas))
    return (sums / totals)[0].permute(1, 2, 0)
