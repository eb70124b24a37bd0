"""Where the object stands, and which parts of the picture it can reach."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import ChromeballError, require
from chromeball.estimators.instant.standing import believable_metres, find_spot
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.lights import Light

_LEAST_DIP = math.sin(math.radians(0.5))
"""Ground closer to the horizon than this is over a hundred camera heights away."""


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

    @property
    def pixels_across_object(self) -> float:
        """How many pixels the object's longest side would span, face on."""
        return 1 / (self.pixel_width * float(self.eye.norm()))

    def rays(self, pixels: Tensor) -> Tensor:
        """Level unit vectors from the eye through `(..., 2)` pixels, which count right and down."""
        half_width, half_height = self.camera.half_extent
        right, up, back = self.camera.to_level().T
        steps = torch.stack([right * 2 * half_width / self.size[0], -up * 2 * half_height / self.size[1]])
        return F.normalize(pixels @ steps + (up * half_height - right * half_width - back), dim=-1)

    def on_ground(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The ground's points at `(..., 2)` pixels, and `(..., 1)` of whether each lies below the horizon."""
        rays = self.rays(pixels)
        dips = -rays[..., 1:2]
        return self.eye.addcmul(rays, self.eye[1] / dips.clamp(min=1e-4)), dips > 0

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
    """The view of an object whose foot is at a pixel. Without `metres` it has a believable size."""
    width, height = size
    require(
        0 <= at[0] <= width and 0 <= at[1] <= height,
        f"the point {at[0]:g},{at[1]:g} is outside the photo, which is {width}x{height} pixels",
    )
    point = torch.tensor(at) / torch.tensor(size) * 2 - 1
    ray = camera.rays(point)
    dip = -float((camera.to_level() @ ray)[1])
    require(
        dip > _LEAST_DIP,
        f"the point {at[0]:g},{at[1]:g} is on or above the horizon, so not on the ground; choose a lower one, or "
        f"correct the camera's pitch ({camera.pitch_degrees:.0f} degrees) with --pitch",
    )
    reach = camera.height_metres / dip
    if metres is None:
        metres = float(believable_metres(camera, point, extent))
    eye = -(camera.to_level() @ ray) * reach / metres
    require(
        (eye.abs() > extent * torch.tensor([0.5, 1, 0.5])).any(),
        f"an object {metres:g} m in size would hold the camera, {reach:.2g} m away; make it smaller with --size",
    )
    return Viewpoint(camera, size, eye)


def choose_place(
    camera: Camera,
    size: tuple[int, int],
    extent: Tensor,
    metres: float | None,
    ground: Tensor,
    sunlit: Tensor | None,
    sun: Light | None,
) -> tuple[tuple[float, float], float]:
    """A pixel on open ground, and the object's size there. The maps span the picture."""
    lowest = camera.rays(torch.tensor([[-0.9, 0.95], [0.9, 0.95]])) @ camera.to_level()[1]
    require(
        lowest.min() < -_LEAST_DIP,
        f"no ground is in view of a camera pitched {camera.pitch_degrees:.0f} degrees; correct that with --pitch, "
        "and choose a place with --at X,Y",
    )
    towards_sun = torch.tensor(sun.direction) if sun else None
    spot = find_spot(ground, camera, extent, metres, sunlit, towards_sun)
    if spot is None:
        room = "" if metres is None else f" with room for {metres:g} m"
        raise ChromeballError(
            f"found no open ground or table in the photo{room}; choose the pixel to stand on with --at X,Y "
            f"(the photo is {size[0]}x{size[1]})"
        )
    at = float(round(spot.across * size[0])), float(round(spot.down * size[1]))
    return at, metres or float(f"{spot.metres:.2g}")
