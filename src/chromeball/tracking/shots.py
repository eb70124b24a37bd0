"""Cuts a clip into shots, tracks each, and keeps a few dozen of its frames. Memory hardly grows with its length."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from chromeball.files.clips import Frame, KeptFrame
from chromeball.tracking.geometry import LEAST_POINTS, degrees_of, measure_fov
from chromeball.tracking.segments import Follower, Segment, Still, bridge, rough_rotation

MOST_KEPT = 24
_FLASH_FRAMES = 3
"""If the same view is back within this many frames, there was no cut."""
_JUMP_DEGREES = 12
"""A sudden turn by more than this is a cut to another view of the same place."""
_LEAST_CUT = 0.03
"""The mean change of a thumbnail's levels, from 0 to 1. A cut must also change it more than earlier frames did."""
_BLACK = 0.03
_SHOT_DEGREES = 25
"""Frames from the two ends of a shot differ as much as two that point this far apart."""


@dataclass(frozen=True)
class Kept:
    index: int
    """In the clip."""
    source: KeptFrame
    heading: np.ndarray
    """Roughly where it points."""
    sharpness: float


class Motion(NamedTuple):
    """For each frame of a shot, relative to the first that was tracked."""

    rotations: np.ndarray
    stops: np.ndarray
    """Of red, green and blue."""
    is_tracked: np.ndarray
    """The others lie evenly between two that were tracked, or repeat the nearest."""


@dataclass
class _Run:
    """Frames that are all tied to one another."""

    first: int
    last: Still
    segments: list[Segment] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    """Roughly that of `last`."""
    tracked: int = 0

    @classmethod
    def starting_at(cls, still: Still) -> "_Run":
        run = cls(still.index, still)
        run._keep(still)
        return run

    def extend(self, segment: Segment, last: Still) -> bool:
        """Unless its points move in a way that no camera explains."""
        rotation = rough_rotation(segment)
        if rotation is None:
            return False
        self.segments.append(segment)
        self.last, self.rotation = last, self.rotation @ rotation
        self.tracked += 0 if segment.paths is None else len(segment.stops)
        self._keep(last)
        return True

    def _keep(self, still: Still) -> None:
        """Past the limit, the blurrier of the two most alike goes. The first frame stays."""
        self.kept.append(Kept(still.index, still.frame.keep(), -self.rotation[:, 2], still.sharpness))
        if len(self.kept) <= MOST_KEPT:
            return
        progress = np.array([(each.index - self.first) / (still.index - self.first) for each in self.kept])
        places = np.column_stack([[each.heading for each in self.kept], progress * np.radians(_SHOT_DEGREES)])
        distances = np.linalg.norm(places - places[:, None], axis=-1) + np.diag(np.full(len(places), np.inf))
        alike = [int(index) for index in np.unravel_index(distances.argmin(), distances.shape) if index]
        del self.kept[min(alike, key=lambda index: self.kept[index].sharpness)]


class Shot:
    """The frames between two cuts. Of those that cannot all be tied together, the longest stretch counts."""

    def __init__(self, first: Still) -> None:
        self.first = first.index
        self.seconds: list[float] = []
        self._longest: _Run | None = None
        self._current: _Run | None = None
        self._follower: Follower | None = None
        self._clearest = first
        """Stands for the shot if nothing can be tracked."""

    @property
    def kept(self) -> list[Kept]:
        """In order, from the first frame that was tracked."""
        return self._run.kept

    @property
    def is_black(self) -> bool:
        return self._longest is None and _is_black(self._clearest)

    def measured_fov(self) -> float | None:
        return measure_fov([segment.ends for segment in self._run.segments])

    def motion(self, fov_degrees: float) -> Motion:
        run = self._run
        rotations, stops, is_tracked = [np.eye(3)[None]], [np.zeros((1, 3))], [True]
        for segment in run.segments:
            rotations.append(rotations[-1][-1] @ segment.rotations(fov_degrees))
            stops.append(stops[-1][-1] + segment.stops)
            is_tracked += [segment.paths is not None] * (len(segment.stops) - 1) + [True]
        in_run = np.arange(len(self.seconds)) - (run.first - self.first)
        nearest = in_run.clip(0, len(is_tracked) - 1)
        is_known = np.array(is_tracked)[nearest] & (nearest == in_run)
        return Motion(np.concatenate(rotations)[nearest], np.concatenate(stops)[nearest], is_known)

    def follow(self, still: Still) -> bool:
        """Adds a frame, if it can be tracked from the one before."""
        if not (self._follower and self._follower.follow(still)):
            return False
        self.seconds.append(still.frame.seconds)
        if not self._follower.is_due:
            return True
        drift = self._follower.drift
        if self.pause():
            self._start_following(still, drift)
        else:
            self._restart(still)
        return True

    def add_untracked(self, still: Still) -> None:
        self.seconds.append(still.frame.seconds)
        self._clearest = max(self._clearest, still, key=_clearness)
        self._restart(still)

    def pause(self) -> bool:
        """Ends the segment in the making. Says whether it could be used."""
        follower, run, self._follower = self._follower, self._current, None
        if not (follower and run and follower.stops and run.extend(follower.segment(), follower.latest)):
            return False
        if self._longest is None or run.tracked > self._longest.tracked:
            self._longest = run
        return True

    @property
    def _run(self) -> _Run:
        return self._longest or _Run.starting_at(self._clearest)

    def _restart(self, still: Still) -> None:
        """Ties a frame to where tracking was lost, or else begins a run with it."""
        if len(still.corners) < 1.5 * LEAST_POINTS:
            return
        runs = [self._longest] if self._longest is self._current else [self._longest, self._current]
        for run in filter(None, runs):
            if run.tracked and (across := bridge(run.last, still)) and run.extend(across, still):
                self._current = run
                break
        else:
            self._current = _Run.starting_at(still)
        self._start_following(still)

    def _start_following(self, still: Still, drift: np.ndarray | float = 0.0) -> None:
        self._follower = Follower(still, drift) if len(still.corners) >= LEAST_POINTS else None


def find_shots(frames: Iterable[Frame]) -> Iterator[Shot]:
    """Each as soon as it ends. Black between two shots belongs to the second, and at the end to none."""
    shot, cuts, is_first = None, _Cuts(), True
    for still, upcoming in _with_upcoming(Still(frame, index) for index, frame in enumerate(frames)):
        shot = shot or Shot(still)
        if not shot.follow(still):
            shot.pause()
            if len(shot.seconds) > _FLASH_FRAMES and not shot.is_black and cuts.is_cut(still, upcoming):
                yield shot
                shot, is_first = Shot(still), False
            shot.add_untracked(still)
        cuts.note(still)
    if shot:
        shot.pause()
        if is_first or not shot.is_black:
            yield shot


class _Cuts:
    """Tells a cut from other reasons for which tracking fails."""

    def __init__(self) -> None:
        self.previous: Still | None = None
        self.changes = deque[float](maxlen=5)
        self.flash_end = -1

    def note(self, still: Still) -> None:
        if self.previous:
            self.changes.append(_change(self.previous, still))
        self.previous = still

    def is_cut(self, still: Still, upcoming: Iterable[Still]) -> bool:
        assert self.previous
        is_abrupt = _change(self.previous, still) > max(_LEAST_CUT, 1.6 * float(np.median(self.changes)))
        has_faded = _is_black(still) and not _is_black(self.previous)
        if still.index <= self.flash_end or not (is_abrupt or has_faded):
            return False
        for later in (still, *upcoming):
            across = bridge(self.previous, later)
            rotation = rough_rotation(across) if across else None
            if rotation is not None and degrees_of(rotation) < _JUMP_DEGREES:
                self.flash_end = later.index
                return False
        return True


def _with_upcoming(stills: Iterator[Still]) -> Iterator[tuple[Still, Iterable[Still]]]:
    waiting = deque(islice(stills, _FLASH_FRAMES))
    while waiting:
        waiting.extend(islice(stills, 1))
        yield waiting.popleft(), waiting


def _change(before: Still, after: Still) -> float:
    return float(np.abs(after.thumbnail - before.thumbnail).mean())


def _is_black(still: Still) -> bool:
    return bool(still.thumbnail.max() < _BLACK)


def _clearness(still: Still) -> float:
    """Its contrast, and to tell plain frames apart, a little of its brightness."""
    return float(still.thumbnail.std((0, 1)).mean() + 0.1 * min(still.thumbnail.mean(), 0.5))
