"""A glTF 2.0 file's JSON and the arrays behind it, compressed or not."""

import base64
import json
import struct
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import DracoPy
import meshopt
import numpy as np

from chromeball.errors import ChromeballError, require
from chromeball.insertion.meshes.sidecars import MAX_BYTES, Bitmap, Sidecars
from chromeball.insertion.meshes.surfaces import MAX_TRIANGLES

Json = dict[str, Any]

DRACO = "KHR_draco_mesh_compression"
MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_DRACO_FLOAT = 9
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def extension(item: Json, *names: str) -> Json:
    """The first of some extensions that an item has; empty if it has none of them."""
    found = item.get("extensions", {})
    return next((found[name] for name in names if name in found), {})


class GltfData:
    def __init__(self, sidecars: Sidecars) -> None:
        self.sidecars = sidecars
        self.json, self._binary_chunk = _unpack(sidecars)
        self._buffers: dict[int, memoryview] = {}
        self._views: dict[int, memoryview] = {}
        self._bitmaps: dict[int, Bitmap | None] = {}
        self._expanded_bytes = 0

    def array(self, index: int) -> np.ndarray:
        """An accessor's values, `(count, width)`. Normalised integers become fractions."""
        accessor = self.json["accessors"][index]
        count, width = accessor["count"], _WIDTHS[accessor["type"]]
        if "bufferView" in accessor:
            values = self._rows(accessor, accessor["componentType"], count, width)
        else:
            require(count <= MAX_TRIANGLES, f"{self.sidecars.mesh}: declares vertices that it does not hold")
            values = np.zeros((count, width), _COMPONENT_TYPES[accessor["componentType"]])
        if sparse := accessor.get("sparse"):
            where = self._rows(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)
            values = values.copy()
            values[where[:, 0]] = self._rows(sparse["values"], accessor["componentType"], sparse["count"], width)
        return _dequantised(values, accessor)

    def geometry(self, primitive: Json) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        """A primitive's attributes by name, and its indices if it has any."""
        accessors = primitive["attributes"]
        attributes, indices = {}, None
        if draco := extension(primitive, DRACO):
            decoded = DracoPy.decode(bytes(self._view(draco["bufferView"])))
            by_id = {attribute["unique_id"]: attribute for attribute in decoded.attributes}
            for name in draco["attributes"].keys() & accessors.keys():
                attribute, accessor = by_id[draco["attributes"][name]], self.json["accessors"][accessors[name]]
                values = np.asarray(attribute["data"])
                if attribute["data_type"] != _DRACO_FLOAT:  # DracoPy widens integers, which changes their full scale
                    values = values.astype(_COMPONENT_TYPES[accessor["componentType"]])
                attributes[name] = _dequantised(values, accessor)
            indices = np.asarray(decoded.faces).ravel()
        elif "indices" in primitive:
            indices = self.array(primitive["indices"]).ravel()
        attributes |= {name: self.array(index) for name, index in accessors.items() if name not in attributes}
        return attributes, indices

    def bitmap(self, index: int) -> Bitmap | None:
        if index not in self._bitmaps:
            image = self.json["images"][index]
            content = self._fetch(image["uri"]) if "uri" in image else bytes(self._view(image["bufferView"]))
            is_file = not image.get("uri", "data:").startswith("data:")
            name = image["uri"] if is_file else image.get("name", str(index))
            self._bitmaps[index] = self.sidecars.bitmap(name, content)
        return self._bitmaps[index]

    def _rows(self, place: Json, component_type: int, count: int, width: int) -> np.ndarray:
        dtype = np.dtype(_COMPONENT_TYPES[component_type])
        row_bytes = width * dtype.itemsize
        stride = max(self.json["bufferViews"][place["bufferView"]].get("byteStride", 0), row_bytes)
        view = self._view(place["bufferView"])
        return np.ndarray((count, width), dtype, view, place.get("byteOffset", 0), (stride, dtype.itemsize))

    def _view(self, index: int) -> memoryview:
        if index not in self._views:
            view = self.json["bufferViews"][index]
            packed = extension(view, *MESHOPT)
            self._views[index] = self._expand(packed) if packed else self._slice(view)
        return self._views[index]

    def _expand(self, packed: Json) -> memoryview:
        count, stride = packed["count"], packed["byteStride"]
        self._expanded_bytes += abs(count * stride)
        require(
            self._expanded_bytes <= MAX_BYTES,
            f"{self.sidecars.mesh}: unpacked, it is past the limit of {MAX_BYTES // 10**9} GB; simplify the mesh",
        )
        content = bytes(self._slice(packed))
        rows = meshopt.decode_gltf_buffer(content, count, stride, packed["mode"], packed.get("filter", "NONE"))
        return memoryview(rows.tobytes())

    def _slice(self, view: Json) -> memoryview:
        index, start = view["buffer"], view.get("byteOffset", 0)
        if index not in self._buffers:
            uri = self.json["buffers"][index].get("uri")
            content = self._binary_chunk if uri is None else self._fetch(uri)
            if content is None:
                raise ChromeballError(f"{self.sidecars.mesh}: needs {unquote(uri)!r}, which is not in its folder")
            self._buffers[index] = memoryview(content)
        return self._buffers[index][start : start + view["byteLength"]]

    def _fetch(self, uri: str) -> bytes | None:
        """What a URI holds, or a file in the mesh's folder. Nothing is ever downloaded."""
        if not uri.startswith("data:"):
            return self.sidecars.read(unquote(uri))
        header, _, payload = uri.partition(",")
        return base64.b64decode(payload) if header.endswith(";base64") else unquote_to_bytes(payload)


def _unpack(sidecars: Sidecars) -> tuple[Json, memoryview]:
    """The JSON of a .gltf or .glb file, and the binary chunk of the latter."""
    content = sidecars.mesh.read_bytes()
    too_old = f"{sidecars.mesh}: only glTF 2.0 is read; export it again"
    binary = memoryview(b"")
    if content.startswith(b"glTF"):
        version, length, text_length = struct.unpack_from("<3I", content, 4)
        require(version == 2, too_old)
        require(length <= len(content), f"{sidecars.mesh}: the mesh is truncated or damaged (its end is missing)")
        text_end = 20 + text_length
        binary = memoryview(content)[text_end + 8 :]
        content = content[20:text_end].rstrip(b"\0")
    document = json.loads(content, parse_float=_number)
    require(str(document.get("asset", {}).get("version")).startswith("2"), too_old)
    return document, binary


def _number(text: str) -> float:
    """glTF lets an index or a count be written as 1.0."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**32 else value


def _dequantised(values: np.ndarray, accessor: Json) -> np.ndarray:
    if not accessor.get("normalized") or values.dtype.kind == "f":
        return values
    return np.maximum(values / np.float32(np.iinfo(values.dtype).max), -1)
