"""Casts rays at a mesh, on Embree."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from torch import Tensor

from chromeball.synthetic.meshes import Mesh, face_normals

FAR = 1e4
"""The distance, in metres, given to a ray that hits nothing."""


class Hits(NamedTuple):
    """Each is `(rays, ...)`. Where `found` is false, only the distance means anything."""

    found: Tensor
    distances: Tensor
    points: Tensor
    """A little in front of the surface, so that rays can leave from them."""
    normals: Tensor
    """Smooth, and on the side that the ray came from."""
    uvs: Tensor
    tiles_per_metre: Tensor
    materials: Tensor


class RayCaster:
    def __init__(self, mesh: Mesh) -> None:
        self._scene = EmbreeScene()
        TriangleMesh(self._scene, _array(mesh.corners))
        faces = face_normals(mesh.corners)
        areas = faces.norm(dim=-1, keepdim=True).clamp(min=1e-12)
        along, across = (mesh.uvs[:, 1:] - mesh.uvs[:, :1]).unbind(1)
        uv_areas = (along[:, :1] * across[:, 1:] - along[:, 1:] * across[:, :1]).abs()
        self._at_corners = torch.cat([mesh.normals, mesh.uvs], -1).unbind(1)
        self._at_faces = torch.cat([faces / areas, (uv_areas / areas).sqrt(), mesh.materials], -1)

    def trace(self, origin: Tensor, rays: Tensor) -> Hits:
        """What `(rays, 3)` unit vectors from one point hit first."""
        result = self._scene.run(_array(origin.expand_as(rays)), _array(rays), output=1)
        triangles, distances, u, v = (torch.from_numpy(result[name]) for name in ("primID", "tfar", "u", "v"))
        found = triangles >= 0
        triangles = triangles.clamp(min=0)
        distances = distances.where(found, FAR)
        u, v = (weight.where(found, 0)[:, None] for weight in (u, v))
        first, second, third = (corner.index_select(0, triangles) for corner in self._at_corners)
        blended = first.mul_(1 - u - v).addcmul_(second, u).addcmul_(third, v)
        face = self._at_faces.index_select(0, triangles)
        outward = face[:, :3] * -dot(face[:, :3], rays).sign()[:, None]
        normals = F.normalize(blended[:, :3], dim=-1)
        normals *= dot(normals, outward).sign()[:, None]
        points = origin + rays * distances[:, None] + outward * (5e-4 * distances[:, None])
        return Hits(found, distances, points, normals, blended[:, 3:], face[:, 3], face[:, 4:])

    def is_clear(self, origins: Tensor, rays: Tensor, distances: Tensor) -> Tensor:
        """Whether nothing lies along each unit vector, up to its distance. The shapes broadcast."""
        origins, rays = torch.broadcast_tensors(origins, rays)
        limits = distances.expand(rays.shape[:-1]).flatten().clone()  # Embree's wrapper may write to these
        starts, steps = _array(origins.reshape(-1, 3)), _array(rays.reshape(-1, 3))
        blockers = self._scene.run(starts, steps, _array(limits), query="OCCLUDED")
        return torch.from_numpy(blockers < 0).view(rays.shape[:-1])


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Along the last axis. On a CPU, a product with ones is several times as fast as a sum over three numbers."""
    return (a * b) @ torch.ones(3)


def _array(values: Tensor) -> np.ndarray:
    return values.contiguous().numpy()
