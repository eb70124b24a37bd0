"""Shades normals and albedo under a map, with no shadows or bounces, exactly linear in the light.

Seen from far away, a material's response is the same all round the view's axis. So with that axis as a map's pole,
shading every normal is a convolution along the map's rows, which the FFT does at once. Pixels then look their
normals up in the resulting tables.

A dielectric's diffuse light is what passes its coat on the way in and out (Kelemen and Szirmay-Kalos, 2001).
"""

import math
from collections.abc import Callable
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
_HEIGHT = 128


class Shader:
    def __init__(self, radiance: Tensor, material: Material, scatter: float = 0.0, strength: float = 1.0) -> None:
        """`strength` is a factor on the light.

        `scatter` is the share of the diffuse light that is spread a second time, as if it had bounced.
        """
        self.material, height = material, _HEIGHT if material.roughness >= 0.3 else 2 * _HEIGHT
        small = resize(radiance, 2 * height) * strength
        turned = resize(lookup(small, directions(4 * height) @ _TO_POLE.T), height)
        body, facets, reflectances = _kernels(material.roughness, material.specular, height)
        self.diffuse = _convolved(body, resize(turned, _HEIGHT))
        self.diffuse.lerp_(_convolved(body, self.diffuse), scatter)
        with_white = F.pad(turned, (0, 1), value=1)  # under a white sky, a lobe's light is its reflectance
        self.lobes = _convolved(facets, (with_white[:, :, None] * reflectances[:, None, :, None]).flatten(2))

    def __call__(self, normals: Tensor, views: Tensor | None = None) -> Tensor:
        """The radiance that the albedo multiplies, and that which it does not, together `(..., 6)`.

        It takes unit normals and directions to the eye; without those, the eye is along +Z.
        """
        normals = normals @ _TO_POLE
        body = lookup(self.diffuse, normals)
        if not (self.material.specular or self.material.metallic):
            return F.pad(body, (0, 3))
        coat, tinted, rim = self._reflections(normals, None if views is None else views @ _TO_POLE).unbind(-2)
        dielectric = torch.cat([body * (1 - coat[..., 3:].clamp(max=1)), coat[..., :3]], -1)
        return torch.lerp(dielectric, torch.cat([tinted[..., :3], rim[..., :3]], -1), self.material.metallic)

    def _reflections(self, normals: Tensor, views: Tensor | None) -> Tensor:
        """Each lobe's light and reflectance, `(..., 3, 4)`.

        Off the axis, a pixel takes the light of the normal that mirrors the same direction, and its own reflectance.
        """
        if views is None:
            return lookup(self.lobes, normals).unflatten(-1, (3, 4))
        lobes = lookup(self.lobes, reflect(views, normals) + _POLE).unflatten(-1, (3, 4))
        rows = _row((normals * views).sum(-1), len(self.lobes))
        return lobes * (self.lobes[:, 0, 3::4][rows] / lobes[..., 3].clamp(min=1e-12))[..., None]


@lru_cache(2)
def _kernels(roughness: float, specular: float, height: int) -> tuple[Tensor, Tensor, Tensor]:
    """The spectra of the diffuse lobe and of GGX, and for each row of lights three Fresnel terms.

    Those are a dielectric's, and the parts of a metal's that its albedo does and does not tint.
    """
    view_half = (0.5 + 0.5 * directions(height)[:, 0, 1]).sqrt()
    coat, rim = (2 * specular * fresnel(view_half, 1.5)).clamp(max=1), grazing(view_half)
    facets = _meridian(lambda cosines: ggx(cosines, roughness), height, height // 2)
    facets /= facets.sum((1, 2), keepdim=True).clamp(min=1)  # a lobe thinner than a texel must not make light
    entering = 1 - facets.sum(2) @ coat
    body = _meridian(lambda cosines: entering[_row(cosines.normal_light, height)], _HEIGHT, _HEIGHT)
    body /= body.sum((1, 2), keepdim=True)
    body, facets = (torch.fft.rfft(each).permute(2, 0, 1).contiguous() for each in (body, facets))
    return body, facets, torch.stack([coat, 1 - rim, rim], -1)


def _meridian(lobe: Callable[[Cosines], Tensor], height: int, rows: int) -> Tensor:
    """The transport to the normals of a map's first column, `(rows, height, 2 * height)`."""
    normals = directions(height)[:rows, 0].split(1)
    return torch.cat([transport(normal, _POLE[None], height, lobe) for normal in normals]).view(rows, height, -1)


def _convolved(kernel: Tensor, radiance: Tensor) -> Tensor:
    """A map of what each normal reflects. Past the kernel's last row, that row repeats."""
    spectrum = (kernel @ torch.fft.rfft(radiance, dim=1).transpose(0, 1)).transpose(0, 1)
    return torch.fft.irfft(spectrum, dim=1).clamp(min=0)[torch.arange(len(radiance)).clamp(max=len(spectrum) - 1)]


def _row(cosine: Tensor, height: int) -> Tensor:
    return (cosine.clamp(0, 1).acos() * (height / math.pi)).long().clamp(max=height // 2 - 1)
