"""The pinhole camera that a photo, and so its probe, belongs to."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.checks import finite, finite_tuple
from chromeball.errors import require
from chromeball.light.frame import lookup

DEFAULT_FOV_DEGREES = 65.0
"""About a phone's main lens."""


@dataclass(frozen=True)
class Camera:
    """The pinhole camera of a photo. Its frame is right-handed: +X is right, +Y is up, and it looks along -Z.

    A probe's map follows the camera, not gravity. The pitch and the roll say where the horizon lies in it.
    """

    fov_degrees: float = DEFAULT_FOV_DEGREES
    """The field of view across the picture's longer side."""
    aspect: float = 4 / 3
    """The picture's width over its height."""
    pitch_degrees: float = 0.0
    """How far the camera looks above the horizon."""
    roll_degrees: float = 0.0
    """How far the camera's right side is lowered."""
    height_metres: float = 1.5
    """The camera's height above the ground."""
    size: tuple[int, int] | None = None
    """The upright photo's width and height in pixels, where they are known."""

    def __post_init__(self) -> None:
        for name in ("fov_degrees", "aspect", "pitch_degrees", "roll_degrees", "height_metres"):
            object.__setattr__(self, name, finite(getattr(self, name), f"the camera's {name}"))
        require(0 < self.fov_degrees < 180, f"the field of view must lie between 0 and 180, not {self.fov_degrees:g}")
        require(
            1e-6 < self.aspect < 1e6, f"the camera's aspect is a picture's width over its height, not {self.aspect:g}"
        )
        require(0 <= self.height_metres < 1e9, f"the camera's height cannot be {self.height_metres:g} metres")
        tilt = max(abs(self.pitch_degrees), abs(self.roll_degrees))
        require(tilt <= 360, f"the camera's pitch and roll must lie between -360 and 360 degrees, not {tilt:g}")
        if self.size is not None:
            sides = finite_tuple(self.size, 2, "the photo's size")
            require(min(sides) >= 1, f"the photo's size is its width and height in pixels, not {self.size}")
            object.__setattr__(self, "size", tuple(map(round, sides)))

    @classmethod
    def from_vertical_fov(cls, degrees: float, aspect: float, pitch_degrees: float = 0.0) -> "Camera":
        """Makes a camera from the field of view across the picture's height, as three.js and glTF give it.

        Parameters
        ----------
        degrees
            The vertical field of view in degrees.
        aspect
            The picture's width over its height.
        pitch_degrees
            How far the camera looks above the horizon.
        """
        return cls(scaled_fov(degrees, max(aspect, 1)), aspect, pitch_degrees)

    @property
    def half_extent(self) -> tuple[float, float]:
        """Half the picture's width and height, one unit in front of the camera."""
        half = math.tan(math.radians(self.fov_degrees) / 2)
        return half * min(self.aspect, 1), half / max(self.aspect, 1)

    def reframed(self, aspect: float) -> "Camera":
        """The same lens and shorter side, with the longer side cropped or extended.

        Parameters
        ----------
        aspect
            The new picture's width over its height.
        """
        factor = max(aspect, 1 / aspect) / max(self.aspect, 1 / self.aspect)
        size = self.size if aspect == self.aspect else None
        return replace(self, fov_degrees=scaled_fov(self.fov_degrees, factor), aspect=aspect, size=size)

    def to_level(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The 3x3 rotation from the camera's frame to one with the same heading and a level horizon.

        Parameters
        ----------
        dtype
            The type of the matrix.
        """
        return _kept_levelling(self.pitch_degrees, self.roll_degrees, dtype).clone()

    def rays(self, points: Tensor) -> Tensor:
        """Unit directions through points of the picture, `(..., 3)`, in the camera's frame.

        Parameters
        ----------
        points
            `(..., 2)`, counted right and down from the picture's centre. Its edges are at -1 and 1.
        """
        return rays_through(points, points.new_tensor(self.half_extent))

    def project(self, rays: Tensor) -> Tensor:
        """The points of the picture that directions pass through. It is the inverse of `rays`.

        Parameters
        ----------
        rays
            `(..., 3)`, in the camera's frame. Those behind the camera land far outside the picture.
        """
        half_width, half_height = self.half_extent
        points = rays[..., :2] * rays.new_tensor([1 / half_width, -1 / half_height])
        return torch.where(rays[..., 2:] < -1e-4, points / -rays[..., 2:], torch.copysign(rays.new_tensor(1e4), points))

    def photograph(self, radiance: Tensor, height: int, width: int) -> Tensor:
        """What this camera sees of a panorama, as `(height, width, 3)` linear light.

        Parameters
        ----------
        radiance
            A level lat-long map of linear light.
        height
            The picture's height in pixels.
        width
            The picture's width in pixels.
        """
        rays = self.rays(pixel_centres(height, width, radiance.device))
        return lookup(radiance, rays @ self.to_level().T.to(rays))


def pixel_centres(height: int, width: int, device: torch.device | str | None = None) -> Tensor:
    """(right, down) of every pixel, `(height, width, 2)`, with the picture's edges at -1 and 1."""
    across, down = ((torch.arange(count, device=device) + 0.5) * (2 / count) - 1 for count in (width, height))
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), -1)


def rays_through(points: Tensor, half_extent: Tensor) -> Tensor:
    """`Camera.rays` for a batch of lenses that broadcasts against the points."""
    right, down = (points * half_extent).unbind(-1)
    return F.normalize(torch.stack([right, -down, -torch.ones_like(right)], -1), dim=-1)


def levelling(pitch: Tensor, roll: Tensor) -> Tensor:
    """`Camera.to_level` for a batch of angles in radians, `(..., 3, 3)`."""
    cp, sp, cr, sr = pitch.cos(), pitch.sin(), roll.cos(), roll.sin()
    entries = [cr, sr, torch.zeros_like(cp), -cp * sr, cp * cr, -sp, -sp * sr, sp * cr, cp]
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


@lru_cache(maxsize=64)
def _kept_levelling(pitch_degrees: float, roll_degrees: float, dtype: torch.dtype) -> Tensor:
    """One estimate asks for its camera's a dozen times."""
    return levelling(*torch.tensor([pitch_degrees, roll_degrees], dtype=dtype).deg2rad())


def tilt_degrees(up: Tensor) -> tuple[float, float]:
    """The pitch and roll of a camera that sees the true vertical along `up`. It is the inverse of `levelling`."""
    x, y, z = up.tolist()
    return math.degrees(math.atan2(-z, math.hypot(x, y))), math.degrees(math.atan2(-x, y))


def scaled_fov(degrees: float, factor: float) -> float:
    """The field of view across a picture `factor` times as long, through the same lens."""
    return degrees if factor == 1 else math.degrees(2 * math.atan(math.tan(math.radians(degrees) / 2) * factor))
