"""Shading as a way of relighting: the subject's old light is taken off, and its normals are lit anew."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from chromeball.estimators.estimator import Estimator
from chromeball.files.plates import Plate
from chromeball.light.fields import enlarged
from chromeball.light.frame import lookup
from chromeball.models.surfaces import Surfaces, surface_checkpoints
from chromeball.models.table import DINOV2, Checkpoint
from chromeball.probe.lighting import adjust
from chromeball.probe.probe import Probe
from chromeball.probe.summary import announce
from chromeball.relighting.composite import Rows, backdrop, covering, fill
from chromeball.relighting.method import RelightInputs
from chromeball.relighting.physical.cutout import Cutout
from chromeball.relighting.physical.delighting import estimate_intrinsics
from chromeball.relighting.physical.lighting import FILL, side_light
from chromeball.relighting.physical.shader import Shader
from chromeball.relighting.physical.stage import Stage
from chromeball.relighting.physical.subject import delit, shaded, view_rays, with_detail
from chromeball.relighting.settings import RelightSettings

_MAP_WIDTH = 256
"""Of a background's light, which is never seen sharply."""
_SCATTER = 0.3
"""Softens the light on estimated normals. It stands for their error, and for the light that a subject gives itself."""


class PhysicalMethod:
    def __init__(self, device: torch.device, models: Path | None) -> None:
        self.device, self.models = device, models
        self.surfaces = Surfaces(device, models)

    def checkpoints(self, settings: RelightSettings) -> list[Checkpoint]:
        reads_background = settings.is_staged or (settings.background is not None and settings.probe is None)
        scene_model = [DINOV2] if reads_background or settings.estimates_surfaces_by("scene") else []
        if not settings.estimates_surfaces_by("marigold"):
            return scene_model
        return [*scene_model, *surface_checkpoints(settings.normals is not None, settings.albedo is not None)]

    def relight(self, inputs: RelightInputs, settings: RelightSettings, result: Plate) -> Plate:
        probe, cutout = self._light(inputs, settings), Cutout.of(inputs.passes)
        if settings.is_staged:
            assert inputs.background
            stage = Stage(inputs.background, probe, cutout, settings, self.device, self.models)
            stage.fill(result, self._lit(inputs, cutout, stage.light, settings, result))
            return replace(result, recipe={"at": list(stage.placement.at), "scale": stage.placement.scale})
        lit = cutout.in_frame(self._lit(inputs, cutout, probe.tensor, settings, result))
        has_alpha = result.pixels.shape[2] == 4
        fill(result, inputs.subject.matte, lit, None if has_alpha else _behind(inputs, probe, settings, result))
        return result

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator("instant", device=str(self.device), models=self.models, width=_MAP_WIDTH)

    def _light(self, inputs: RelightInputs, settings: RelightSettings) -> Probe:
        """Turned, but not yet multiplied by the strength."""
        if inputs.probe:
            return inputs.probe
        probe = None
        if inputs.background:
            probe = self.estimator(settings.background)
            probe = probe if inputs.background.is_linear else probe.as_shown()
            if settings.light is None:
                announce(probe)
        if settings.light:
            probe = side_light(settings.light, probe)
        assert probe
        return adjust(probe, settings.turn) if settings.turn else probe

    def _lit(
        self, inputs: RelightInputs, cutout: Cutout, radiance: Tensor, settings: RelightSettings, result: Plate
    ) -> Rows:
        """The rows of the cutout's box, in the result's primaries."""
        subject, normals, given_albedo = cutout.passes
        keeps_primaries = False
        albedo: Rows | None = None if given_albedo is None else given_albedo.__getitem__
        if settings.estimates_surfaces_by("marigold"):
            found_normals, found_albedo = self.surfaces(inputs.passes, settings.seed)
            normals = cutout.within(found_normals) if normals is None else normals
            albedo = albedo or with_detail(subject, cutout.within(found_albedo))
        elif settings.estimates_surfaces_by("scene"):
            intrinsics = estimate_intrinsics(cutout, self.device, self.models)
            normals = intrinsics.normals if normals is None else normals
            keeps_primaries = albedo is None and result.profile == subject.plate.profile
            albedo = albedo or delit(subject, intrinsics.shading, keeps_primaries)
        assert normals is not None and albedo
        scatter = _SCATTER if cutout.passes.normals is None and settings.surfaces == "scene" else 0.0
        shader = Shader(radiance, settings, scatter, settings.strength)
        has_own_gloss = given_albedo is None and settings.surfaces == "scene"
        fov_degrees = settings.fov or subject.plate.photo.fov_degrees
        lit = shaded(cutout, normals, albedo, shader, fov_degrees, has_own_gloss)
        return lit if keeps_primaries else lambda rows: result.from_rec709(lit(rows))


def _behind(inputs: RelightInputs, probe: Probe, settings: RelightSettings, result: Plate) -> Rows:
    """The background, or the probe. Under a softbox, a photo keeps its own surroundings, and a cutout gets grey."""
    size, subject = result.size, inputs.subject
    if inputs.background:
        return backdrop(result, covering(inputs.background, size))
    if inputs.probe is None and subject.alpha is None:
        return lambda rows: backdrop(result, subject.plate)(rows) / subject.plate.photo.scale
    fov_degrees = settings.fov or subject.plate.photo.fov_degrees or probe.camera.fov_degrees
    rays = view_rays(Cutout.whole(inputs.passes), fov_degrees)
    view = lookup(probe.tensor, rays) if inputs.probe else torch.full((1, 1, 3), FILL)
    view *= settings.strength
    return lambda rows: result.from_rec709(enlarged(view, size, rows))
