"""The two things that are rendered: the object, and the change that it makes to the light on the ground."""

import math

import torch
from torch import Tensor

from chromeball.insertion import tracer
from chromeball.insertion.filters import denoise
from chromeball.insertion.ground import Ground, paint_ground
from chromeball.insertion.illumination import Illumination
from chromeball.insertion.layers import Layer, Rendering
from chromeball.insertion.objects import Part, Shapes, Sphere, face_normals, hull, lamps
from chromeball.insertion.placement import View
from chromeball.insertion.quality import SEEDS, Budget, Quality
from chromeball.insertion.shadows import GroundTracer
from chromeball.progress import track

_BOUNCES = 8


def render(shapes: Shapes, view: View, light: Illumination, photo: Tensor, quality: Quality) -> Rendering:
    """`photo` is small and linear. Only the object's cost follows the full picture's size; the ground's is fixed."""
    ground = paint_ground(view, photo, light.radiance, quality.ground_texels)
    with tracer.scalar_variant():
        body = _body(shapes, view, light, ground, quality.body)
        ground_tracer = GroundTracer(shapes, view, light, ground)
        changes, reflections = ground_tracer.soft_changes(quality.soft_shadows)
        changes += ground_tracer.hard_shadows(quality.hard_shadows)
    return Rendering(body, changes, reflections)


def _body(shapes: Shapes, view: View, light: Illumination, ground: Ground, budget: Budget) -> Layer:
    window = view.window(hull(shapes), budget.cells)
    samples = budget.samples(window)
    seen, unseen = _culled(shapes, view.eye)
    hidden = [tracer.shape(shape, hidden=True) for shape in (ground.part, *unseen)]
    world = tracer.world(tracer.sky(light.radiance), *map(tracer.shape, seen), *hidden)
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


def _culled(shapes: Shapes, eye: Tensor) -> tuple[list[Sphere | Part], list[Part]]:
    """What the camera sees, and the backs of one-sided surfaces, which only other rays meet."""
    seen: list[Sphere | Part] = []
    unseen = []
    for shape in shapes:
        if isinstance(shape, Sphere) or shape.material.two_sided or shape.material.is_solid_glass:
            seen.append(shape)
            continue
        faces_camera = (face_normals(shape.corners) * (eye - shape.corners[::3])).sum(-1) > 0
        if faces_camera.any():
            seen.append(shape.taken(faces_camera))
        if not faces_camera.all():
            unseen.append(shape.taken(~faces_camera))
    return seen, unseen
