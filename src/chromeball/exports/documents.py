"""Exports that are JSON: plain, glTF, and the settings for Unity and Unreal."""

import json
import math
import re
from typing import Any

import torch

from chromeball.exports.scene import Scene, numbers
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import angles
from chromeball.light.lights import Light


def to_json(document: dict[str, Any]) -> str:
    """ASCII text, with each list of numbers on one line."""
    text = json.dumps(document, indent=2)
    return re.sub(r"\[\n[-+.,\de\s]+\]", lambda found: json.dumps(json.loads(found[0])), text) + "\n"


def plain(scene: Scene) -> str:
    return to_json(scene.manifest())


def gltf(scene: Scene) -> str:
    manifest, lights = scene.manifest(), scene.lighting.lights
    lens = {"yfov": math.radians(scene.fovs_degrees[1]), "aspectRatio": scene.camera.aspect, "znear": 0.01}
    nodes = [{"name": "Camera", "camera": 0, "matrix": numbers(scene.camera_pose.T.flatten())}]
    nodes += [
        {
            "name": f"Key{index + 1}",
            "matrix": numbers(scene.light_pose(light).T.flatten()),
            "extensions": {"KHR_lights_punctual": {"light": index}},
        }
        for index, light in enumerate(lights)
    ]
    extras = {key: value for key, value in manifest.items() if key not in ("lights", "camera")}
    extras["units"]["photometric"] = "intensities are lux if white in the photo is taken as 1 candela per square metre"
    document: dict[str, Any] = {
        "asset": {"version": "2.0", "generator": "chromeball"},
        "scene": 0,
        "scenes": [{"extras": extras, "nodes": list(range(len(nodes)))}],
        "nodes": nodes,
        "cameras": [{"type": "perspective", "perspective": lens}],
    }
    if lights:  # glTF forbids an empty list
        punctual = [
            {"type": "directional", "color": numbers(light.colour), "intensity": numbers(light.strength)}
            for light in lights
        ]
        document["extensionsUsed"] = ["KHR_lights_punctual"]
        document["extensions"] = {"KHR_lights_punctual": {"lights": punctual}}
    return to_json(document)


def unity(scene: Scene) -> str:
    manifest, camera = scene.manifest(), scene.camera
    for entry, light in zip(manifest["lights"], scene.lighting.lights, strict=True):
        pitch, heading = _travel_degrees(light)
        entry["unity"] = {
            "rotation": numbers([-pitch, heading, 0]),
            "color": _swatch(light),
            "intensity": numbers(light.strength / math.pi),  # its built-in and universal pipelines leave out 1 / pi
        }
    manifest["camera"]["unity"] = {
        "position": manifest["camera"]["position"],
        "rotation": numbers([-camera.pitch_degrees, 0, -camera.roll_degrees]),
        "field_of_view": numbers(scene.fovs_degrees[1]),
    }
    return to_json(manifest)


def unreal(scene: Scene) -> str:
    manifest, camera = scene.manifest(), scene.camera
    for entry, light in zip(manifest["lights"], scene.lighting.lights, strict=True):
        pitch, heading = _travel_degrees(light)
        entry["unreal"] = {
            "rotation": {"roll": 0.0, "pitch": pitch, "yaw": heading},
            "light_color": _swatch(light),
            "intensity": entry["strength"],
            "source_angle": entry["angular_diameter_degrees"],
        }
    manifest["camera"]["unreal"] = {
        "location_cm": numbers([0, 0, 100 * camera.height_metres]),
        "rotation": {"roll": numbers(camera.roll_degrees), "pitch": numbers(camera.pitch_degrees), "yaw": 0.0},
        "field_of_view": numbers(scene.fovs_degrees[0]),
    }
    return to_json(manifest)


def _travel_degrees(light: Light) -> list[float]:
    """The way its rays go: degrees above the horizon, and to the right of the camera's heading."""
    return numbers([angle.rad2deg() for angle in reversed(angles(-torch.tensor(light.direction)))])


def _swatch(light: Light) -> str:
    """Its colour as an editor's picker takes it: sRGB, in hexadecimal."""
    return bytes(to_bytes(linear_to_srgb(torch.tensor(light.colour))).tolist()).hex().upper()
