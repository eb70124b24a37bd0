"""Photos in, probes out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack, overload

import torch

from chromeball.estimators.corrections import EstimateOptions, split_options
from chromeball.estimators.engine import Engine, Position
from chromeball.estimators.instant.engine import InstantEngine
from chromeball.estimators.settings import CENTRE, EstimatorOptions, Method, Settings, check_fov, check_position
from chromeball.estimators.shading import ShadingEngine
from chromeball.files.inputs import is_one_photo, label, rereadable
from chromeball.files.photos import Photo, PhotoSource, check_not_panorama, report_border
from chromeball.finish.evidence import Evidence
from chromeball.finish.finish import finish
from chromeball.finish.framing import for_whole_file
from chromeball.finish.solar import locate_sun
from chromeball.models.devices import GB, choose_device, describe, free_memory
from chromeball.probe.editing import edited_estimate
from chromeball.probe.edits import Edits, EditsBesideFov
from chromeball.probe.probe import Probe, Record
from chromeball.progress import log, track

TURBO_NEEDS = 7 * GB
"""Free GPU memory at which `auto` takes `turbo`. An idle 8 GB card has it."""


class Estimator:
    """Chooses its method and device at once, and loads its models at first use. Keywords are those of `Settings`."""

    def __init__(self, method: Method = "auto", **options: Unpack[EstimatorOptions]) -> None:
        asked = Settings(method=method, **options)  # type: ignore[arg-type]
        self.device = choose_device(asked.device)
        chosen, reason = choose_method(self.device) if method == "auto" else (method, "as asked")
        self.choice = f"{chosen} on {describe(self.device)}: {reason}"
        log.info("%s", self.choice)
        self.settings = replace(asked, method=chosen)
        self.engine = _engine(self.settings, self.device)

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        photos: PhotoSource,
        fov: float | None = None,
        position: Position = CENTRE,
        **edits: Unpack[EditsBesideFov],
    ) -> Probe: ...
    @overload
    def __call__(
        self,
        photos: Iterable[PhotoSource],
        fov: float | None = None,
        position: Position = CENTRE,
        **edits: Unpack[EditsBesideFov],
    ) -> list[Probe]: ...
    def __call__(
        self, photos: Any, fov: float | None = None, position: Position = CENTRE, **edits: Unpack[EditsBesideFov]
    ) -> Probe | list[Probe]:
        """A probe for one photo (a path, bytes, a file, a Pillow image, an array or a tensor), or a list for several.

        `fov` is in degrees across the photo's longer side. `position` is where the ball is painted. Other keywords
        correct the light or the camera, as in `edit`.
        """
        asked = Edits.only(edits)
        is_one = is_one_photo(photos) or not isinstance(photos, Iterable)
        photos = [photos] if is_one else list(photos)
        probes = []
        for source in map(rereadable, photos if is_one else track(photos, "photos")):
            probe = self.probe(self.read(source, [position], fov), position, len(photos))
            probes.append(edited_estimate(probe, asked, source))
        return probes[0] if is_one else probes

    def at(self, photo: PhotoSource, positions: Sequence[Position], fov: float | None = None) -> list[Probe]:
        """The light at several places in one photo, each given in shares of its width and height."""
        read = self.read(photo, positions, fov)
        return [self.probe(read, position) for position in positions]

    def read(self, source: PhotoSource, positions: Sequence[Position] = (CENTRE,), fov: float | None = None) -> Photo:
        """The first half of a call: decodes the photo and checks the request. It loads no model."""
        check_fov(fov)
        photo = self.engine.read(source)
        if fov is None:
            check_not_panorama(photo, label(source))
        report_border(photo, label(source))
        if not self.settings.exif_sun:
            photo = replace(photo, sun=None)
        for position in positions:
            self.engine.check(photo, check_position(position))
        return photo if fov is None else replace(photo, fov_degrees=float(fov))

    def probe(self, photo: Photo, position: Position = CENTRE, job: int = 1) -> Probe:
        """The second half. `job` is how many photos there are in all, which decides whether compiling pays."""
        self.engine.prepare(job)
        return self.finished(photo, position, self.engine.predict([photo], [position])[0])

    def finished(self, photo: Photo, position: Position, evidence: Evidence) -> Probe:
        """What follows the models. It runs on the CPU, and in any thread."""
        settings = self.settings.recorded()
        shows_photo = bool(settings.get("finish"))
        light = finish(evidence, photo if shows_photo else None, self.settings.width // 2)
        light, confidence, sources = locate_sun(light, evidence, photo, shows_photo)
        light, camera = for_whole_file(light, evidence.camera, photo)
        ambient, key = light.times(photo.scale)
        if self.settings.paints:
            settings["position"] = list(position)
        if photo.scene:
            settings["scene_pixels"] = list(photo.scene)
        if photo.aspect != photo.visible_aspect:
            settings["crop_fov_degrees"] = evidence.camera.fov_degrees
        method, seed = self.settings.method, self.settings.seed
        record = Record(photo.name, photo.sha256, method, seed, settings, confidence, sources)
        return Probe.from_parts(ambient, key, camera, record, white=photo.scale, balls=evidence.balls)


def estimate(
    photo: PhotoSource,
    method: Method = "auto",
    fov: float | None = None,
    position: Position = CENTRE,
    **options: Unpack[EstimateOptions],
) -> Probe:
    """The light in one photo. For several, make an `Estimator`, which loads its models once.

    Other keywords are those of `Settings`, and the corrections of `edit`.
    """
    edits, settings = split_options(method, options)
    photo = rereadable(photo)
    return edited_estimate(Estimator(method, **settings).at(photo, [position], fov)[0], edits, photo)


def choose_method(device: torch.device) -> tuple[Method, str]:
    if device.type != "cuda":
        return "instant", "turbo is chosen only on a CUDA GPU"
    free = free_memory(device)
    return (
        "turbo" if free >= TURBO_NEEDS else "instant",
        f"{free / GB:.1f} GB is free, and turbo needs {TURBO_NEEDS // GB}",
    )


def _engine(settings: Settings, device: torch.device) -> Engine[Any]:
    if unused := [f"--{name.replace('_', '-')}" for name in settings.changed() if name not in settings.used()]:
        log.warning("with these settings, %s ignores %s", settings.method, ", ".join(unused))
    if settings.paints:
        from chromeball.estimators.painted.engine import DiffusionEngine

        return DiffusionEngine(settings, device, InstantEngine(settings, device) if settings.finish else None)
    if settings.method == "shading":
        return ShadingEngine(settings, device)
    return InstantEngine(settings, device)
