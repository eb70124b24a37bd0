"""Maps turned about any axis, with their energy kept."""

import math

import torch
from torch import Tensor

from chromeball.light.colour import luminance
from chromeball.light.frame import energy, from_directions, lookup, lookup_in, solid_angles, texel_direction

_SPLIT = 4
"""A bright texel moves as this many by this many pieces."""


def yaw(degrees: float, dtype: torch.dtype = torch.float32) -> Tensor:
    """The 3x3 rotation about +Y that moves what lies ahead to the right."""
    return yaws(torch.tensor(math.radians(degrees), dtype=torch.float64)).to(dtype)


def yaws(radians: Tensor) -> Tensor:
    """`yaw` for a batch of angles in radians, `(..., 3, 3)`."""
    cosine, sine = radians.cos(), radians.sin()
    zero, one = torch.zeros_like(radians), torch.ones_like(radians)
    entries = [cosine, zero, -sine, zero, one, zero, sine, zero, cosine]
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


def rotate(radiance: Tensor, rotation: Tensor) -> Tensor:
    """One map, with the light that came from `d` now coming from `rotation @ d`.

    Looking values up is smooth, but can miss a small sun or count it twice. So only the dim part is looked up, and
    whatever exceeds four times the mean is carried to its new place as energy.
    """
    rotation = rotation.to(radiance)
    if torch.allclose(rotation, torch.eye(3).to(rotation), atol=1e-6):
        return radiance
    dim = radiance.minimum(energy(radiance) / math.pi)
    along = lookup_in(dim)
    carried = _carry(dim.neg_().add_(radiance), rotation)
    return carried.add_(from_directions(len(radiance), lambda rays: along(rays @ rotation), radiance.device))


@torch.inference_mode(False)  # a caller's inference mode would forbid the gradient below
def _carry(radiance: Tensor, rotation: Tensor) -> Tensor:
    height = len(radiance)
    areas = solid_angles(height, radiance.device)[..., None]
    ticks = (torch.arange(_SPLIT, device=radiance.device) + 0.5) / _SPLIT
    pieces = torch.cartesian_prod(ticks, ticks)
    total = torch.zeros_like(radiance)
    for texels in luminance(radiance).nonzero().split(2**19):
        piece_rows, piece_columns = (texels[:, None] + pieces).unbind(-1)
        rays = texel_direction(piece_rows, piece_columns, height) @ rotation.T
        widths = (piece_rows * (math.pi / height)).sin()
        shares = widths / widths.sum(1, keepdim=True)
        rows, columns = texels.T
        with torch.enable_grad():  # the adjoint of a lookup spreads each piece over the four texels around it
            blank = torch.zeros_like(radiance, requires_grad=True)
            carried = (radiance[rows, columns] * areas[rows, columns])[:, None] * shares[..., None]
            total += torch.autograd.grad((lookup(blank, rays) * carried).sum(), blank)[0]  # a sum imports no SymPy
    return total.div_(areas)
