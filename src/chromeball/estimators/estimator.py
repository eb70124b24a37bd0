"""Photos in, probes out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, overload

import torch

from chromeball.checks import flag
from chromeball.errors import require
from chromeball.estimators.assembly import assemble_probe
from chromeball.estimators.corrections import EstimateOptions, split_options
from chromeball.estimators.engine import Engine, Position
from chromeball.estimators.instant.engine import InstantEngine
from chromeball.estimators.settings import CENTRE, EstimatorOptions, Method, Settings, check_fov, check_position
from chromeball.estimators.shading import ShadingEngine
from chromeball.estimators.shots import open_clip, survey_shots
from chromeball.estimators.survey import Survey
from chromeball.estimators.together import survey_photos
from chromeball.files.clips import is_clip
from chromeball.files.inputs import PhotoSource, is_one_photo, label, rereadable
from chromeball.files.photos import Photo, check_not_panorama, report_border
from chromeball.finish.evidence import Evidence
from chromeball.finish.posed import PosedView
from chromeball.models.devices import GB, choose_device, describe, free_memory, without_autocast
from chromeball.probe.editing import edited_estimate
from chromeball.probe.edits import Edits, EditsBesideFov
from chromeball.probe.probe import Probe
from chromeball.progress import log, track

TURBO_NEEDS = 7 * GB
"""Free GPU memory at which `auto` takes `turbo`. An idle 8 GB card has it."""
_KEPT_SIDE = 640
"""The least longer side at which a clip's frames reach an engine."""


class Estimator:
    """Estimates the light in any number of photos, and loads its models only once.

    It chooses its method and device at once, and loads the models at the first call.

    Parameters
    ----------
    method
        The method that estimates the light; see `Settings.method`.
    **options
        The estimator's options: the fields of `Settings`.

    Examples
    --------
    >>> estimator = chromeball.Estimator("instant")
    >>> first, second = estimator(["kitchen.jpg", "street.jpg"])
    """

    def __init__(self, method: Method = "auto", **options: Unpack[EstimatorOptions]) -> None:
        asked = Settings(method=method, **options)  # type: ignore[arg-type]
        self.device = choose_device(asked.device)
        chosen, reason = choose_method(self.device) if method == "auto" else (method, None)
        where = f"{chosen} on {describe(self.device)}"
        self.choice = f"{where}: {reason}" if reason else f"estimating the light with {where}"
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
        """Estimates the light in one photo, or in each of several.

        Parameters
        ----------
        photos
            One photo, or an iterable of them. Each is a path, bytes, an open file, a Pillow image, an array or
            a tensor.
        fov
            The field of view in degrees across the photo's longer side. By default it is read from EXIF, or
            else estimated.
        position
            Where a painting method puts its ball, as shares from 0 to 1 of the photo's width and height.
        **edits
            Corrections to the light or the camera: the fields of `Edits`.

        Returns
        -------
        Probe | list[Probe]
            A probe for one photo, and a list for an iterable.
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
        """Estimates the light at several places in one photo, with a method that paints.

        Parameters
        ----------
        photo
            The photo, as a path, bytes, an open file, a Pillow image, an array or a tensor.
        positions
            Where to paint each ball, as shares from 0 to 1 of the photo's width and height.
        fov
            The field of view in degrees across the photo's longer side. By default it is read from EXIF, or
            else estimated.

        Returns
        -------
        list[Probe]
            A probe for each position.
        """
        read = self.read(photo, positions, fov)
        return [self.probe(read, position) for position in positions]

    def shots(
        self, clip: str | os.PathLike[str], fov: float | None = None, position: Position = CENTRE
    ) -> Iterator[tuple[Probe, Photo]]:
        """Estimates the light in a clip, one shot at a time.

        Parameters
        ----------
        clip
            A video file, or an image sequence such as `shot.####.exr`.
        fov
            The field of view in degrees across the longer side. By default it is estimated.
        position
            Where a painting method puts its ball, as shares from 0 to 1 of the photo's width and height.

        Yields
        ------
        tuple[Probe, Photo]
            A shot's probe, with its `track`, and the frame whose camera and exposure the probe has.
        """
        check_fov(fov)
        side = self.settings.canvas if self.settings.paints else max(_KEPT_SIDE, self.settings.width // 3)
        for shot in survey_shots(open_clip(Path(clip), side), self._survey(position), fov):
            probe = assemble_probe(shot.views, self.settings, position, (shot.source,), shot.size)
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
        """Estimates one probe from several photos of the same place.

        Parameters
        ----------
        photos
            The photos. Each is a path, bytes, an open file, a Pillow image, an array or a tensor.
        poses
            Their cameras, as a `transforms.json` or the folder of a COLMAP model. By default they are worked
            out from the photos.
        fov
            The field of view in degrees across the photo's longer side. By default it is read from EXIF, or
            else estimated.
        position
            Where a painting method puts its ball, as shares from 0 to 1 of the photo's width and height.
        **edits
            Corrections to the light or the camera: the fields of `Edits`.

        Returns
        -------
        Probe
            The light, in the frame and the exposure of the first photo that can be placed.
        """
        asked = Edits.only(edits)
        check_fov(fov)
        given: Any = [photos] if is_one_photo(photos) else photos
        sources = list(map(rereadable, given))
        read = partial(self.read, positions=[position], fov=fov)
        surveyed = survey_photos(sources, Path(poses) if poses else None, read, self._survey(position))
        probe = assemble_probe(surveyed.views, self.settings, position, surveyed.sources)
        return edited_estimate(probe, asked, surveyed.first)

    def read(self, source: PhotoSource, positions: Sequence[Position] = (CENTRE,), fov: float | None = None) -> Photo:
        """Decodes a photo for `probe`, and checks the request. It loads no model.

        Parameters
        ----------
        source
            The photo, as a path, bytes, an open file, a Pillow image, an array or a tensor.
        positions
            Where balls will be painted, as shares from 0 to 1 of the photo's width and height.
        fov
            The field of view in degrees across the photo's longer side. By default it is read from EXIF, or
            else estimated.
        """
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
        """Estimates the light in a photo that is already decoded.

        Parameters
        ----------
        photo
            What `read` gave.
        position
            Where a painting method puts its ball, as shares from 0 to 1 of the photo's width and height.
        job
            The number of photos in the whole job, which decides whether compiling the models pays.
        """
        self.engine.prepare(job)
        (evidence,) = self.engine.predict([photo], [position])
        return self.finished(photo, position, evidence)

    def finished(self, photo: Photo, position: Position, evidence: Evidence) -> Probe:
        """Turns what the models predicted into a probe. It runs on the CPU, and in any thread.

        Parameters
        ----------
        photo
            What `read` gave.
        position
            Where a painting method puts its ball, as shares from 0 to 1 of the photo's width and height.
        evidence
            What `engine.predict` gave for that photo and position.
        """
        return assemble_probe([PosedView(photo, evidence)], self.settings, position)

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
    """Estimates the light in a photo.

    For a probe of each of several photos, make an `Estimator`, which loads its models once.

    Parameters
    ----------
    photo
        The photo, as a path, bytes, an open file, a Pillow image, an array or a tensor. A clip gives the
        light of its first shot. With `together` or `poses`, give several photos.
    method
        The method that estimates the light; see `Settings.method`.
    fov
        The field of view in degrees across the photo's longer side. By default it is read from EXIF, or
        else estimated.
    position
        Where a painting method puts its ball, as shares from 0 to 1 of the photo's width and height.
    together
        Make one probe from several photos of the same place.
    poses
        The cameras of those photos, as a `transforms.json` or the folder of a COLMAP model.
    **options
        The estimator's options, which are the fields of `Settings`, and corrections, which are those of
        `Edits`.

    Returns
    -------
    Probe
        The light, in the camera's frame and the photo's exposure.

    Examples
    --------
    >>> probe = chromeball.estimate("street.jpg")
    >>> probe.save("street.exr")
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
    """Estimates the light in each shot of a clip, and tracks how the camera turns.

    Parameters
    ----------
    clip
        A video file, or an image sequence such as `shot.####.exr`.
    method
        The method that estimates the light; see `Settings.method`.
    fov
        The field of view in degrees across the longer side. By default it is estimated.
    position
        Where a painting method puts its ball, as shares from 0 to 1 of the photo's width and height.
    **options
        The estimator's options, which are the fields of `Settings`, and corrections, which are those of
        `Edits`.

    Returns
    -------
    list[Probe]
        A probe for each shot, with its `track`.
    """
    edits, settings = split_options(method, options)
    shots = Estimator(method, **settings).shots(clip, fov, position)
    return [edited_estimate(probe, edits, clip) for probe, _ in shots]


def choose_method(device: torch.device) -> tuple[Method, str]:
    if device.type != "cuda":
        return "instant", "turbo is chosen only on a CUDA GPU"
    free = free_memory(device)
    reason = f"{free / GB:.1f} GB is free, and turbo needs {TURBO_NEEDS // GB}"
    return "turbo" if free >= TURBO_NEEDS else "instant", reason


def _engine(settings: Settings, device: torch.device) -> Engine[Any]:
    if unused := [flag(name) for name in settings.changed() if name not in settings.used()]:
        log.warning("with these settings, %s ignores %s", settings.method, ", ".join(unused))
    if settings.paints:
        from chromeball.estimators.painted.engine import DiffusionEngine

        return DiffusionEngine(settings, device, InstantEngine(settings, device) if settings.finish else None)
    if settings.method == "shading":
        return ShadingEngine(settings, device)
    return InstantEngine(settings, device)
