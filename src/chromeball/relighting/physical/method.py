"""Shading as a way of relighting: the subject's normals and albedo, under a probe."""

from functools import partial

import torch.nn.functional as F
from torch import Tensor

from chromeball.files.photos import fitted_size
from chromeball.files.plates import Plate
from chromeball.files.subjects import Subject
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.fields import enlarged
from chromeball.light.frame import lookup
from chromeball.models.surfaces import Surfaces, surface_checkpoints
from chromeball.models.table import Checkpoint
from chromeball.relighting.composite import Rows, covering, fill
from chromeball.relighting.conditions import stretch
from chromeball.relighting.detail import LightChange
from chromeball.relighting.method import RelightInputs
from chromeball.relighting.physical.shader import Shader
from chromeball.relighting.settings import RelightSettings

_MOST_RAYS = 1024
"""Along the longer side. The rays of a larger picture are interpolated."""


class PhysicalMethod:
    linear = True

    def __init__(self, surfaces: Surfaces) -> None:
        self.surfaces = surfaces

    def checkpoints(self, settings: RelightSettings) -> list[Checkpoint]:
        return surface_checkpoints(has_normals=settings.normals is not None, has_albedo=settings.albedo is not None)

    def relight(self, inputs: RelightInputs, settings: RelightSettings, result: Plate) -> Plate:
        assert inputs.probe is not None
        subject, size = inputs.subject, result.size
        radiance = inputs.probe.tensor * settings.strength
        shader = Shader(radiance, settings)
        normals, albedo = self.surfaces(inputs.passes, settings.seed)
        colours = _with_detail(albedo, subject) if inputs.passes.albedo is None else albedo.__getitem__
        fov_degrees = settings.fov or result.photo.fov_degrees
        rays = _rays(fov_degrees or inputs.probe.camera.fov_degrees, size)

        def lit(rows: slice) -> Tensor:
            unit_normals = F.normalize(enlarged(normals, size, rows), dim=-1)
            views = -F.normalize(enlarged(rays, size, rows), dim=-1) if fov_degrees else None
            return shader(unit_normals, colours(rows), views)

        behind: Rows | None
        if settings.cutout:
            behind = None
        elif inputs.background:
            behind = covering(inputs.background, size).rec709
        else:
            behind = partial(enlarged, lookup(radiance, rays), size)
        fill(result, subject.matte, lit, behind)
        return result


def _with_detail(albedo: Tensor, subject: Subject) -> Rows:
    """An estimated albedo is small and soft, so it takes the photo's detail."""
    height, width = albedo.shape[:2]
    change = LightChange.between(subject, stretch(subject.image, (width, height)), albedo)
    return lambda rows: change.applied(subject.plate.rec709(rows), rows).clamp_(max=1)


def _rays(fov_degrees: float, size: tuple[int, int]) -> Tensor:
    camera = Camera(fov_degrees, size[0] / size[1])
    columns, rows = fitted_size(*size, min(max(size), _MOST_RAYS))
    return camera.rays(pixel_centres(rows, columns))
