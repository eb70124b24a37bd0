"""Small files that declare huge sizes. One process, with its memory capped, reads them all."""

import base64
import io
import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.files.samples import dng, jpeg, tiff, two_jpegs, xmp

READER = """
import gc, json, resource, sys
from pathlib import Path

resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)
from chromeball import ChromeballError, Probe
from chromeball.files.passes import read_normals
from chromeball.files.photos import read_photo
from chromeball.files.plates import read_plate
from chromeball.insertion.meshes.reading import MESH_SUFFIXES, read_mesh

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

gc.freeze()
outcomes = {}
for path in Path(sys.argv[1]).iterdir():
    readers = [lambda path: read_photo(path, 320), read_plate, read_normals, Probe.load]
    for read in [lambda path: read_mesh(path, "y")] if path.suffix in MESH_SUFFIXES else readers:
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        before = peak()
        try:
            read(path)
            message = "accepted"
        except Exception as error:
            message = str(error) if isinstance(error, ChromeballError) else repr(error)
        outcomes.setdefault(path.name, []).append((message, peak() - before))
print(json.dumps(outcomes))
"""
SMALL = Image.linear_gradient("L").resize((64, 64)).convert("RGB")


def saved(kind, **options):
    SMALL.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def patched(content, after, skip, layout, *values):
    struct.pack_into(layout, content := bytearray(content), content.rindex(after) + skip, *values)
    return bytes(content)


def png(side):
    content = patched(saved("PNG"), b"IHDR", 4, ">2I", side, side)
    return patched(content, b"IHDR", 17, ">I", zlib.crc32(content[12:29]))


def exr(side, channels=3, stored=None, tile=None, lines=1):
    """A header, with a table for as many `lines` of chunks, and no pixels."""
    names = ["B", "G", "R", *(f"layer{index:04}.Z" for index in range(channels - 3))]
    listed = b"".join(name.encode() + struct.pack("<xi4xii", 2, 1, 1) for name in names)
    data, display = (struct.pack("<4i", 0, 0, each - 1, each - 1) for each in (stored or side, side))
    attributes = [
        ("channels", "chlist", listed + b"\0"),
        ("compression", "compression", b"\3"),
        ("dataWindow", "box2i", data),
        ("displayWindow", "box2i", display),
        ("lineOrder", "lineOrder", b"\0"),
        ("pixelAspectRatio", "float", struct.pack("<f", 1)),
        ("screenWindowCenter", "v2f", bytes(8)),
        ("screenWindowWidth", "float", struct.pack("<f", 1)),
        *[("tiles", "tiledesc", struct.pack("<IIx", tile or 0, tile or 0))] * bool(tile),
    ]
    header = struct.pack("<2I", 20000630, 0x202 if tile else 2)
    header += b"".join(
        f"{name}\0{kind}\0".encode() + len(value).to_bytes(4, "little") + value for name, kind, value in attributes
    )
    start = len(header) + 1 + 8 * lines
    return header + b"\0" + struct.pack("<Q", start) * lines + struct.pack("<ii", 0, 12 if stored else 99) + bytes(12)


def tagged(side, bits=8, more=()):
    tags = {256: (4, [side]), 257: (4, [side]), 258: (3, [bits] * 3), 259: (3, [1]), 262: (3, [2]), 277: (3, [3])}
    return tiff(tags | {278: (4, [side]), 339: (3, [3 if bits == 32 else 1] * 3)} | dict(more), bytes(999))


def gltf(count=3, copies=1, texture=None, stored=False):
    """Points with no data behind them, unless they are `stored`."""
    points = struct.pack("<9f", 0, 0, 0, 1, 0, 0, 0, 1, 0)
    accessor = {"componentType": 5126, "type": "VEC3", "count": count} | ({"bufferView": 0} if stored else {})
    primitive = {"attributes": {"POSITION": 0}}
    scene = {
        "asset": {"version": "2.0"},
        "buffers": [
            {"byteLength": 36, "uri": "data:application/octet-stream;base64," + base64.b64encode(points).decode()}
        ],
        "bufferViews": [{"buffer": 0, "byteLength": 36}],
        "accessors": [accessor, {"componentType": 5126, "type": "VEC2", "count": 3, "bufferView": 0}],
        "meshes": [{"primitives": [primitive]}],
        "nodes": [{"mesh": 0}] * copies,
        "scenes": [{"nodes": list(range(copies))}],
    }
    if texture:
        primitive |= {"material": 0, "attributes": {"POSITION": 0, "TEXCOORD_0": 1}}
        scene["materials"] = [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}]
        scene |= {
            "textures": [{"source": 0}],
            "images": [{"uri": "data:image/jpeg;base64," + base64.b64encode(texture).decode()}],
        }
    return json.dumps(scene).encode()


def glb(text):
    text += b" " * (-len(text) % 4)
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


def ply(encoding):
    lines = [
        "ply",
        f"format {encoding} 1.0",
        "element vertex 2000000000",
        *(f"property float {axis}" for axis in "xyz"),
    ]
    lines += ["element face 2000000000", "property list uchar int vertex_indices", "end_header", "0 0 0", ""]
    return "\n".join(lines).encode()


def huge_jpeg(side, content=None):
    """libjpeg fills in whatever is missing before the end marker, and only warns."""
    content = content or jpeg(SMALL)
    return patched(
        content, b"\xff\xc0\0\x11" if b"\xff\xc0\0\x11" in content else b"\xff\xc2\0\x11", 5, ">2H", side, side
    )


def files():
    gained = two_jpegs(SMALL, SMALL, {"xmp": xmp("hdrgm", Version="1.0", GainMapMax=3)})
    found = {}
    for label, side in (("past", 60_000), ("under", 17_000)):  # the limit is 17,320 squared
        found |= {
            f"{label}.jpg": huge_jpeg(side),
            f"{label}-progressive.jpg": huge_jpeg(side, jpeg(SMALL, progressive=True)),
            f"{label}-gain.jpg": huge_jpeg(side, gained),
            f"{label}.png": png(side),
            f"{label}.bmp": patched(saved("BMP")[:999], b"BM6", 18, "<2i", side, side),
            f"{label}.gif": patched(saved("GIF"), b"GIF8", 6, "<2H", side, side),
            f"{label}.avif": patched(saved("AVIF"), b"ispe", 8, ">2I", side, side),
            f"{label}.heic": patched(saved("HEIF"), b"ispe", 8, ">2I", side, side),
            f"{label}.tif": tagged(side),
            f"{label}-float.tif": tagged(side, 32),
            f"{label}.dng": dng(np.zeros((32, 32, 3), np.float32), declared=(side, side)),
            f"{label}.hdr": f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y {side} +X {side}\n".encode() + bytes(99),
            f"{label}.exr": exr(side, lines=side // 16 + 1),
            f"{label}-frame.exr": exr(side, stored=1),
        }
    tiles = {259: (3, [8]), 322: (4, [2**15]), 323: (4, [2**15]), 324: (4, [8]), 325: (4, [999])}
    return found | {
        "under.webp": patched(saved("WEBP"), b"\x9d\x01\x2a", 3, "<2H", 16383, 16383),
        "padded.exr": exr(17_000, lines=1063) + bytes(300_000),
        "padded.hdr": found["under.hdr"] + bytes(300_000),
        "padded.png": png(17_000) + bytes(300_000),
        "padded.dng": found["under.dng"] + bytes(300_000),
        "middling.exr": exr(7900, lines=494),
        "channels.exr": exr(4000, 5000, lines=250),
        "fewer-channels.exr": exr(500, 1000, lines=32),
        "middling.jpg": huge_jpeg(7900),
        "padded.jpg": huge_jpeg(17_000) + bytes(300_000),
        "tile.exr": exr(64, tile=2**14),
        "tile.tif": tagged(64, more=tiles),
        "tile-float.tif": tagged(64, 32, tiles),
        "text.ply": ply("ascii"),
        "binary.ply": ply("binary_little_endian"),
        "a.stl": bytes(80) + struct.pack("<I", 2**32 - 1) + bytes(50),
        "a.obj": b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 2000000000\n",
        "past.gltf": gltf(3 * 10**9),
        "short.gltf": gltf(3 * 10**9, stored=True),
        "under.glb": glb(gltf(90_000_000)),
        "copies.gltf": gltf(30_000, copies=1000),
        "texture.gltf": gltf(texture=huge_jpeg(17_000), stored=True),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="the cap and the peak are Linux's")
def test_each_is_refused_in_one_line_and_before_its_memory_is_used(tmp_path):
    for name, content in files().items():
        (tmp_path / name).write_bytes(content)
    reader = subprocess.run([sys.executable, "-c", READER, tmp_path], capture_output=True, text=True, check=True)
    outcomes = json.loads(reader.stdout)
    assert outcomes.keys() == files().keys()
    wrong = {
        name: (message, peak)
        for name, each in outcomes.items()
        for message, peak in each
        if not message.startswith(f"{tmp_path / name}: ") or "\n" in message or peak > 3e8
    }
    assert not wrong
