"""Pictures in, relit pictures out."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from chromeball.errors import require, require_text
from chromeball.files.outputs import Recipe, describe_input
from chromeball.files.photos import PhotoSource
from chromeball.files.plates import Plate
from chromeball.files.subjects import Subject
from chromeball.models.devices import choose_device
from chromeball.models.fetch import download_size, fetch
from chromeball.models.matte import Matting, matte_checkpoints
from chromeball.models.surfaces import Surfaces
from chromeball.models.table import Checkpoint, ic_light_checkpoints
from chromeball.relighting.composite import blank
from chromeball.relighting.cost import Cost, ic_light_cpu_seconds
from chromeball.relighting.iclight.method import ICLightMethod
from chromeball.relighting.iclight.normals import LIFT, SIDES, normal_map, read_lit
from chromeball.relighting.method import RelightInputs, RelightMethod, needs_matte, read_relit_subject
from chromeball.relighting.options import ICLightOptions, RelightOptions
from chromeball.relighting.physical.method import PhysicalMethod
from chromeball.relighting.redrawing import ModelSlot
from chromeball.relighting.settings import ICLightSettings, RelightSettings
from chromeball.relighting.trained.method import TrainedMethod

OptionalPath = str | os.PathLike[str] | None
_INPUTS = ("background", "probe", "checkpoint", "matte", "normals", "albedo")


class Relighter:
    """Loads each model at its first use, and keeps it. Of IC-Light's three and trained ones, it keeps the last.

    Threads may share one. They take turns at the models, and each gets the result that it would get alone.
    """

    def __init__(
        self, device: str | None = None, models: OptionalPath = None, base: OptionalPath = None, compile: bool = False
    ) -> None:
        """`models` is a folder in the hub's place, and `base` another Stable Diffusion 1.5 under IC-Light."""
        self.device = choose_device(device)
        self.models = None if models is None else Path(models)
        self.base = None if base is None else str(base)
        slot = ModelSlot(self.device)
        self.ic_light = ICLightMethod(slot, self.models, self.base, compile)
        self.trained = TrainedMethod(slot)
        self.physical = PhysicalMethod(Surfaces(self.device, self.models))
        self._lock = threading.Lock()

    def __call__(
        self,
        subject: PhotoSource,
        prompt: str | None = "",
        output: OptionalPath = None,
        force: bool = False,
        **options: Unpack[RelightOptions],
    ) -> Plate:
        """The subject in new light, saved as well if there is an `output` file or folder.

        `RelightSettings` describes the options. Angles are in degrees, and sizes in pixels.
        """
        settings = RelightSettings(prompt="" if prompt is None else prompt, **options)
        method = self._method(settings)
        with self._lock:
            read = read_relit_subject(subject, settings.matte)
            result = blank(read, settings.cutout, method.linear)
            if settings.raw:  # the model's own picture is 8-bit sRGB, whatever the subject is
                result = Plate(np.empty((0, 0, 3), np.uint8), result.photo, kind=result.kind)
            path = None if output is None else result.destination(output, force)
            is_jpeg = path is not None and path.suffix.lower() in (".jpg", ".jpeg")
            require(not (settings.cutout and is_jpeg), f"{path}: JPEG has no alpha; save a cutout as .png")
            inputs = RelightInputs.read(read, settings)
            matted = self._fetch_and_matte(inputs.subject, settings.matte, method.checkpoints(settings))
            result = method.relight(inputs.with_subject(matted), settings, result)
            result = replace(result, recipe=self._recipe(vars(settings)))
            return replace(result, path=path and result.save(path, force))

    def cost(self, subject: PhotoSource, prompt: str | None = "", **options: Unpack[RelightOptions]) -> Cost:
        """What the same call would download, and how long it would take. It loads no model."""
        settings = RelightSettings(prompt="" if prompt is None else prompt, **options)
        method, read = self._method(settings), read_relit_subject(subject, settings.matte)
        matting = matte_checkpoints() if needs_matte(read, settings.matte) else []
        download = download_size([*matting, *method.checkpoints(settings)], self.models)
        if method is not self.ic_light:
            return Cost(download)
        seconds = ic_light_cpu_seconds(settings, read.plate.photo.aspect) if self.device.type == "cpu" else None
        return Cost(download, 2 * settings.steps_with(settings.chosen_model), seconds)

    def normals(
        self,
        subject: PhotoSource,
        prompt: str | None = "",
        output: OptionalPath = None,
        force: bool = False,
        *,
        matte: PhotoSource | None = None,
        lit: Sequence[PhotoSource] | None = None,
        raw: bool = False,
        **options: Unpack[ICLightOptions],
    ) -> Plate:
        """A normal map of the subject's size, holding (n + 1) / 2. `ICLightSettings` describes the options.

        `lit` gives four pictures, lit from the left, right, bottom and top, in place of IC-Light's.
        """
        prompt = "" if prompt is None else prompt
        require_text(prompt=prompt)
        settings = ICLightSettings(**options)
        with self._lock:
            read = read_relit_subject(subject, matte)
            result = Plate(np.empty((0, 0, 3), np.uint8), read.plate.photo, kind="normals")
            path = None if output is None else result.destination(output, force)
            if lit is None:
                read = self._fetch_and_matte(read, matte, ic_light_checkpoints("fbc", self.base))
                pictures, _ = self.ic_light.draw("fbc", read, SIDES, prompt, settings, raw, LIFT)
            else:
                pictures = read_lit(read, lit)
            recipe = {"lit": list(map(describe_input, lit))} if lit else {"prompt": prompt, **vars(settings)}
            recipe = self._recipe({**recipe, "matte": matte, "raw": raw})
            result = replace(result, pixels=normal_map(pictures, read, raw), recipe=recipe)
            return replace(result, path=path and result.save(path, force))

    @cached_property
    def matting(self) -> Matting:
        return Matting(self.models)

    def _method(self, settings: RelightSettings) -> RelightMethod:
        if settings.method == "physical":
            return self.physical
        return self.ic_light if settings.checkpoint is None else self.trained

    def _recipe(self, options: Recipe) -> dict[str, Any]:
        """For the result's file to record."""
        inputs = {name: describe_input(options[name]) for name in _INPUTS if name in options}
        return {**options, **inputs, "base": describe_input(self.base)}

    def _fetch_and_matte(self, subject: Subject, matte: PhotoSource | None, checkpoints: list[Checkpoint]) -> Subject:
        """Downloads all that the job lacks at once, and then finds the subject if it has no matte."""
        is_needed = needs_matte(subject, matte)
        fetch([*matte_checkpoints(), *checkpoints] if is_needed else checkpoints, self.models)
        return subject.within(self.matting(subject.image), subject.name) if is_needed else subject


def relight(
    subject: PhotoSource,
    prompt: str | None = "",
    output: OptionalPath = None,
    *,
    force: bool = False,
    device: str | None = None,
    models: OptionalPath = None,
    base: OptionalPath = None,
    compile: bool = False,
    **options: Unpack[RelightOptions],
) -> Plate:
    """One call of a new `Relighter`. For several pictures, keep one, which loads its models once."""
    return Relighter(device, models, base, compile)(subject, prompt, output, force, **options)


def normals(
    subject: PhotoSource,
    prompt: str | None = "",
    output: OptionalPath = None,
    *,
    force: bool = False,
    matte: PhotoSource | None = None,
    lit: Sequence[PhotoSource] | None = None,
    raw: bool = False,
    device: str | None = None,
    models: OptionalPath = None,
    base: OptionalPath = None,
    compile: bool = False,
    **options: Unpack[ICLightOptions],
) -> Plate:
    """One call of a new `Relighter`'s `normals`."""
    relighter = Relighter(device, models, base, compile)
    return relighter.normals(subject, prompt, output, force, matte=matte, lit=lit, raw=raw, **options)
