"""How the camera turned, and how its exposure changed, during the shot that a probe was made from."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from chromeball.errors import cause
from chromeball.files.marks import BLANK_MARK
from chromeball.probe.record import Record
from chromeball.progress import log

FORMAT_VERSION = 1
NO_TRANSLATION = "not tracked: the camera turns on the spot"
_MEANINGS = {
    "time": "seconds from the clip's first frame",
    "rotation": "3x3, by rows, from that frame's camera to the probe's: +X right, +Y up, looking along -Z",
    "exposure_stops": "the frame shows the probe's radiance times 2 to this power",
    "tracked": "false where both values only lie between, or repeat, those of tracked frames",
    "translation": NO_TRANSLATION,
}


@dataclass(frozen=True, eq=False)
class Track:
    """How the camera turned, and how its exposure changed, during a shot. Each tensor has a row for each frame."""

    seconds: Tensor = field(repr=False)
    """Each frame's time from the clip's first frame, which may be in an earlier shot."""
    rotations: Tensor = field(repr=False)
    """The rotation from each frame's camera to the probe's, `(frames, 3, 3)`."""
    exposure_stops: Tensor = field(repr=False)
    """Each frame's exposure. The frame shows the probe's radiance times 2 to this power."""
    is_tracked: Tensor = field(repr=False)
    """False for a frame whose values only lie between, or repeat, those of tracked frames."""
    fps: float
    """The clip's frames a second."""
    first_frame: int = 1
    """The number of the clip's first frame."""

    @property
    def frame_numbers(self) -> Tensor:
        """Where each frame falls on a timeline at `fps`. At a variable rate, some fall between two numbers."""
        exact = self.first_frame + self.seconds * self.fps
        is_regular = ((exact - exact.round()).abs() < 0.1).all() and (exact.round().diff() > 0).all()
        return exact.round() if is_regular else exact

    def write(self, path: Path, record: Record) -> None:
        """Writes the track as JSON, a frame to a line, over whatever is there. `Probe.save` is the careful way.

        Parameters
        ----------
        path
            The file.
        record
            The record of the track's probe, which names the clip and the shot.
        """
        head = {"format": "chromeball-track", "version": FORMAT_VERSION, "seal": BLANK_MARK}
        head |= {**_identity(record), "fps": self.fps, "first_frame": self.first_frame, "meanings": _MEANINGS}
        with path.open("w", encoding="ascii") as file:
            file.write(json.dumps(head, indent=2).removesuffix("\n}") + ',\n  "frames": [')
            file.writelines(f"{',' * bool(index)}\n    {json.dumps(each)}" for index, each in enumerate(self._frames()))
            file.write("\n  ]\n}\n")

    def _frames(self) -> Iterator[dict[str, Any]]:
        for index in range(len(self.seconds)):
            yield {
                "time": round(float(self.seconds[index]), 6),
                "rotation": [[round(value, 7) + 0.0 for value in row] for row in self.rotations[index].tolist()],
                "exposure_stops": round(float(self.exposure_stops[index]), 4) + 0.0,
                "tracked": bool(self.is_tracked[index]),
            }


def track_path(probe: Path) -> Path:
    return probe.with_name(f"{probe.stem}_track.json")


def clip_source(record: Record) -> dict[str, Any] | None:
    """What a record says of the clip that its probe was made from."""
    return next((source for source in record.sources if source.get("kind") == "clip"), None)


def read_track(probe: Path, record: Record) -> Track | None:
    """The one beside a probe's file, if it is that shot's. The light is of use without it, so damage is no error."""
    path = track_path(probe)
    if not (clip_source(record) and os.path.isfile(path)):  # noqa: PTH113 (it never raises)
        return None
    try:
        values = json.loads(path.read_bytes())
        if any(values[name] != value for name, value in _identity(record).items()):
            raise ValueError("it is of another shot")
        if values["version"] > FORMAT_VERSION:
            raise ValueError("a newer chromeball wrote it")
        return _parsed(values)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        log.warning("%s: cannot be used (%s), so the camera stands still", path, cause(error))
        return None


def _identity(record: Record) -> dict[str, Any]:
    return {"source": record.source, "sha256": record.sha256, "shot": (clip_source(record) or {}).get("shot")}


def _parsed(values: dict[str, Any]) -> Track:
    frames, fps = values["frames"], float(values["fps"])
    seconds = torch.tensor([frame["time"] for frame in frames], dtype=torch.float64)
    rotations = torch.tensor([frame["rotation"] for frame in frames], dtype=torch.float32)
    stops = torch.tensor([frame["exposure_stops"] for frame in frames], dtype=torch.float32)
    is_tracked = torch.tensor([bool(frame.get("tracked", True)) for frame in frames])
    has_shapes = frames and (seconds.ndim, stops.ndim, rotations.shape[1:]) == (1, 1, (3, 3))
    if not (has_shapes and all(each.isfinite().all() for each in (seconds, rotations, stops)) and 0 < fps < 1e6):
        raise ValueError("each frame needs a finite time, 3x3 rotation and exposure")
    return Track(seconds, rotations, stops, is_tracked, fps, int(values["first_frame"]))
