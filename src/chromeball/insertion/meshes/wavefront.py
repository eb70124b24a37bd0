"""Wavefront OBJ files and their MTL materials."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import charset_normalizer
import numpy as np
import torch

from chromeball.insertion.meshes.mtl import read_materials
from chromeball.insertion.meshes.polygons import triangulate
from chromeball.insertion.meshes.sidecars import Sidecars
from chromeball.insertion.meshes.surfaces import (
    UNPAINTED,
    VERTEX_COLOURED,
    Paint,
    Surface,
    check_triangle_count,
    from_top_left,
)
from chromeball.light.colour import srgb_to_linear

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_NOT_FACES = {"l": "points and lines", "p": "points and lines", "curv": "curves", "surf": "NURBS surfaces"}


@dataclass
class _Faces:
    """The `f` statements of one material."""

    texts: list[str] = field(default_factory=list)
    counts: list[tuple[int, int, int]] = field(default_factory=list)
    """How many positions, texture coordinates and normals came before each. Negative indices count back from there."""


def read_obj(sidecars: Sidecars) -> list[Surface]:
    rows: dict[str, list[str]] = {"v": [], "vt": [], "vn": []}
    faces: dict[str | None, _Faces] = defaultdict(_Faces)
    libraries, material = [], None
    for keyword, text in _statements(sidecars.mesh.read_bytes()):
        if keyword in rows:
            rows[keyword].append(text)
        elif keyword == "f":
            faces[material].texts.append(text.partition("#")[0])
            faces[material].counts.append((len(rows["v"]), len(rows["vt"]), len(rows["vn"])))
        elif keyword == "usemtl":
            material = " ".join(text.split())
        elif keyword == "mtllib":
            libraries += re.split(r"(?i)(?<=\.mtl)\s+(?=\S)", text)
        elif keyword in _NOT_FACES:
            sidecars.leave_out(_NOT_FACES[keyword])
    check_triangle_count(sidecars.mesh, sum(len(group.texts) for group in faces.values()))

    contents = [sidecars.read(name) for name in dict.fromkeys(libraries)]
    statements = [statement for content in contents if content for statement in _statements(content)]
    paints = read_materials(sidecars, statements, set(faces))
    for name in faces:
        if name and name not in paints and contents and None not in contents:
            sidecars.leave_out(f"the material {name!r}, which is not in its MTL file")

    vertices = _numbers(rows["v"], 3, 6)
    uv = from_top_left(np.nan_to_num(_numbers(rows["vt"], 1, 2)))
    tables = _VertexLists(vertices[:, :3], _colours(vertices[:, 3:]), uv, _numbers(rows["vn"], 3, 3))
    return [tables.surface(group, paints.get(name or "")) for name, group in faces.items()]


@dataclass(frozen=True)
class _VertexLists:
    positions: np.ndarray
    colours: np.ndarray | None
    uv: np.ndarray
    normals: np.ndarray

    def surface(self, faces: _Faces, paint: Paint | None) -> Surface:
        sizes = np.array([len(text.split()) for text in faces.texts])
        written = _references(" ".join(faces.texts), int(sizes.sum()))
        before = np.repeat(faces.counts, sizes, axis=0)
        indices = np.where(written < 0, before + written, written - 1)
        if (indices[:, 0] < 0).any():
            raise IndexError("a face refers to a vertex that is not there")
        corners = triangulate(self.positions[indices[:, 0]], sizes).ravel()
        position, uv, normal = indices[corners].T
        colours = None if self.colours is None else self.colours[position]
        if paint is None:
            paint = UNPAINTED if colours is None else VERTEX_COLOURED
        elif "colour" in paint.textures and (uv >= 0).any():  # a scan's texture and vertex colours show the same thing
            colours = None
        elif colours is not None:
            paint = replace(paint, factors=replace(paint.factors, colour=torch.ones(3)))
        uvs = {0: _looked_up(self.uv, uv)} if (uv >= 0).any() and len(self.uv) else {}
        normals = _looked_up(self.normals, normal) if (normal >= 0).any() and len(self.normals) else None
        return Surface(self.positions, position.reshape(-1, 3), paint, normals, uvs, colours)


def _statements(content: bytes) -> Iterator[tuple[str, str]]:
    """Each line's keyword, in lower case, and the rest of it."""
    text = str(charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best())
    text = re.sub(r"\\[ \t]*\r?\n", " ", text)
    text = re.sub(r"#(?<!\S#)(?:[ \t][^\r\n]*)?(?![^\r\n])", "", text)  # a name may hold a #, but not a lone one
    for line in text.splitlines():
        words = line.split(None, 1)
        if len(words) == 2:
            yield words[0].lower(), words[1].rstrip()


def _numbers(lines: list[str], least: int, most: int) -> np.ndarray:
    """`(lines, most)`, with NaN where a line stops short. A decimal comma is taken as a point."""
    table = np.full((len(lines), most), np.nan)
    by_width = defaultdict(list)
    lines = [line.partition("#")[0].replace(",", ".") for line in lines]
    for index, line in enumerate(lines):
        by_width[min(len(line.split()), most)].append(index)
    for width, indices in by_width.items():
        if width < least:
            raise ValueError(f"{lines[indices[0]]!r} is too few numbers for a vertex")
        table[indices, :width] = np.loadtxt([lines[index] for index in indices], usecols=range(width), ndmin=2)
    return table


def _references(text: str, count: int) -> np.ndarray:
    """Corners such as `7`, `7/2`, `7//4` and `7/2/4` as rows of three numbers, with 0 for what is not given."""
    text = re.sub(r"/(?![-\d])", "/0", text)
    slashes = text.count("/")
    all_alike = slashes in (0, 2 * count) or (slashes == count and not re.search(r"/\S*/", text))
    if not all_alike:
        text = " ".join(corner + "/0" * (2 - corner.count("/")) for corner in text.split())
    given = np.fromstring(text.replace("/", " "), np.int64, sep=" ").reshape(count, -1)
    return np.pad(given, ((0, 0), (0, 3 - given.shape[1])))


def _colours(values: np.ndarray) -> np.ndarray | None:
    """sRGB, from 0 to 1 or to 255, as linear light. Vertices without a colour are white."""
    coloured = ~np.isnan(values).any(-1, keepdims=True)
    if not coloured.any():
        return None
    white = 255 if np.nanmax(values) > 1.5 else 1
    return srgb_to_linear(torch.from_numpy(np.where(coloured, values / white, 1))).numpy()


def _looked_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.where(indices[:, None] >= 0, table[indices], 0)
