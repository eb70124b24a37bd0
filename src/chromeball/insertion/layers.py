"""The two things that are rendered: the object, and the change that it makes to the light on the ground."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.insertion import tracer
from chromeball.insertion.caustics import caustic
from chromeball.insertion.composite import Layer
from chromeball.insertion.ground import paint_ground
from chromeball.insertion.objects import Material, Shapes, Sphere, extremes, hull
from chromeball.insertion.placement import View, Window
from chromeball.light.frame import resize
from chromeball.light.lights import split
from chromeball.progress import track

_REACH = 5.0
"""Beyond this distance the object hides too little of the sky to matter."""
_LONGEST_SHADOW = 30.0
_FADE = 0.1
"""The share of a ground window over which its effect fades out at each side."""
_UNSEEN = 0.004
"""Smaller changes to the ground's light are under half an 8-bit level, and are left out."""


@dataclass(frozen=True)
class Quality:
    object_cells: int
    """An object with more pixels than this is traced at a fraction of their resolution."""
    object_samples: int
    ground_cells: int
    ground_samples: int
    ground_texels: int


QUALITIES = {
    "draft": Quality(40_000, 60_000, 4_000, 32_000, 128),
    "normal": Quality(1_500_000, 3_000_000, 70_000, 1_300_000, 512),
    "best": Quality(16_000_000, 24_000_000, 280_000, 14_000_000, 1024),
}


def render(shapes: Shapes, view: View, radiance: Tensor, photo: Tensor, quality: Quality) -> tuple[Layer, list[Layer]]:
    """The object as premultiplied RGBA, and layers that add up to the relative change in the ground's light.

    Only the object's cost follows the photo's size: the ground has a fixed number of cells, most of them on the
    shadows. Everything is traced twice, and the difference between the two tells noise from detail.
    """
    ground = paint_ground(view, photo, radiance, quality.ground_texels)
    corners = torch.cartesian_prod(*extremes(shapes).T)
    shadows = _shadow_outline(corners, radiance)
    body = view.window(hull(shapes), quality.object_cells)
    near = view.window(shadows, quality.ground_cells, 1.5 * _FADE)
    wide = view.window(torch.cat([shadows, _around(corners, _REACH)]), quality.ground_cells // 5, 2 * _FADE)
    glass = [shape for shape in shapes if isinstance(shape, Sphere) and shape.material == "glass"]

    with tracer.scalar_variant():
        plain = replace(ground.part, material=Material(ground.albedo), uv=None)
        visible = tracer.world(tracer.sky(radiance), tracer.shape(ground.part, hidden=True), *map(tracer.shape, shapes))
        bare = tracer.world(tracer.sky(radiance), tracer.shape(plain))
        stand_ins = [tracer.shape(shape, hidden=True, stand_in=True) for shape in shapes]
        shaded = tracer.world(tracer.sky(radiance), tracer.shape(plain), *stand_ins)

        def one_pass(window: Window, seed: int) -> Tensor:
            if window is body:
                return visible.trace(view, window, _samples(window, quality.object_samples), seed, 8)
            samples = _samples(window, quality.ground_samples // (1 if window is near else 5))
            # With the same rays in both, the difference is exactly zero wherever none of them meets the object.
            after, before = (
                world.trace(view, window, samples, seed, 5)[..., :3] * math.pi / ground.albedo
                for world in (shaded, bare)
            )
            photons = samples * window.rows * window.columns // 3
            focused = sum(caustic(ball, radiance, view, window, photons, seed) for ball in glass)
            return (after + focused - before) / before.maximum(ground.irradiance / 2)

        jobs = [(window, seed) for window in (body, near, wide) for seed in (0, 1)]
        passes = [one_pass(*job) for job in track(jobs, "rendering")]

    white = float(ground.irradiance.max()) / math.pi
    colour = _denoise(passes[0][..., :3] / white, passes[1][..., :3] / white, 1, 0.1) * white
    cover = (passes[0][..., 3:] + passes[1][..., 3:]) / 2
    near_change, wide_change = (_denoise(passes[at] + 1, passes[at + 1] + 1, 3, 0.4) - 1 for at in (2, 4))
    wide_share = _fade(wide, wide.centres(), view) * (1 - _fade(near, wide.centres(), view))
    changes = [
        Layer(near, _visible(near_change) * _fade(near, near.centres(), view)),
        Layer(wide, _visible(wide_change) * wide_share),
    ]
    return Layer(body, torch.cat([colour * (cover > 0), cover], -1)), changes


def _samples(window: Window, total: int) -> int:
    """Paths a cell in each of two passes: a square, as the sampler needs, from 4 to 64."""
    return min(max(math.isqrt(total // (2 * window.columns * window.rows)), 2), 8) ** 2


def _shadow_outline(corners: Tensor, radiance: Tensor) -> Tensor:
    """Ground points around the object's foot and the shadows of the key lights."""
    outline = [_around(corners, 0.3)]
    for light in split(resize(radiance, 64), 4)[0]:
        towards = torch.tensor(light.direction)
        if towards[1] > 0:
            lengths = (corners[:, 1:2] / towards[1]).clamp(max=_LONGEST_SHADOW)
            outline.append(_around(corners - towards * lengths, 0.2))
    return torch.cat(outline)


def _around(points: Tensor, distance: float) -> Tensor:
    steps = distance * torch.tensor([[1.0, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1]])
    return (points[:, None] * torch.tensor([1, 0, 1]) + steps).view(-1, 3)


def _fade(window: Window, pixels: Tensor, view: View) -> Tensor:
    """1 well inside a window and 0 outside it. A side on the picture's edge needs no fade."""
    low, high = torch.tensor(window.box).view(2, 2)
    before = torch.where(low > 0, pixels - low, math.inf)
    after = torch.where(high < torch.tensor(view.size), high - pixels, math.inf)
    return (before.minimum(after) / (_FADE * (high - low))).clamp(0, 1).prod(-1, keepdim=True)


def _visible(change: Tensor) -> Tensor:
    return change * (change.abs().amax(-1, keepdim=True) / _UNSEEN - 1).clamp(0, 1)


def _denoise(first: Tensor, second: Tensor, radius: int, speck: float) -> Tensor:
    """Two independent renders as one. A speck that only one has is cut; then each pixel moves towards its
    neighbours' mean as far as their variance is noise (Lee, 1980)."""

    def blur(values: Tensor) -> Tensor:
        for kernel, padding in (((1, 2 * radius + 1), (0, radius)), ((2 * radius + 1, 1), (radius, 0))):
            values = F.avg_pool2d(values.permute(2, 0, 1), kernel, 1, padding, count_include_pad=False).permute(1, 2, 0)
        return values

    first, second = first.minimum(2 * second.clamp(min=0) + speck), second.minimum(2 * first.clamp(min=0) + speck)
    mean = (first + second) / 2
    local = blur(mean)
    noise = blur((first - second).square().sum(-1, keepdim=True) / 4)
    variance = blur((mean - local).square().sum(-1, keepdim=True))
    detail = (1 - 1.5 * noise / variance.clamp(min=1e-9)).clamp(0, 1)
    return torch.lerp(local, mean, detail).clamp(min=0)
