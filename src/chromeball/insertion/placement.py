"""Where the object stands, and which parts of the picture it can reach."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.frame import sample

_LEAST_DIP = math.sin(math.radians(0.5))
"""Ground closer to the horizon than this is over a hundred camera heights away."""
_SHARE_OF_PICTURE = 0.3


@dataclass(frozen=True)
class Window:
    """A rectangle of the picture, as `columns` by `rows` square cells of `step` pixels."""

    left: int
    top: int
    columns: int
    rows: int
    step: int

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.columns * self.step, self.top + self.rows * self.step

    def centres(self) -> Tensor:
        """Each cell's centre in the picture's pixels, `(rows, columns, 2)`."""
        half = torch.tensor([self.columns, self.rows]) * self.step / 2
        return (pixel_centres(self.rows, self.columns) + 1) * half + torch.tensor([self.left, self.top])


@dataclass(frozen=True)
class Viewpoint:
    """The photo's camera, as the object sees it."""

    camera: Camera
    size: tuple[int, int]
    eye: Tensor

    @property
    def metres(self) -> float:
        """The object's longest side, which is the unit of `eye`."""
        return float(f"{self.camera.height_metres / float(self.eye[1]):.5g}")

    @property
    def pixel_width(self) -> float:
        """One unit in front of the camera."""
        return 2 * self.camera.half_extent[0] / self.size[0]

    def project(self, points: Tensor) -> Tensor:
        """Points of the scene as points of the picture, whose edges are at -1 and 1."""
        return self.camera.project((points - self.eye) @ self.camera.to_level())

    def pixels(self, points: Tensor) -> Tensor:
        return (self.project(points) + 1) * torch.tensor(self.size) / 2

    def window(self, points: Tensor, most_cells: int, margin: float = 0.0) -> Window:
        """The part of the picture around some points, grown on each side by a share of its size."""
        size = torch.tensor(self.size)
        low, high = self.pixels(points).clamp(-size, 2 * size).aminmax(dim=0)
        grown = (high - low) * margin + 2
        low = (low - grown).floor().clamp(min=0).minimum(size - 1)
        high = (high + grown).ceil().clamp(min=1).minimum(size)
        step = math.ceil(math.sqrt((high - low).prod() / most_cells))
        left, top = low.int().tolist()
        columns, rows = ((high - low) / step).ceil().int().tolist()
        return Window(left, top, columns, rows, step)


def place(
    camera: Camera, size: tuple[int, int], at: tuple[float, float], metres: float | None, extent: Tensor
) -> Viewpoint:
    """The view of an object whose foot is at a pixel. Without `metres` it takes up a fair share of the picture."""
    width, height = size
    require(
        0 <= at[0] <= width and 0 <= at[1] <= height,
        f"the point {at[0]:g} {at[1]:g} is outside the photo, which is {width}x{height} pixels",
    )
    ray = camera.rays(torch.tensor(at) / torch.tensor(size) * 2 - 1)
    dip = -float((camera.to_level() @ ray)[1])
    require(
        dip > _LEAST_DIP,
        f"the point {at[0]:g} {at[1]:g} is on or above the horizon, so not on the ground; choose a lower one, or "
        f"correct the camera's pitch ({camera.pitch_degrees:.0f} degrees) with --pitch",
    )
    reach = camera.height_metres / dip
    if metres is None:
        visible = 2 * reach * -float(ray[2]) * torch.tensor(camera.half_extent)
        metres = _SHARE_OF_PICTURE * float(visible.min() / extent.max().sqrt())
    require(0 < metres < math.inf, f"the object's size must be above 0 metres, not {metres:g}")
    eye = -(camera.to_level() @ ray) * reach / metres
    require(
        (eye.abs() > extent * torch.tensor([0.5, 1, 0.5])).any(),
        f"an object {metres:g} m in size would hold the camera, {reach:.2g} m away; make it smaller with --size",
    )
    return Viewpoint(camera, size, eye)


def open_ground(
    camera: Camera, size: tuple[int, int], linear: Tensor, box: tuple[float, float, float, float] = (0, 0, 1, 1)
) -> tuple[float, float]:
    """A pixel below the horizon, and near the middle, whose surroundings look most like the nearest ground.

    It lies in the `box`: left, top, right and bottom, in shares of the picture's width and height.
    """
    left, top, right, bottom = box
    centre, extent = torch.tensor([left + right - 1, top + bottom - 1]), torch.tensor([right - left, bottom - top])
    in_box = torch.cartesian_prod(torch.linspace(-0.4, 0.4, 9), torch.linspace(0.3, 0.9, 13))
    candidates = centre + extent * in_box
    dips = -(camera.rays(candidates) @ camera.to_level().T)[:, 1]
    require(
        dips.max() > _LEAST_DIP,
        f"no ground is in view of a camera pitched {camera.pitch_degrees:.0f} degrees; correct that with --pitch",
    )
    height, width = linear.shape[:2]
    linear = linear[int(top * height) : math.ceil(bottom * height), int(left * width) : math.ceil(right * width)]
    tones = (linear / linear.mean().clamp(min=1e-9)).sqrt()
    ground = tones[int(0.8 * len(tones)) :].flatten(0, 1).median(0).values
    patches = sample(tones, in_box[:, None, None] + pixel_centres(7, 15) * torch.tensor([0.35, 0.12]))
    unlike = (patches - ground).abs().mean((1, 2, 3))
    off_centre = (in_box - torch.tensor([0, 0.7])).norm(dim=-1)
    near_horizon = (0.15 - dips).clamp(min=0)
    cost = unlike + 0.3 * off_centre + 10 * near_horizon
    across, down = ((candidates[cost.argmin()] + 1) * torch.tensor(size) / 2).round().tolist()
    return across, down
