"""PLY and STL files, through trimesh."""

import io
import re
from typing import Any

import numpy as np
import torch
from trimesh.exchange import ply, stl

from chromeball.insertion.meshes.polygons import triangulate
from chromeball.insertion.meshes.sidecars import Sidecars
from chromeball.insertion.meshes.surfaces import (
    UNPAINTED,
    VERTEX_COLOURED,
    Paint,
    Surface,
    Texture,
    from_top_left,
)
from chromeball.light.colour import srgb_to_linear


def read_stl(sidecars: Sidecars) -> list[Surface]:
    with sidecars.mesh.open("rb") as file:
        loaded = stl.load_stl(file)
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return [Surface(solid["vertices"], solid["faces"], UNPAINTED) for solid in solids]


def read_ply(sidecars: Sidecars) -> list[Surface]:
    content = sidecars.mesh.read_bytes().removeprefix(b"\xef\xbb\xbf")
    # trimesh's own triangles would fill in concave faces, so the file's tables are used as they are.
    loaded = ply.load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
    tables = loaded["metadata"]["_ply_raw"]
    if not tables.get("face", {}).get("length"):
        return []
    vertex, face = tables["vertex"], tables["face"]
    positions = np.asarray(loaded["vertices"])
    outlines = _lists(face, "vertex_indices" if "vertex_indices" in face["properties"] else "vertex_index")
    is_ragged = outlines.dtype == object
    sizes = np.array([len(outline) for outline in outlines]) if is_ragged else np.full(*outlines.shape)
    indices = _flattened(outlines).astype(int)
    corners = triangulate(positions[indices], sizes).ravel()
    vertex_of = indices[corners]
    triangles = vertex_of.reshape(-1, 3)
    normals = _columns(vertex, "nx ny nz")
    normals = None if normals is None else normals[vertex_of]

    if "texcoord" in face["properties"]:
        uv = _flattened(_lists(face, "texcoord")).reshape(-1, 2)[corners]
    elif (uv := _columns(vertex, "s t", "u v", "texture_u texture_v")) is not None:
        uv = uv[vertex_of]
    if uv is not None and (texture := _texture(sidecars, content)):
        paint = Paint(VERTEX_COLOURED.factors, {"colour": texture})
        return [Surface(positions, triangles, paint, normals, {0: from_top_left(uv)})]

    face_of = np.repeat(np.arange(len(sizes)), sizes)[corners]
    for table, rows in ((vertex, vertex_of), (face, face_of)):
        levels = _columns(table, "red green blue", "diffuse_red diffuse_green diffuse_blue")
        if levels is not None:
            white = np.iinfo(levels.dtype).max if levels.dtype.kind == "u" else 255 if levels.max() > 1.5 else 1
            colours = srgb_to_linear(torch.from_numpy(levels / white)).numpy()
            return [Surface(positions, triangles, VERTEX_COLOURED, normals, colours=colours[rows])]
    return [Surface(positions, triangles, UNPAINTED, normals)]


def _columns(table: dict[str, Any], *spellings: str) -> np.ndarray | None:
    """Some properties side by side, under the first of their spellings that the table has."""
    for names in map(str.split, spellings):
        if all(name in table["properties"] for name in names):
            return np.column_stack([table["data"][name] for name in names])
    return None


def _lists(table: dict[str, Any], name: str) -> np.ndarray:
    """A list property. In a binary file each list comes with its length."""
    column = table["data"][name]
    return column["f1"] if column.dtype.names else column


def _flattened(lists: np.ndarray) -> np.ndarray:
    return np.concatenate(lists.ravel()) if lists.dtype == object else lists.ravel()


def _texture(sidecars: Sidecars, content: bytes) -> Texture | None:
    header = content[: content.find(b"end_header")].decode(errors="replace")
    names = re.findall(r"(?i)comment\s+TextureFile\s+(.*\S)", header)
    if len(names) > 1:
        sidecars.leave_out("its textures, since a PLY file may have only one")
    bitmap = sidecars.bitmap(names[0], sidecars.read(names[0])) if len(names) == 1 else None
    return Texture(bitmap.colour()) if bitmap else None
