"""Our meshes, lights and cameras as Mitsuba's. These run only inside `scalar_variant`."""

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

from chromeball.insertion.beams import Frames
from chromeball.insertion.bsdfs import BLACK, VERTEX_PREFIX, Plugin, Role, part_bsdf, texture
from chromeball.insertion.ground import REACH, ground_points
from chromeball.insertion.objects import Part, PbrMaterial, matched
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.insertion.renderer import Surroundings
from chromeball.light.frame import resize

_GROUND_TICKS = 49
"""The grid lines of the ground's mesh."""
_LAYERS = 32
"""Light is followed through this many surfaces that let it pass."""
_HIDDEN: Plugin = {"type": "area", "radiance": {"type": "rgb", "value": 0.0}, "sampling_weight": 0.0}
"""With `hide_emitters`, camera rays pass through emitters while all others meet them. This one emits nothing."""


@contextmanager
def scalar_variant() -> Iterator[None]:
    """Has Mitsuba trace one ray at a time, which needs no compiler, and restores the caller's variant afterwards."""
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
    """A scene. Each method takes one of this module's sensors, and gives `(rows, columns, channels)`."""

    scene: Any
    see_through: bool
    """Whether rays pass straight through some of its surfaces."""

    def trace(self, sensor: Any, seed: int, depth: int, hide: bool = True) -> Tensor:
        """Premultiplied RGBA. A `seed` gives a pixel the same rays in every world.

        A `depth` of 2 is direct light. Without `hide`, the sensor sees lights, the ground, and `hidden` shapes.
        """
        kind = "volpath" if self.see_through else "path"  # the slower one, whose shadow rays pass through holes
        return self._film({"type": kind, "max_depth": depth, "hide_emitters": hide}, sensor, seed)

    def cover(self, sensor: Any) -> Tensor:
        """The share of rays that meet a shape."""
        return self._film({"type": "depth"}, sensor)[..., 3:]

    def passing(self, sensor: Any) -> Tensor:
        """The RGB share of light that passes, in a world of blockers under an even sky of 1."""
        return self._film({"type": "path", "max_depth": _LAYERS, "rr_depth": _LAYERS}, sensor)[..., :3]

    def first_hits(self, sensor: Any, *quantities: str) -> Tensor:
        """`quantities` of the first surface along each ray, by the names of Mitsuba's AOVs. A miss counts as 0."""
        return self._film({"type": "aov", "aovs": ",".join(f"{name}:{name}" for name in quantities)}, sensor)

    def triangles_in_view(self, sensor: Any, shapes: list[Any]) -> list[Tensor]:
        """For each of some of its `shapes`, the triangles that a sensor with one ray a cell meets first."""
        shape_numbers, triangles = self.first_hits(sensor, "shape_index", "prim_index").round().long().unbind(-1)
        numbers = {id(shape): number for number, shape in enumerate(self.scene.shapes(), 1)}
        return [triangles[shape_numbers == numbers[id(shape)]] for shape in shapes]

    def _film(self, integrator: Plugin, sensor: Any, seed: int = 0) -> Tensor:
        film = mi.load_dict(integrator | {"block_size": 16}).render(self.scene, sensor, seed)
        return torch.from_numpy(np.array(film)).nan_to_num_(0, 0, 0)


def world(*lights_and_shapes: Any) -> World:
    """A scene of what this module's other functions give."""
    items = {f"item{index}": item for index, item in enumerate(lights_and_shapes)}
    scene = mi.load_dict({"type": "scene"} | items, optimize=False)
    return World(scene, any(mi.has_flag(shape.bsdf().flags(), mi.BSDFFlags.Null) for shape in scene.shapes()))


def surroundings(around: Surroundings) -> tuple[Any, Any]:
    """The sky, and a ground that glows with the light that leaves it."""
    return _sky(around.light.radiance), _glowing_ground(around.ground)


def even_sky(radiance: float) -> Any:
    """The same `radiance` from all around."""
    return mi.load_dict({"type": "constant", "radiance": {"type": "rgb", "value": radiance}})


def white_ground() -> Any:
    """A matte ground that reflects all light."""
    pose = mi.ScalarTransform4f().rotate([1, 0, 0], -90).scale(REACH)
    return mi.load_dict({"type": "rectangle", "to_world": pose, "bsdf": {"type": "diffuse", "reflectance": 1.0}})


def shape(part: Part, role: Role = "seen", hidden: bool = False) -> Any:
    """A `part` without its emission. `bsdfs` describes each `role`, and `hidden` keeps it from the camera alone."""
    emitter = {"emitter": _HIDDEN} if hidden else {}
    return _mesh(part, {"bsdf": part_bsdf(part, role)} | emitter)


def lamp(part: Part, role: Role = "seen") -> Any:
    """A `part` with its emission, if it has any. The camera then sees it, or a stand-in, only where it sees lights."""
    if part.material.emission is None:
        return shape(part, role, hidden=role == "stand-in")
    emission, opacity = part.material.emission, part.material.opacity
    if opacity is not None:
        emission, opacity = matched(emission, opacity.mean(0) if opacity.ndim == 2 else opacity)
        emission = emission * opacity
    # Mitsuba aims at a textured light through its coordinates, which is wrong where they overlap, as they often do.
    aimed_at = float(emission.ndim == 1)
    emitter = {"type": "area", "radiance": texture(part, emission.clamp(min=0)), "sampling_weight": aimed_at}
    return _mesh(part, {"bsdf": part_bsdf(part, role), "emitter": emitter})


def camera(view: Viewpoint, window: Window, samples: int) -> Any:
    """The sensor of the photo's own camera, with `samples` rays through each cell of `window`."""
    left, top, right, bottom = window.box
    pose = torch.eye(4)
    pose[:3, :3] = view.camera.to_level() * torch.tensor([-1, 1, -1])  # its cameras look along +Z
    pose[:3, 3] = view.eye
    sensor = {
        "type": "perspective",
        "fov": math.degrees(2 * math.atan((right - left) * view.pixel_width / 2)),
        "principal_point_offset_x": (left + right - view.size[0]) / 2 / (right - left),
        "principal_point_offset_y": (top + bottom - view.size[1]) / 2 / (bottom - top),
        "far_clip": 1e3 + 2 * float(view.eye.norm()),
        "to_world": mi.ScalarTransform4f(pose.tolist()),
    }
    return mi.load_dict(sensor | _sampled_film(window.columns, window.rows, samples))


def along_beams(frames: Frames, side: int) -> Any:
    """A sensor that looks up through all the `frames`. Its film is a row of pictures `side` texels square."""
    shared = {name: mi.load_dict(plugin) for name, plugin in _sampled_film(side, side, 1).items()}
    views = {f"view{index}": mi.load_dict(view | shared) for index, view in enumerate(_orthographic(frames))}
    return mi.load_dict({"type": "batch"} | views | _sampled_film(len(views) * side, side, 1), parallel=False)


def from_above(reach: float, side: int, samples: int) -> Any:
    """A sensor of the ground up to `reach` from the object, `side` cells square, laid out as a ground map is."""
    frame = Frames(*torch.tensor([[[0, 2, 0]], [[reach, 0, 0]], [[0, 0, reach]]]))
    (view,) = _orthographic(frame)
    return mi.load_dict(view | _sampled_film(side, side, samples))


def _orthographic(frames: Frames) -> list[Plugin]:
    """A camera in each frame. Its +X is the picture's left, its +Y the top, and it looks along +Z."""
    forwards = F.normalize(torch.linalg.cross(frames.right, frames.down), dim=-1)
    poses = torch.eye(4).repeat(len(forwards), 1, 1)
    poses[:, :3] = torch.stack([-frames.right, -frames.down, forwards, frames.centres], -1)
    return [{"type": "orthographic", "to_world": mi.ScalarTransform4f(pose)} for pose in poses.tolist()]


def _sampled_film(columns: int, rows: int, samples: int) -> dict[str, Plugin]:
    film = {"type": "hdrfilm", "width": columns, "height": rows, "pixel_format": "rgba", "rfilter": {"type": "box"}}
    sampler = {"type": "multijitter" if samples > 1 else "independent", "sample_count": samples}
    return {"film": film, "sampler": sampler}


def _sky(radiance: Tensor) -> Any:
    """A level map as an emitter. No samples are spent on the half that the ground hides."""
    texels = resize(radiance, min(max(len(radiance), 256), 1024)).clone()
    texels[int(0.52 * len(texels)) :] = 0
    half_turn = mi.ScalarTransform4f().rotate([0, 1, 0], 180)
    return mi.load_dict({"type": "envmap", "bitmap": mi.Bitmap(texels.numpy() + 1e-20), "to_world": half_turn})


def _glowing_ground(radiance: Tensor) -> Any:
    """From a ground map. Paths find it by chance alone, and end there."""
    margin = 0.5 / len(radiance)
    ticks = torch.linspace(margin, 1 - margin, _GROUND_TICKS)
    corners = _triangles(ground_points(_GROUND_TICKS))
    uv = _triangles(torch.stack(torch.meshgrid(ticks, ticks, indexing="xy"), -1))
    up = torch.tensor([0.0, 1, 0]).expand_as(corners)
    part = Part(corners, up, PbrMaterial(radiance + 1e-20), uv, "clamp")
    emitter = {"type": "area", "radiance": texture(part, part.material.colour), "sampling_weight": 0.0}
    return _mesh(part, {"bsdf": BLACK, "emitter": emitter})


def _triangles(grid: Tensor) -> Tensor:
    far_left, far_right, near_left, near_right = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    return torch.stack([far_left, near_left, near_right, far_left, near_right, far_right], 2).flatten(0, 2)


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
