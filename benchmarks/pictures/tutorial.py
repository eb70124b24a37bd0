"""The tutorial's pictures, from the tutorial's own commands."""

import subprocess
from pathlib import Path

from PIL import Image

from benchmarks.pictures.drawing import DOCS, marked, save
from benchmarks.pictures.markdown import commands_in
from chromeball.cli import app

_ADD_MONKEY = """
import bpy
bpy.ops.mesh.primitive_monkey_add(size=1, location=(0.2, 3.3, 0.27), rotation=(-0.62, 0, 0.4))
bpy.ops.object.shade_smooth()
monkey = bpy.context.object
monkey.modifiers.new("Smooth", "SUBSURF").render_levels = 2
paint = bpy.data.materials.new("Teal")
paint.diffuse_color, paint.roughness = (0.03, 0.2, 0.22, 1), 0.35
monkey.data.materials.append(paint)
bpy.context.scene.cycles.samples = 32
"""


def main() -> None:
    for program, *arguments in commands_in(DOCS / "tutorial.md"):
        if program == "blender":
            _render_monkey(Path(arguments[-1]).resolve())
        else:
            app(arguments)
        if arguments[0] == "estimate":  # the edit redraws it
            save(Image.open("example_preview.png"), "tutorial_preview")
        if arguments[0] == "edit":
            save(_clicks(Image.open("example.png"), arguments[-3:]), "tutorial_shadow")
    save(Image.open("example.png"), "tutorial_photo")
    save(Image.open("balls.png"), "tutorial_balls")
    save(Image.open("monkey1.png"), "tutorial_blender")


def _render_monkey(script: Path) -> None:
    scene = ["--python-exit-code", "1", "--python", script, "--python-expr", _ADD_MONKEY]
    render = ["--render-output", script.with_name("monkey#"), "--render-frame", "1"]
    subprocess.run(["blender", "--background", *scene, *render], check=True, capture_output=True, timeout=600)


def _clicks(photo: Image.Image, points: list[str]) -> Image.Image:
    """The corner of the photo that holds the points, at twice its size."""
    left, top, right, bottom = 320, 170, 640, 340
    corner = photo.resize(
        (2 * (right - left), 2 * (bottom - top)), Image.Resampling.LANCZOS, (left, top, right, bottom)
    )
    marks = {}
    for name, point in zip(("foot", "tip", "shadow's tip"), points, strict=True):
        across, down = map(float, point.split(","))
        marks[f"{name} {point}"] = (2 * (across - left), 2 * (down - top))
    return marked(corner, marks, 18)
