"""PLY files. trimesh cannot read a binary one whose faces differ in size, which is what Blender writes."""

import re
from dataclasses import dataclass, field

import numpy as np
import torch

from chromeball.insertion.meshes.polygons import triangulate
from chromeball.insertion.meshes.sidecars import Sidecars
from chromeball.insertion.meshes.surfaces import UNPAINTED, VERTEX_COLOURED, Paint, Surface, Texture, from_top_left
from chromeball.light.colour import srgb_to_linear

_TYPE_NAMES = {"int": "int32", "uint": "uint32", "float": "float32", "char": "int8", "uchar": "uint8"}
"""Those that NumPy does not know, or takes for another size."""


@dataclass
class _Property:
    name: str
    type: np.dtype
    length_type: np.dtype | None
    """Only a list has one."""


@dataclass
class _Table:
    """One element of the file, such as its vertices."""

    rows: int
    properties: list[_Property] = field(default_factory=list)
    values: dict[str, np.ndarray] = field(default_factory=dict)
    """By property. Lists are laid end to end."""
    lengths: dict[str, np.ndarray] = field(default_factory=dict)

    def columns(self, *spellings: str) -> np.ndarray | None:
        """Some properties side by side, under the first of their spellings that the table has."""
        for names in map(str.split, spellings):
            if all(name in self.values for name in names):
                return np.column_stack([self.values[name] for name in names])
        return None


def read_ply(sidecars: Sidecars) -> list[Surface]:
    head, *body = re.split(rb"end_header[ \t]*(?:\r\n|\n|\r)", sidecars.mesh.read_bytes(), maxsplit=1)
    if not body:
        raise ValueError("its header has no end")
    header = head.decode(errors="replace")
    tables = _read_tables(header, body[0])
    if "face" not in tables or not tables["face"].rows:
        return []
    vertex, face = tables["vertex"], tables["face"]
    positions = np.column_stack([vertex.values[axis] for axis in "xyz"])
    outline = "vertex_indices" if "vertex_indices" in face.values else "vertex_index"
    indices, sizes = face.values[outline].astype(int), face.lengths[outline]
    corners = triangulate(positions[indices], sizes).ravel()
    vertex_of = indices[corners]
    triangles = vertex_of.reshape(-1, 3)
    normals = vertex.columns("nx ny nz")
    normals = None if normals is None else normals[vertex_of]

    uv = vertex.columns("s t", "u v", "texture_u texture_v")
    uv = None if uv is None else uv[vertex_of]
    if len(face.values.get("texcoord", ())) == 2 * len(indices):
        uv = face.values["texcoord"].reshape(-1, 2)[corners]
    if uv is not None and (texture := _texture(sidecars, header)):
        paint = Paint(VERTEX_COLOURED.factors, {"colour": texture})
        return [Surface(positions, triangles, paint, normals, {0: from_top_left(uv)})]

    face_of = np.repeat(np.arange(face.rows), sizes)[corners]
    for table, rows in ((vertex, vertex_of), (face, face_of)):
        levels = table.columns("red green blue", "diffuse_red diffuse_green diffuse_blue")
        if levels is not None:
            return [Surface(positions, triangles, VERTEX_COLOURED, normals, colours=_linear(levels)[rows])]
    return [Surface(positions, triangles, UNPAINTED, normals)]


def _read_tables(header: str, body: bytes) -> dict[str, _Table]:
    tables: dict[str, _Table] = {}
    encoding = ""
    for keyword, *words in filter(None, map(str.split, header.splitlines())):
        if keyword == "format":
            encoding = words[0]
        elif keyword == "element":
            table = tables[words[0]] = _Table(int(words[1]))
        elif keyword == "property":
            types = [np.dtype(_TYPE_NAMES.get(word, word)) for word in words[:-1] if word != "list"]
            table.properties.append(_Property(words[-1], types[-1], types[0] if words[0] == "list" else None))
    if encoding == "ascii":  # then read as a binary file in which every number is a double
        body = np.fromstring(body.replace(b",", b"."), sep=" ").tobytes()
    offset = 0
    for table in tables.values():
        if table.rows and table.properties:
            offset = _fill(table, body, offset, encoding)
    return tables


def _fill(table: _Table, body: bytes, offset: int, encoding: str) -> int:
    """Reads a table in runs of rows that have one layout, and returns where it ends."""
    if not 0 < table.rows <= len(body):
        raise ValueError(f"it declares {table.rows:,} rows that it does not hold")
    lists = [each.name for each in table.properties if each.length_type is not None]
    runs, left, attempt = [], table.rows, table.rows
    while left:
        layout = _layout(table, body, offset, encoding)
        run = np.frombuffer(body, layout, max(min(attempt, left, (len(body) - offset) // layout.itemsize), 1), offset)
        for name in lists:
            unlike = np.flatnonzero(run[f"{name} length"] != layout[name].shape[0])
            run = run[: unlike[0]] if len(unlike) else run
        if not len(run):
            raise ValueError("the length of a list is not a whole number")
        runs.append(run)
        left, offset, attempt = left - len(run), offset + run.nbytes, 4 * len(run) + 16
    for each in table.properties:
        table.values[each.name] = np.concatenate([run[each.name].ravel() for run in runs]).astype(each.type)
    table.lengths = {name: np.concatenate([run[f"{name} length"] for run in runs]).astype(int) for name in lists}
    return offset


def _layout(table: _Table, body: bytes, offset: int, encoding: str) -> np.dtype:
    """That of the row at an offset, whose lists have the lengths that it states."""

    def stored(declared: np.dtype) -> np.dtype:
        return np.dtype(float) if encoding == "ascii" else declared.newbyteorder(">" if "big" in encoding else "<")

    fields: list[tuple] = []
    for each in table.properties:
        if each.length_type is None:
            fields.append((each.name, stored(each.type)))
            continue
        length = np.frombuffer(body, stored(each.length_type), 1, offset + np.dtype(fields).itemsize)[0]
        fields += [(f"{each.name} length", stored(each.length_type)), (each.name, stored(each.type), (int(length),))]
    return np.dtype(fields)


def _linear(levels: np.ndarray) -> np.ndarray:
    white = 255 if levels.max() > 1.5 else 1
    if levels.dtype in (np.uint8, np.uint16):
        white = np.iinfo(levels.dtype).max
    return srgb_to_linear(torch.from_numpy(levels / white)).numpy()


def _texture(sidecars: Sidecars, header: str) -> Texture | None:
    names = re.findall(r"(?i)comment\s+TextureFile\s+([^\r\n]*\S)", header)
    if len(names) > 1:
        sidecars.leave_out("its textures, since a PLY file may have only one")
    bitmap = sidecars.bitmap(names[0], sidecars.read(names[0])) if len(names) == 1 else None
    return Texture(bitmap.colour()) if bitmap else None
