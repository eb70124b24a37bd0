"""What a probe holds, in plain words and as JSON."""

import logging
import math
from dataclasses import asdict
from typing import Any

import torch

from chromeball.light.camera import Camera
from chromeball.light.frame import angles
from chromeball.light.lights import Light
from chromeball.probe.edits import Edits
from chromeball.probe.layers import HARD_DEGREES, Layers
from chromeball.probe.lighting import ProbeSource, as_probe, key_light
from chromeball.probe.probe import Probe
from chromeball.progress import log

LOW_CONFIDENCE = 0.5
"""Below this, the key light is more likely than not to be over 30 degrees off."""
_SIDES = (
    "ahead",
    "ahead to the right",
    "to the right",
    "behind to the right",
    "behind the camera",
    "behind to the left",
    "to the left",
    "ahead to the left",
)


def info(probe: ProbeSource) -> dict[str, Any]:
    """Says what a probe holds, as `chromeball info --json` does.

    Parameters
    ----------
    probe
        A `Probe`, or the path of a probe or of any 2:1 `.exr` or `.hdr` panorama.

    Returns
    -------
    dict[str, Any]
        Its key light, camera, sources and edits, as JSON values. The key is levelled, and angles are in
        degrees.
    """
    probe = as_probe(probe)
    key, record = main_light(probe), asdict(probe.record)
    return {
        "summary": _sentence(probe, key),
        "key": key and _key_values(key),
        "camera": asdict(probe.camera) | {"size": probe.camera.size and list(probe.camera.size)},
        "white": probe.white,
        "width": probe.radiance.shape[1],
        **record,
        "sources": list(record["sources"]),
        "edits": list(record["edits"]),
        "edited": probe.edited,
        "can_undo": probe.original is not None,
    }


def describe(probe: Probe, camera: Camera | None = None) -> str:
    """One line: `describe_key`, and the probe's camera or another."""
    return _sentence(probe, main_light(probe), camera)


def describe_key(probe: Probe, key: Light | None) -> str:
    """Where the probe's `main_light` is, whether it is hard, and how sure that is."""
    if key is None:
        return "no key light: the light is even"
    azimuth, elevation = bearing(key)
    hardness = "hard" if key.angular_diameter_degrees <= HARD_DEGREES else "soft"
    degrees = f"azimuth {round(azimuth)}°, elevation {round(elevation)}°"
    return f"{hardness} key light {_place_words(azimuth, elevation)} ({degrees}){_sureness(probe)}"


def describe_camera(camera: Camera) -> str:
    pitch, roll = round(camera.pitch_degrees), round(camera.roll_degrees)
    lens = f"field of view {camera.fov_degrees:.0f}°"
    return f"camera: {lens}, pitch {pitch}°, roll {roll}°, height {camera.height_metres:.3g} m"


def announce(probe: Probe, camera: Camera | None = None) -> None:
    """Logs `describe`, and how to correct a key light that is in doubt."""
    if not log.isEnabledFor(logging.INFO):
        return
    log.info("%s", describe(probe, camera))
    confidence = _confidence(probe)
    if confidence is not None and confidence < LOW_CONFIDENCE:
        log.info(
            "the key light's direction is uncertain; correct it with `chromeball edit`, by --shadow, --key-at or --key"
        )


def report(probe: Probe) -> str:
    """All of `info`, for people."""
    key, record, camera = main_light(probe), probe.record, probe.camera
    made = f"{record.source or 'a picture in memory'}, by {record.method}" if record.method else "a panorama"
    rows = [("from", made), ("map", f"{probe.radiance.shape[1]}x{len(probe.radiance)}")]
    rows += [("also from", str(source.get("name") or source.get("kind"))) for source in record.sources]
    if camera.size:
        rows.append(("photo", f"{camera.size[0]}x{camera.size[1]}"))
    if probe.white:
        rows.append(("white", f"{probe.white:.4g}"))
    if key:
        irradiance = ", ".join(f"{channel:.3g}" for channel in key.irradiance)
        rows.append(("key", f"RGB irradiance {irradiance}; {key.angular_diameter_degrees:.3g}° wide"))
    rows += [(f"edit {number}", str(Edits.among(each))) for number, each in enumerate(record.edits, 1)]
    if steps := record.settings.get("derived"):
        rows.append(("steps", ", ".join(map(str, steps))))
    if probe.edited and not (probe.original or steps):
        rows.append(("changed", "its pixels or its camera were changed by hand"))
    lines = [f"{name:<10} {_printable(value)}" for name, value in rows]
    return "\n".join([_sentence(probe, key), *lines])


def main_light(probe: Probe) -> Light | None:
    """Levelled: the light that `edit` takes for the key. A broad glow counts too, though `find_lights` leaves it."""
    if key := key_light(probe):
        return key
    glow = Layers.of(probe, find_key=False).reduced(64).with_found_key().key
    return glow and glow.rotated(probe.camera.to_level())


def bearing(light: Light) -> tuple[float, float]:
    """A levelled light's azimuth and elevation in degrees."""
    azimuth, elevation = angles(torch.tensor(light.direction, dtype=torch.float64))
    return math.degrees(azimuth), math.degrees(elevation)


def _sentence(probe: Probe, key: Light | None, camera: Camera | None = None) -> str:
    return f"{describe_key(probe, key)}; {describe_camera(camera or probe.camera)}"


def _sureness(probe: Probe) -> str:
    if _was_aimed(probe):
        return ", as corrected"
    confidence = probe.record.confidence
    return "" if confidence is None else f", confidence {confidence:.0%}"


def _place_words(azimuth: float, elevation: float) -> str:
    if abs(elevation) > 78:
        return "overhead" if elevation > 0 else "straight below"
    side = _SIDES[round(azimuth / 45) % len(_SIDES)]
    if elevation < -0.5:
        return f"{side}, below the horizon"
    if elevation < 25:
        return f"{side}, low"
    return f"{side}, halfway up" if elevation < 52 else f"{side}, high"


def _key_values(key: Light) -> dict[str, Any]:
    azimuth, elevation = bearing(key)
    return {
        "azimuth_degrees": round(azimuth, 3),
        "elevation_degrees": round(elevation, 3),
        "direction": list(key.direction),
        "irradiance": list(key.irradiance),
        "angular_diameter_degrees": key.angular_diameter_degrees,
        "hard": key.angular_diameter_degrees <= HARD_DEGREES,
    }


def _confidence(probe: Probe) -> float | None:
    """The estimator's, unless the user has put the key somewhere else."""
    return None if _was_aimed(probe) else probe.record.confidence


def _was_aimed(probe: Probe) -> bool:
    return any(each.get(name) for each in probe.record.edits for name in ("key", "key_at", "shadow", "turn"))


def _printable(text: str) -> str:
    """A name from a file's header must not steer the terminal."""
    return text if text.isprintable() else ascii(text)
