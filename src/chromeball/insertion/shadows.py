"""What the object does to the light on the ground, as a share of the light that was there.

Soft shadows and reflected light need many paths in few cells. A sun's shadow needs the opposite, so it has a layer of
its own. Two worlds that are compared are traced with the same rays, so their difference is exactly zero wherever none
of those meets the object.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.insertion import tracer
from chromeball.insertion.caustics import caustic
from chromeball.insertion.filters import denoise
from chromeball.insertion.ground import Ground
from chromeball.insertion.illumination import Illumination, on_level_ground
from chromeball.insertion.layers import Layer
from chromeball.insertion.objects import PbrMaterial, Shapes, Sphere, extremes, hull, lamps
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.insertion.quality import SEEDS, Budget
from chromeball.light.frame import resize
from chromeball.light.lights import Light, split
from chromeball.progress import track

_REACH = 5.0
"""Beyond this distance the object hides too little of the sky to matter."""
_LONGEST_SHADOW = 30.0
_FADE = 0.1
"""The share of a window over which its effect fades out at each side."""
_UNSEEN = 0.004
"""Smaller changes to the ground's light are under half an 8-bit level, and are left out."""
_DIRECT, _WITH_BOUNCES = 2, 5


class GroundTracer:
    def __init__(
        self, shapes: Shapes, view: Viewpoint, light: Illumination, ground: Ground, sky_share: Tensor, sunlit: float
    ) -> None:
        """`sky_share` gives the suns' shadows their depth. `sunlit` is the share of the suns that the object gets."""
        self._shapes, self._view, self._albedo = shapes, view, ground.albedo
        self._suns, self._sky_share = light.suns, sky_share
        self._from_sky = on_level_ground(light.sky)
        self._from_suns = sum(map(on_level_ground, light.suns))
        self._received = self._from_sky + self._from_suns
        self._light = light = light.shaded(sunlit)

        self._plane = tracer.shape(replace(ground.part, material=PbrMaterial(ground.albedo), uv=None))
        self._stand_ins = [tracer.shape(shape, hidden=True, stand_in=True) for shape in shapes]
        self._whole = tracer.world(tracer.sky(light.radiance), self._plane, *self._stand_ins)
        self._sunless = self._whole
        if light.suns:
            self._sunless = tracer.world(tracer.sky(light.sky), self._plane, *self._stand_ins)
        self._bare = replace(tracer.world(tracer.sky(light.sky), self._plane), see_through=self._whole.see_through)
        self._glowing = None
        if lamps(shapes):
            glowing = [tracer.lamp(shape, stand_in=True) for shape in shapes]
            self._glowing = tracer.world(tracer.darkness(), self._plane, *glowing)

    def soft_changes(self, budget: Budget) -> tuple[list[Layer], list[Layer]]:
        """All but the suns' shadows, and the reflected part of that: each close to the object, and further out."""
        view, wide_budget = self._view, budget.share(0.2)
        box = torch.cartesian_prod(*extremes(self._shapes).T)
        lights, _ = split(resize(self._light.radiance, 64), 4)
        shadows = [_around(_shadow(box, light), 0.2) for light in lights if light.direction[1] > 0]
        outline = torch.cat([_around(box, 0.3), *shadows])
        near = view.window(outline, budget.cells, 1.5 * _FADE)
        wide = view.window(torch.cat([outline, _around(box, _REACH)]), wide_budget.cells, 2 * _FADE)
        near_share = _fade(near, near.centres(), view)
        wide_share = _fade(wide, wide.centres(), view) * (1 - _fade(near, wide.centres(), view))

        changes, reflections = [], []
        for window, allowed, share in ((near, budget, near_share), (wide, wide_budget, wide_share)):
            seeds = track(SEEDS, "rendering its shadow")
            first, second = (self._soft_pass(window, allowed.samples(window), seed) for seed in seeds)
            sky_left = denoise(first[0], second[0], 3, 0.4)
            reflected = denoise(first[1], second[1], 3, 0.4)
            change = (sky_left - 1) * self._sky_share + reflected
            changes.append(Layer(window, _visible(change) * share))
            reflections.append(Layer(window, _visible(reflected) * share))
        return changes, reflections

    def hard_shadows(self, budget: Budget) -> list[Layer]:
        return [self._hard_shadow(sun, budget.share(1 / len(self._suns))) for sun in self._suns]

    def _soft_pass(self, window: Window, samples: int, seed: int) -> tuple[Tensor, Tensor]:
        """The share of the sky's light that still arrives, and the light from the object as a share of all."""

        def irradiance(world: tracer.World, depth: int) -> Tensor:
            return self._irradiance(world, window, samples, seed, depth)

        before = irradiance(self._bare, _DIRECT)
        after = irradiance(self._sunless, _DIRECT)
        sky_left = 1 + (after - before) / before.maximum(self._from_sky / 2)

        direct = after if self._sunless is self._whole else irradiance(self._whole, _DIRECT)
        reflected = irradiance(self._whole, _WITH_BOUNCES) - direct
        if self._glowing:
            reflected += self._light.white * irradiance(self._glowing, _DIRECT + 1)
        photons = samples * window.rows * window.columns // 2
        for shape in self._shapes:
            if isinstance(shape, Sphere) and shape.material == "glass":
                reflected += caustic(shape, self._light.radiance, self._view, window, photons, seed)
        return sky_left, reflected / self._received

    def _hard_shadow(self, sun: Light, budget: Budget) -> Layer:
        points = hull(self._shapes)
        blur = math.tan(math.radians(sun.angular_diameter_degrees) / 2) / sun.direction[1] ** 2
        outline = _around(_shadow(points[:: 1 + len(points) // 300_000], sun), 0.02 + min(blur, 2))
        window = self._view.window(outline, budget.cells)
        world = tracer.world(*tracer.sun(sun), self._plane, *self._stand_ins)
        samples = budget.samples(window)
        first, second = (self._irradiance(world, window, samples, seed, _DIRECT, fill=1) for seed in SEEDS)
        arriving = denoise(first, second, 2, 1)
        share = (1 - self._sky_share) * on_level_ground(sun) / (self._from_suns + 1e-20)
        return Layer(window, _visible((arriving - 1) * share))

    def _irradiance(
        self, world: tracer.World, window: Window, samples: int, seed: int, depth: int, fill: float = 0
    ) -> Tensor:
        """`fill` stands for it above the horizon."""
        film = world.trace(self._view, window, samples, seed, depth)
        return film[..., :3] * math.pi / self._albedo + fill * (1 - film[..., 3:])


def _shadow(points: Tensor, light: Light) -> Tensor:
    """Where their shadows fall."""
    towards = torch.tensor(light.direction)
    return points - towards * (points[:, 1:2] / towards[1]).clamp(max=_LONGEST_SHADOW)


def _around(points: Tensor, distance: float) -> Tensor:
    """Ground points at a distance to each side of those under some points."""
    steps = distance * torch.tensor([[1.0, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1]])
    return (points[:, None] * torch.tensor([1, 0, 1]) + steps).view(-1, 3)


def _fade(window: Window, pixels: Tensor, view: Viewpoint) -> Tensor:
    """1 well inside a window and 0 outside it. A side on the picture's edge needs no fade."""
    low, high = torch.tensor(window.box).view(2, 2)
    from_low = torch.where(low > 0, pixels - low, math.inf)
    from_high = torch.where(high < torch.tensor(view.size), high - pixels, math.inf)
    depth = from_low.minimum(from_high) / (_FADE * (high - low))
    return depth.clamp(0, 1).prod(-1, keepdim=True)


def _visible(change: Tensor) -> Tensor:
    return change * (change.abs().amax(-1, keepdim=True) / _UNSEEN - 1).clamp(0, 1)
