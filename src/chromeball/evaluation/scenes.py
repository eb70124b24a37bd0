"""What the protocols render under a map, and the errors that they take on it."""

import math
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.evaluation.metrics import PIXEL_METRICS, colour_angle, si_rmse
from chromeball.light.ball import BallView, disc
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import PAPER_GAMMA
from chromeball.light.frame import directions, resize, sample
from chromeball.light.shading import cosine_transport, shade
from chromeball.light.spheres import SPHERES, Spheres

HEIGHT = 128
"""The protocols score maps at this height."""
_EYE = math.hypot(16, 2)
SIDE_VIEW = BallView(math.degrees(math.asin(1 / _EYE)), (-16 / _EYE, -2 / _EYE, 0.0))
"""The three-sphere scene looks at its unit sphere from the photo's right, and a little above."""


class Scene(Protocol):
    def render(self, radiance: Tensor) -> dict[str, Tensor]:
        """Named sets of pixels, each `(maps, pixels, 3)`."""

    def errors(self, guess: dict[str, Tensor], truth: dict[str, Tensor]) -> dict[str, Tensor]: ...

    def picture(self, name: str, pixels: Tensor) -> Tensor:
        """One set of pixels as display values, `(height, width, 3)`."""


class ThreeSpheres:
    """Lit by the gamma-encoded map with its median at 0.5, unclipped, as in the official scripts."""

    def __init__(
        self, rough_size: int = 32, mirror_size: int = 144, height: int = 32, device: torch.device | None = None
    ) -> None:
        self.spheres = Spheres(SIDE_VIEW, rough_size, mirror_size, height, device)

    def render(self, radiance: Tensor) -> dict[str, Tensor]:
        encoded = resize(radiance, min(HEIGHT, radiance.shape[-3])) ** (1 / PAPER_GAMMA)
        return self.spheres(encoded * (0.5 / _median_above_zero(encoded)))

    def errors(self, guess: dict[str, Tensor], truth: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            f"{name}/{sphere}": metric(guess[sphere], truth[sphere])
            for name, metric in PIXEL_METRICS.items()
            for sphere in SPHERES
        }

    def picture(self, name: str, pixels: Tensor) -> Tensor:
        inside = disc(self.spheres.sizes[name])
        planes = torch.zeros(*inside.shape, 4).index_put_((inside,), F.pad(pixels, (0, 1), value=1))
        smooth = sample(planes, pixel_centres(96, 96))
        return torch.where(disc(96)[..., None] & (smooth[..., 3:] > 0), smooth[..., :3] / smooth[..., 3:], 1)


class SphereArray:
    """Nine diffuse spheres on a plane, from above, in linear light with shadows and without interreflection."""

    SIZE, HEIGHT, ALBEDO = 64, 32, 0.8

    def __init__(self) -> None:
        ticks, radius = torch.tensor([-1.0, 0.0, 1.0]), 0.3
        centres = torch.cartesian_prod(ticks, torch.tensor([radius]), ticks)
        camera, eye = Camera(35, 1, pitch_degrees=-90), torch.tensor([0.0, 6.0, 0.0])
        rays = camera.rays(pixel_centres(self.SIZE, self.SIZE)).view(-1, 3) @ camera.to_level().T
        along = rays @ (centres - eye).T
        hits = along - (along.square() - (centres - eye).square().sum(-1) + radius**2).sqrt()
        depth, nearest = torch.cat([hits.nan_to_num(math.inf), -eye[1] / rays[:, 1:2]], 1).min(1)
        points, on_plane = eye + rays * depth[:, None], nearest == len(centres)
        normals = F.normalize(points - centres[nearest.clamp(max=len(centres) - 1)], dim=-1)
        normals[on_plane] = torch.tensor([0.0, 1.0, 0.0])
        lights = directions(self.HEIGHT).view(-1, 3)
        self.matrix = cosine_transport(normals, self.HEIGHT) * (lights[:, 1] > 0) * (self.ALBEDO / math.pi)
        for index, offsets in enumerate(centres[:, None] - points):
            tangent = (offsets.square().sum(-1, keepdim=True) - radius**2).clamp(min=0).sqrt()
            self.matrix *= (offsets @ lights.T <= tangent) | (nearest == index)[:, None]

    def render(self, radiance: Tensor) -> dict[str, Tensor]:
        """The mean pixel is brought to 0.5, so that scores do not depend on a panorama's own exposure."""
        pixels = shade(self.matrix, radiance)
        return {"array": pixels * (0.5 / pixels.mean((-2, -1), keepdim=True).clamp(min=1e-20))}

    def errors(self, guess: dict[str, Tensor], truth: dict[str, Tensor]) -> dict[str, Tensor]:
        pair = guess["array"], truth["array"]
        return {"si_rmse/array": si_rmse(*pair) / math.sqrt(3), "angular/array": colour_angle(*pair)}

    def picture(self, name: str, pixels: Tensor) -> Tensor:
        return pixels.reshape(self.SIZE, self.SIZE, 3) ** (1 / PAPER_GAMMA)


def _median_above_zero(maps: Tensor) -> Tensor:
    values = maps.flatten(-3)
    return values.where(values > 0, math.nan).nanmedian(-1).values.nan_to_num(1)[..., None, None, None]
