"""The value that everything passes through: light from all directions, its camera, and how it was made."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from chromeball.checks import finite
from chromeball.errors import require
from chromeball.files.hashes import array_crc32
from chromeball.files.marks import Role
from chromeball.files.photos import Photo
from chromeball.light.camera import Camera
from chromeball.light.discs import add_light, remove_light
from chromeball.light.lights import Light
from chromeball.probe.header import Header, camera_crc32
from chromeball.probe.record import LINEAR_PHOTO, Record
from chromeball.probe.stored import StoredProbe, read_probe, write_probe
from chromeball.probe.track import Track


@dataclass(frozen=True, eq=False)
class Known:
    """What chromeball knew of a probe's pixels and camera when it made them. It lapses when the user changes them."""

    pixels_crc32: int | None
    camera_crc32: int | None
    key: Light | None = None
    edited: bool = False
    original: "Probe | None" = None

    @property
    def role(self) -> Role:
        return Role.HANDMADE if self.edited else Role.RESULT


@dataclass(frozen=True, eq=False)
class Probe:
    """The light from all directions at one place, with the camera that saw it and a record of how it was made.

    `estimate` makes one from a photo, and `Probe.load` from any HDR panorama.
    """

    radiance: np.ndarray = field(repr=False)
    """All the light, key included, as a lat-long map in the camera's frame.
    It is linear Rec. 709 float32, of the shape `(height, 2 * height, 3)`.
    """
    camera: Camera = field(default_factory=Camera)
    """The photo's camera. Its pitch and roll say where the horizon lies in the map."""
    record: Record = field(default_factory=Record)
    """How the probe was made, and the edits since."""
    balls: dict[str, Image.Image] = field(default_factory=dict, repr=False)
    """The painted balls behind it, by labels such as `ev-2.5`. They are not saved with it."""
    white: float | None = None
    """The radiance that is white in the photo. Panoramas and format 1 probes do not say."""
    known: Known | None = field(default=None, repr=False)
    """The key light and the original, which hold only while the pixels and the camera stay as they were made."""
    track: Track | None = field(default=None, repr=False)
    """The camera's motion, if it was made from a clip. It is saved beside it, as `NAME_track.json`."""

    def __post_init__(self) -> None:
        radiance = np.require(self.radiance, np.float32, ["C", "W"])
        require(
            radiance.size and radiance.shape[1:] == (2 * len(radiance), 3),
            f"a probe's radiance must be (height, 2 x height, 3), not {radiance.shape}",
        )
        _check_values(radiance)
        object.__setattr__(self, "radiance", radiance)
        if self.white is not None:
            object.__setattr__(self, "white", finite(self.white, "a probe's white level"))
            require(self.white > 0, f"a probe's white level must be above 0, not {self.white:g}")

    @classmethod
    def from_parts(
        cls,
        ambient: Tensor,
        key: Light | None,
        camera: Camera,
        record: Record,
        *,
        white: float | None = 1.0,
        balls: dict[str, Image.Image] | None = None,
        edited: bool = False,
        original: "Probe | None" = None,
        in_place: bool = False,
    ) -> "Probe":
        """Makes a probe that knows its key light.

        Parameters
        ----------
        ambient
            All the light but the key, in the shape and units of `radiance`. The key's glow belongs here.
        key
            The key light in the map's frame and units, or None.
        camera
            The photo's camera.
        record
            How the probe was made.
        white
            The radiance that is white in the photo, or None if that is not known.
        balls
            The painted balls behind it, by their labels.
        edited
            Whether it holds a user's changes, which no later estimate may replace.
        original
            The probe that its edits were applied to, for undoing them.
        in_place
            Draw the key into `ambient` itself, which saves a copy of the map.
        """
        key = key if key and key.strength > 0 else None
        radiance = add_light(ambient, key, in_place) if key else ambient
        probe = cls(radiance.numpy(), camera, record, balls or {}, white)
        known = Known(array_crc32(probe.radiance), camera_crc32(camera), key, edited, original)
        object.__setattr__(probe, "known", known)
        return probe

    @property
    def tensor(self) -> Tensor:
        """`radiance` as a tensor that shares its memory."""
        return torch.from_numpy(self.radiance)

    @property
    def key(self) -> Light | None:
        """The key light in the map's frame, if the probe knows it. `find_lights` also finds lights in the pixels."""
        return self._known_now().key if self.known and self.known.key else None

    @property
    def ambient(self) -> Tensor:
        """All the light but the key: `radiance` without `key`."""
        return self.parts()[0]

    def parts(self) -> tuple[Tensor, Light | None]:
        """Both `ambient` and `key`."""
        key = self.key
        return (remove_light(self.tensor, key) if key else self.tensor), key

    @property
    def edited(self) -> bool:
        """Whether the user has changed it in any way."""
        return self._known_now().edited

    @property
    def original(self) -> "Probe | None":
        """What its edits are applied to, and what undoing them all gives back."""
        return self._known_now().original if self.known and self.known.original else None

    def white_in(self, photo: Photo | None = None) -> float:
        """The radiance that is white in the photo: `white`, or 1 if that is not known.

        Parameters
        ----------
        photo
            The decoded photo, from which a format 1 probe learns it.
        """
        if self.white is not None:
            return self.white
        return photo.scale if photo and photo.sha256 == self.record.sha256 else 1.0

    def as_shown(self, photo: Photo | None = None) -> "Probe":
        """The probe exposed like its photo's 8-bit picture, so that its white is 1.

        Parameters
        ----------
        photo
            The decoded photo, for `white_in`.
        """
        white = self.white_in(photo)
        if white == 1:
            return self
        ambient, key = self.parts()
        key = key and key.scaled(1 / white)
        return self.from_parts(ambient / white, key, self.camera, self.record, balls=self.balls, edited=True)

    def for_rendering(self, photo: Photo | None = None) -> "Probe":
        """Like `as_shown`, but the probe of a linear file keeps that file's units, as a render for it must.

        Parameters
        ----------
        photo
            The decoded photo, for `white_in`.
        """
        if self.white is None:  # format 1 does not say
            is_linear = photo is not None and photo.has_own_units
        else:
            is_linear = self.record.settings.get(LINEAR_PHOTO, False)
        return self if is_linear else self.as_shown(photo)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Probe":
        """Reads a saved probe, or any 2:1 HDR panorama, which is taken as level.

        Parameters
        ----------
        path
            An `.exr` or `.hdr` file.
        """
        return cls._from_stored(read_probe(Path(path)))

    def save(
        self, path: str | os.PathLike[str], force: bool = False, job: str | None = None, *, in_place: bool = False
    ) -> Path:
        """Writes the probe as `.exr`, or as `.hdr` with its record in `NAME.hdr.json`.

        Parameters
        ----------
        path
            The file, whose suffix chooses the format.
        force
            Replace any file that is in the way. By default an earlier result moves aside, and any other file is
            kept.
        job
            A label for an `.exr` to keep, by which a run over a folder knows its finished work.
        in_place
            Whether the probe was loaded from this file and loses nothing of it, so that it may replace it.

        Returns
        -------
        Path
            The file that was written.
        """
        path, known = Path(path), self._known_now()
        write_probe(path, self._stored(known), self._recipe(known), known.role, force=force, job=job, in_place=in_place)
        return path

    @property
    def recipe(self) -> dict[str, Any]:
        """All that made the probe, as JSON values. Saving tells one result from another by it."""
        return self._recipe(self._known_now())

    @property
    def role(self) -> Role:
        """Whether its file is a result that could be made again, or holds a user's work."""
        return self._known_now().role

    def _known_now(self) -> Known:
        """What still holds of `known`, with today's checksums. It reads every pixel, so callers ask once."""
        pixels, camera = array_crc32(self.radiance), camera_crc32(self.camera)
        if self.known is None:
            return Known(pixels, camera, edited=self.record.method is not None)
        if pixels != self.known.pixels_crc32:
            return Known(pixels, camera, edited=True)
        if camera != self.known.camera_crc32:
            return Known(pixels, camera, self.known.key, edited=True)
        return self.known

    def _recipe(self, known: Known) -> dict[str, Any]:
        return {**asdict(self.record), "camera": asdict(self.camera), "pixels_crc32": known.pixels_crc32}

    def _stored(self, known: Known) -> StoredProbe:
        _check_values(self.radiance)
        checksums = known.pixels_crc32, known.camera_crc32
        header = Header(self.camera, self.record, known.key, self.white, known.edited, *checksums)
        original = known.original._stored(known.original._known_now()) if known.original else None
        return StoredProbe(self.radiance, header, original, self.track)

    @classmethod
    def _from_stored(cls, stored: StoredProbe) -> "Probe":
        header = stored.header
        original = cls._from_stored(stored.original) if stored.original else None
        known = Known(header.pixels_crc32, header.camera_crc32, header.key, header.edited, original)
        return cls(stored.radiance, header.camera, header.record, white=header.white, known=known, track=stored.track)


def _check_values(radiance: np.ndarray) -> None:
    require(radiance.min() >= 0 and np.isfinite(radiance.max()), "a probe's radiance must be finite and not negative")
