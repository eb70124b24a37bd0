"""The light that a glass ball focuses on the ground. Paths from the camera almost never find a sun through glass, so
these are followed from the sky, in closed form."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.insertion.objects import GLASS_IOR, Sphere
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.light.frame import resize, solid_angles, texel_direction
from chromeball.light.shading import fresnel

_HEIGHT = 256


def caustic(ball: Sphere, radiance: Tensor, view: Viewpoint, window: Window, count: int, seed: int) -> Tensor:
    """The irradiance that reaches the ground through a ball, in each cell of a window, from `count` photons."""
    draws = torch.quasirandom.SobolEngine(5, scramble=True, seed=seed).draw(count).T.contiguous()
    flux = (resize(radiance, _HEIGHT) * solid_angles(_HEIGHT)[..., None])[: _HEIGHT // 2].flatten(0, 1)
    weights = flux.sum(-1).double() + 1e-30
    texel = torch.searchsorted(weights.cumsum(0), draws[0] * weights.sum()).clamp(max=len(flux) - 1)
    row, column = texel // (2 * _HEIGHT) + draws[1], texel % (2 * _HEIGHT) + draws[2]
    towards = texel_direction(row, column, _HEIGHT)

    # A photon stays in the plane of `towards` and `aside`, so its path is a matter of angles.
    across = F.normalize(torch.linalg.cross(towards, torch.tensor([[0.0, 1, 0]])), dim=-1)
    around = 2 * math.pi * draws[3, :, None]
    aside = across * around.cos() + torch.linalg.cross(towards, across) * around.sin()
    incidence = draws[4, :, None].sqrt().asin()
    refraction = (incidence.sin() / GLASS_IOR).asin()
    leaves_at, bend = incidence + math.pi - 2 * refraction, 2 * (incidence - refraction)
    start = ball.centre + 0.5 * (towards * leaves_at.cos() + aside * leaves_at.sin())
    travel = -towards * bend.cos() - aside * bend.sin()
    landing = start - travel * start[:, 1:2] / travel[:, 1:2].clamp(max=-1e-6)

    power = flux[texel] * (weights.sum() / weights[texel]).float()[:, None] * (math.pi / 4 / count)
    power *= (1 - fresnel(incidence.cos(), GLASS_IOR)) ** 2
    depth = (view.eye - landing) @ view.camera.to_level()[:, 2]
    cell_area = (window.step * view.pixel_width) ** 2 * depth**3 / view.eye[1]
    cells = ((view.pixels(landing) - torch.tensor(window.box[:2])) / window.step).floor()
    in_window = ((cells >= 0) & (cells < torch.tensor([window.columns, window.rows]))).all(-1)
    lands = in_window & (travel[:, 1] < 0)
    columns, rows = cells[lands].long().T
    total = torch.zeros(window.rows, window.columns, 3)
    return total.index_put_((rows, columns), (power / cell_area[:, None])[lands], accumulate=True)
