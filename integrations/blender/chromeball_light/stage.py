"""What a finished job does to a scene."""

import runpy

import bpy

from .job import Job


def build(scene: bpy.types.Scene, job: Job) -> None:
    """Runs the script of `chromeball export --to blender`, which is all the scene code that there is."""
    earlier_images = set(bpy.data.images)
    with bpy.context.temp_override(scene=scene, area=None, region=None):  # or it looks beside an open text
        runpy.run_path(str(job.script), run_name="__main__")
    for image in set(bpy.data.images) - earlier_images:
        _pack(image)


def replace_sky(scene: bpy.types.Scene, job: Job) -> None:
    """Takes the job's ambient map, and leaves the rest of the scene as the user has it."""
    (path,) = job.folder.glob("*_ambient.exr")
    image = bpy.data.images.load(str(path))
    image.colorspace_settings.is_data = True
    _pack(image)
    for node in sky_nodes(scene):
        node.image = image


def sky_nodes(scene: bpy.types.Scene) -> list[bpy.types.Node]:
    is_ours = scene.world and "chromeball" in scene.world
    return [node for node in scene.world.node_tree.nodes if node.type == "TEX_ENVIRONMENT"] if is_ours else []


def key_light(scene: bpy.types.Scene) -> bpy.types.Object | None:
    """The first of the suns that the script made."""
    suns = [item for item in scene.objects if "chromeball" in item and item.type == "LIGHT"]
    return min(suns, key=lambda sun: sun.name, default=None)


def _pack(image: bpy.types.Image) -> None:
    """Into the .blend file, since the job's folder goes."""
    image.pack()
    image.filepath_raw = "//" + image.name
