"""A mesh file of any format, as parts that stand on the ground."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import ChromeballError, cause, is_out_of_memory, require
from chromeball.files.sources import check_file
from chromeball.insertion.meshes.baking import Triangles, as_parts
from chromeball.insertion.meshes.sidecars import MAX_BYTES, Sidecars
from chromeball.insertion.meshes.surfaces import Surface, check_triangle_count
from chromeball.insertion.objects import BALLS, Part, face_normals
from chromeball.progress import log

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply", ".stl")
_CREASE_DEGREES = 30
_TO_Y_UP = {"y": np.eye(3), "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])}


def read_mesh(path: Path, up: str) -> list[Part]:
    """A mesh's parts, scaled so that its longest side is 1, and standing on y = 0 at the origin."""
    require(up in _TO_Y_UP, f"a mesh's up axis is y or z, not {up!r}")
    require(
        path.suffix.lower() in MESH_SUFFIXES,
        f"{path}: an object is one of {', '.join(BALLS)}, or a mesh file ({', '.join(MESH_SUFFIXES)})",
    )
    check_file(path)
    require(path.stat().st_size <= MAX_BYTES, f"{path}: past the limit of {MAX_BYTES // 10**9} GB; simplify the mesh")
    sidecars = Sidecars(path)
    try:
        with np.errstate(all="ignore"):  # values that are not numbers get a message of their own
            parts = _parts(sidecars, _TO_Y_UP[up])
    except (ChromeballError, ImportError):
        raise
    except Exception as error:  # a damaged file can fail anywhere in a reader or its decoders
        if is_out_of_memory(error):
            raise
        reason = f"it has no {error}" if isinstance(error, KeyError) else cause(error)
        raise ChromeballError(f"{path}: the mesh is truncated or damaged ({reason})") from error
    if sidecars.left_out:
        log.warning("%s: rendered without %s", path.name, _printable("; ".join(sidecars.left_out)))
    return parts


def _parts(sidecars: Sidecars, to_y_up: np.ndarray) -> list[Part]:
    path = sidecars.mesh
    surfaces = [surface for surface in _surfaces(sidecars) if len(surface.triangles) and len(surface.poses)]
    aside = _printable(f" (not read: {'; '.join(sidecars.left_out)})") if sidecars.left_out else ""
    require(surfaces, f"{path}: holds no triangles; it is empty, damaged, or only points and lines{aside}")
    check_triangle_count(path, sum(len(surface.triangles) * len(surface.poses) for surface in surfaces))

    # Surveys lie far from zero, so this is done in double precision.
    first = surfaces[0]
    origin = first.poses[0, :3] @ np.append(first.vertices[first.triangles[0, 0]], 1)
    placed = [_placed(surface, to_y_up, origin) for surface in surfaces]
    low, high = torch.cat([torch.stack(each.corners.aminmax(dim=0)) for each in placed]).aminmax(dim=0)
    require((high - low).isfinite().all(), f"{path}: some of its vertices are not numbers")
    foot = torch.lerp(low, high, torch.tensor([0.5, 0, 0.5]))

    # Each part costs the renderer a copy of its textures, so surfaces of one paint are joined.
    groups = defaultdict(list)
    for surface, triangles in zip(surfaces, placed, strict=True):
        scaled = replace(triangles, corners=(triangles.corners - foot) / (high - low).max())
        if (face_normals(scaled.corners).norm(dim=-1) > 0).any():
            groups[surface.paint, frozenset(surface.uvs), surface.colours is None].append(scaled)
    require(groups, f"{path}: its triangles have no area{aside}")
    return as_parts([(paint, Triangles.joined(group)) for (paint, *_), group in groups.items()])


def _surfaces(sidecars: Sidecars) -> list[Surface]:
    """Each reader is imported when it is needed, with its libraries."""
    match sidecars.mesh.suffix.lower():
        case ".obj":
            from chromeball.insertion.meshes.wavefront import read_obj as read
        case ".ply":
            from chromeball.insertion.meshes.ply import read_ply as read
        case ".stl":
            from chromeball.insertion.meshes.stl import read_stl as read
        case _:
            from chromeball.insertion.meshes.gltf import read_gltf as read
    return read(sidecars)


def _placed(surface: Surface, to_y_up: np.ndarray, origin: np.ndarray) -> Triangles:
    """All of a surface's copies."""
    matrices = to_y_up @ surface.poses[:, :3, :3]
    offsets = (surface.poses[:, :3, 3] - origin) @ to_y_up.T
    points = surface.vertices[surface.triangles.ravel()]
    corners = _floats(points @ matrices.swapaxes(1, 2) + offsets[:, None])
    local_normals = _smooth_normals(surface) if surface.normals is None else _floats(surface.normals)
    normals = local_normals @ _floats(np.linalg.pinv(np.nan_to_num(matrices, posinf=0, neginf=0)))

    # A mirrored copy is wound the other way round, so its corners are taken in reverse.
    forwards = torch.arange(len(points))
    mirrored = torch.from_numpy(np.linalg.det(matrices) < 0)
    order = torch.where(mirrored[:, None], forwards.flip(0), forwards)
    corners, normals = (values.take_along_dim(order[..., None], 1).flatten(0, 1) for values in (corners, normals))

    # The file's own normals stand unless they point inwards; those made here must not round off an edge.
    least = math.cos(math.radians(_CREASE_DEGREES)) if surface.normals is None else 0.0
    flat = F.normalize(face_normals(corners), dim=-1, eps=1e-30).repeat_interleave(3, 0)
    normals = F.normalize(normals, dim=-1, eps=1e-30)
    normals = torch.where((normals * flat).sum(-1, keepdim=True) > least, normals, flat)

    uvs = {number: _floats(uv).nan_to_num(0, 0, 0)[order.flatten()] for number, uv in surface.uvs.items()}
    colours = None
    if surface.colours is not None:
        rgb_or_rgba = _floats(surface.colours).nan_to_num(1).clamp(0, 1)
        colours = F.pad(rgb_or_rgba, (0, 4 - rgb_or_rgba.shape[1]), value=1)[order.flatten()]
    return Triangles(corners, normals, uvs, colours)


def _smooth_normals(surface: Surface) -> Tensor:
    """At each corner, the sum over the faces that share its vertex."""
    used, vertex_of = torch.from_numpy(surface.triangles.astype(int).ravel()).unique(return_inverse=True)
    vertices = surface.vertices[used.numpy()].astype(float)
    flat = face_normals(_floats(vertices - vertices[0])[vertex_of]).repeat_interleave(3, 0)
    return torch.zeros(len(used), 3).index_add_(0, vertex_of, flat)[vertex_of]


def _floats(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))


def _printable(text: str) -> str:
    """Names from a file, fit for one line of a terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text[:600])
