"""Runs inside Blender after an export: renders the pole and the six views into the working folder."""

import json
import math
import sys
from pathlib import Path

import bpy
from mathutils import Matrix, Vector

rig, scene = json.loads(sys.argv[-1]), bpy.context.scene


def z_up(x, y, z):
    return Vector((x, -z, y))


def paint(item, value):
    material = bpy.data.materials.new("matte")
    material.use_nodes = True
    matte = material.node_tree.nodes.new("ShaderNodeBsdfDiffuse")
    matte.inputs[0].default_value = (value, value, value, 1)
    material.node_tree.links.new(matte.outputs[0], material.node_tree.nodes["Material Output"].inputs[0])
    item.data.materials.clear()
    item.data.materials.append(material)


def render(name, samples):
    scene.cycles.samples = samples
    scene.render.image_settings.file_format = "PNG" if name.endswith("png") else "OPEN_EXR"
    scene.render.filepath = str(Path.cwd() / name)
    bpy.ops.render.render(write_still=True)


top = z_up(*rig["top"])
bpy.ops.mesh.primitive_uv_sphere_add(radius=rig["radius"], location=top)
paint(bpy.context.object, 0)
bpy.ops.mesh.primitive_cylinder_add(radius=0.015, depth=top.z, location=(top.x, top.y, top.z / 2))
paint(bpy.context.object, 0)
render("as_exported.png", 16)

ground = scene.objects["Shadow catcher"]
ground.is_shadow_catcher = False
paint(ground, 1)
render("pole.exr", 16)

for item in scene.objects:
    item.hide_render = item.type == "MESH" or item.hide_render
tree = scene.world.node_tree
tree.links.remove(tree.nodes["Light Path"].outputs["Is Camera Ray"].links[0])  # show the map, not the photo
tree.nodes["Mix Shader"].inputs[0].default_value = 0
scene.render.resolution_x = scene.render.resolution_y = rig["view_size"]
scene.camera.data.angle = math.radians(rig["view_fov"])
for index, view in enumerate(rig["views"]):
    forward, up = z_up(*view["forward"]), z_up(*view["up"])
    scene.camera.matrix_world = Matrix([forward.cross(up), up, -forward]).transposed().to_4x4()
    render(f"{index}.exr", 4)
