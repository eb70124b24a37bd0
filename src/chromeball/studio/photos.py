"""A dropped photo with its estimate, decoded once, and what the page asks of the two."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image

import chromeball
from chromeball.estimators.shots import open_clip
from chromeball.files.outputs import encode_png
from chromeball.files.plates import Plate, read_plate
from chromeball.light import measures
from chromeball.light.frame import resize
from chromeball.probe.editing import apply_edits
from chromeball.probe.edits import Edits, Pair
from chromeball.probe.probe import Probe
from chromeball.probe.track import Track

PICTURE_SIDE = 1024
_SKETCH_HEIGHT = 64
_LONGEST_FRAME = 8192


@dataclass(frozen=True, eq=False)
class LitPhoto:
    plate: Plate
    picture: Image.Image
    """The photo as the page shows it."""
    estimate: Probe
    small_estimate: Probe
    """It takes an edit in milliseconds."""

    @classmethod
    def read(cls, photo: Path, probe: Path) -> "LitPhoto":
        plate, estimate = read_plate(photo), Probe.load(probe)
        ambient, key = estimate.parts()
        ambient = resize(ambient, min(_SKETCH_HEIGHT, len(ambient)))
        small = Probe.from_parts(ambient, key, estimate.camera, estimate.record, white=estimate.white)
        return cls(plate, small_picture(plate), estimate, small)

    def light(self, edits: Edits) -> Probe:
        return apply_edits(self.estimate, edits, self.plate)

    def small_light(self, edits: Edits) -> Probe:
        """Exposed like `picture`."""
        return apply_edits(self.small_estimate, edits, self.plate).as_shown(self.plate.photo)

    def light_and_strength(self, edits: Edits) -> tuple[Probe, float]:
        """The edited light at the estimate's brightness, and the factor that the edits put on that.

        IC-Light exposes any probe alike, so only relighting's own `strength` can brighten its picture.
        """
        before, after = (float(measures.key_light(self.small_light(each).tensor)[1]) for each in (Edits(), edits))
        strength = after / before if before and after else 1.0
        return chromeball.adjust(self.light(edits), strength=1 / strength), strength

    def draft(self, edits: Edits, at: Pair | None, options: Mapping[str, Any]) -> tuple[Image.Image, dict[str, Any]]:
        """`picture` with the object, and where that stands and how large. `at` is in the full photo's pixels."""
        across, down = (small / full for small, full in zip(self.picture.size, self.plate.size, strict=True))
        light = self.light(edits).as_shown(self.plate.photo)
        point = at and (at[0] * across, at[1] * down)
        result = chromeball.insert(self.picture, probe=light, at=point, quality="draft", expose=False, **options)
        chosen = result.recipe["at"]
        return result.image, {"at": [chosen[0] / across, chosen[1] / down], "size": result.recipe["size"]}


def small_picture(plate: Plate) -> Image.Image:
    picture = plate.srgb_image()
    picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    return picture


def save_reference_frame(clip: Path, track: Track, folder: Path) -> Path:
    """At its full size, the frame whose camera and exposure are the probe's."""
    departure = (track.rotations - torch.eye(3)).abs().sum((1, 2)) + track.exposure_stops.abs() + ~track.is_tracked
    seconds = float(track.seconds[departure.argmin()]) - 0.25 / track.fps
    frame = next(frame for frame in open_clip(clip, _LONGEST_FRAME) if frame.seconds >= seconds)
    path = folder / f"{clip.stem}.png"
    encode_png(path, read_plate(frame.keep()()).srgb_image())
    return path
