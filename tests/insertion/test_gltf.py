"""glTF geometry, against the specification."""

import json
import struct

import DracoPy
import meshopt
import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from chromeball import ChromeballError
from chromeball.insertion.meshes.gltf import _local_matrix
from chromeball.insertion.meshes.reading import read_mesh
from chromeball.insertion.objects import face_normals
from tests.insertion.gltf_files import CARD, CARD_TRIANGLES, Gltf, png
from tests.insertion.looking import area, corners, same_triangles

BALL = trimesh.creation.icosphere(1).apply_scale([1, 0.5, 0.8])
POINTS, FACES = np.float32(BALL.vertices), np.uint32(BALL.faces)


def ball(gltf=None, **changes):
    return (gltf or Gltf()).mesh(**{"POSITION": POINTS, "TEXCOORD_0": None, "triangles": FACES.ravel(), **changes})


@pytest.fixture
def plain(tmp_path):
    return corners(ball().save(tmp_path))


def test_draco(tmp_path, plain):
    packed = DracoPy.encode(POINTS, FACES)
    gltf = Gltf()
    position_id = DracoPy.decode(packed).attributes[0]["unique_id"]
    draco = {"bufferView": gltf.view(packed), "attributes": {"POSITION": position_id}}
    declared = {"POSITION": gltf.accessor(POINTS, False), "triangles": gltf.accessor(FACES.ravel(), False)}
    ball(gltf, primitive={"extensions": {"KHR_draco_mesh_compression": draco}}, **declared)
    assert same_triangles(corners(gltf.save(tmp_path)), plain, 1e-3)


def test_draco_keeps_the_scale_of_sixteen_bit_colours(tmp_path):
    colours = np.tile(np.uint16([65535, 13107, 0]), (len(POINTS), 1))
    packed = DracoPy.encode(POINTS, FACES, generic_attributes={7: colours})
    gltf = Gltf()
    position_id = next(each["unique_id"] for each in DracoPy.decode(packed).attributes if each["unique_id"] != 7)
    draco = {"bufferView": gltf.view(packed), "attributes": {"POSITION": position_id, "COLOR_0": 7}}
    declared = gltf.accessor(colours, False, normalized=True)
    ball(gltf, primitive={"extensions": {"KHR_draco_mesh_compression": draco}}, COLOR_0=declared)
    assert read_mesh(gltf.save(tmp_path), "y")[0].material.colour.tolist() == pytest.approx([1, 0.2, 0])


def test_whole_numbers_may_have_a_point(tmp_path, plain):
    path = ball().save(tmp_path)
    path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
    assert same_triangles(corners(path), plain)


@pytest.mark.parametrize("name", ["EXT_meshopt_compression", "KHR_meshopt_compression"])
def test_meshopt(tmp_path, plain, name):
    gltf = Gltf()
    absent = gltf.add("buffers", byteLength=9999, extensions={name: {"fallback": True}})

    def accessor(values, mode):
        packed = meshopt.encode_gltf_buffer(values, mode)
        layout = {"count": len(values), "byteStride": values.nbytes // len(values), "mode": mode}
        source = {"buffer": gltf.buffer(packed), "byteLength": len(packed), **layout}
        view = gltf.add("bufferViews", buffer=absent, byteLength=values.nbytes, extensions={name: source})
        return gltf.accessor(values, False, bufferView=view)

    ball(gltf, POSITION=accessor(POINTS, "ATTRIBUTES"), triangles=accessor(FACES.ravel(), "TRIANGLES"))
    assert same_triangles(corners(gltf.save(tmp_path)), plain)


@pytest.mark.parametrize("normalized", [False, True])
def test_quantised_and_interleaved_positions(tmp_path, plain, normalized):
    gltf = Gltf()
    levels = np.int16((POINTS / [1, 0.5, 0.8] * 32000).round())
    view = gltf.view(np.pad(levels, ((0, 0), (2, 1)), constant_values=7).tobytes(), byteStride=12)
    position = gltf.accessor(levels, False, bufferView=view, byteOffset=4, normalized=normalized)
    ball(gltf, POSITION=position, node={"scale": [1, 0.5, 0.8]})
    assert same_triangles(corners(gltf.save(tmp_path)), plain, 1e-3)


@pytest.mark.parametrize("stored", [True, False])
def test_sparse_accessors(tmp_path, plain, stored):
    gltf = Gltf()
    where = np.uint8([1, 5, 9] if stored else range(len(POINTS)))
    base = POINTS.copy()
    base[where] = 0
    indices = {"bufferView": gltf.view(where.tobytes()), "componentType": 5121}
    sparse = {"count": len(where), "indices": indices, "values": {"bufferView": gltf.view(POINTS[where].tobytes())}}
    ball(gltf, POSITION=gltf.accessor(base, stored, sparse=sparse))
    assert same_triangles(corners(gltf.save(tmp_path)), plain)


@given(st.lists(st.floats(-3, 3), min_size=9, max_size=9))
def test_a_node_scales_then_turns_then_moves(numbers):
    offset, turn, scale = np.reshape(numbers, (3, 3))
    rotation = Rotation.from_rotvec(turn)
    matrix = _local_matrix({"translation": offset, "rotation": rotation.as_quat(), "scale": scale})
    np.testing.assert_allclose(matrix[:3] @ [1, 2, 3, 1], rotation.apply(scale * [1, 2, 3]) + offset, atol=1e-9)


def test_instances_equal_child_nodes(tmp_path):
    poses = {
        "translation": np.float32([[0, 0, 0], [3, 1, 0]]),
        "rotation": np.float32([[0, 0, 0, 1], [0.6, 0, 0, 0.8]]),
        "scale": np.float32([[1, 2, 1], [-1, 1, 1]]),
    }
    parent = {"rotation": [0, 0.8, 0, 0.6]}
    nodes, instanced = Gltf(), Gltf()
    for index in range(2):
        ball(nodes, node={name: rows[index].tolist() for name, rows in poses.items()})
    nodes.add("nodes", children=[0, 1], **parent)
    columns = {name.upper(): instanced.accessor(rows) for name, rows in poses.items()}
    ball(instanced, node={"extensions": {"EXT_mesh_gpu_instancing": {"attributes": columns}}, **parent})
    assert same_triangles(corners(instanced.save(tmp_path)), corners(nodes.save(tmp_path)))


def test_a_mirrored_node_still_faces_outwards(tmp_path):
    assert (face_normals(corners(Gltf().mesh(node={"scale": [-1, 1, 1]}).save(tmp_path)))[:, 2] > 0).all()


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans(tmp_path, mode, order):
    path = Gltf().mesh(triangles=np.uint8(order), primitive={"mode": mode}).save(tmp_path)
    assert face_normals(corners(path)).tolist() == [[0, 0, 1]] * 2


def test_morph_weights_and_joints_pose_it(tmp_path):
    gltf = Gltf()
    targets = [{"POSITION": gltf.accessor(CARD * np.float32([4, 0, 0]))}]
    assert area(gltf.mesh(node={"weights": [0.25]}, primitive={"targets": targets}).save(tmp_path)) == 0.5

    gltf = Gltf()
    joints = [gltf.add("nodes"), gltf.add("nodes", translation=[0, 4, 0])]
    unbind = np.stack([np.eye(4), trimesh.transformations.translation_matrix([0, -1, 0]).T])
    skin = gltf.add("skins", joints=joints, inverseBindMatrices=gltf.accessor(np.float32(unbind)))
    bound = {"JOINTS_0": np.uint8([[0, 1, 0, 0]] * 4), "WEIGHTS_0": np.float32([[1 - y, y, 0, 0] for y in CARD[:, 1]])}
    assert area(gltf.mesh(node={"skin": skin, "scale": [9, 1, 1]}, **bound).save(tmp_path)) == 0.25


def test_only_the_default_scene_is_used(tmp_path):
    gltf = ball(Gltf().mesh())
    gltf.json |= {"scene": 1, "scenes": [{"nodes": [1]}, {"nodes": [0]}]}
    assert len(corners(gltf.save(tmp_path))) == 2


def test_a_byte_order_mark_and_encoded_uris(tmp_path):
    gltf = Gltf()
    gltf.mesh({"pbrMetallicRoughness": {"baseColorTexture": gltf.texture([[[0] * 3]])}})
    (tmp_path / "my maps").mkdir()
    (tmp_path / "my maps" / "é #1.png").write_bytes(png([[[0, 255, 0]]]))
    gltf.json["images"][0]["uri"] = "my%20maps/%C3%A9%20%231.png"
    (tmp_path / "a.gltf").write_text(json.dumps(gltf.json), encoding="utf-8-sig")
    (part,) = read_mesh(tmp_path / "a.gltf", "y")
    assert part.material.colour[0, 0].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "uri", ["../own.png", "%2E%2E/own.png", "{}/own.png", "file://{}/own.png", "link.png", ".a.png"]
)
def test_nothing_hidden_or_outside_its_folder_is_read(tmp_path, caplog, uri):
    (folder := tmp_path / "mesh").mkdir()
    for path in (tmp_path / "own.png", folder / ".a.png"):
        path.write_bytes(png([[[0, 255, 0]]]))
    (folder / "link.png").symlink_to(tmp_path / "own.png")
    gltf = Gltf()
    gltf.mesh({"pbrMetallicRoughness": {"baseColorTexture": gltf.texture([[[0] * 3]])}})
    gltf.json["images"][0]["uri"] = uri.format(tmp_path)
    (part,) = read_mesh(gltf.save(folder), "y")
    assert part.material.colour.tolist() == [1, 1, 1] and "which is not in its folder" in caplog.text

    gltf.json["buffers"][0]["uri"] = uri.format(tmp_path)
    with pytest.raises(ChromeballError, match=r"needs .*, which is not in its folder"):
        read_mesh(gltf.save(folder), "y")


def test_one_line_names_all_that_is_left_out(tmp_path, caplog):
    gltf = Gltf()
    ktx = gltf.add("textures", extensions={"KHR_texture_basisu": {"source": 0}})
    gltf.mesh({"pbrMetallicRoughness": {"baseColorTexture": {"index": ktx}}}).mesh(primitive={"mode": 1})
    gltf.json["extensionsUsed"] = ["KHR_texture_basisu", "KHR_materials_sheen", "KHR_texture_transform", "X_\x1b\n"]
    read_mesh(gltf.save(tmp_path), "y")
    assert caplog.messages == ["a.gltf: rendered without KTX2 textures; sheen; X_??; points and lines"]


def test_nodes_in_a_circle_or_shared_are_refused(tmp_path):
    with pytest.raises(ChromeballError, match="no triangles"):
        read_mesh(Gltf().mesh(node={"children": [0]}).save(tmp_path), "y")
    gltf = Gltf().mesh()
    gltf.add("nodes", children=[0, 0])
    with pytest.raises(ChromeballError, match="two parents"):
        read_mesh(gltf.save(tmp_path), "y")


def test_instances_count_towards_the_limit(tmp_path):
    gltf = Gltf()
    columns = {"SCALE": gltf.accessor(CARD, False, count=3_000_000)}
    gltf.mesh(node={"extensions": {"EXT_mesh_gpu_instancing": {"attributes": columns}}})
    with pytest.raises(ChromeballError, match="6,000,000 triangles is past the limit"):
        read_mesh(gltf.save(tmp_path), "y")


def test_the_first_version_is_named(tmp_path):
    (tmp_path / "a.glb").write_bytes(b"glTF" + struct.pack("<4I", 1, 22, 2, 0) + b"{}")
    with pytest.raises(ChromeballError, match=r"only glTF 2\.0"):
        read_mesh(tmp_path / "a.glb", "y")


def test_surfaces_of_one_material_share_one_part(tmp_path):
    gltf = Gltf().mesh({}).mesh(triangles=CARD_TRIANGLES[:3], primitive={"material": 0})
    (part,) = read_mesh(gltf.save(tmp_path), "y")
    assert part.corners.shape == torch.Size([9, 3])
