"""Nine spherical harmonics of radiance, ordered by l(l+1)+m, with every sign positive (as in three.js)."""

import bisect
import math
from functools import lru_cache

import torch
from torch import Tensor

from chromeball.light.frame import directions, resize, solid_angles, texel_direction

POLYNOMIALS = ("1", "y", "z", "x", "xy", "yz", "3z^2-1", "xz", "x^2-y^2")
CONSTANTS = (0.282095, 0.488603, 0.488603, 0.488603, 1.092548, 1.092548, 0.315392, 1.092548, 0.546274)
_BLUR_STEPS = 200
_BANDS = torch.tensor([0, 1, 1, 1, 2, 2, 2, 2, 2])
_POLE_ALONG_Z = [2, 0, 1]
"""An order of the axes in which each function is one of a map's row times one of its column."""
_COSINE_LOBE = math.pi * torch.tensor([1, 2 / 3, 1 / 4])[_BANDS]


def basis(rays: Tensor) -> Tensor:
    """The nine functions at unit vectors, `(..., 9)`."""
    x, y, z = rays.unbind(-1)
    terms = [torch.ones_like(x), y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y]
    return torch.stack(terms, -1) * rays.new_tensor(CONSTANTS)


def project(radiance: Tensor, rotation: Tensor | None = None) -> Tensor:
    """The coefficients of maps, `(..., 9, channels)`, after an optional rotation of their light."""
    height = min(max(radiance.shape[-3], 64), 256)
    by_row, by_column = _weights(height, radiance.device)
    columns = (by_row @ resize(radiance, height).flatten(-2)).unflatten(-1, (2 * height, -1))
    about_the_pole = (by_column[:, None] @ columns)[..., 0, :]
    rays, to_samples = _samples(radiance.device)  # turned, the nine functions are sums of the same nine
    return basis(rays if rotation is None else rays @ rotation.T).T @ to_samples @ about_the_pole


def sh_irradiance(coefficients: Tensor, normals: Tensor) -> Tensor:
    """What `(points, 3)` unit normals receive (Ramamoorthi and Hanrahan, 2001)."""
    return basis(normals) * _COSINE_LOBE.to(normals) @ coefficients


def window(coefficients: Tensor) -> Tensor:
    """`(9, channels)` coefficients, blurred just enough that irradiance is nowhere negative. Energy is unchanged."""
    transport = _transport(coefficients.device)
    margin = 0.005 * math.pi * CONSTANTS[0] * coefficients[0]  # covers the dips between those normals
    exponents = (_BANDS * (_BANDS + 1) / 2).to(coefficients)[:, None]

    def blurred(steps: int) -> Tensor:
        return coefficients * (1 - steps / _BLUR_STEPS) ** exponents

    def is_enough(steps: int) -> bool:
        return bool(((blurred(steps).T @ transport).amin(1) >= margin).all())

    if is_enough(0):
        return blurred(0)
    return blurred(bisect.bisect_left(range(_BLUR_STEPS), True, key=is_enough))  # more blur never darkens the darkest


@lru_cache(maxsize=4)
def _weights(height: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The factors, `(9, rows)` and `(9, columns)`, of the functions about a map's pole times solid angle."""
    centres = torch.arange(2 * height, dtype=torch.float64) + 0.5
    aslant = torch.tensor([0.15 * height], dtype=torch.float64)  # a row and a column where no function is zero

    def at(rows: Tensor, columns: Tensor) -> Tensor:
        return basis(texel_direction(rows, columns, height)[:, _POLE_ALONG_Z]).T

    by_row = at(centres[:height], aslant) * solid_angles(height)[:, 0]
    by_column = at(aslant, centres) / at(aslant, aslant)
    return by_row.float().contiguous().to(device), by_column.float().contiguous().to(device)


@lru_cache(maxsize=4)
def _samples(device: torch.device) -> tuple[Tensor, Tensor]:
    """A few directions, and the matrix from coefficients about the pole to lights there that have the same."""
    rays = directions(4).view(-1, 3)
    return rays.to(device), torch.linalg.pinv(basis(rays[:, _POLE_ALONG_Z])).T.to(device)


@lru_cache(maxsize=4)
def _transport(device: torch.device) -> Tensor:
    return sh_irradiance(torch.eye(9, device=device), directions(64, device).view(-1, 3)).T.contiguous()
