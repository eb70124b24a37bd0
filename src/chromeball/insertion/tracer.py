"""Our shapes, lights and camera as Mitsuba's. These run only inside `scalar_variant`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import mitsuba as mi
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.insertion.bsdfs import VERTEX_PREFIX, Plugin, ball_bsdf, part_bsdf, texture
from chromeball.insertion.objects import Part, Sphere, matched
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.light.frame import resize
from chromeball.light.lights import Light, tangents

_SUN_BEAMS = 64
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_HIDDEN: Plugin = {"type": "area", "radiance": {"type": "rgb", "value": 0.0}, "sampling_weight": 0.0}
"""With `hide_emitters`, camera rays pass through emitters while all others meet them. This one emits nothing."""


@contextmanager
def scalar_variant() -> Iterator[None]:
    mi.set_variant(mi.variant() or "scalar_rgb")  # the context restores the caller's variant, and needs there to be one
    level = mi.log_level()
    mi.set_log_level(mi.LogLevel.Error)  # it reports harmless slivers in a mesh on standard output
    try:
        with mi.variant_context("scalar_rgb"):
            yield
    finally:
        mi.set_log_level(level)


@dataclass(frozen=True)
class World:
    scene: Any
    see_through: bool
    """Whether rays pass straight through some of its surfaces."""

    def trace(self, view: Viewpoint, window: Window, samples: int, seed: int, depth: int, hide: bool = True) -> Tensor:
        """Premultiplied RGBA, `(rows, columns, 4)`. A seed gives a pixel the same rays in every world.

        A `depth` of 2 is direct light. Without `hide`, the camera sees lights, and the shapes that are `hidden`.
        """
        kind = "volpath" if self.see_through else "path"  # the slower one, whose shadow rays pass through holes
        integrator = mi.load_dict({"type": kind, "max_depth": depth, "hide_emitters": hide, "block_size": 16})
        film = integrator.render(self.scene, _sensor(view, window, samples), seed)
        return torch.from_numpy(np.array(film)).nan_to_num_(0, 0, 0)

    def points_in_view(self, view: Viewpoint, window: Window) -> tuple[Tensor, Tensor]:
        """The point that one ray through each cell meets, `(rows, columns, 3)`, and whether it meets any."""
        integrator = mi.load_dict({"type": "aov", "aovs": "point:position,depth:depth", "block_size": 16})
        film = torch.from_numpy(np.array(integrator.render(self.scene, _sensor(view, window, 1), 0)))
        return film[..., -4:-1], film[..., -1] > 0

    def triangles_in_view(self, view: Viewpoint, window: Window, shapes: list[Any]) -> list[Tensor]:
        """For each of some of its shapes, the triangles that the camera's rays meet first."""
        integrator = mi.load_dict({"type": "aov", "aovs": "shape:shape_index,triangle:prim_index", "block_size": 16})
        film = torch.from_numpy(np.array(integrator.render(self.scene, _sensor(view, window, 1), 0)))
        shape_numbers, triangles = film[..., -2:].round().long().unbind(-1)
        numbers = {id(shape): number for number, shape in enumerate(self.scene.shapes(), 1)}
        return [triangles[shape_numbers == numbers[id(shape)]] for shape in shapes]


def world(*lights_and_shapes: Any) -> World:
    items = {f"item{index}": item for index, item in enumerate(lights_and_shapes)}
    scene = mi.load_dict({"type": "scene"} | items, optimize=False)
    return World(scene, any(mi.has_flag(shape.bsdf().flags(), mi.BSDFFlags.Null) for shape in scene.shapes()))


def sky(radiance: Tensor) -> Any:
    """A level map as an emitter. No samples are spent on the half that the ground hides."""
    texels = resize(radiance, min(max(len(radiance), 256), 1024)).clone()
    texels[int(0.52 * len(texels)) :] = 0
    half_turn = mi.ScalarTransform4f().rotate([0, 1, 0], 180)
    return mi.load_dict({"type": "envmap", "bitmap": mi.Bitmap(texels.numpy() + 1e-20), "to_world": half_turn})


def sun(light: Light) -> list[Any]:
    """Parallel beams from all over a light's disc. Whichever one a path picks gives open ground an irradiance of 1."""
    towards = torch.tensor(light.direction)
    index = torch.arange(_SUN_BEAMS)
    radius = math.tan(math.radians(light.angular_diameter_degrees) / 2) * ((index + 0.5) / _SUN_BEAMS).sqrt()
    angle = index * _GOLDEN_ANGLE
    offsets = radius[:, None] * torch.stack([angle.cos(), angle.sin()], -1) @ tangents(towards)
    beams = F.normalize(towards + offsets, dim=-1)
    beams = beams[beams[:, 1] > 1e-3]
    return [
        mi.load_dict({"type": "directional", "direction": [-x, -y, -z], "irradiance": 1 / (y * len(beams))})
        for x, y, z in beams.tolist()
    ]


def darkness() -> Any:
    """For a world that only its shapes light."""
    return mi.load_dict({"type": "constant", "radiance": {"type": "rgb", "value": 0.0}})


def shape(item: Sphere | Part, hidden: bool = False, stand_in: bool = False) -> Any:
    """`hidden` keeps it from the camera alone. `bsdfs` says what a stand-in is."""
    emitter = {"emitter": _HIDDEN} if hidden else {}
    if isinstance(item, Part):
        return _mesh(item, {"bsdf": part_bsdf(item, stand_in)} | emitter)
    sphere = {"type": "sphere", "center": item.centre.tolist(), "radius": 0.5}
    return mi.load_dict(sphere | {"bsdf": ball_bsdf(item.material, stand_in)} | emitter)


def lamp(part: Sphere | Part, stand_in: bool = False) -> Any:
    """A shape with its emission, if it has any. The camera then sees it only where it sees every light."""
    if isinstance(part, Sphere) or part.material.emission is None:
        return shape(part, hidden=stand_in, stand_in=stand_in)
    emission, opacity = part.material.emission, part.material.opacity
    if opacity is not None:
        emission, opacity = matched(emission, opacity.mean(0) if opacity.ndim == 2 else opacity)
        emission = emission * opacity
    # Mitsuba aims at a textured light through its coordinates, which is wrong where they overlap, as they often do.
    aimed_at = float(emission.ndim == 1)
    emitter = {"type": "area", "radiance": texture(part, emission.clamp(min=0)), "sampling_weight": aimed_at}
    return _mesh(part, {"bsdf": part_bsdf(part, stand_in), "emitter": emitter})


def _mesh(part: Part, plugins: dict[str, Plugin]) -> Any:
    properties = mi.Properties()
    for name, plugin in plugins.items():
        properties[name] = mi.load_dict(plugin)
    count = len(part.corners)
    mesh = mi.Mesh("part", count, count // 3, properties, True, part.uv is not None)
    for name, values in part.material.values().items():
        if values.ndim == 2:
            mesh.add_attribute(VERTEX_PREFIX + name, values.shape[1], values.flatten().numpy())  # type: ignore[arg-type]
    buffers = mi.traverse(mesh)
    buffers["vertex_positions"] = part.corners.flatten().numpy()
    buffers["faces"] = np.arange(count, dtype=np.uint32)
    if part.uv is not None:
        buffers["vertex_texcoords"] = part.uv.flatten().contiguous().numpy()
    buffers.update()
    buffers["vertex_normals"] = part.normals.flatten().numpy()  # after the positions, which reset them
    buffers.update()
    return mesh


def _sensor(view: Viewpoint, window: Window, samples: int) -> Any:
    left, top, right, bottom = window.box
    pose = torch.eye(4)
    pose[:3, :3] = view.camera.to_level() * torch.tensor([-1, 1, -1])  # its cameras look along +Z
    pose[:3, 3] = view.eye
    film = {"width": window.columns, "height": window.rows, "pixel_format": "rgba", "rfilter": {"type": "box"}}
    sensor = {
        "type": "perspective",
        "fov": math.degrees(2 * math.atan((right - left) * view.pixel_width / 2)),
        "principal_point_offset_x": (left + right - view.size[0]) / 2 / (right - left),
        "principal_point_offset_y": (top + bottom - view.size[1]) / 2 / (bottom - top),
        "far_clip": 1e3 + 2 * float(view.eye.norm()),
        "to_world": mi.ScalarTransform4f(pose.tolist()),
        "sampler": {"type": "multijitter", "sample_count": samples},
        "film": {"type": "hdrfilm", **film},
    }
    return mi.load_dict(sensor)
