"""Surfaces under a map.

A material is a function of cosines. Its *transport* is the matrix from a map's texels to shaded points, so
shading is one product: linear in the light, batched and differentiable.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.light.frame import directions, resize, solid_angles


class Cosines(NamedTuple):
    """Between the normal, the light, the view and their half vector."""

    normal_light: Tensor
    normal_view: Tensor
    normal_half: Tensor
    view_half: Tensor


Material = Callable[[Cosines], Tensor]


def ggx(cosines: Cosines, roughness: float) -> Tensor:
    """The microfacet lobe of Walter et al. (2007) with no Fresnel term; alpha is `roughness` squared."""
    alpha2 = roughness**4

    def masking(cosine: Tensor) -> Tensor:
        return cosine + (alpha2 + (1 - alpha2) * cosine.square()).sqrt()

    facets = (alpha2 / math.pi) / (1 - (1 - alpha2) * cosines.normal_half.square()).square()
    return facets / (masking(cosines.normal_light) * masking(cosines.normal_view))


def fresnel(cosine: Tensor, ior: float) -> Tensor:
    """The share of unpolarised light that a dielectric reflects."""
    refracted = (1 - (1 - cosine.square()) / ior**2).sqrt()
    across = (cosine - ior * refracted) / (cosine + ior * refracted)
    along = (ior * cosine - refracted) / (ior * cosine + refracted)
    return (across.square() + along.square()) / 2


def grazing(cosine: Tensor) -> Tensor:
    """Schlick's weight: 0 head-on, 1 at the horizon."""
    away = 1 - cosine
    return away.square().square() * away


def wrapped_cosine(cosine: Tensor, wrap: Tensor | float) -> Tensor:
    """The clamped cosine for a source that is wide enough to reach past the edge of the lit side.

    A `wrap` of 0 is a point source. A surface that is edge-on to the source gets half the square root of `wrap`.
    """
    return (cosine + (cosine.square() + wrap).sqrt()) / 2


def transport(normals: Tensor, views: Tensor, height: int, material: Material) -> Tensor:
    """`(points, texels)`, for `(points, 3)` unit normals and directions to the eye under a map `height` high."""
    lights = directions(height, normals.device).view(-1, 3).T
    areas = solid_angles(height, normals.device).flatten()
    rows = []
    for normal, view in zip(normals.split(32), views.split(32), strict=True):  # small enough to stay in cache
        normal_light = (normal @ lights).clamp(min=0)
        normal_view = (normal * view).sum(-1, keepdim=True).clamp(min=1e-4)
        view_half = (0.5 + 0.5 * view @ lights).clamp(1e-8, 1).sqrt()
        normal_half = ((normal_light + normal_view) / (2 * view_half)).clamp(max=1)
        rows.append(material(Cosines(normal_light, normal_view, normal_half, view_half)) * normal_light * areas)
    return torch.cat(rows)


def cosine_transport(normals: Tensor, height: int) -> Tensor:
    """The transport that gives irradiance."""
    lights = directions(height, normals.device).view(-1, 3)
    return (normals @ lights.T).clamp(min=0) * solid_angles(height, normals.device).flatten()


def shade(matrix: Tensor, radiance: Tensor) -> Tensor:
    """A transport applied to maps of any size, `(..., points, channels)`."""
    texels = resize(radiance, math.isqrt(matrix.shape[1] // 2)).flatten(-3, -2)
    return (texels.mT @ matrix.T).mT


def irradiance(radiance: Tensor, normals: Tensor, height: int = 32) -> Tensor:
    """What surfaces with `(*shape, 3)` unit normals receive, `(..., *shape, channels)`. A sky of 1 gives pi."""
    return shade(cosine_transport(normals.reshape(-1, 3), height), radiance).unflatten(-2, normals.shape[:-1])
