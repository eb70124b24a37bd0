"""The buttons. One job runs at a time, and a timer watches it, so Blender never waits."""

import math
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import bpy
from bpy.props import BoolProperty

from . import stage
from .job import Job, JobFailed

_POLL_SECONDS = 0.1
_OFFLINE_HINT = "If a model must be downloaded, turn on Preferences > System > Allow Online Access."


@dataclass(frozen=True)
class Task:
    job: Job
    scene_id: int
    """An undo makes a reference to the scene itself invalid."""
    finish: Callable[[bpy.types.Scene, Job], None]


running: Task | None = None


def watch() -> float | None:
    """The timer: it gives the seconds until its next look, or None once the task is over."""
    task = running
    scene = task and next((each for each in bpy.data.scenes if each.session_uid == task.scene_id), None)
    is_over = True
    try:
        if scene:
            is_over = _advance(task, scene)
    finally:
        if is_over:
            cancel()
        _redraw()
    return None if is_over else _POLL_SECONDS


@bpy.app.handlers.persistent
def cancel(*_: object) -> None:
    global running
    if running:
        running.job.close()
    running = None
    if bpy.app.timers.is_registered(watch):
        bpy.app.timers.unregister(watch)


def _advance(task: Task, scene: bpy.types.Scene) -> bool:
    settings = scene.chromeball
    try:
        if not task.job.advance():
            return False
    except JobFailed as error:
        hint = "" if bpy.app.online_access else _OFFLINE_HINT
        settings.report, settings.failed = f"{error}\n{hint}".strip(), True
        return True
    task.finish(scene, task.job)
    settings.report = "\n".join(task.job.messages)
    if bpy.ops.ed.undo_push.poll():
        bpy.ops.ed.undo_push(message="Light from photo")
    return True


def _redraw() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "VIEW_3D":
                area.tag_redraw()


def _new_job(context: bpy.types.Context, export_options: list[str]) -> Job:
    settings = context.scene.chromeball
    chosen = context.preferences.addons[__package__].preferences.program
    program = shutil.which(bpy.path.abspath(chosen) if chosen else "chromeball")
    if program is None:
        raise JobFailed("The chromeball command was not found. Install it, and name it in this add-on's preferences.")
    if not settings.photo:
        raise JobFailed("Choose a photo first.")
    probe = _file(settings.probe) if settings.probe else None
    return Job(program, _file(settings.photo), probe, export_options, bpy.app.online_access)


def _file(name: str) -> Path:
    path = Path(bpy.path.abspath(name)).absolute()
    if not path.is_file():
        raise JobFailed(f"{path} is not a file.")
    return path


class _RunsChromeball:
    wait: BoolProperty(description="Return only once it is done, as a script needs", options={"HIDDEN", "SKIP_SAVE"})

    def start(
        self, context: bpy.types.Context, export_options: list[str], finish: Callable[[bpy.types.Scene, Job], None]
    ) -> set[str]:
        global running
        settings = context.scene.chromeball
        settings.report, settings.failed = "", False
        try:
            running = Task(_new_job(context, export_options), context.scene.session_uid, finish)
        except JobFailed as error:
            settings.report, settings.failed = str(error), True
        else:
            bpy.app.timers.register(watch)
        while self.wait and watch():
            time.sleep(_POLL_SECONDS)
        if settings.failed:
            self.report({"ERROR"}, settings.report)
            return {"CANCELLED"}
        return {"FINISHED"}


class LightFromPhoto(_RunsChromeball, bpy.types.Operator):
    """Add the photo's world, sun, camera, backdrop and shadow catcher, in place of any earlier ones"""

    bl_idname = "chromeball.light_from_photo"
    bl_label = "Light from Photo"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return running is None

    def execute(self, context: bpy.types.Context) -> set[str]:
        return self.start(context, ["--transparent"] if context.scene.chromeball.transparent else [], stage.build)


class MoveGlow(_RunsChromeball, bpy.types.Operator):
    """Move the sky's glow to where the key light now is, so that reflections agree with it"""

    bl_idname = "chromeball.move_glow"
    bl_label = "Move Glow to Key"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return running is None and bool(stage.key_light(context.scene) and stage.sky_nodes(context.scene))

    def execute(self, context: bpy.types.Context) -> set[str]:
        settings = context.scene.chromeball
        bearing = f"{math.degrees(settings.azimuth):.2f},{math.degrees(settings.elevation):.2f}"
        return self.start(context, ["--key", bearing], stage.replace_sky)


class Cancel(bpy.types.Operator):
    """Stop chromeball, and leave the scene as it is"""

    bl_idname = "chromeball.cancel"
    bl_label = "Cancel"

    def execute(self, context: bpy.types.Context) -> set[str]:
        cancel()
        return {"FINISHED"}
