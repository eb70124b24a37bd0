"""Pictures in, relit pictures out."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from chromeball.checks import require_text
from chromeball.errors import require
from chromeball.files.inputs import PhotoSource, rereadable
from chromeball.files.outputs import Recipe, describe_input
from chromeball.files.plates import Plate
from chromeball.files.subjects import Subject
from chromeball.models.devices import choose_device
from chromeball.models.fetch import download_size, fetch
from chromeball.models.matte import Matting, matte_checkpoints
from chromeball.models.table import Checkpoint, ic_light_checkpoints
from chromeball.progress import log
from chromeball.relighting.composite import blank
from chromeball.relighting.cost import Cost, ic_light_cpu_seconds, rough_duration
from chromeball.relighting.iclight.method import ICLightMethod
from chromeball.relighting.iclight.normals import LIFT, SIDES, normal_map, read_lit
from chromeball.relighting.method import RelightInputs, RelightMethod, needs_matte, read_relit_subject
from chromeball.relighting.options import ICLightOptions, RelightOptions
from chromeball.relighting.physical.method import PhysicalMethod
from chromeball.relighting.redrawing import ModelSlot
from chromeball.relighting.settings import ICLightSettings, MethodName, Model, RelightSettings
from chromeball.relighting.trained.method import TrainedMethod

OptionalPath = str | os.PathLike[str] | None
_JPEG = (".jpg", ".jpeg")
_INPUTS = ("background", "probe", "checkpoint", "matte", "normals", "albedo")


class Relighter:
    """Relights any number of pictures, and loads each model only once.

    Of IC-Light's three models and the trained ones, it keeps the last that it used. Threads may share a
    `Relighter`. They take turns at the models, and each gets the result that it would get alone.

    Parameters
    ----------
    device
        The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    base
        A Stable Diffusion 1.5 checkpoint to put under IC-Light, as a hub id or a folder in diffusers'
        layout.
    compile
        Compile IC-Light's models, which pays only over many pictures.
    """

    def __init__(
        self, device: str | None = None, models: OptionalPath = None, base: OptionalPath = None, compile: bool = False
    ) -> None:
        self.device = choose_device(device)
        self.models = None if models is None else Path(models)
        self.base = None if base is None else str(base)
        slot = ModelSlot(self.device)
        self.ic_light = ICLightMethod(slot, self.models, self.base, compile)
        self.trained = TrainedMethod(slot)
        self.physical = PhysicalMethod(self.device, self.models)
        self._lock = threading.Lock()

    def __call__(
        self,
        subject: PhotoSource,
        prompt: str | None = "",
        output: OptionalPath = None,
        force: bool = False,
        **options: Unpack[RelightOptions],
    ) -> Plate:
        """Puts a subject in new light.

        Parameters
        ----------
        subject
            The picture, as a path, bytes, an open file, a Pillow image, an array or a tensor. Its alpha is the
            matte. Without one, a model finds the subject.
        prompt
            The subject and its light in words, for IC-Light.
        output
            A file or folder to save the picture to. By default it is not saved.
        force
            Replace any file that is in the way. By default an earlier result moves aside, and any other file is
            kept.
        **options
            The light, the method and its options: the fields of `RelightSettings`.

        Returns
        -------
        Plate
            The relit picture.
        """
        settings, asked = self._settings(prompt, options), options.get("method", "auto")
        method, suffix = self._method(settings), Path(output or "").suffix.lower()
        with self._lock:
            inputs = RelightInputs.read(read_relit_subject(subject, settings.matte), settings)
            result = _blank(inputs, settings, asked, suffix)
            path = None if output is None else result.destination(output, force)
            require(not (settings.cutout and suffix in _JPEG), f"{path}: JPEG has no alpha; save a cutout as .png")
            if method is self.ic_light:
                self._state_time(settings, settings.chosen_model, inputs.subject)
            elif method is self.physical and asked == "auto":
                self._state_choice(settings, has_own_side=settings.light != options.get("light"))
            matted = self._fetch_and_matte(inputs.subject, settings.matte, method.checkpoints(settings))
            result = method.relight(inputs.with_subject(matted), settings, result)
            result = replace(result, recipe=self._recipe({**vars(settings), **result.recipe}))
            return replace(result, path=path and result.save(path, force))

    def cost(self, subject: PhotoSource, prompt: str | None = "", **options: Unpack[RelightOptions]) -> Cost:
        """Says what the same call would download, and how long it would take. It loads no model.

        Parameters
        ----------
        subject
            The picture that would be relit.
        prompt
            The subject and its light in words, for IC-Light.
        **options
            The fields of `RelightSettings`.

        Returns
        -------
        Cost
            The download in bytes, the denoising steps, and the seconds.
        """
        settings = self._settings(prompt, options)
        method, read = self._method(settings), read_relit_subject(subject, settings.matte)
        matting = matte_checkpoints() if needs_matte(read, settings.matte) else []
        download = download_size([*matting, *method.checkpoints(settings)], self.models)
        if method is not self.ic_light:
            return Cost(download)
        model, aspect = settings.chosen_model, read.plate.photo.aspect
        seconds = ic_light_cpu_seconds(settings, model, aspect) if self.device.type == "cpu" else None
        return Cost(download, 2 * settings.steps_with(model), seconds)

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
        """Blends four relightings of a subject into a normal map.

        Parameters
        ----------
        subject
            The picture, as a path, bytes, an open file, a Pillow image, an array or a tensor.
        prompt
            The subject in words.
        output
            A `.png` file or a folder to save the map to. By default it is not saved.
        force
            Replace any file that is in the way. By default an earlier result moves aside, and any other file is
            kept.
        matte
            A picture that is white on the subject. By default, the subject's alpha, or else a model's matte.
        lit
            Four pictures, lit from the left, right, bottom and top, to use in place of IC-Light's.
        raw
            Give the IC-Light authors' own map, at the size of the second pass.
        **options
            IC-Light's options: the fields of `ICLightSettings`.

        Returns
        -------
        Plate
            A map of the subject's size that holds (n + 1) / 2, with +X right, +Y up and +Z towards the viewer.
        """
        prompt = "" if prompt is None else prompt
        require_text(prompt=prompt)
        settings = ICLightSettings(**options)
        with self._lock:
            read = read_relit_subject(subject, matte)
            result = Plate(np.empty((0, 0, 3), np.uint8), read.plate.photo, kind="normals")
            path = None if output is None else result.destination(output, force)
            if lit is None:
                self._state_time(settings, "fbc", read, pictures=len(SIDES))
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
        """The model that finds a subject which has no matte."""
        return Matting(self.models)

    def _settings(self, prompt: str | None, options: RelightOptions) -> RelightSettings:
        """With the method chosen. Whoever gave IC-Light another base wants IC-Light."""
        if (background := options.get("background")) is not None:
            options = options | {"background": rereadable(background)}
        settings = RelightSettings(prompt="" if prompt is None else prompt, **options)
        return settings.with_method(prefer_physical=self.device.type == "cpu" and self.base is None)

    def _state_choice(self, settings: RelightSettings, has_own_side: bool) -> None:
        side = f" --light {settings.light}" if has_own_side else ""
        on_cpu = self.device.type == "cpu"
        reason = "--method ic-light takes many minutes on a CPU" if on_cpu else "IC-Light does not take these options"
        log.info("relighting with --method physical%s, since %s", side, reason)

    def _state_time(self, settings: ICLightSettings, model: Model, subject: Subject, pictures: int = 1) -> None:
        if self.device.type == "cpu":
            seconds = pictures * ic_light_cpu_seconds(settings, model, subject.plate.photo.aspect)
            other_way = "; --method physical takes seconds, but reads no prompt" if pictures == 1 else ""
            log.info("IC-Light will take %s on this CPU%s", rough_duration(seconds), other_way)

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


def _blank(inputs: RelightInputs, settings: RelightSettings, asked: MethodName, suffix: str) -> Plate:
    """The result, not yet filled, for the method that was asked for and a file with this suffix."""
    subject = inputs.subject
    if settings.raw:  # the model's own picture is 8-bit sRGB, whatever the subject is
        return Plate(np.empty((0, 0, 3), np.uint8), replace(subject.plate.photo, scale=1.0), kind="relit")
    cutout = settings.cutout
    if cutout is None:
        has_nothing_behind = subject.alpha is not None and inputs.background is None
        cutout = has_nothing_behind and settings.estimates_surfaces_by("scene") and suffix not in _JPEG
    in_probes_units = asked == "physical" and settings.probe is not None and not settings.is_staged
    linear = in_probes_units or (settings.method == "physical" and suffix == ".exr")
    like = inputs.background if inputs.background and settings.is_staged else subject.plate
    return blank(subject, like, cutout, linear)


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
    """Puts a subject in new light: by prompt, from a side, from a probe, or standing in a background.

    For several pictures, make a `Relighter`, which loads its models once.

    Parameters
    ----------
    subject
        The picture, as a path, bytes, an open file, a Pillow image, an array or a tensor. Its alpha is the
        matte. Without one, a model finds the subject.
    prompt
        The subject and its light in words, for IC-Light.
    output
        A file or folder to save the picture to. By default it is not saved.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.
    device
        The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    base
        A Stable Diffusion 1.5 checkpoint to put under IC-Light, as a hub id or a folder in diffusers'
        layout.
    compile
        Compile IC-Light's models, which pays only over many pictures.
    **options
        The light, the method and its options: the fields of `RelightSettings`.

    Returns
    -------
    Plate
        The relit picture.

    Examples
    --------
    >>> chromeball.relight("vase.png", probe="street.exr", method="physical", output="relit.png")
    """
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
    """Blends four relightings of a subject into a normal map.

    Parameters
    ----------
    subject
        The picture, as a path, bytes, an open file, a Pillow image, an array or a tensor.
    prompt
        The subject in words.
    output
        A `.png` file or a folder to save the map to. By default it is not saved.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.
    matte
        A picture that is white on the subject. By default, the subject's alpha, or else a model's matte.
    lit
        Four pictures, lit from the left, right, bottom and top, to use in place of IC-Light's.
    raw
        Give the IC-Light authors' own map, at the size of the second pass.
    device
        The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    base
        A Stable Diffusion 1.5 checkpoint to put under IC-Light, as a hub id or a folder in diffusers'
        layout.
    compile
        Compile IC-Light's models, which pays only over many pictures.
    **options
        IC-Light's options: the fields of `ICLightSettings`.

    Returns
    -------
    Plate
        A map of the subject's size that holds (n + 1) / 2, with +X right, +Y up and +Z towards the viewer.
    """
    relighter = Relighter(device, models, base, compile)
    return relighter.normals(subject, prompt, output, force, matte=matte, lit=lit, raw=raw, **options)
