"""Shades normals and albedo under a map, with no shadows or bounces, exactly linear in the light.

Seen from far away, a material's response is the same all round the view's axis. So with that axis as a map's pole,
shading every normal is a convolution along the map's rows, which the FFT does at once. Pixels then look their
normals up in the resulting tables.
"""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.ball import reflect
from chromeball.light.frame import directions, lookup, resize
from chromeball.light.shading import Cosines, fresnel, ggx, grazing, transport
from chromeball.relighting.settings import Material

_TO_POLE = torch.tensor([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""Row vectors times this have the viewer along +Y."""
_POLE = torch.tensor([0.0, 1, 0])


class Shader:
    def __init__(self, radiance: Tensor, material: Material) -> None:
        self.material, height = material, 128 if material.roughness >= 0.3 else 256
        source = resize(radiance, 2 * height)
        turned = resize(lookup(source, directions(4 * height) @ _TO_POLE.T), height)
        spectrum = torch.fft.rfft(F.pad(turned, (0, 1), value=1), dim=1).transpose(0, 1)  # a white sky comes along
        diffuse, *lobes = (
            torch.fft.irfft((kernel @ spectrum).transpose(0, 1), dim=1).clamp(min=0)
            for kernel in _kernels(material.roughness, height)
        )
        self.diffuse, self.lobes = diffuse[..., :3], torch.cat(lobes, -1)

    def __call__(self, normals: Tensor, albedo: Tensor, views: Tensor | None = None) -> Tensor:
        """Radiance, `(..., 3)`, for unit normals and directions to the eye; without those, the eye is along +Z."""
        normals = normals @ _TO_POLE
        body = albedo * lookup(self.diffuse, normals)
        if not (self.material.specular or self.material.metallic):
            return body
        coat, tinted, rim = self._reflections(normals, None if views is None else views @ _TO_POLE).unbind(-2)
        coat = coat * (2 * self.material.specular)
        dielectric = body * (1 - coat[..., 3:]).clamp(min=0) + coat[..., :3]
        return torch.lerp(dielectric, albedo * tinted[..., :3] + rim[..., :3], self.material.metallic)

    def _reflections(self, normals: Tensor, views: Tensor | None) -> Tensor:
        """Each lobe's light and reflectance, `(..., 3, 4)`.

        Off the axis, a pixel takes the light of the normal that mirrors the same direction, and its own reflectance.
        """
        if views is None:
            return lookup(self.lobes, normals).unflatten(-1, (3, 4))
        lobes = lookup(self.lobes, reflect(views, normals) + _POLE).unflatten(-1, (3, 4))
        rows = ((normals * views).sum(-1).clamp(0, 1).acos() * (len(self.lobes) / math.pi)).long()
        return lobes * (self.lobes[:, 0, 3::4][rows] / lobes[..., 3].clamp(min=1e-12))[..., None]


@lru_cache(2)
def _kernels(roughness: float, height: int) -> list[Tensor]:
    """The spectra, `(frequencies, normals, lights)`, of Lambert's lobe, a dielectric's, and a metal's two."""

    def lambert(cosines: Cosines) -> Tensor:
        return torch.tensor(1 / math.pi)

    def coat(cosines: Cosines) -> Tensor:
        return ggx(cosines, roughness) * fresnel(cosines.view_half, 1.5)

    def tinted(cosines: Cosines) -> Tensor:
        return ggx(cosines, roughness) * (1 - grazing(cosines.view_half))

    def rim(cosines: Cosines) -> Tensor:
        return ggx(cosines, roughness) * grazing(cosines.view_half)

    meridian, kernels = directions(height)[:, 0], []
    for lobe in (lambert, coat, tinted, rim):
        normals = meridian if lobe is lambert else meridian[: height // 2]
        rows = transport(normals, _POLE.expand_as(normals), height, lobe).view(-1, height, 2 * height)
        rows /= rows.sum((1, 2), keepdim=True).clamp(min=1)  # a lobe narrower than a texel must not make light
        spectra = torch.fft.rfft(rows).permute(2, 0, 1)
        kernels.append(spectra[:, torch.arange(height).clamp(max=len(rows) - 1)])  # what faces away is as the rim
    return kernels
