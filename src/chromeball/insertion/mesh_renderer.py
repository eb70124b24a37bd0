"""Meshes, path-traced by Mitsuba."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from chromeball.insertion import tracer
from chromeball.insertion.beams import Beams, Frames
from chromeball.insertion.denoising import denoise_ground, denoise_object
from chromeball.insertion.illumination import Illumination, on_level_ground
from chromeball.insertion.objects import Part, face_normals, hull, lamps
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.insertion.quality import SEEDS
from chromeball.insertion.renderer import GroundFunction, Surroundings
from chromeball.light.frame import sample
from chromeball.progress import track

_BOUNCES, _BOUNCES_TO_GROUND, _LAMP_BOUNCES = 8, 4, 4
_CULLING_CELLS = 60_000
_OUTLINE_CELLS = 64
"""Along the object's longest side."""
_LAMP_REACHES = (6.0, 1.25)
"""A lamp's light on the ground is traced in squares that reach this far from it, the coarser one first."""


class MeshRenderer:
    """A `Renderer` of triangles. It runs only inside `tracer.scalar_variant`."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._shapes = [tracer.shape(part) for part in parts]
        self._alone = tracer.world(*self._shapes)
        self.outline = _outline(hull(parts))

    def points_in_view(self, view: Viewpoint, window: Window) -> tuple[Tensor, Tensor]:
        first_hits = self._alone.first_hits(tracer.camera(view, window, 1), "position", "depth")
        return first_hits[..., :3], first_hits[..., 3] > 0

    def shadow(self, beams: Beams, side: int) -> GroundFunction:
        frames = Frames.around(self.outline, beams, 0.5 / side)
        sensor = tracer.along_beams(frames, side)
        if any(part.material.lets_light_through for part in self._parts):
            blocked = 1 - self._blockers.passing(sensor)
        else:
            blocked = self._alone.cover(sensor)
        return partial(frames.gather, _split(blocked, side), beams.weights)

    def reflection(self, beams: Beams, side: int, surroundings: Surroundings) -> GroundFunction:
        frames = Frames.around(self.outline, beams, 0.5 / side)
        stand_ins = [tracer.shape(part, "stand-in") for part in self._parts]
        world = tracer.world(*tracer.surroundings(surroundings), *stand_ins)
        radiance = world.trace(tracer.along_beams(frames, side), 0, _BOUNCES_TO_GROUND)[..., :3]
        return partial(frames.gather, _split(radiance, side), beams.weights)

    def direct_light(self, light: Illumination, points: Tensor, paths: int) -> Tensor | None:
        if not lamps(self._parts):
            return None
        stand_ins = [tracer.lamp(part, "stand-in") for part in self._parts]
        world = tracer.world(tracer.even_sky(0), tracer.white_ground(), *stand_ins)
        irradiance = torch.zeros_like(points)
        for reach in _LAMP_REACHES:
            sensor = tracer.from_above(reach, math.isqrt(paths // 16), 9)
            first, second = (world.trace(sensor, seed, 3)[..., :3] for seed in SEEDS)
            places = points[..., ::2] / reach
            inside = ((1 - places.abs().amax(-1, keepdim=True)) / 0.3).clamp(0, 1)
            irradiance = torch.lerp(irradiance, math.pi * sample(denoise_ground(first, second), places), inside)
        return light.white * irradiance

    def picture(self, view: Viewpoint, window: Window, samples: int, surroundings: Surroundings) -> Tensor:
        light = surroundings.light
        seen, unseen = self._culled(view)
        shapes = self._shapes if seen is self._parts else [tracer.shape(part) for part in seen]
        hidden = [tracer.shape(part, hidden=True) for part in unseen]
        world = tracer.world(*tracer.surroundings(surroundings), *shapes, *hidden)
        sensor = tracer.camera(view, window, samples)
        first, second = (world.trace(sensor, seed, _BOUNCES) for seed in track(SEEDS, "rendering the object"))

        brightness = float(on_level_ground(light.radiance).max()) / math.pi
        if lamps(seen):  # the camera cannot see them in a world that hides the sky and the ground from it
            glowing = tracer.world(tracer.even_sky(0), *map(tracer.lamp, seen))
            for film, seed in zip((first, second), SEEDS, strict=True):
                film[..., :3] += light.white * glowing.trace(sensor, seed, _LAMP_BOUNCES, hide=False)[..., :3]
            brightness = max(brightness, light.white)

        alone = self._alone if seen is self._parts else tracer.world(*shapes)
        albedo, normals = alone.first_hits(sensor, "albedo", "sh_normal").split(3, -1)
        units = torch.tensor([brightness, brightness, brightness, 1])
        return denoise_object(first / units, second / units, albedo, normals) * units

    @cached_property
    def _blockers(self) -> tracer.World:
        return tracer.world(tracer.even_sky(1), *(tracer.shape(part, "blocker") for part in self._parts))

    def _culled(self, view: Viewpoint) -> tuple[Sequence[Part], Sequence[Part]]:
        """What the camera sees, which leaves out the backs of one-sided surfaces, and what only blocks light.

        Backs on the far side of the object block light. Those that would hide some of it are taken away whole.
        """
        backs = [_backs(part, view.eye) for part in self._parts]
        if not any(each.any() for each in backs):
            return self._parts, []
        sensor = tracer.camera(view, view.window(self.outline, _CULLING_CELLS), 1)
        in_view = self._alone.triangles_in_view(sensor, self._shapes)
        if not self._alone.see_through and not any(each[met].any() for each, met in zip(backs, in_view, strict=True)):
            return self._parts, []

        seen, unseen = [], []
        for part, back, met in zip(self._parts, backs, in_view, strict=True):
            far_side = back.index_fill(0, met, False)
            seen += [part.taken(~back)] if not back.all() else []
            unseen += [part.taken(far_side)] if far_side.any() else []
        return seen, unseen


def _outline(corners: Tensor) -> Tensor:
    """The corners of upright columns that just hold some points, however many those are."""
    low = corners.amin(0) * torch.tensor([1, 0, 1])
    across, _, along = ((corners - low) * _OUTLINE_CELLS).long().unbind(-1)
    count = int(across.max()) + 1
    cells = along * count + across
    empty = torch.full((int(cells.max()) + 1,), math.nan)
    bottoms, tops = (empty.scatter_reduce(0, cells, corners[:, 1], end, include_self=False) for end in ("amin", "amax"))
    used = bottoms.isfinite().nonzero()[:, 0]
    x, z = used % count / _OUTLINE_CELLS, used // count / _OUTLINE_CELLS
    ends = torch.cat([torch.stack([x, heights[used], z], -1) for heights in (bottoms, tops)])
    square = torch.tensor([[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 0, 1]]) / _OUTLINE_CELLS
    return low + (ends[:, None] + square).flatten(0, 1)


def _split(film: Tensor, side: int) -> Tensor:
    """A row of pictures `side` texels square, as `(pictures, channels, side, side)`."""
    return film.unflatten(1, (-1, side)).permute(1, 3, 0, 2).contiguous()


def _backs(part: Part, eye: Tensor) -> Tensor:
    """For each triangle, whether it is one-sided and faces away from the camera."""
    faces_away = (face_normals(part.corners) * (eye - part.corners[::3])).sum(-1) < 0
    return faces_away & (not part.material.two_sided and not part.material.is_solid_glass)
