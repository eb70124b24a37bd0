"""Mesh files, through trimesh."""

import itertools
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import trimesh
from PIL import Image
from torch import Tensor

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.pictures import to_tensor, upright
from chromeball.files.sources import check_file, check_size
from chromeball.insertion.objects import BALLS, Part, extremes
from chromeball.light.colour import srgb_to_linear
from chromeball.progress import log

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply", ".stl")
MAX_BYTES = 10**9
MAX_TRIANGLES = 5_000_000
_MOST_ABSENT = 10**6
_IF_COMPRESSED = "if it is compressed (Draco, meshopt), export it without that"
_TEXTURE_SIDE = 2048
_CREASE_DEGREES = 30
_UNPAINTED = 0.5
_UPS = {"y": np.eye(3), "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])}


class _Files(trimesh.resolvers.FilePathResolver):
    """Finds a mesh's materials and textures. trimesh passes over a missing one in silence."""

    length = 0
    """Of all that it has read."""

    def get(self, name: str) -> bytes:
        try:
            content = super().get(name.replace("\\", "/"))
        except (OSError, ValueError):
            log.warning("the mesh needs %r, which is not in its folder", name)
            raise
        self.length += len(content)
        return content


def read_mesh(path: Path, up: str) -> list[Part]:
    """A mesh's parts, scaled so that its longest side is 1, and standing on y = 0 at the origin."""
    require(up in _UPS, f"a mesh's up axis is y or z, not {up!r}")
    require(
        path.suffix.lower() in MESH_SUFFIXES,
        f"{path}: an object is one of {', '.join(BALLS)}, or a mesh file ({', '.join(MESH_SUFFIXES)})",
    )
    check_file(path)
    require(path.stat().st_size <= MAX_BYTES, f"{path}: past the limit of {MAX_BYTES // 10**9} GB; simplify the mesh")
    files, is_gltf = _Files(str(path)), path.suffix.lower() in (".glb", ".gltf")
    try:
        require(
            not is_gltf or _absent_values(path) <= _MOST_ABSENT,
            f"{path}: declares vertices that it does not hold; {_IF_COMPRESSED}",
        )
        scene = trimesh.load_scene(str(path), resolver=files, process=False)
        placed = [(scene.geometry[name], pose) for pose, name in map(scene.graph.get, scene.graph.nodes_geometry)]
        placed = [(mesh, pose) for mesh, pose in placed if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)]
        require(placed, f"{path}: holds no triangles; it is empty, damaged, or only points and lines")
        count = sum(len(mesh.faces) for mesh, _ in placed)
        require(count <= MAX_TRIANGLES, f"{path}: {count:,} triangles is past the limit of {MAX_TRIANGLES:,}")
        origin = trimesh.transform_points(placed[0][0].vertices[:1], placed[0][1])[0]  # surveys lie far from zero
        for (mesh, _), name in itertools.product(placed, ("image", "baseColorTexture", "metallicRoughnessTexture")):
            if texture := getattr(getattr(mesh.visual, "material", None), name, None):
                check_size(path, texture.width, texture.height, "a texture", beside=files.length)
        parts = [
            _part(mesh, _UPS[up] @ pose[:3, :3], _UPS[up] @ (pose[:3, 3] - origin), is_gltf) for mesh, pose in placed
        ]
    except ChromeballError:
        raise
    except Exception as error:  # trimesh raises whatever its parsers meet
        raise ChromeballError(f"{path}: the mesh is truncated or damaged ({cause(error)})") from error
    low, high = extremes(parts)
    require((high - low).isfinite().all(), f"{path}: some of its vertices are not numbers")
    foot = torch.lerp(low, high, torch.tensor([0.5, 0, 0.5]))
    parts = [replace(part, corners=(part.corners - foot) / (high - low).max()) for part in parts]
    parts = [part for part in parts if (_face_normals(part.corners).norm(dim=-1) > 0).any()]
    require(parts, f"{path}: its triangles have no area; {_IF_COMPRESSED}")
    return parts


def _absent_values(path: Path) -> int:
    """glTF may declare arrays with no data behind them, which trimesh would make in full."""
    with path.open("rb") as file:
        start = file.read(20)
        scene = json.loads(
            file.read(int.from_bytes(start[12:16], "little")) if start[:4] == b"glTF" else start + file.read()
        )
    parts = [part for mesh in scene.get("meshes", ()) for part in mesh["primitives"]]
    used = [
        index for part in parts for index in (*part["attributes"].values(), part.get("indices")) if index is not None
    ]
    return sum(abs(each["count"]) for index in used if "bufferView" not in (each := scene["accessors"][index]))


def _part(mesh: trimesh.Trimesh, matrix: np.ndarray, offset: np.ndarray, linear_colours: bool) -> Part:
    index = np.array(mesh.faces[:, :: -1 if np.linalg.det(matrix) < 0 else 1]).ravel()
    corners = _floats((mesh.vertices @ matrix.T + offset)[index])
    flat = _face_normals(corners).repeat_interleave(3, 0)
    if "vertex_normals" in mesh._cache:  # the file's own; asking for them otherwise would round off every edge
        normals, least = _floats(mesh.vertex_normals[index] @ np.linalg.pinv(matrix)), 0.0
    else:
        normals = torch.zeros(len(mesh.vertices), 3).index_add_(0, torch.from_numpy(index), flat)[index]
        least = math.cos(math.radians(_CREASE_DEGREES))
    normals, flat = F.normalize(normals, dim=-1, eps=1e-30), F.normalize(flat, dim=-1, eps=1e-30)
    normals = torch.where((normals * flat).sum(-1, keepdim=True) > least, normals, flat)
    return Part(corners, normals, **_paint(mesh.visual, index, linear_colours))


def _paint(visual: Any, index: np.ndarray, linear_colours: bool) -> dict[str, Any]:
    if visual.kind in ("vertex", "face"):
        levels = visual.vertex_colors[index] if visual.kind == "vertex" else visual.face_colors.repeat(3, 0)
        return {"colour": _shares(levels) if linear_colours else srgb_to_linear(_shares(levels))}
    if visual.kind is None:
        return {"colour": torch.full((3,), _UNPAINTED)}
    material, uv = visual.material, None
    if visual.uv is not None and len(visual.uv):
        uv = _floats(visual.uv[index, :2] * [1, -1] + [0, 1]).nan_to_num()
    if isinstance(material, trimesh.visual.material.SimpleMaterial):
        textured = material.image is not None and uv is not None and max(material.image.size) > 2  # 2x2 is trimesh's
        return {"colour": srgb_to_linear(_texture(material.image)) if textured else _shares(material.diffuse), "uv": uv}
    colour = torch.ones(3) if material.baseColorFactor is None else _shares(material.baseColorFactor)
    finish = torch.tensor([1.0 if x is None else float(x) for x in (material.roughnessFactor, material.metallicFactor)])
    if uv is not None and material.baseColorTexture is not None:
        colour = colour * srgb_to_linear(_texture(material.baseColorTexture))
    elif "color" in visual.vertex_attributes:
        colour = colour * _shares(visual.vertex_attributes["color"][index])
    if uv is not None and material.metallicRoughnessTexture is not None:
        finish = finish * _texture(material.metallicRoughnessTexture)[..., 1:]
    return {"colour": colour, "uv": uv, "finish": finish}


def _face_normals(corners: Tensor) -> Tensor:
    first, second, third = corners.view(-1, 3, 3).unbind(1)
    return torch.linalg.cross(second - first, third - first)


def _texture(image: Image.Image) -> Tensor:
    image = upright(image).convert("RGB")
    return to_tensor(image.resize([min(max(side, 2), _TEXTURE_SIDE) for side in image.size])) / 255


def _shares(levels: np.ndarray) -> Tensor:
    """Integer or floating-point RGB(A) as RGB from 0 to 1."""
    return _floats(levels[..., :3] / (np.iinfo(levels.dtype).max if levels.dtype.kind == "u" else 1))


def _floats(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))
