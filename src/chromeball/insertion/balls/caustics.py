"""The light that a glass ball focuses on the ground. Paths from the camera almost never find a sun through glass, so
these are followed from the sky, in closed form."""

import math

import torch
from torch import Tensor

from chromeball.insertion.beams import draw_from_sky, horizontal_across
from chromeball.insertion.denoising import denoise_ground
from chromeball.insertion.ground import ground_points, on_ground
from chromeball.insertion.objects import BALL_RADIUS, GLASS_IOR, Sphere
from chromeball.insertion.quality import SEEDS
from chromeball.light.frame import resize, solid_angles
from chromeball.light.shading import fresnel

_HEIGHT = 256


def caustic(ball: Sphere, radiance: Tensor, points: Tensor, photons: int) -> Tensor:
    """The irradiance that the level map `radiance` gives `(..., 3)` ground points through a glass `ball`.

    It follows as many `photons` in all.
    """
    flux = resize(radiance, _HEIGHT) * solid_angles(_HEIGHT)[..., None]
    nodes = math.isqrt(photons // 2)
    first, second = (_density(*_landings(flux, photons // len(SEEDS), seed), nodes) for seed in SEEDS)
    typical = flux[: _HEIGHT // 2].sum((0, 1)).max().clamp(min=1e-30)
    irradiance = denoise_ground(first / typical, second / typical) * typical
    return on_ground(irradiance, points - ball.centre)


def _landings(flux: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Where photons meet the ground under a ball that stands at the origin, and their RGB power."""
    draws = torch.quasirandom.SobolEngine(4, scramble=True, seed=seed).draw(count)
    towards, irradiances = draw_from_sky(flux, draws[:, 2:])

    # A photon stays in the plane of `towards` and `aside`, so its path is a matter of angles.
    across = horizontal_across(towards)
    around = 2 * math.pi * draws[:, :1]
    aside = across * around.cos() + torch.linalg.cross(towards, across) * around.sin()
    incidence = draws[:, 1:2].sqrt().asin()
    refraction = (incidence.sin() / GLASS_IOR).asin()
    leaves_at, bend = incidence + math.pi - 2 * refraction, 2 * (incidence - refraction)
    start = BALL_RADIUS * (torch.tensor([0.0, 1, 0]) + towards * leaves_at.cos() + aside * leaves_at.sin())
    travel = -towards * bend.cos() - aside * bend.sin()
    landings = start - travel * start[:, 1:2] / travel[:, 1:2].clamp(max=-1e-6)

    passing = (1 - fresnel(incidence.cos(), GLASS_IOR)) ** 2 * (travel[:, 1:2] < 0)
    return landings, irradiances * passing * (math.pi * BALL_RADIUS**2)


def _density(landings: Tensor, powers: Tensor, nodes: int) -> Tensor:
    """The ground map of the photons' power on each unit of area."""
    edges = ground_points(2 * nodes - 1)[0, 1::2, 0].contiguous()
    columns, rows = (torch.bucketize(landings[:, axis].contiguous(), edges) for axis in (0, 2))
    total = torch.zeros(nodes * nodes, 3).index_add_(0, rows * nodes + columns, powers)
    widths = edges.diff(prepend=torch.tensor([-math.inf]), append=torch.tensor([math.inf]))
    return total.view(nodes, nodes, 3) / (widths[:, None] * widths)[..., None]
