"""The keywords of the Python API, with their types. `settings` has their defaults and their meanings."""

import os
from typing import TypedDict

from chromeball.files.inputs import PhotoSource
from chromeball.probe.probe import Probe
from chromeball.relighting.settings import AnySide, MethodName, Model, Size, SurfaceModel


class ICLightOptions(TypedDict, total=False):
    """The fields of `ICLightSettings`."""

    size: str | float | Size | None
    seed: int
    steps: int | None
    guidance: float | None
    added_prompt: str
    negative_prompt: str
    lowres_denoise: float
    highres_scale: float
    highres_denoise: float


class RelightOptions(ICLightOptions, total=False):
    """The fields of `RelightSettings`, but for the prompt."""

    method: MethodName
    light: AnySide | None
    background: PhotoSource | None
    probe: Probe | str | os.PathLike[str] | None
    checkpoint: str | os.PathLike[str] | None
    turn: float
    strength: float
    matte: PhotoSource | None
    cutout: bool | None
    raw: bool
    model: Model | None
    normals: PhotoSource | None
    albedo: PhotoSource | None
    surfaces: SurfaceModel
    at: tuple[float, float] | None
    scale: float | None
    fov: float | None
    roughness: float
    specular: float
    metallic: float
