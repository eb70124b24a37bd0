"""Boxes and ellipsoids standing on a panorama's ground, lit by it and casting shadows.

They are intersected in closed form, so they need no mesh and not the ray caster of `chromeball.synthetic`. The
miniature's published figures come from these very pictures, so a change here means training it again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.ball import reflect
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import luminance
from chromeball.light.frame import directions, lookup, resize, solid_angles
from chromeball.light.shading import grazing, irradiance

_SAMPLING_HEIGHT = 128


@dataclass(frozen=True)
class Shape:
    box: bool
    position: tuple[float, float]
    """x and z on the ground, in metres from below the camera."""
    radii: tuple[float, float, float]
    colour: tuple[float, float, float]
    yaw_degrees: float = 0.0
    gloss: float = 0.0
    """Mirror reflectance, head-on."""
    texture: Tensor | None = None
    """A map, wrapped around the shape, that multiplies its colour."""

    def frame(self, ground: float) -> tuple[Tensor, Tensor]:
        """Its centre, and the matrix that takes offsets from there to the unit sphere or cube."""
        cos, sin = math.cos(math.radians(self.yaw_degrees)), math.sin(math.radians(self.yaw_degrees))
        centre = torch.tensor([self.position[0], ground + self.radii[1], self.position[1]])
        return centre, torch.tensor([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) / torch.tensor(self.radii)[:, None]

    def distance(self, origins: Tensor, rays: Tensor, ground: float) -> Tensor:
        """Along `(3, n)` rays to its surface; infinite where they miss."""
        centre, matrix = self.frame(ground)
        start, step = matrix @ (origins - centre[:, None]), matrix @ rays
        if self.box:
            middle, half = -start / step, step.abs().reciprocal()
            near, far = (middle - half).amax(0), (middle + half).amin(0)
            return near.where((near < far) & (near > 0), math.inf)
        a, b, c = (step * step).sum(0), (start * step).sum(0), (start * start).sum(0) - 1
        near = (-b - (b * b - a * c).sqrt()) / a
        return near.where(near > 0, math.inf)


def render_shapes(
    panorama: Tensor,
    camera: Camera,
    shapes: Sequence[Shape],
    size: tuple[int, int],
    samples: int,
    random: torch.Generator,
) -> Tensor:
    """The camera's view, `size` high and wide, of a level panorama with the shapes in it."""
    ground = -camera.height_metres
    rays = (camera.rays(pixel_centres(*size)) @ camera.to_level().T).view(-1, 3)
    floor = (ground / rays[:, 1]).where(rays[:, 1] < -0.02, math.inf)
    hits = torch.stack([floor, *(shape.distance(torch.zeros(3, 1), rays.T, ground) for shape in shapes)])
    depth, nearest = hits.min(0)
    seen = depth.isfinite()
    points = rays * depth[:, None]
    normals = torch.tensor([0.0, 1.0, 0.0]).repeat(len(rays), 1)
    picture, shine = lookup(panorama, rays), torch.zeros_like(rays)
    diffuse = irradiance(panorama, directions(16)) / math.pi
    for index, shape in enumerate(shapes, 1):
        if not (here := (nearest == index) & seen).any():
            continue
        centre, matrix = shape.frame(ground)
        local = (points[here] - centre) @ matrix.T
        outward = local.sign() * F.one_hot(local.abs().argmax(-1), 3) if shape.box else local
        normals[here] = normal = F.normalize(outward @ matrix, dim=-1)
        albedo = torch.tensor(shape.colour) * (1 if shape.texture is None else lookup(shape.texture, local))
        picture[here] = albedo * lookup(diffuse, normal)
        if shape.gloss:
            mirror = shape.gloss + 0.3 * (1 - shape.gloss) * grazing(-(normal * rays[here]).sum(-1, keepdim=True))
            shine[here] = mirror * lookup(resize(panorama, 64), reflect(-rays[here], normal))
    lit = torch.ones_like(rays)
    lit[seen] = _unshadowed(panorama, points[seen], normals[seen], shapes, ground, samples, random)
    smooth = F.avg_pool2d(lit.T.reshape(3, *size), 3, stride=1, padding=1, count_include_pad=False).flatten(1).T
    return (picture * smooth + shine).view(*size, 3)


def _unshadowed(
    panorama: Tensor,
    points: Tensor,
    normals: Tensor,
    shapes: Sequence[Shape],
    ground: float,
    samples: int,
    random: torch.Generator,
) -> Tensor:
    """The share of its light that reaches each point, from shadow rays stratified over the sky's energy."""
    coarse = resize(panorama, _SAMPLING_HEIGHT)
    brightness = luminance(coarse) + 1e-12
    weights = brightness * solid_angles(_SAMPLING_HEIGHT)
    weights[_SAMPLING_HEIGHT // 2 :] = 0
    cumulative = weights.flatten().cumsum(0)
    strata = 4096
    texels = torch.searchsorted(cumulative, (torch.arange(strata) + 0.5) / strata * cumulative[-1])
    towards = directions(_SAMPLING_HEIGHT).view(-1, 3)[texels].T.contiguous()
    tints = (coarse / brightness[..., None]).view(-1, 3)[texels].T.contiguous()
    origins, normals = (points + 1e-3 * normals).T.contiguous(), normals.T.contiguous()
    bounce = 0.02 * samples  # stands in for light from the ground and from other shapes
    arrived, sent = torch.full_like(origins, bounce), torch.full_like(origins, bounce)
    for stratum in range(samples):
        chosen = (
            ((stratum + torch.rand(len(points), generator=random)) * (strata / samples)).long().clamp(max=strata - 1)
        )
        rays = towards.index_select(1, chosen)
        light = tints.index_select(1, chosen) * (rays * normals).sum(0).clamp(min=0)
        clear = torch.stack([shape.distance(origins, rays, ground) for shape in shapes]).amin(0).isinf()
        sent += light
        arrived += light * (0.06 + 0.94 * clear)
    return (arrived / sent).T
