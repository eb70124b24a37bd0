"""OBJ, MTL, PLY and STL files, as programs and people save them."""

import re

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from chromeball.insertion.meshes.polygons import triangulate
from chromeball.insertion.meshes.reading import read_mesh
from tests.insertion.gltf_files import png
from tests.insertion.looking import area, corners, same_triangles, tint
from tests.insertion.stage import front_view

OBJ = """mtllib café set.mtl
v 0 1 0
v 0 0 0
v 1.5 0 0
v 1.5 1 0
vt 0 1
vt 0 0
vt 1 0
vn 0 0 1
usemtl rosé
f 1/1/1 2/2/1 3/3/1
usemtl oak #2
f 1/1/1 3/3/1 4/2/1
"""
MTL = """newmtl rosé
Kd 0.8 0.1 0.2
newmtl oak #2
map_Kd maps/old oak.png
"""
SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows code page": lambda text: text.encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: re.sub(r"(?m)^(\w+) ", "\\1\t", text).replace(" 0", "\t0").encode(),
    "indented": lambda text: re.sub(r"(?m)^", " \t", text).encode(),
    "comments": lambda text: ("# mtllib no.mtl\n" + text.replace("\n", "  # v 9 9 9\n\n")).encode(),
    "continued": lambda text: text.replace(" 3/3/1", " \\\n3/3/1").encode(),
    "decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text).encode(),
    "another computer": lambda text: text.replace("maps/old oak.png", r"C:\Users\a\Maps\OLD OAK.PNG").encode(),
    "negative": lambda text: text.replace("4/2/1", "-1/-2/-1").encode(),
}
ELL = np.array([[2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0], [2, 0, 0]])


def write_obj(folder, save=str.encode, obj=OBJ, mtl=MTL):
    (folder / "maps").mkdir(exist_ok=True)
    (folder / "maps" / "old oak.png").write_bytes(png([[[0, 255, 0], [0, 0, 255]]]))
    (folder / "café set.mtl").write_bytes(save(mtl))
    (folder / "a.obj").write_bytes(save(obj))
    return folder / "a.obj"


@pytest.mark.parametrize("how", SAVED)
def test_an_obj_reads_alike_however_it_was_saved(tmp_path, caplog, how):
    clean = read_mesh(write_obj(tmp_path), "y")
    plain, textured = read_mesh(write_obj(tmp_path, SAVED[how]), "y")
    assert torch.equal(textured.corners, clean[1].corners) and torch.equal(textured.uv, clean[1].uv)
    assert plain.material.colour.tolist() == pytest.approx([0.8, 0.1, 0.2])
    assert textured.material.colour[0].tolist() == [[0, 1, 0], [0, 0, 1]]
    assert not caplog.messages


@pytest.mark.parametrize("name", ["木材", "дуб", "é", "材質.001", "🪵"])
def test_names_in_any_script(tmp_path, caplog, name):
    (tmp_path / f"{name}.png").write_bytes(png([[[0, 255, 0]]]))
    mtl = MTL.replace("oak #2", name).replace("maps/old oak", name)
    _, textured = read_mesh(write_obj(tmp_path, obj=OBJ.replace("oak #2", name), mtl=mtl), "y")
    assert textured.material.colour.ndim == 3 and not caplog.messages


def test_negative_indices_count_back_from_their_own_line(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1\nv 0 0 1\nf -4 -3 -1\n")
    (tmp_path / "b.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nvn 0 0 1\nf 1//1 2//1 3//1\nf 1 2 4\n")
    assert same_triangles(corners(tmp_path / "a.obj"), corners(tmp_path / "b.obj"))


def test_mtl_options_opacity_and_emission(tmp_path, caplog):
    mtl = "newmtl rosé\nTr 0.75\nKe 2 0 0\nbump -bm 2 grey.png\nnewmtl oak #2\nPm 1\n"
    mtl += "map_Kd -s 2 3 1 -o 0.5 0 -clamp on maps/old oak.png\nmap_Bump blue.png\n"
    (tmp_path / "grey.png").write_bytes(png([[[99] * 3]]))
    (tmp_path / "blue.png").write_bytes(png([[[128, 128, 255]]]))
    plain, textured = read_mesh(write_obj(tmp_path, mtl=mtl.replace("map_Bump blue.png", "")), "y")
    assert (plain.material.opacity.tolist(), plain.material.emission.tolist()) == ([0.25], [2, 0, 0])
    assert textured.wrap == "clamp" and textured.material.metalness == 1
    assert textured.uv.tolist() == [[0.5, -2], [2.5, 1], [0.5, 1]]
    assert caplog.messages == ["a.obj: rendered without bump maps"]
    assert read_mesh(write_obj(tmp_path, mtl=mtl), "y")[1].material.normal[..., 2].min() > 0.99


@given(st.lists(st.floats(0.2, 3), min_size=4, max_size=12), st.integers(0, 2), st.booleans())
def test_a_star_s_triangles_cover_it_once_and_face_its_way(radii, axis, reversed_):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False) * (-1 if reversed_ else 1)
    outline = np.roll(np.stack([radii * np.cos(angles), radii * np.sin(angles), 0 * angles], -1), axis, 1)
    a, b, c = outline[triangulate(outline, np.array([len(radii)])).T]
    whole, pieces = np.cross(outline, np.roll(outline, -1, 0)).sum(0), np.cross(b - a, c - a)
    np.testing.assert_allclose(pieces.sum(0), whole, atol=1e-9)
    assert np.linalg.norm(pieces, axis=1).sum() == pytest.approx(np.linalg.norm(whole))


def write_ply(path, encoding, faces, header=""):
    lines = ["ply", f"format {encoding} 1.0", *header.splitlines(), f"element vertex {len(ELL)}"]
    lines += [f"property float {name}" for name in "xyzst"]
    lines += [f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header", ""]
    vertices = np.hstack([ELL, ELL[:, :2] / 2])
    if encoding == "ascii":
        rows = [*vertices, *([len(face), *face] for face in faces)]
        body = "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()
    else:
        order = "<" if "little" in encoding else ">"
        body = vertices.astype(order + "f4").tobytes()
        body += b"".join(bytes([len(face)]) + np.array(face, order + "i4").tobytes() for face in faces)
    path.write_bytes("\n".join(lines).encode() + body)
    return path


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("faces", [[range(6)], [[0, 1, 5], [1, 2, 3, 4, 5]]], ids=["alike", "mixed"])
def test_concave_ply_faces(tmp_path, encoding, faces):
    assert area(write_ply(tmp_path / "a.ply", encoding, faces)) == pytest.approx(0.75)


def test_a_ply_texture(tmp_path):
    (tmp_path / "a b.png").write_bytes(png(np.repeat([[[255, 0, 0]], [[0, 0, 255]]], 8, 0)))
    picture = front_view(write_ply(tmp_path / "a.ply", "ascii", [range(6)], "comment TextureFile a b.png"))
    assert tint(picture[8::16, 8]).tolist() == ["r", "b"]


@pytest.mark.parametrize("kind", ["stl", "stl_ascii"])
def test_stl(tmp_path, kind):
    trimesh.creation.box([1, 2, 4]).export(tmp_path / "a.stl", kind)
    assert area(tmp_path / "a.stl") == pytest.approx(28 / 16)


def test_slivers_cause_no_chatter(tmp_path, capfd):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 1 2 2\n")
    front_view(tmp_path / "a.obj", 4)
    assert capfd.readouterr() == ("", "")


def test_a_material_is_found_however_the_accents_in_its_name_are_stored(tmp_path):
    (tmp_path / "cafe\u0301.mtl").write_text("newmtl red\nKd 1 0 0\n")
    text = "mtllib caf\u00e9.mtl\nusemtl red\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
    (tmp_path / "cup.obj").write_text(text, encoding="utf-8")
    (part,) = read_mesh(tmp_path / "cup.obj", "y")
    assert part.material.colour.tolist() == [1, 0, 0]
