"""Photos in, probes out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, overload

import torch

from chromeball.errors import require
from chromeball.estimators.corrections import EstimateOptions, split_options
from chromeball.estimators.engine import Engine, Position
from chromeball.estimators.instant.engine import InstantEngine
from chromeball.estimators.settings import CENTRE, EstimatorOptions, Method, Settings, check_fov, check_position
from chromeball.estimators.shading import ShadingEngine
from chromeball.estimators.shots import open_clip, survey_shots
from chromeball.estimators.survey import Survey
from chromeball.estimators.together import survey_photos
from chromeball.files.clips import is_clip
from chromeball.files.inputs import is_one_photo, label, rereadable
from chromeball.files.photos import Photo, PhotoSource, check_not_panorama, report_border
from chromeball.finish.evidence import Evidence
from chromeball.finish.framing import for_whole_file
from chromeball.finish.merging import finish_views
from chromeball.finish.posed import PosedView
from chromeball.finish.solar import locate_sun
from chromeball.models.devices import GB, choose_device, describe, free_memory, without_autocast
from chromeball.probe.editing import edited_estimate
from chromeball.probe.edits import Edits, EditsBesideFov
from chromeball.probe.probe import Probe, Record
from chromeball.progress import log, track

TURBO_NEEDS = 7 * GB
"""Free GPU memory at which `auto` takes `turbo`. An idle 8 GB card has it."""
_KEPT_SIDE = 640
"""The least longer side at which a clip's frames reach an engine."""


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
            probe = self._one(source, position, fov, len(photos))
            probes.append(edited_estimate(probe, asked, source))
        return probes[0] if is_one else probes

    @without_autocast()
    def at(self, photo: PhotoSource, positions: Sequence[Position], fov: float | None = None) -> list[Probe]:
        """The light at several places in one photo, each given in shares of its width and height."""
        read = self.read(photo, positions, fov)
        return [self.probe(read, position) for position in positions]

    def shots(
        self, clip: str | os.PathLike[str], fov: float | None = None, position: Position = CENTRE
    ) -> Iterator[tuple[Probe, Photo]]:
        """For each shot of a video or an image sequence: a probe with its `track`, and the frame that it belongs to."""
        check_fov(fov)
        side = self.settings.canvas if self.settings.paints else max(_KEPT_SIDE, self.settings.width // 3)
        for shot in survey_shots(open_clip(Path(clip), side), self._survey(position), fov):
            probe = self._combined(shot.views, position, (shot.source,), shot.size)
            yield replace(probe, track=shot.track), shot.views[0].photo

    @without_autocast()
    def together(
        self,
        photos: Iterable[PhotoSource],
        poses: str | os.PathLike[str] | None = None,
        fov: float | None = None,
        position: Position = CENTRE,
        **edits: Unpack[EditsBesideFov],
    ) -> Probe:
        """One probe from several photos of a place, in the frame and exposure of the first that can be placed.

        `poses` is a `transforms.json`, or the folder of a COLMAP model.
        """
        asked = Edits.only(edits)
        check_fov(fov)
        given: Any = [photos] if is_one_photo(photos) else photos
        sources = list(map(rereadable, given))
        read = partial(self.read, positions=[position], fov=fov)
        surveyed = survey_photos(sources, Path(poses) if poses else None, read, self._survey(position))
        return edited_estimate(self._combined(surveyed.views, position, surveyed.sources), asked, surveyed.first)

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
        return self._combined([PosedView(photo, evidence)], position)

    @without_autocast()
    def _one(self, source: PhotoSource, position: Position, fov: float | None, job: int) -> Probe:
        if not is_clip(source):
            return self.probe(self.read(source, [position], fov), position, job)
        shots = self.shots(source, fov, position)  # type: ignore[arg-type]
        probe, _ = next(shots)
        if next(shots, None):
            log.warning("%s: has several shots, and this is the first one's light; estimate_clip gives all", source)
        return probe

    def _survey(self, position: Position) -> Survey:
        settings = self.settings
        has_passes = settings.normals is not None or settings.albedo is not None
        require(not has_passes, "--normals and --albedo belong to one photo, not to a clip or to several")
        quick = self.engine if settings.method == "instant" else getattr(self.engine, "guide", None)
        return Survey(self.engine, quick, check_position(position))

    @without_autocast()
    def _combined(
        self,
        views: Sequence[PosedView],
        position: Position,
        further: tuple[dict[str, Any], ...] = (),
        size: tuple[int, int] | None = None,
    ) -> Probe:
        """`further` goes into the record's sources. `size` is the camera's, if the first view was reduced from it."""
        photo, settings = views[0].photo, self.settings.recorded()
        shows_photo = bool(settings.get("finish"))
        evidence, light = finish_views(views, shows_photo, self.settings.width // 2)
        light, confidence, sources = locate_sun(light, evidence, photo, shows_photo)
        light, camera = for_whole_file(light, evidence.camera, photo)
        if size:
            camera = replace(camera, size=size, aspect=size[0] / size[1])
        ambient, key = light.times(photo.scale)
        if self.settings.paints:
            settings["position"] = list(position)
        if photo.scene:
            settings["scene_pixels"] = list(photo.scene)
        if photo.aspect != photo.visible_aspect:
            settings["crop_fov_degrees"] = evidence.camera.fov_degrees
        method, seed = self.settings.method, self.settings.seed
        record = Record(photo.name, photo.sha256, method, seed, settings, confidence, (*further, *sources))
        return Probe.from_parts(ambient, key, camera, record, white=photo.scale, balls=evidence.balls)


def estimate(
    photo: PhotoSource | Iterable[PhotoSource],
    method: Method = "auto",
    fov: float | None = None,
    position: Position = CENTRE,
    *,
    together: bool = False,
    poses: str | os.PathLike[str] | None = None,
    **options: Unpack[EstimateOptions],
) -> Probe:
    """The light in one photo, in a clip's first shot, or with `together` or `poses`, in several photos of one place.

    For a probe of each of several photos, make an `Estimator`, which loads its models once.
    Other keywords are those of `Settings`, and the corrections of `edit`.
    """
    edits, settings = split_options(method, options)
    estimator = Estimator(method, **settings)
    if together or poses:
        return estimator.together(photo, poses, fov, position, **edits.given())  # type: ignore[arg-type]
    source = rereadable(photo)  # type: ignore[arg-type]
    return edited_estimate(estimator._one(source, position, fov, 1), edits, source)


def estimate_clip(
    clip: str | os.PathLike[str],
    method: Method = "auto",
    fov: float | None = None,
    position: Position = CENTRE,
    **options: Unpack[EstimateOptions],
) -> list[Probe]:
    """A probe, with its `track`, for each shot of a video, or of an image sequence such as `shot.####.exr`.

    Other keywords are those of `estimate`.
    """
    edits, settings = split_options(method, options)
    return [
        edited_estimate(probe, edits, clip) for probe, _ in Estimator(method, **settings).shots(clip, fov, position)
    ]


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
