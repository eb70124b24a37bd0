"""A glTF 2.0 scene, as its nodes pose it."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from chromeball.errors import require
from chromeball.insertion.meshes.gltf_data import DRACO, MESHOPT, GltfData, Json, extension
from chromeball.insertion.meshes.gltf_paint import MATERIAL_EXTENSIONS, read_paint
from chromeball.insertion.meshes.sidecars import Sidecars
from chromeball.insertion.meshes.surfaces import UNPAINTED, VERTEX_COLOURED, Paint, Surface, check_triangle_count

_TRIANGLES, _FAN = 4, 6
_INSTANCING = "EXT_mesh_gpu_instancing"
_VISIBILITY = "KHR_node_visibility"
_READ = {DRACO, *MESHOPT, _INSTANCING, _VISIBILITY, "KHR_mesh_quantization", *MATERIAL_EXTENSIONS}
_NOT_VISIBLE = {"KHR_xmp", "KHR_xmp_json_ld", "KHR_materials_variants"}
_PLAIN_NAMES = {"KHR_texture_basisu": "KTX2 textures", "KHR_lights_punctual": "lights"}


@dataclass(frozen=True)
class _Shape:
    """A mesh as some node deforms it."""

    mesh: int
    skin: int | None
    morph_weights: tuple[float, ...]


def read_gltf(sidecars: Sidecars) -> list[Surface]:
    data = GltfData(sidecars)
    _name_what_is_left_out(data)
    world = _world_matrices(data)
    users = _users(data, world)
    _check_size(data, users)

    paints: dict[int, Paint] = {}
    surfaces = []
    for shape, nodes in users.items():
        if shape.skin is None:
            poses = np.concatenate([world[node] @ _instances(data, data.json["nodes"][node]) for node in nodes])
        else:  # its joints place it, and its own node does not
            poses = np.eye(4)[None]
        for primitive in _drawn_primitives(data, shape):
            material = primitive.get("material")
            if material is not None and material not in paints:
                paints[material] = read_paint(data, data.json["materials"][material])
            attributes, indices = data.geometry(primitive)
            _morph(data, attributes, primitive, shape.morph_weights)
            if shape.skin is not None and "JOINTS_0" in attributes:
                _skin(data, attributes, data.json["skins"][shape.skin], world)
            indices = np.arange(len(attributes["POSITION"])) if indices is None else indices.astype(int)
            triangles = _triangles(indices, primitive.get("mode", _TRIANGLES))
            surfaces.append(_surface(attributes, triangles, None if material is None else paints[material], poses))
    return surfaces


def _name_what_is_left_out(data: GltfData) -> None:
    for name in data.json.get("extensionsUsed", ()):
        if name not in _READ and name not in _NOT_VISIBLE:
            plain = name.removeprefix("KHR_materials_").replace("_", " ") if "KHR_materials_" in name else name
            data.sidecars.leave_out(_PLAIN_NAMES.get(name, plain))
    if data.json.get("animations"):
        data.sidecars.leave_out("animation")


def _world_matrices(data: GltfData) -> dict[int, np.ndarray]:
    """Of every node. One that is its own ancestor has no root above it, and so is never reached."""
    nodes = data.json.get("nodes", [])
    children = [child for node in nodes for child in node.get("children", ())]
    require(len(children) == len(set(children)), f"{data.sidecars.mesh}: is damaged (a node has two parents)")
    world = {}
    waiting = [(root, np.eye(4)) for root in sorted(set(range(len(nodes))) - set(children))]
    while waiting:
        index, parent = waiting.pop()
        world[index] = parent @ _local_matrix(nodes[index])
        waiting += [(child, world[index]) for child in nodes[index].get("children", ())]
    return world


def _users(data: GltfData, world: dict[int, np.ndarray]) -> dict[_Shape, list[int]]:
    """The visible nodes of the default scene, by what they show."""
    nodes = data.json.get("nodes", [])
    scenes = data.json.get("scenes")
    waiting = list(scenes[data.json.get("scene", 0)].get("nodes", ()) if scenes else world)
    seen, users = set(), defaultdict(list)
    while waiting:
        index = waiting.pop()
        node = nodes[index]
        if index in seen or index not in world or not extension(node, _VISIBILITY).get("visible", True):
            continue
        seen.add(index)
        waiting += node.get("children", ())
        if "mesh" in node:
            weights = node.get("weights", data.json["meshes"][node["mesh"]].get("weights", ()))
            users[_Shape(node["mesh"], node.get("skin"), tuple(weights))].append(index)
    return users


def _drawn_primitives(data: GltfData, shape: _Shape) -> list[Json]:
    primitives = [each for each in data.json["meshes"][shape.mesh]["primitives"] if "POSITION" in each["attributes"]]
    drawn = [each for each in primitives if each.get("mode", _TRIANGLES) >= _TRIANGLES]
    if len(drawn) < len(primitives):
        data.sidecars.leave_out("points and lines")
    return drawn


def _check_size(data: GltfData, users: dict[_Shape, list[int]]) -> None:
    """From the counts that the file declares, before anything is unpacked."""
    accessors, total = data.json.get("accessors", []), 0
    for shape, nodes in users.items():
        copies = 0
        for node in nodes:
            columns = extension(data.json["nodes"][node], _INSTANCING).get("attributes", {}).values()
            copies += max((abs(accessors[column]["count"]) for column in columns), default=1)
        for primitive in _drawn_primitives(data, shape):
            corners = abs(accessors[primitive.get("indices", primitive["attributes"]["POSITION"])]["count"])
            total += copies * max(corners // 3 if primitive.get("mode", _TRIANGLES) == _TRIANGLES else corners - 2, 1)
    check_triangle_count(data.sidecars.mesh, total)


def _local_matrix(node: Json) -> np.ndarray:
    if "matrix" in node:
        return np.reshape(node["matrix"], (4, 4)).T
    names = node.keys() & {"translation", "rotation", "scale"}
    return _compose(**{name: np.array([node[name]]) for name in names})[0]


def _instances(data: GltfData, node: Json) -> np.ndarray:
    columns = extension(node, _INSTANCING).get("attributes", {})
    names = columns.keys() & {"TRANSLATION", "ROTATION", "SCALE"}
    return _compose(**{name.lower(): data.array(columns[name]) for name in names})


def _compose(
    translation: np.ndarray | None = None, rotation: np.ndarray | None = None, scale: np.ndarray | None = None
) -> np.ndarray:
    """4x4 matrices from rows of offsets, XYZW quaternions and factors."""
    count = max((len(rows) for rows in (translation, rotation, scale) if rows is not None), default=1)
    matrices = np.tile(np.eye(4), (count, 1, 1))
    if rotation is not None:
        unit = rotation / np.linalg.norm(rotation, axis=-1, keepdims=True).clip(1e-30)
        cross_matrix = np.cross(np.eye(3), unit[:, None, :3])
        matrices[:, :3, :3] += 2 * unit[:, 3, None, None] * cross_matrix + 2 * cross_matrix @ cross_matrix
    if scale is not None:
        matrices[:, :3, :3] *= scale[:, None]
    if translation is not None:
        matrices[:, :3, 3] = translation
    return matrices


def _morph(data: GltfData, attributes: dict[str, np.ndarray], primitive: Json, weights: tuple[float, ...]) -> None:
    for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
        for name in target.keys() & attributes.keys() if weight else ():
            attributes[name] = attributes[name] + float(weight) * data.array(target[name])


def _skin(data: GltfData, attributes: dict[str, np.ndarray], skin: Json, world: dict[int, np.ndarray]) -> None:
    """Moves the vertices to where their joints stand."""
    joints = np.stack([world[joint] for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        joints = joints @ data.array(skin["inverseBindMatrices"]).reshape(-1, 4, 4)[: len(joints)].swapaxes(1, 2)
    blended = np.zeros((len(attributes["POSITION"]), 3, 4))
    for name in [name for name in attributes if name.startswith("JOINTS_")]:
        weights = attributes[name.replace("JOINTS", "WEIGHTS")]
        for joint, weight in zip(attributes[name].T.astype(int), weights.T, strict=True):
            blended += weight[:, None, None] * joints[joint, :3]
    attributes["POSITION"] = np.einsum("vij,vj->vi", blended[..., :3], attributes["POSITION"]) + blended[..., 3]
    if "NORMAL" in attributes:
        attributes["NORMAL"] = np.einsum("vij,vj->vi", blended[..., :3], attributes["NORMAL"])


def _triangles(indices: np.ndarray, mode: int) -> np.ndarray:
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    first = np.arange(max(len(indices) - 2, 0))
    if mode == _FAN:
        return indices[np.stack([first + 1, first + 2, 0 * first], -1)]
    odd = first % 2
    return indices[np.stack([first, first + 1 + odd, first + 2 - odd], -1)]


def _surface(
    attributes: dict[str, np.ndarray], triangles: np.ndarray, paint: Paint | None, poses: np.ndarray
) -> Surface:
    wanted = [name for name in attributes if name.startswith(("NORMAL", "COLOR_0", "TEXCOORD_"))]
    at_corners = {name: attributes[name][triangles.ravel()] for name in wanted}
    uvs = {int(name.removeprefix("TEXCOORD_")): rows for name, rows in at_corners.items() if "TEXCOORD_" in name}
    colours = at_corners.get("COLOR_0")
    if colours is not None and colours.dtype.kind == "u":  # some exporters forget to mark them as normalised
        colours = colours / np.iinfo(colours.dtype).max
    paint = paint or (UNPAINTED if colours is None else VERTEX_COLOURED)
    return Surface(attributes["POSITION"], triangles, paint, at_corners.get("NORMAL"), uvs, colours, poses)
