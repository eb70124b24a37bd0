"""Renders a scene of `benchmarks/insert_stage.py` with Cycles. It runs in a Python that has bpy 5.

    python benchmarks/insert_cycles.py FOLDER SAMPLES LEFT TOP RIGHT BOTTOM

It writes FOLDER/cycles.png, and prints the wall and CPU seconds of the render. Cycles keeps its defaults, adaptive
sampling and denoising among them, but for a box filter and no clamp, which the converged render has too. It traces
only the given rectangle of pixels, and is given the ground itself, which costs it less than a shadow catcher.
"""

import json
import math
import sys
import time
from pathlib import Path

import bpy

folder, samples, (left, top, right, bottom) = Path(sys.argv[1]), int(sys.argv[2]), map(int, sys.argv[3:])
stage = json.loads((folder / "stage.json").read_text())
bpy.ops.wm.read_factory_settings(use_empty=True)
scene = bpy.context.scene


def z_up(point):
    return point[0], -point[2], point[1]


def chain(tree, *kinds):
    """Nodes that replace all in a tree. Each one's first output goes to the next one's first input."""
    tree.nodes.clear()
    nodes = [tree.nodes.new(f"ShaderNode{kind}") for kind in kinds]
    for source, target in zip(nodes, nodes[1:]):  # noqa: B905, RUF007
        tree.links.new(source.outputs[0], target.inputs[0])
    return nodes


def paint(item, *kinds):
    material = bpy.data.materials.new("paint")
    item.data.materials.clear()
    item.data.materials.append(material)
    return chain(material.node_tree, *kinds, "OutputMaterial")[:-1]


def add_world():
    scene.world = bpy.data.worlds.new("sky")
    _, turn, sky, *_ = chain(
        scene.world.node_tree, "TexCoord", "Mapping", "TexEnvironment", "Background", "OutputWorld"
    )
    turn.inputs["Rotation"].default_value = 0, 0, -math.pi / 2
    sky.image = bpy.data.images.load(str(folder / "sky.exr"))


def add_ground():
    bpy.ops.mesh.primitive_plane_add(size=200)
    _, scale, tiles, _ = paint(bpy.context.object, "NewGeometry", "Mapping", "TexImage", "BsdfDiffuse")
    scale.inputs["Scale"].default_value = [0.5 / stage["tiled_reach"]] * 3
    scale.inputs["Location"].default_value = 0.5, 0.5, 0
    tiles.image, tiles.extension = bpy.data.images.load(str(folder / "tiles.exr")), "EXTEND"


def add_ball(material, centre):
    bpy.ops.mesh.primitive_uv_sphere_add(segments=96, ring_count=48, radius=stage["size"] / 2, location=z_up(centre))
    bpy.ops.object.shade_smooth()
    (shader,) = paint(
        bpy.context.object, {"chrome": "BsdfAnisotropic", "grey": "BsdfDiffuse", "glass": "BsdfGlass"}[material]
    )
    shader.inputs["Color"].default_value = [0.18 if material == "grey" else 1] * 3 + [1]
    shader.inputs["Roughness"].default_value = 0


def add_mesh():
    bpy.ops.wm.obj_import(filepath=stage["object"])
    (image,) = (image for image in bpy.data.images if image.filepath.endswith(".png"))
    texture, _ = paint(bpy.context.object, "TexImage", "BsdfDiffuse")
    texture.image = image


def set_up_rendering():
    bpy.ops.object.camera_add(location=z_up(stage["eye"]), rotation=(math.radians(90 + stage["pitch"]), 0, 0))
    scene.camera = bpy.context.object
    scene.camera.data.angle = math.radians(stage["fov"])
    render, (width, height) = scene.render, (640, 480)
    render.engine, render.resolution_x, render.resolution_y, render.dither_intensity = "CYCLES", width, height, 0
    render.use_border, render.border_min_x, render.border_max_x = True, left / width, right / width
    render.border_min_y, render.border_max_y = 1 - bottom / height, 1 - top / height
    render.filepath = str(folder / "cycles.png")
    scene.view_settings.view_transform = "Standard"
    scene.cycles.samples, scene.cycles.pixel_filter_type, scene.cycles.sample_clamp_indirect = samples, "BOX", 0


add_world()
add_ground()
for ball in stage["balls"].items():
    add_ball(*ball)
if not stage["balls"]:
    add_mesh()
set_up_rendering()
wall, cpu = time.perf_counter(), time.process_time()
bpy.ops.render.render(write_still=True)
print("seconds", time.perf_counter() - wall, time.process_time() - cpu, file=sys.stderr)
