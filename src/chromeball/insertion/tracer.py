"""Our shapes, map and camera as Mitsuba's. Its variant must be `scalar_rgb` while these run."""

import math
from typing import Any

import mitsuba as mi
import numpy as np
import torch
from torch import Tensor

from chromeball.insertion.objects import GLASS_IOR, Ball, Part
from chromeball.insertion.placement import View, Window
from chromeball.light.frame import resize

_BALL_BSDFS: dict[str, dict[str, Any]] = {
    "chrome": {"type": "conductor", "material": "none"},
    "grey": {"type": "diffuse", "reflectance": 0.18},
    "glass": {"type": "dielectric", "int_ior": GLASS_IOR, "ext_ior": 1.0},
}
_ROUGH_BALL_BSDFS = _BALL_BSDFS | {
    "chrome": {"type": "roughconductor", "material": "none", "distribution": "ggx", "alpha": 0.25},
    "glass": {"type": "diffuse", "reflectance": 0.09},  # what it reflects; `caustics` gives what passes through
}
_HIDDEN = {"emitter": {"type": "area", "radiance": {"type": "rgb", "value": 0.0}, "sampling_weight": 0.0}}
"""With `hide_emitters`, camera rays pass through emitters while all others meet them. This one emits nothing."""


def sky(radiance: Tensor) -> Any:
    """A level map as an emitter. No samples are spent on the half that the ground hides."""
    texels = resize(radiance, min(max(len(radiance), 256), 1024)).clone()
    texels[int(0.52 * len(texels)) :] = 0
    half_turn = mi.ScalarTransform4f().rotate([0, 1, 0], 180)
    return mi.load_dict({"type": "envmap", "bitmap": mi.Bitmap(texels.numpy() + 1e-20), "to_world": half_turn})


def shape(item: Ball | Part, hidden: bool = False, rough: bool = False) -> Any:
    """`hidden` keeps it from the camera alone. `rough` blurs its reflections, which would speckle the ground."""
    if isinstance(item, Ball):
        ball = {"type": "sphere", "center": item.centre.tolist(), "radius": 0.5}
        bsdf = (_ROUGH_BALL_BSDFS if rough else _BALL_BSDFS)[item.material]
        return mi.load_dict(ball | {"bsdf": bsdf} | (_HIDDEN if hidden else {}))
    properties = mi.Properties()
    for name, plugin in ({"bsdf": _bsdf(item, 0.4 if rough else 0.05)} | (_HIDDEN if hidden else {})).items():
        properties[name] = mi.load_dict(plugin)
    count = len(item.corners)
    mesh = mi.Mesh("part", count, count // 3, properties, True, item.uv is not None)
    if item.colour.ndim == 2:
        mesh.add_attribute("vertex_colour", 3, item.colour.flatten().numpy())  # type: ignore[arg-type]
    buffers = mi.traverse(mesh)
    buffers["vertex_positions"] = item.corners.flatten().numpy()
    buffers["faces"] = np.arange(count, dtype=np.uint32)
    if item.uv is not None:
        buffers["vertex_texcoords"] = item.uv.flatten().contiguous().numpy()
    buffers.update()
    buffers["vertex_normals"] = item.normals.flatten().numpy()  # after the positions, which reset them
    buffers.update()
    return mesh


def scene(*items: Any) -> Any:
    return mi.load_dict({"type": "scene"} | {f"item{index}": item for index, item in enumerate(items)}, optimize=False)


def trace(world: Any, view: View, window: Window, samples: int, seed: int, depth: int) -> Tensor:
    """Premultiplied RGBA, `(rows, columns, 4)`. A seed gives a pixel the same rays in every scene."""
    left, top, right, bottom = window.box
    pose = torch.eye(4)
    pose[:3, :3], pose[:3, 3] = view.camera.to_level() * torch.tensor([-1, 1, -1]), view.eye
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
    integrator = mi.load_dict({"type": "path", "max_depth": depth, "hide_emitters": True, "block_size": 16})
    return torch.from_numpy(np.array(integrator.render(world, mi.load_dict(sensor), seed))).nan_to_num_(0, 0, 0)


def _bsdf(part: Part, least_roughness: float) -> dict[str, Any]:
    if part.finish is None:
        bsdf = {"type": "diffuse", "reflectance": _texture(part.colour)}
    else:
        roughness, metalness = part.finish.clamp(0, 1).split(1, -1)
        bsdf = {
            "type": "principled",
            "base_color": _texture(part.colour),
            "roughness": _texture(roughness.clamp(min=least_roughness)),
            "metallic": _texture(metalness),
        }
    return {"type": "twosided", "bsdf": bsdf}


def _texture(values: Tensor) -> Any:
    if values.ndim == 3:
        return {"type": "bitmap", "bitmap": mi.Bitmap(values.contiguous().numpy()), "raw": True}
    if values.ndim == 2:
        return {"type": "mesh_attribute", "name": "vertex_colour"}
    return {"type": "rgb", "value": values.tolist()} if len(values) == 3 else float(values)
