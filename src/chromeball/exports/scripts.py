"""Exports that are programs: a fixed script, with the scene in it as one JSON value."""

from importlib.resources import files

from chromeball.exports.documents import to_json
from chromeball.exports.scene import ExportScene, numbers


def blender(scene: ExportScene) -> str:
    document = scene.manifest() | {
        "backdrop": scene.backdrop_name,
        "transparent_film": scene.transparent_film,
        "resolution": scene.size,
        "camera_matrix": numbers(scene.camera_pose),
        "ground_colour": numbers(scene.ground_albedo),
    }
    # JSON escapes every " inside a string, so no name can close the script's raw triple-quoted one.
    return _filled("blender.py.in", to_json(document))


def three(scene: ExportScene) -> str:
    document = to_json(scene.manifest()).replace("<", "\\u003c")  # so that no name can close a page's script element
    module = _filled("three.js.in", document).replace("%STAGE%", template("three_stage.js").strip(), 1)
    for slot, name in {"%MAP%": scene.map_name, "%BACKDROP%": scene.backdrop_name}.items():
        address = f'new URL("./{name}", import.meta.url)' if name else "null"
        module = module.replace(slot, address, 1)  # the slots come before any text of the user's
    return module


def template(name: str) -> str:
    return (files("chromeball.exports") / "templates" / name).read_text(encoding="utf-8")


def _filled(name: str, document: str) -> str:
    return template(name).replace("%SCENE%", document.strip())
