"""The diffuse, matte and mirror spheres of DiffusionLight's evaluation, with its Blender materials."""

import math

import torch
from torch import Tensor

from chromeball.light.ball import BallView, disc, reflect, surface
from chromeball.light.frame import lookup
from chromeball.light.shading import Cosines, fresnel, ggx, grazing, shade, transport

SPHERES = ("diffuse", "matte", "mirror")
_BASE_COLOUR = 0.8


def grey_plastic(cosines: Cosines) -> Tensor:
    """The protocol's "diffuse": Burley's diffuse lobe under a dielectric coat."""
    roughness = 0.364
    rim = 2 * roughness * cosines.view_half.square() - 0.5
    body = (1 + rim * grazing(cosines.normal_light)) * (1 + rim * grazing(cosines.normal_view))
    return body * (_BASE_COLOUR / math.pi) + fresnel(cosines.view_half, 1.5) * ggx(cosines, roughness)


def matte_silver(cosines: Cosines) -> Tensor:
    metal = _silver(cosines.view_half) * ggx(cosines, 0.3271)
    return torch.lerp(metal, _BASE_COLOUR * ggx(cosines, 0.369), fresnel(cosines.normal_view, 6.55))


class Spheres:
    """Renders the pixels inside each sphere's `disc`, as `(..., pixels, 3)`."""

    def __init__(
        self,
        view: BallView,
        rough_size: int,
        mirror_size: int,
        height: int,
        device: torch.device | None = None,
        whole_squares: bool = False,
    ) -> None:
        """The rough spheres are lit by the map at `height`. In `whole_squares`, the corners repeat the rim."""

        def pixels(size: int) -> list[Tensor]:
            return [part[disc(size) | whole_squares].to(device) for part in surface(size, view)]

        self.sizes = dict(zip(SPHERES, (rough_size, rough_size, mirror_size), strict=True))
        normal, eye = pixels(rough_size)
        self.rough = torch.cat([transport(normal, eye, height, material) for material in (grey_plastic, matte_silver)])
        normal, eye = pixels(mirror_size)
        self.rays, self.reflectance = reflect(eye, normal), _silver((normal * eye).sum(-1, keepdim=True))

    def __call__(self, radiance: Tensor) -> dict[str, Tensor]:
        diffuse, matte = shade(self.rough, radiance).chunk(2, -2)
        return {"diffuse": diffuse, "matte": matte, "mirror": lookup(radiance, self.rays) * self.reflectance}


def _silver(cosine: Tensor) -> Tensor:
    return _BASE_COLOUR + (1 - _BASE_COLOUR) * grazing(cosine)
