"""From a clip to the views and the track of each of its shots."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from chromeball.errors import ChromeballError, PhotoError, cause, require_extra
from chromeball.estimators.survey import Survey
from chromeball.files.clips import Clip, ImageSequence, clip_hash
from chromeball.files.photos import check_not_panorama
from chromeball.files.sequences import is_pattern
from chromeball.finish.posed import PosedView
from chromeball.light.colour import luminance
from chromeball.probe.track import Track
from chromeball.progress import log, track

if TYPE_CHECKING:
    from chromeball.tracking.shots import Shot


class SurveyedShot(NamedTuple):
    views: list[PosedView]
    """The first one's photo bears the clip's name and hash."""
    track: Track
    size: tuple[int, int]
    source: dict[str, Any]
    """For the probe's record."""


def open_clip(path: Path, kept_side: int) -> Clip:
    """Refuses what cannot be opened, without decoding it."""
    with _blaming(path):
        require_extra(f"{path}: reading a clip", "clips", "av", "cv2")
        if is_pattern(path):
            return ImageSequence(path)
        from chromeball.files.videos import Video

        return Video(path, kept_side)


def survey_shots(clip: Clip, survey: Survey, fov: float | None) -> Iterator[SurveyedShot]:
    """`fov` is in degrees across the frames' longer side."""
    with _blaming(clip.path):
        sha256 = clip_hash(clip.path)
    for number, shot in enumerate(_shots(clip), 1):
        yield _surveyed(shot, number, clip, sha256, survey, fov)


def _shots(clip: Clip) -> Iterator["Shot"]:
    from chromeball.tracking.shots import find_shots

    with _blaming(clip.path):
        yield from find_shots(track(clip, "frames", clip.frames))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """What goes wrong in reading a clip is that clip's fault, so a folder's other files go on."""
    try:
        yield
    except ChromeballError as error:
        raise PhotoError(str(error)) from error
    except OSError as error:
        raise PhotoError(f"{path}: cannot be read: {cause(error)}") from error


def _surveyed(shot: "Shot", number: int, clip: Clip, sha256: str, survey: Survey, fov: float | None) -> SurveyedShot:
    kept = shot.kept
    with _blaming(clip.path):
        photos = [survey.engine.read(each.source()) for each in kept]
        if fov is None:
            check_not_panorama(photos[0], clip.path)
        survey.engine.check(photos[0], survey.position)
    fov = fov or round(shot.measured_fov() or clip.fov_degrees or survey.guess_fov(photos), 2)
    photos = [replace(photo, fov_degrees=fov, name=clip.path.name, sha256=sha256, sun=None) for photo in photos]

    motion = shot.motion(fov)
    rotations, stops = (torch.from_numpy(each).float() for each in (motion.rotations, motion.stops))
    chosen = [each.index - shot.first for each in kept]
    whites = torch.tensor([[photo.scale / photos[0].scale] for photo in photos])
    views = survey.views(photos, rotations[chosen], whites * 2 ** -stops[chosen])

    seconds, is_tracked = torch.tensor(shot.seconds, dtype=torch.float64), torch.from_numpy(motion.is_tracked)
    exposure_stops = luminance(2**stops).log2()
    moves = Track(
        seconds, rotations, exposure_stops - exposure_stops[chosen[0]], is_tracked, clip.fps, clip.first_frame
    )
    _report_losses(clip.path, moves)
    tracked, span = int(is_tracked.sum()), f"{seconds[0]:.2f} to {seconds[-1]:.2f} s"
    source = {"kind": "clip", "name": f"{len(views)} frames of shot {number}, {span}", "shot": number}
    return SurveyedShot(views, moves, clip.size, source | {"frames": len(seconds), "tracked": tracked})


def _report_losses(path: Path, moves: Track) -> None:
    lost = moves.seconds[~moves.is_tracked]
    if not len(lost):
        return
    tracked = len(moves.seconds) - len(lost)
    used = f"the {tracked} that could" if tracked > 1 else f"the one at {float(moves.seconds[moves.is_tracked]):.2f} s"
    log.warning(
        "%s: %d frames from %.2f to %.2f s could not be tracked, for want of steady detail; the light is from %s, "
        "and the track marks the others",
        *(path, len(lost), lost[0], lost[-1], used),
    )
