"""Exports that are JSON: plain, glTF, and the settings for Unity and Unreal."""

import json
import math
import re
from typing import Any

import torch
from torch import Tensor

from chromeball.exports.scene import ExportScene, numbers
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import angles
from chromeball.light.lights import Light


def to_json(document: dict[str, Any]) -> str:
    """ASCII text, with each list of numbers on one line."""
    text = json.dumps(document, indent=2)
    return re.sub(r"\[\n[-+.,\de\s]+\]", lambda found: json.dumps(json.loads(found[0])), text) + "\n"


def plain(scene: ExportScene) -> str:
    return to_json(scene.manifest())


def gltf(scene: ExportScene) -> str:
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
    extras["units"]["photometric"] = "intensities are lux if a radiance of 1 is taken as 1 candela per square metre"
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


def unity(scene: ExportScene) -> str:
    manifest, camera = scene.manifest(), scene.camera
    for entry, light in zip(manifest["lights"], scene.lighting.lights, strict=True):
        pitch, heading = _travel_degrees(light)
        entry["unity"] = {
            "rotation": numbers([-pitch, heading, 0]),
            "color": _swatch(light),
            "intensity": numbers(light.strength / math.pi),  # its built-in and universal pipelines leave out 1 / pi
            "built_in": _gamma_space_light(light),
        }
    manifest["camera"]["unity"] = {
        "position": manifest["camera"]["position"],
        "rotation": numbers([-camera.pitch_degrees, 0, -camera.roll_degrees]),
        "field_of_view": numbers(scene.fovs_degrees[1]),
    }
    return to_json(manifest)


def unreal(scene: ExportScene) -> str:
    manifest, camera = scene.manifest(), scene.camera
    for entry, light in zip(manifest["lights"], scene.lighting.lights, strict=True):
        pitch, heading = _travel_degrees(light)
        entry["unreal"] = {
            "rotation": {"roll": 0.0, "pitch": pitch, "yaw": heading},
            "light_color": _swatch(light),
            "intensity": entry["strength"],
            "source_angle": entry["angular_diameter_degrees"],
        }
    manifest["unreal_sky_light"] = {
        "source_type": "SLS Specified Cubemap",
        "cubemap": scene.map_name,
        "source_cubemap_angle": 0.0,
        "intensity_scale": 1.0,
        "lower_hemisphere_is_solid_color": False,  # on by default, which makes the light from the ground black
    }
    manifest["camera"]["unreal"] = {
        "location_cm": numbers([0, 0, 100 * camera.height_metres]),
        "rotation": {"roll": numbers(camera.roll_degrees), "pitch": numbers(camera.pitch_degrees), "yaw": 0.0},
        "field_of_view": numbers(scene.fovs_degrees[0]),
    }
    return to_json(manifest)


def _travel_degrees(light: Light) -> list[float]:
    """The way its rays go: degrees above the horizon, and to the right of the camera's heading."""
    azimuth, elevation = angles(-torch.tensor(light.direction))
    return numbers([elevation.rad2deg(), azimuth.rad2deg()])


def _gamma_space_light(light: Light) -> dict[str, Any]:
    """For Unity's built-in pipeline, which by default multiplies colour by intensity first and linearises that."""
    linear = torch.tensor(light.irradiance) / math.pi
    encoded = torch.where(linear < 1, linear_to_srgb(linear), linear ** (1 / 2.2))
    intensity = encoded.max().clamp(min=1e-9)
    return {"color": _hexadecimal(encoded / intensity), "intensity": numbers(intensity)}


def _swatch(light: Light) -> str:
    """Its colour as an editor's picker takes it: sRGB, in hexadecimal."""
    return _hexadecimal(linear_to_srgb(torch.tensor(light.colour)))


def _hexadecimal(shares: Tensor) -> str:
    return bytes(to_bytes(shares).tolist()).hex().upper()
