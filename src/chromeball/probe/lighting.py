"""What is done to a probe's light: levelled, turned, resized, and taken apart into lights."""

import math
import os
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from chromeball.errors import require
from chromeball.files.photos import Photo
from chromeball.light import frame, harmonics, rotation
from chromeball.light.camera import DEFAULT_FOV_DEGREES, Camera
from chromeball.light.discs import remove_light
from chromeball.light.lights import Light, split
from chromeball.probe.edits import Edits
from chromeball.probe.probe import Probe
from chromeball.probe.record import Record

ProbeSource = Probe | str | os.PathLike[str]

MAX_WIDTH = 16384
_LIGHTS = 4


@dataclass(frozen=True, eq=False)
class Lighting:
    """A probe's light as a renderer takes it, with a level horizon: +Y is up, and the camera heads along -Z."""

    lights: list[Light]
    """The distant lights: the probe's own key, if it knows one, and then the others from the strongest."""
    ambient: Probe
    """All the light that is not in `lights`."""
    sh: np.ndarray = field(repr=False)
    """The ambient light's radiance as `(9, 3)` spherical harmonics in three.js's order, windowed against ringing."""
    sh_total: np.ndarray = field(repr=False)
    """The spherical harmonics of all the light. Use them alone, never with `lights`."""


def as_probe(probe: ProbeSource) -> Probe:
    return probe if isinstance(probe, Probe) else Probe.load(probe)


def find_lights(probe: ProbeSource, max_lights: int = _LIGHTS) -> Lighting:
    """Takes a probe apart into key lights, the ambient map that remains, and spherical harmonics.

    Parameters
    ----------
    probe
        A `Probe`, or the path of a probe or of any 2:1 `.exr` or `.hdr` panorama.
    max_lights
        The most lights to take out of the map, from 0 to 64.

    Returns
    -------
    Lighting
        All of them, levelled to the horizon.
    """
    return take_apart(as_probe(probe), max_lights, in_place=not isinstance(probe, Probe))


def take_apart(probe: Probe, max_lights: int, in_place: bool) -> Lighting:
    """`find_lights`. Working `in_place` saves two copies of the map, and leaves the probe unfit for further use."""
    require(0 <= max_lights <= 64, f"the number of lights must be from 0 to 64, not {max_lights}")
    sh_total = _harmonics(probe.tensor, probe.camera)
    lights, ambient = _split(probe, max_lights, in_place)
    sh = _harmonics(ambient, probe.camera)
    levelled = rotation.rotate(ambient, probe.camera.to_level())
    record, camera = _derived_record(probe, "ambient"), _level_camera(probe)
    ambient_probe = Probe.from_parts(levelled, None, camera, record, white=probe.white, edited=True)
    return Lighting(lights, ambient_probe, sh, sh_total)


def summarise(probe: Probe) -> tuple[Light | None, np.ndarray]:
    """The first light and `sh_total`, as `find_lights` gives them, without the cost of its ambient map."""
    return key_light(probe), _harmonics(probe.tensor, probe.camera)


def key_light(probe: Probe) -> Light | None:
    """Levelled: the key that the probe knows, or else the strongest light in its pixels."""
    if key := probe.key:
        return key.rotated(probe.camera.to_level())
    return next(iter(_split(probe, _LIGHTS)[0]), None)


def level(probe: ProbeSource) -> Probe:
    """Gives the probe of a camera with the same heading and no pitch or roll.

    Parameters
    ----------
    probe
        A `Probe`, or the path of a probe or of any 2:1 `.exr` or `.hdr` panorama.
    """
    probe = as_probe(probe)
    (ambient, key), to_level = probe.parts(), probe.camera.to_level()
    key = key and key.rotated(to_level)
    levelled = _derived(probe, rotation.rotate(ambient, to_level), key, "level", _level_camera(probe))
    if probe.track is None:
        return levelled
    return replace(levelled, track=replace(probe.track, rotations=to_level @ probe.track.rotations))


def adjust(probe: ProbeSource, turn_degrees: float = 0.0, strength: float = 1.0) -> Probe:
    """Gives a probe with its light turned, or made brighter or dimmer. Unlike `edit`'s, the change has no undo.

    Parameters
    ----------
    probe
        A `Probe`, or the path of a probe or of any 2:1 `.exr` or `.hdr` panorama.
    turn_degrees
        How far to turn the light to the right, about the true vertical.
    strength
        A factor on all the light.
    """
    values = Edits(turn=turn_degrees, strength=strength).given()
    probe = as_probe(probe)
    (ambient, key), to_level = probe.parts(), probe.camera.to_level()
    turn = to_level.T @ rotation.yaw(turn_degrees) @ to_level
    key = key and key.rotated(turn).scaled(strength)
    probe = replace(probe, record=replace(probe.record, edits=(*probe.record.edits, values)))
    return _derived(probe, rotation.rotate(ambient, turn) * strength, key, "adjust")


def resize(probe: ProbeSource, width: int) -> Probe:
    """Gives a probe with the same light in a map of another size.

    Parameters
    ----------
    probe
        A `Probe`, or the path of a probe or of any 2:1 `.exr` or `.hdr` panorama.
    width
        The width of the new map in texels, an even number. Its height is half that.
    """
    require(2 <= width <= MAX_WIDTH and width % 2 == 0, f"a map's width must be even, from 2 to {MAX_WIDTH}: {width}")
    probe = as_probe(probe)
    ambient, key = probe.parts()
    return _derived(probe, frame.resize(ambient, width // 2), key, "resize")


def has_camera(probe: Probe) -> bool:
    """Unlike someone else's panorama."""
    return probe.record.method is not None or probe.camera != Camera()


def shares_camera(photo: Photo, probe: Probe) -> bool:
    """Whether the probe has a camera, and that camera has the photo's shape."""
    return has_camera(probe) and math.isclose(probe.camera.aspect, photo.aspect, rel_tol=0.02)


def camera_for(photo: Photo, probe: Probe) -> Camera:
    """The probe's camera if they share it; else a level one with the photo's own lens."""
    if shares_camera(photo, probe):
        return replace(probe.camera, aspect=photo.aspect)
    return Camera(photo.fov_degrees or DEFAULT_FOV_DEGREES, photo.aspect)


def _level_camera(probe: Probe) -> Camera:
    return replace(probe.camera, pitch_degrees=0.0, roll_degrees=0.0)


def _split(probe: Probe, max_lights: int, in_place: bool = False) -> tuple[list[Light], Tensor]:
    """Levelled lights, and an ambient map that is not. Levelling first would widen a sun."""
    ambient = probe.tensor if in_place else probe.tensor.clone()
    key = probe.key if max_lights else None
    if key:
        remove_light(ambient, key, in_place=True)
    known = [key] if key else []
    found, ambient = split(ambient, max_lights - len(known), key, in_place=True)
    to_level = probe.camera.to_level()
    return [light.rotated(to_level) for light in known + found], ambient


def _harmonics(radiance: Tensor, camera: Camera) -> np.ndarray:
    return harmonics.window(harmonics.project(radiance, camera.to_level())).numpy()


def _derived(probe: Probe, ambient: Tensor, key: Light | None, step: str, camera: Camera | None = None) -> Probe:
    """The result counts as edited, so that no estimate replaces its file. It keeps `ambient`, if that is new."""
    if ambient.data_ptr() == probe.tensor.data_ptr():
        ambient = ambient.clone()
    record, camera = _derived_record(probe, step), camera or probe.camera
    derived = Probe.from_parts(ambient, key, camera, record, white=probe.white, edited=True, in_place=True)
    return replace(derived, track=probe.track) if probe.track else derived


def _derived_record(probe: Probe, step: str) -> Record:
    settings = probe.record.settings
    return replace(probe.record, settings=settings | {"derived": [*settings.get("derived", []), step]})
