"""Runs inside Blender: opens an export, and renders the pole and the six views into the working folder."""

import json
import math
import runpy
import sys
import warnings
from pathlib import Path

import bpy
from mathutils import Color, Matrix, Vector

rig, scene = json.loads(sys.argv[-1]), bpy.context.scene


def z_up(x, y, z):
    return Vector((x, -z, y))


def paint(item, value):
    material = bpy.data.materials.new("matte")
    if bpy.app.version < (5, 0, 0):
        material.use_nodes = True
    tree = material.node_tree
    matte = tree.nodes.new("ShaderNodeBsdfDiffuse")
    matte.inputs[0].default_value = (value, value, value, 1)
    tree.links.new(matte.outputs[0], tree.get_output_node("ALL").inputs[0])
    item.data.materials.clear()
    item.data.materials.append(material)


def render(name, samples):
    scene.cycles.samples, scene.cycles.use_denoising = samples, False
    scene.render.image_settings.file_format = "PNG" if name.endswith("png") else "OPEN_EXR"
    scene.render.filepath = str(Path.cwd() / name)
    bpy.ops.render.render(write_still=True)


def run_script():
    """In an unusual Blender, and twice, which must equal once."""
    if rig.get("language"):
        if bpy.app.binary_path:  # the module comes without translations
            bpy.context.preferences.view.language = rig["language"]
        bpy.context.preferences.view.use_translate_new_dataname = True
        for item, name in zip(list(scene.objects), ("Würfel", "Licht", "Kamera"), strict=True):
            item.name = name
    if rig.get("exclude"):
        bpy.context.view_layer.layer_collection.children[0].exclude = True
        bpy.context.view_layer.active_layer_collection = bpy.context.view_layer.layer_collection
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)
        for _ in range(2):
            runpy.run_path(rig["export"], run_name="__main__")
    scene.objects["Photo light"].rotation_euler.z = math.radians(rig.get("turn", 0))
    return scene.objects["Shadow catcher"]


def import_file():
    """With the remedies that the docs give."""
    for item in list(scene.objects):
        bpy.data.objects.remove(item)
    if rig["export"].endswith(".gltf"):
        bpy.ops.import_scene.gltf(filepath=rig["export"], export_import_convert_lighting_mode="COMPAT")
    else:
        bpy.ops.wm.usd_import(filepath=rig["export"])
        for light in bpy.data.lights:
            if light.type == "SUN":
                light.energy /= 4
                light.angle /= 2
    scene.camera = next(item for item in scene.objects if item.type == "CAMERA")
    scene.render.engine = "CYCLES"
    scene.render.resolution_x, scene.render.resolution_y = rig["size"]
    bpy.ops.mesh.primitive_plane_add(size=200)
    return bpy.context.object


ground = run_script() if rig["export"].endswith(".py") else import_file()
scene.world.cycles.sampling_method = "NONE"  # the ambient map is smooth, and each render would analyse it
facts = {
    "lens": scene.camera.data.lens,
    "suns": [item.data.energy for item in scene.objects if item.type == "LIGHT" and item.data.type == "SUN"],
    "to_rec709": [list(Color(row).from_scene_linear_to_rec709_linear()) for row in Matrix.Identity(3)],
}
Path("facts.json").write_text(json.dumps(facts))

top = z_up(*rig["top"])
bpy.ops.mesh.primitive_uv_sphere_add(radius=rig["radius"], location=top)
paint(bpy.context.object, 0)
bpy.ops.mesh.primitive_cylinder_add(radius=0.015, depth=top.z, location=(top.x, top.y, top.z / 2))
paint(bpy.context.object, 0)
if ground.is_shadow_catcher:
    render("as_exported.png", 12)

ground.is_shadow_catcher = scene.render.film_transparent = False
paint(ground, 1)
render("pole.exr", 12)

for item in scene.objects:
    item.hide_render = item.type == "MESH" or item.hide_render
for node in scene.world.node_tree.nodes:
    if node.type == "MIX_SHADER":  # show the map, not the photo
        scene.world.node_tree.links.remove(node.inputs[0].links[0])
        node.inputs[0].default_value = 0
scene.render.resolution_x = scene.render.resolution_y = rig["view_size"]
scene.camera.data.sensor_fit = "AUTO"
scene.camera.data.angle = math.radians(rig["view_fov"])
for index, view in enumerate(rig["views"]):
    forward, up = z_up(*view["forward"]), z_up(*view["up"])
    scene.camera.matrix_world = Matrix([forward.cross(up), up, -forward]).transposed().to_4x4()
    render(f"{index}.exr", 4)
