"""Exports that are programs: a fixed script, with the scene in it as one JSON value."""

from importlib.resources import files

import torch

from chromeball.exports.documents import to_json
from chromeball.exports.scene import ExportScene, numbers
from chromeball.light.harmonics import sh_irradiance


def blender(scene: ExportScene) -> str:
    up_and_down = torch.tensor([[0.0, 1, 0], [0, -1, 0]])
    from_sky, from_ground = sh_irradiance(torch.from_numpy(scene.lighting.sh_total), up_and_down)
    document = scene.manifest() | {
        "backdrop": scene.backdrop_name,
        "transparent_film": scene.transparent_film,
        "resolution": scene.size,
        "camera_matrix": numbers(scene.camera_pose),
        "ground_colour": numbers((from_ground / from_sky).nan_to_num().clamp(0.02, 0.9)),
    }
    # JSON escapes every " inside a string, so no name can close the script's raw triple-quoted one.
    return _filled("blender.py.in", to_json(document))


def three(scene: ExportScene) -> str:
    document = to_json(scene.manifest()).replace("<", "\\u003c")  # so that no name can close a page's script element
    return _filled("three.js.in", document).replace("%MAP%", scene.map_name, 1)


def _filled(template: str, document: str) -> str:
    text = (files("chromeball.exports") / "templates" / template).read_text(encoding="utf-8")
    return text.replace("%SCENE%", document.strip())
