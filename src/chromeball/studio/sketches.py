"""A light and an object, reduced to what the page can draw within a frame while something is dragged."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from chromeball.insertion.meshes.reading import read_mesh
from chromeball.insertion.objects import Part, row_of_balls
from chromeball.light.frame import directions
from chromeball.light.lights import Light
from chromeball.light.shading import irradiance
from chromeball.light.temperature import black_body
from chromeball.probe.lighting import level
from chromeball.probe.probe import Probe
from chromeball.probe.summary import bearing, describe_key, main_light

_IRRADIANCE_HEIGHT = 8
_KELVINS = range(2000, 12001, 100)
_MOST_TRIANGLES = 2000
_CELLS = (64, 45, 32, 22, 16, 11, 8)
"""Along a mesh's longest side, from the finest grid that is tried to the coarsest."""


def light_sketch(probe: Probe) -> dict[str, Any]:
    """In the level frame. `fill` and `irradiance` are lat-long maps of all the light but the key."""
    camera, key = probe.camera, main_light(probe)
    fill = level(probe).ambient
    return {
        "summary": describe_key(probe, key),
        "camera": {
            "fov": camera.fov_degrees,
            "pitch": camera.pitch_degrees,
            "roll": camera.roll_degrees,
            "height": camera.height_metres,
            "toLevel": camera.to_level().tolist(),
            "halfExtent": camera.half_extent,
        },
        "key": key and _key_sketch(key, is_in_fill=probe.key is None),
        "fill": _packed(fill),
        "irradiance": _packed(irradiance(fill, directions(_IRRADIANCE_HEIGHT))),
    }


def balls_sketch(name: str) -> dict[str, Any]:
    """Each is one unit wide."""
    balls = [{"material": ball.material, "centre": ball.centre.tolist()} for ball in row_of_balls(name)]
    return {"balls": balls, "height": 1}


def mesh_sketch(path: Path, up: str) -> dict[str, Any]:
    """A few triangles, each with one colour. The longest side is one unit."""
    parts = read_mesh(path, up)
    corners = torch.cat([part.corners for part in parts])
    colours = _triangle_colours(parts)
    kept, moved = torch.arange(len(colours)), corners
    for cells in _CELLS:
        if len(kept) > _MOST_TRIANGLES:
            kept, moved = _clustered(corners, cells)
    return {
        "corners": _packed(moved.view(-1, 3, 3)[kept]),
        "colours": _packed(colours[kept]),
        "height": float(corners[:, 1].max()),
    }


def _key_sketch(key: Light, is_in_fill: bool) -> dict[str, Any]:
    return {
        "bearing": bearing(key),
        "size": key.angular_diameter_degrees,
        "irradiance": (0, 0, 0) if is_in_fill else key.irradiance,
        "kelvin": _nearest_kelvin(key),
    }


def _nearest_kelvin(key: Light) -> int:
    """Where the colour's slider rests until it is moved."""

    def blueness(colour: Sequence[float]) -> float:
        return colour[2] / max(colour[0] + colour[2], 1e-20)

    return min(_KELVINS, key=lambda kelvin: abs(blueness(black_body(kelvin)) - blueness(key.irradiance)))


def _triangle_colours(parts: Sequence[Part]) -> Tensor:
    colours = []
    for part in parts:
        colour = part.material.colour
        if colour.ndim == 3 and part.uv is not None:
            across, down = (part.uv[::3].remainder(1) * torch.tensor(colour.shape[1::-1]).sub(1)).long().unbind(-1)
            colours.append(colour[down, across])
        else:
            colours.append(colour[::3] if colour.ndim == 2 else colour)
        colours[-1] = colours[-1].expand(len(part.corners) // 3, 3)
    return torch.cat(colours)


def _clustered(corners: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    """Vertex clustering: the triangles that still span three cells, and every corner moved to its cell's mean."""
    x, y, z = ((corners + 1) * cells).long().unbind(-1)
    side = 3 * cells
    _, cluster, counts = ((x * side + y) * side + z).unique(return_inverse=True, return_counts=True)
    means = torch.zeros(len(counts), 3).index_add_(0, cluster, corners) / counts[:, None]

    first, second, third = cluster.view(-1, 3).sort().values.unbind(-1)
    spanning = ((first != second) & (second != third)).nonzero()[:, 0]
    names, twin = ((first * len(counts) + second) * len(counts) + third)[spanning].unique(return_inverse=True)
    return torch.zeros_like(names).scatter_(0, twin, spanning), means[cluster]


def _packed(values: Tensor) -> str:
    """Little-endian float32, in base64."""
    return base64.b64encode(values.numpy().astype("<f4").tobytes()).decode()
