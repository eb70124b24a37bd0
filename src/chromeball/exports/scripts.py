"""Exports that are programs: a fixed script, with the scene in it as one JSON value."""

from importlib.resources import files

import torch

from chromeball.exports.documents import to_json
from chromeball.exports.scene import Scene, numbers
from chromeball.light.harmonics import sh_irradiance


def blender(scene: Scene) -> str:
    received = sh_irradiance(torch.from_numpy(scene.lighting.sh_total), torch.tensor([[0.0, 1, 0], [0, -1, 0]]))
    document = scene.manifest() | {
        "backdrop": scene.backdrop_name,
        "resolution": scene.size,
        "camera_matrix": numbers(scene.camera_pose),
        "ground_colour": numbers((received[1] / received[0]).nan_to_num().clamp(0.02, 0.9)),
    }
    # JSON escapes every " inside a string, so no name can close the script's raw triple-quoted one.
    return _filled("blender.py.in", to_json(document))


def three(scene: Scene) -> str:
    return _filled("three.js.in", to_json(scene.manifest()).replace("<", "\\u003c")).replace("%MAP%", scene.map_name, 1)


def _filled(template: str, document: str) -> str:
    text = (files("chromeball.exports") / "templates" / template).read_text(encoding="utf-8")
    return text.replace("%SCENE%", document.strip())
