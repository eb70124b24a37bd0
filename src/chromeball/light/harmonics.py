"""Nine spherical harmonics of radiance, ordered by l(l+1)+m, with every sign positive (as in three.js)."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from chromeball.light.frame import directions, resize, solid_angles

POLYNOMIALS = ("1", "y", "z", "x", "xy", "yz", "3z^2-1", "xz", "x^2-y^2")
CONSTANTS = (0.282095, 0.488603, 0.488603, 0.488603, 1.092548, 1.092548, 0.315392, 1.092548, 0.546274)
_BANDS = torch.tensor([0, 1, 1, 1, 2, 2, 2, 2, 2])
_COSINE_LOBE = math.pi * torch.tensor([1, 2 / 3, 1 / 4])[_BANDS]


def basis(rays: Tensor) -> Tensor:
    """The nine functions at unit vectors, `(..., 9)`."""
    x, y, z = rays.unbind(-1)
    terms = [torch.ones_like(x), y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y]
    return torch.stack(terms, -1) * rays.new_tensor(CONSTANTS)


def project(radiance: Tensor, rotation: Tensor | None = None) -> Tensor:
    """The coefficients of maps, `(..., 9, channels)`, after an optional rotation of their light."""
    height = min(max(radiance.shape[-3], 64), 256)
    coefficients = (resize(radiance, height).flatten(-3, -2).mT @ _weights(height, radiance.device)).mT
    if rotation is None:
        return coefficients
    rays = directions(4, radiance.device).view(-1, 3)  # turned, the nine functions are sums of the same nine
    return basis(rays @ rotation.T).T @ torch.linalg.pinv(basis(rays)).T @ coefficients


def sh_irradiance(coefficients: Tensor, normals: Tensor) -> Tensor:
    """What `(points, 3)` unit normals receive (Ramamoorthi and Hanrahan, 2001)."""
    return basis(normals) * _COSINE_LOBE.to(normals) @ coefficients


def window(coefficients: Tensor) -> Tensor:
    """`(9, channels)` coefficients, blurred just enough that irradiance is nowhere negative. Energy is unchanged."""
    transport = _transport(coefficients.device)
    margin = 0.005 * math.pi * CONSTANTS[0] * coefficients[0]  # covers the dips between those normals
    exponents = (_BANDS * (_BANDS + 1) / 2).to(coefficients)[:, None]
    for kept in torch.linspace(1, 0, 201):
        blurred = coefficients * kept**exponents
        if (transport @ blurred >= margin).all():
            break
    return blurred


@lru_cache(maxsize=4)
def _weights(height: int, device: torch.device) -> Tensor:
    return (basis(directions(height, device)) * solid_angles(height, device)[..., None]).flatten(0, 1)


@lru_cache(maxsize=4)
def _transport(device: torch.device) -> Tensor:
    return sh_irradiance(torch.eye(9, device=device), directions(64, device).view(-1, 3))
