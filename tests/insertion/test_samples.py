"""Public sample meshes, each against its known answer."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from chromeball.insertion.meshes.reading import read_mesh
from tests.insertion.looking import area, corners, tint
from tests.insertion.stage import front_view, sky


@pytest.fixture
def meshes(shared):
    return shared / "samples" / "meshes"


def marks(picture, colour):
    """The centres of the patches of one tint, as (down, across) from 0 to 1."""
    labels, count = ndimage.label(ndimage.binary_dilation(tint(picture) == colour, iterations=2))
    return np.reshape(ndimage.center_of_mass(labels > 0, labels, range(1, count + 1)), (-1, 2)) / len(picture)


def test_the_draco_box_is_a_box(meshes):
    assert area(meshes / "BoxDraco" / "Box.gltf") == pytest.approx(6)


def test_the_meshopt_duck_is_the_plain_duck(meshes):
    packed, plain = (front_view(meshes / f"duck_{kind}.glb", 48) for kind in ("meshopt", "plain"))
    assert np.abs(packed - plain).mean() < 2 and plain[..., 2].std() > 30


def test_transformed_arrows_point_at_their_pass_marks(meshes):
    picture = front_view(meshes / "TextureTransformTest" / "TextureTransformTest.gltf", 160)
    assert tint(picture[62, [8, 62]]).tolist() == ["g", "b"]
    lower_row = picture[112:]
    arrows = np.argwhere(lower_row.max(-1) < 70) / len(lower_row)
    passes, fails = ([np.linalg.norm(arrows - mark, axis=1).min() for mark in marks(lower_row, each)] for each in "gr")
    assert len(passes) == 3 and max(passes) < 0.2 and min(fails) > 0.2


def test_no_texture_setting_shows_its_fail_mark(meshes):
    picture = front_view(meshes / "TextureSettingsTest.glb", 160)
    rows = [picture[top : top + 12] for top in range(28, 150, 16)]
    assert all((tint(row[:, 80:94]) == "g").any() for row in rows) and (tint(picture) == "r").sum() < 3


def test_vertex_colours_leave_only_the_check_marks(meshes):
    picture = front_view(meshes / "VertexColorTest.glb", 128)
    test_row, sample_pass = picture[28:56, 14:114], picture[84:112, 14:114]
    assert set(tint(test_row).ravel()) == set("rgb.") and np.abs(test_row - sample_pass).mean() < 8
    assert (np.sort(test_row, -1)[..., 1] > 110).mean() < 0.002, "its fail marks are cyan, magenta and yellow"


def test_names_with_spaces_are_found(meshes, caplog):
    (part,) = read_mesh(meshes / "BoxWithSpaces" / "Box With Spaces.gltf", "y")
    assert part.material.colour.ndim == part.material.normal.ndim == 3 and not caplog.messages


def test_there_are_many_cubes(meshes):
    assert len(corners(meshes / "SimpleInstancing.glb")) == 125 * 12


def test_the_sparse_strip_has_three_peaks(meshes):
    points = corners(meshes / "SimpleSparseAccessor" / "SimpleSparseAccessor.gltf").view(-1, 3).unique(dim=0)
    assert (6 * points[:, 1]).round().sort().values[-4:].tolist() == [1, 2, 3, 4]


def test_the_concave_face_keeps_its_hole(meshes):
    path = meshes / "concave_polygon.obj"
    rows = [line.split()[1:] for line in path.read_text().splitlines() if line.startswith(("v ", "f "))]
    outline = torch.tensor([[*map(float, rows[int(corner.split("/")[0]) - 1])] for corner in rows[-1]])
    outline /= (outline.amax(0) - outline.amin(0)).max()
    enclosed = float(torch.linalg.cross(outline, outline.roll(-1, 0)).sum(0).norm() / 2)
    assert area(path) == pytest.approx(enclosed, rel=1e-3) and enclosed < 0.5


def test_only_the_result_s_path_is_printed(meshes, tmp_path, run):
    Image.new("RGB", (32, 32), "grey").save(tmp_path / "a.png")
    sky().save(tmp_path / "sky.exr")
    options = ["--probe", tmp_path / "sky.exr", "--quality", "draft", "--no-expose", "--pitch=-20"]
    result = run("insert", tmp_path / "a.png", "--object", meshes / "MetalRoughSpheresNoTextures.glb", *options)
    assert result[:2] == (0, f"{tmp_path / 'a_insert.png'}\n") and "WARN" not in result[2]
