"""A mirror ball: from a map to its picture, and back."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import Camera
from chromeball.light.fields import from_strips
from chromeball.light.frame import angle_between, cosines_to, lookup, sample


@dataclass(frozen=True)
class BallView:
    """How the camera sees a ball. The default is the paper's: straight ahead and infinitely far."""

    radius_degrees: float = 0.0
    """The ball hides a cone of this half-angle behind itself."""
    towards: tuple[float, float, float] = (0.0, 0.0, -1.0)

    @classmethod
    def in_picture(cls, camera: Camera, diameter: float, centre: tuple[float, float] = (0.5, 0.5)) -> "BallView":
        """`diameter` is a share of the picture's longer side; `centre` is in shares of its width and height."""
        middle = torch.tensor(centre) * 2 - 1
        reach = diameter * max(camera.half_extent) / torch.tensor(camera.half_extent)
        rim = camera.rays(middle + torch.cat([reach.diag(), -reach.diag()]))
        towards = camera.rays(middle)
        return cls(math.degrees(angle_between(rim, towards).mean()), tuple(towards.tolist()))

    def to_camera(self) -> Tensor:
        """The smallest rotation that takes -Z to the ball, which keeps the picture's axes on it."""
        x, y, z = self.towards
        k = 1 / (1 - z)
        return torch.tensor([[1 - k * x * x, -k * x * y, -x], [-k * x * y, 1 - k * y * y, -y], [x, y, -z]])


def disc(size: int) -> Tensor:
    """Which pixels of a square show the ball. Its rim passes through the outermost pixel centres."""
    squares = torch.linspace(-1, 1, size, dtype=torch.float64).square()
    return squares + squares[:, None] <= 1


def surface(size: int, view: BallView) -> tuple[Tensor, Tensor]:
    """The normal and the direction to the eye at each pixel of a ball's square, each `(size, size, 3)`.

    Pixels beyond the rim repeat it.
    """
    ticks = torch.linspace(-1, 1, size)
    points = torch.stack(torch.meshgrid(ticks, -ticks, indexing="xy"), -1)
    outward = F.normalize(points, dim=-1)
    radius = points.norm(dim=-1, keepdim=True).clamp(max=1)
    half_angle = math.radians(view.radius_degrees)
    off_axis = torch.atan(radius * math.tan(half_angle))
    incidence = (radius * off_axis.cos() / math.cos(half_angle)).clamp(max=1).asin()
    normal, eye = (torch.cat([outward * tilt.sin(), tilt.cos()], -1) for tilt in (incidence - off_axis, -off_axis))
    return normal @ view.to_camera().T, eye @ view.to_camera().T


def reflect(eye: Tensor, normal: Tensor) -> Tensor:
    return 2 * (eye * normal).sum(-1, keepdim=True) * normal - eye


def render_ball(radiance: Tensor, size: int, view: BallView) -> Tensor:
    """A perfect mirror ball under maps, `(..., size, size, 3)`."""
    normal, eye = surface(size, view)
    return lookup(radiance, reflect(eye, normal).to(radiance))


def unwrap_ball(balls: Tensor, height: int, view: BallView) -> Tensor:
    """The maps that square pictures of a ball show. The cone that it hides repeats the rim."""
    inset = 1 - 1 / balls.shape[-2]
    axes = view.to_camera().T

    def strip(rows: slice) -> Tensor:
        right, up, back = cosines_to(axes, height, rows)
        sideways = right.square().addcmul_(up, up).sqrt_()
        scale = _radius_seen(torch.atan2(sideways, back), view).mul_(inset).div_(sideways.clamp_(min=1e-12))
        points = torch.view_as_real(torch.complex(right * scale, up * -scale))  # faster than a stack
        return sample(balls, points.to(balls.device))

    return from_strips((2 * height, height), strip)


def _radius_seen(deflection: Tensor, view: BallView) -> Tensor:
    """How far from the ball's centre, with its rim at 1, it reflects what lies these radians from the camera."""
    if not view.radius_degrees:
        return (deflection / 2).sin_()
    half_angle = math.radians(view.radius_degrees)
    sine = math.sin(half_angle)
    deflection = deflection.clamp(max=math.pi - half_angle)
    tilt = deflection / 2
    for _ in range(4):  # deflection = 2 tilt + off_axis, and off_axis changes slowly with the tilt
        tilt = (deflection - torch.atan(sine * tilt.sin() / (1 - sine * tilt.cos()))) / 2
    return tilt.sin() * math.cos(half_angle) / (1 - sine * tilt.cos())
