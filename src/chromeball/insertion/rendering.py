"""The two things that are rendered: the object, and the change that it makes to the light on the ground."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.insertion import tracer
from chromeball.insertion.filters import denoise
from chromeball.insertion.ground import Ground, paint_ground
from chromeball.insertion.illumination import Illumination
from chromeball.insertion.layers import Layer, Rendering
from chromeball.insertion.objects import Part, Shapes, Sphere, face_normals, hull, lamps
from chromeball.insertion.placement import Viewpoint
from chromeball.insertion.quality import SEEDS, Budget, Quality
from chromeball.insertion.shade import Shade
from chromeball.insertion.shadows import GroundTracer
from chromeball.insertion.site import Site
from chromeball.insertion.sunlight import Sunlight, sunlight_on
from chromeball.progress import track

_BOUNCES = 8
_CULLING_CELLS = 60_000


def render(
    shapes: Shapes,
    view: Viewpoint,
    light: Illumination,
    photo: Tensor,
    site: Site,
    shade: Shade | None,
    quality: Quality,
) -> Rendering:
    """`photo` is small and linear. Only the object's cost follows the full picture's size; the ground's is fixed."""

    def lit_by(sunlit: float) -> tuple[Layer, Ground]:
        shaded = light.shaded(sunlit)
        ground = paint_ground(view, photo, site.ground, shaded.radiance, quality.ground_texels)
        return _body(shapes, view, shaded, ground, quality.body), ground

    with tracer.scalar_variant():
        sunlight = sunlight_on(shapes, view, light.suns[0], shade) if shade else Sunlight(1.0)
        body, ground = lit_by(1.0 if sunlight.share else 0.0)
        if sunlight.pattern is not None:
            in_shade, _ = lit_by(0.0)
            body = replace(body, values=torch.lerp(in_shade.values, body.values, sunlight.over(body.window)))
        sky_share = shade.sky_share if shade else light.sky_share
        ground_tracer = GroundTracer(shapes, view, light, ground, sky_share, sunlight.share)
        changes, reflections = ground_tracer.soft_changes(quality.soft_shadows)
        sun_shadows = ground_tracer.hard_shadows(quality.hard_shadows)
    return Rendering(body, changes, sun_shadows, reflections, sunlight.share)


def _body(shapes: Shapes, view: Viewpoint, light: Illumination, ground: Ground, budget: Budget) -> Layer:
    window = view.window(hull(shapes), budget.cells)
    samples = budget.samples(window)
    world, seen = _world_in_view(shapes, view, light, ground)
    first, second = (
        world.trace(view, window, samples, seed, _BOUNCES) for seed in track(SEEDS, "rendering the object")
    )
    if lamps(seen):  # the camera cannot see them in a world that hides the sky and the ground from it
        glowing = tracer.world(tracer.darkness(), *map(tracer.lamp, seen))
        for film, seed in zip((first, second), SEEDS, strict=True):
            film[..., :3] += light.white * glowing.trace(view, window, samples, seed, 4, hide=False)[..., :3]

    brightness = max(float(ground.irradiance.max()) / math.pi, light.white if lamps(seen) else 0)
    colour = denoise(first[..., :3] / brightness, second[..., :3] / brightness, 1, 0.1) * brightness
    cover = (first[..., 3:] + second[..., 3:]) / 2
    return Layer(window, torch.cat([colour * (cover > 0), cover], -1))


def _world_in_view(shapes: Shapes, view: Viewpoint, light: Illumination, ground: Ground) -> tuple[tracer.World, Shapes]:
    """With the shapes that the camera sees in it. The backs of one-sided surfaces are not among them.

    Those on the far side of the object still block light. Those that would hide some of it are taken away whole.
    """
    plane = tracer.shape(ground.part, hidden=True)
    traced = [tracer.shape(shape) for shape in shapes]
    world = tracer.world(tracer.sky(light.radiance), plane, *traced)
    backs = [_backs(shape, view.eye) for shape in shapes]
    if not any(each.any() for each in backs):
        return world, shapes
    in_view = world.triangles_in_view(view, view.window(hull(shapes), _CULLING_CELLS), traced)
    if not world.see_through and not any(each[met].any() for each, met in zip(backs, in_view, strict=True)):
        return world, shapes

    seen, unseen = [], []
    for shape, back, met in zip(shapes, backs, in_view, strict=True):
        assert isinstance(shape, Part)
        far_side = back.index_fill(0, met, False)
        seen += [shape.taken(~back)] if not back.all() else []
        unseen += [tracer.shape(shape.taken(far_side), hidden=True)] if far_side.any() else []
    return tracer.world(tracer.sky(light.radiance), plane, *map(tracer.shape, seen), *unseen), seen


def _backs(shape: Sphere | Part, eye: Tensor) -> Tensor:
    """For each triangle, whether it is one-sided and faces away from the camera."""
    if isinstance(shape, Sphere):
        return torch.zeros(1, dtype=torch.bool)
    faces_away = (face_normals(shape.corners) * (eye - shape.corners[::3])).sum(-1) < 0
    return faces_away & (not shape.material.two_sided and not shape.material.is_solid_glass)
