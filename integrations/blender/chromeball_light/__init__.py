"""A photo's light in Blender. The installed `chromeball` command finds it, and that command's script builds it."""

import bpy

from . import operators, panels, settings

_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    (
        settings.Preferences,
        settings.SceneSettings,
        operators.LightFromPhoto,
        operators.MoveGlow,
        operators.Cancel,
        panels.PhotoPanel,
        panels.KeyPanel,
    )
)


def register() -> None:
    _register_classes()
    bpy.types.Scene.chromeball = bpy.props.PointerProperty(type=settings.SceneSettings)
    bpy.app.handlers.load_pre.append(operators.cancel)


def unregister() -> None:
    operators.cancel()
    bpy.app.handlers.load_pre.remove(operators.cancel)
    del bpy.types.Scene.chromeball
    _unregister_classes()
