"""What the user sets. The key's direction lives in its sun, so it also follows a rotation made by hand."""

import math

import bpy
from bpy.props import BoolProperty, FloatProperty, StringProperty
from mathutils import Vector

from .stage import key_light

_RELATIVE_PATHS = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5, 0) else set()
_NEARLY_UPRIGHT = math.radians(89.9)
"""A sun that is straight overhead would lose its azimuth."""


def _bearing(scene: bpy.types.Scene) -> tuple[float, float]:
    """The key's radians to the right of the camera's heading, which is +Y, and above the horizon."""
    key = key_light(scene)
    x, y, z = key.matrix_basis.col[2].xyz if key else (0, 1, 0)
    return math.atan2(x, y), math.atan2(z, math.hypot(x, y))


def _aim(scene: bpy.types.Scene, azimuth: float, elevation: float) -> None:
    if key := key_light(scene):
        level = math.cos(elevation)
        towards = Vector((level * math.sin(azimuth), level * math.cos(azimuth), math.sin(elevation)))
        key.rotation_euler = towards.to_track_quat("Z", "Y").to_euler()


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    program: StringProperty(
        name="chromeball command",
        description="The path that `which chromeball` prints, or `where chromeball` on Windows. Empty searches PATH",
        subtype="FILE_PATH",
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(self, "program")


class SceneSettings(bpy.types.PropertyGroup):
    photo: StringProperty(name="Photo", subtype="FILE_PATH", options=_RELATIVE_PATHS)
    probe: StringProperty(
        name="Probe",
        description="Optional: a probe that you have corrected, or an HDR panorama, in place of an estimate",
        subtype="FILE_PATH",
        options=_RELATIVE_PATHS,
    )
    transparent: BoolProperty(name="Transparent film", description="Render objects and shadows without the photo")
    report: StringProperty(options={"HIDDEN"})
    failed: BoolProperty(options={"HIDDEN"})
    azimuth: FloatProperty(
        name="Azimuth",
        description="To the right of the camera's heading, before any turn of all the light",
        subtype="ANGLE",
        step=100,
        get=lambda self: _bearing(self.id_data)[0],
        set=lambda self, value: _aim(self.id_data, value, self.elevation),
    )
    elevation: FloatProperty(
        name="Elevation",
        description="Above the horizon",
        subtype="ANGLE",
        min=-_NEARLY_UPRIGHT,
        max=_NEARLY_UPRIGHT,
        step=100,
        get=lambda self: _bearing(self.id_data)[1],
        set=lambda self, value: _aim(self.id_data, self.azimuth, value),
    )
