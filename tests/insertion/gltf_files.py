"""Small glTF files, written by hand."""

import base64
import io
import json

import numpy as np
from PIL import Image

COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
CARD = np.float32([[0, 1, 0], [0, 0, 0], [1, 0, 0], [1, 1, 0]])
"""Upright, and facing the camera."""
CARD_UV = np.float32([[0, 0], [0, 1], [1, 1], [1, 0]])
CARD_TRIANGLES = np.uint16([0, 1, 2, 0, 2, 3])
MATTE = {"metallicFactor": 0}


def png(levels):
    Image.fromarray(np.uint8(levels)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def data_uri(content):
    return "data:application/octet-stream;base64," + base64.b64encode(content).decode()


class Gltf:
    def __init__(self):
        self.json = {"asset": {"version": "2.0"}}

    def add(self, kind, **item):
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def buffer(self, content):
        return self.add("buffers", uri=data_uri(content), byteLength=len(content))

    def view(self, content, **more):
        return self.add("bufferViews", buffer=self.buffer(content), byteLength=len(content), **more)

    def accessor(self, values, stored=True, **more):
        rows = values.reshape(len(values), -1)
        kind = {1: "SCALAR", 16: "MAT4"}.get(rows.shape[1], f"VEC{rows.shape[1]}")
        place = {"bufferView": self.view(rows.tobytes())} if stored else {}
        described = {"componentType": COMPONENT_TYPES[rows.dtype.name], "count": len(rows), "type": kind}
        return self.add("accessors", **(described | place | more))

    def texture(self, levels, sampler=None, **use):
        source = self.add("images", uri=data_uri(png(levels)))
        sampled = {"sampler": self.add("samplers", **sampler)} if sampler else {}
        return {"index": self.add("textures", source=source, **sampled), **use}

    def mesh(self, material=None, node=None, triangles=CARD_TRIANGLES, primitive=None, **attributes):
        """A card, unless `attributes` say otherwise. Each is an array or an accessor's index."""
        attributes = {"POSITION": CARD, "TEXCOORD_0": CARD_UV} | attributes
        indices = {
            name: values if isinstance(values, int) else self.accessor(values)
            for name, values in attributes.items()
            if values is not None
        }
        primitive = {"attributes": indices, **(primitive or {})}
        if triangles is not None:
            primitive["indices"] = triangles if isinstance(triangles, int) else self.accessor(triangles)
        if material is not None:
            primitive["material"] = self.add("materials", **material)
        self.add("nodes", mesh=self.add("meshes", primitives=[primitive]), **(node or {}))
        return self

    def save(self, folder):
        (folder / "a.gltf").write_text(json.dumps(self.json))
        return folder / "a.gltf"
