"""Runs in `bpy`: installs the extension's zip, uses it as a person would, and writes down what it saw.

A headless Blender has no event loop and draws nothing, so this calls the timer and the panels itself.
"""

import json
import math
import os
import sys
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import bpy
import numpy as np

archive, program, photo, probe = sys.argv[1:]
MODULE = "bl_ext.user_default.chromeball_light"
facts = {}


def refusal():
    try:
        bpy.ops.chromeball.light_from_photo(wait=True)
    except RuntimeError as error:
        return str(error)


def run_timer():
    """The number of its calls."""
    calls = 0
    while bpy.app.timers.is_registered(operators.watch):
        operators.watch()
        calls += 1
        time.sleep(0.02)
    return calls


def sky():
    image = stage.sky_nodes(bpy.context.scene)[0].image
    return np.array(image.pixels).reshape(image.size[1], image.size[0], -1)[::-1, :, :3].tolist()


def towards_key():
    bpy.context.view_layer.update()
    return list(stage.key_light(bpy.context.scene).matrix_world.col[2].xyz)


class Layout:
    """Lists what a panel shows, and fails on a property or an operator that Blender lacks."""

    def __init__(self):
        self.shown = []

    def prop(self, owner, name, **_):
        self.shown.append(owner.bl_rna.properties[name].identifier)

    def operator(self, name, **_):
        self.shown.append(getattr(bpy.ops.chromeball, name.partition(".")[2]).get_rna_type().name)

    def label(self, text):
        self.shown.append(text)

    def column(self, **_):
        return self


def drawn(panel):
    context = SimpleNamespace(scene=bpy.context.scene, preferences=bpy.context.preferences)
    context.region = SimpleNamespace(width=2000)
    layout = Layout()
    panel.draw(SimpleNamespace(layout=layout), context)
    return layout.shown


bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
operators, panels, stage = (import_module(f"{MODULE}.{name}") for name in ("operators", "panels", "stage"))
preferences, settings = bpy.context.preferences.addons[MODULE].preferences, bpy.context.scene.chromeball

preferences.program = str(Path("nothing here").absolute())
facts["no program"] = refusal()
preferences.program = program
facts["no photo"] = refusal()
settings.photo = archive
facts["not a photo"] = refusal()

settings.photo = photo
bpy.ops.chromeball.light_from_photo()
operators.watch()
job = operators.running.job
facts["while working"] = drawn(panels.PhotoPanel)
bpy.ops.chromeball.cancel()
facts["cancelled"] = [job._process.returncode != 0, job.folder.exists(), len(bpy.context.scene.objects)]

bpy.ops.chromeball.light_from_photo()
facts["objects on return"] = len(bpy.context.scene.objects)
facts["timer calls"] = run_timer()
facts["estimated"] = sorted(item.name for item in bpy.context.scene.objects if "chromeball" in item)
facts["report"] = drawn(panels.PhotoPanel)

settings.probe = probe
editor = bpy.context.window_manager.windows[0].screen.areas[0]
editor.type = "TEXT_EDITOR"
editor.spaces.active.text = bpy.data.texts.new("a script of the user's")
with bpy.context.temp_override(window=bpy.context.window_manager.windows[0], area=editor):
    assert bpy.context.space_data.text
    bpy.ops.chromeball.light_from_photo(wait=True)
facts["objects"] = sorted(item.name for item in bpy.context.scene.objects if "chromeball" in item)
facts["controls"] = drawn(panels.KeyPanel)
facts["bearing"] = [math.degrees(settings.azimuth), math.degrees(settings.elevation)]
facts["sky"] = sky()

settings.azimuth, settings.elevation = math.radians(90), math.radians(30)
stage.key_light(bpy.context.scene).data.energy = 7
bpy.ops.chromeball.move_glow(wait=True)
bpy.ops.wm.save_as_mainfile(filepath=str(Path("saved.blend").absolute()))
bpy.ops.wm.open_mainfile(filepath=bpy.data.filepath)
facts["moved key"], facts["moved sky"] = towards_key(), sky()
facts["strength"] = stage.key_light(bpy.context.scene).data.energy
facts["backdrop"] = list(bpy.context.scene.camera.data.background_images[0].image.size)

bpy.ops.preferences.addon_disable(module=MODULE)
facts["left behind"] = hasattr(bpy.context.scene, "chromeball")
Path("facts.json").write_text(json.dumps(facts))
os._exit(0)  # bpy 4.2 crashes on its way out once any script has registered an operator
