"""Cube maps, in the face order and layout that OpenGL, Direct3D and Vulkan share."""

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import pixel_centres
from chromeball.light.frame import lookup

FACES = {
    "px": ((0, 0, -1), (0, -1, 0), (1, 0, 0)),
    "nx": ((0, 0, 1), (0, -1, 0), (-1, 0, 0)),
    "py": ((1, 0, 0), (0, 0, 1), (0, 1, 0)),
    "ny": ((1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "pz": ((1, 0, 0), (0, -1, 0), (0, 0, 1)),
    "nz": ((-1, 0, 0), (0, -1, 0), (0, 0, -1)),
}
"""Each face's rightward, downward and outward axes."""


def cube_face(radiance: Tensor, face: str, axes: Tensor) -> Tensor:
    """One face, a quarter as wide as the map, for a cube that is looked up with `axes @ direction`."""
    size = max(1, len(radiance) // 2)
    points = F.pad(pixel_centres(2 * size, 2 * size), (0, 1), value=1)
    fine = lookup(radiance, points @ torch.tensor(FACES[face]).float() @ axes)
    return fine.reshape(size, 2, size, 2, -1).mean((1, 3))
