"""The Chromeball tab in the 3D viewport's sidebar."""

import textwrap

import bpy

from . import operators
from .stage import key_light

_PIXELS_A_LETTER = 7.5


class _InSidebar:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Chromeball"


class PhotoPanel(_InSidebar, bpy.types.Panel):
    bl_idname = "CHROMEBALL_PT_photo"
    bl_label = "Photo"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, context.scene.chromeball
        for name in ("photo", "probe", "transparent"):
            layout.prop(settings, name)
        if operators.running:
            layout.operator(operators.Cancel.bl_idname, icon="CANCEL")
            _paragraphs(context, layout, ["Working...", *operators.running.job.messages[-1:]], False)
        else:
            layout.operator(operators.LightFromPhoto.bl_idname, icon="LIGHT_SUN")
            _paragraphs(context, layout, settings.report.splitlines(), settings.failed)


class KeyPanel(_InSidebar, bpy.types.Panel):
    bl_idname = "CHROMEBALL_PT_key"
    bl_label = "Key Light"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return key_light(context.scene) is not None

    def draw(self, context: bpy.types.Context) -> None:
        layout, key = self.layout, key_light(context.scene)
        layout.use_property_split = True
        layout.prop(context.scene.chromeball, "azimuth")
        layout.prop(context.scene.chromeball, "elevation")
        layout.operator(operators.MoveGlow.bl_idname)
        layout.prop(key.data, "angle", text="Size")
        layout.prop(key.data, "energy", text="Strength")
        layout.prop(key.data, "color")
        if key.parent:
            layout.prop(key.parent, "rotation_euler", index=2, text="Turn All")


def _paragraphs(context: bpy.types.Context, layout: bpy.types.UILayout, texts: list[str], alert: bool) -> None:
    """Labels do not wrap by themselves."""
    column = layout.column(align=True)
    column.alert = alert
    letter_pixels = _PIXELS_A_LETTER * max(1, context.preferences.system.ui_scale)
    for text in texts:
        for line in textwrap.wrap(text, max(12, int(context.region.width / letter_pixels))):
            column.label(text=line)
