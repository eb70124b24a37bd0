"""Chess pieces, turned on a lathe, to stand in the pictures."""

from pathlib import Path

import numpy as np
import trimesh
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

CHROME = PBRMaterial(baseColorFactor=[0.92, 0.92, 0.92, 1.0], metallicFactor=1.0, roughnessFactor=0.0)
GOLD = PBRMaterial(baseColorFactor=[1.0, 0.72, 0.28, 1.0], metallicFactor=1.0, roughnessFactor=0.2)
RED = PBRMaterial(baseColorFactor=[0.5, 0.02, 0.015, 1.0], metallicFactor=0.0, roughnessFactor=0.15)

# Outlines are (radius, height) in metres, from the bottom up.
_BASE = [(0, 0), (0.19, 0), (0.2, 0), (0.2, 0.055), (0.17, 0.06), (0.195, 0.09), (0.16, 0.14), (0.115, 0.16)]
_COLLAR = [(0.06, -0.02), (0.07, 0), (0.135, 0.005), (0.135, 0.04), (0.065, 0.05)]
_CROWN = [(0.1, 0.08), (0.065, 0.1), (0.08, 0.19), (0.14, 0.28), (0.13, 0.3), (0.09, 0.285), (0.06, 0.33), (0, 0.34)]


def _turned(outline: list[tuple[float, float]]) -> trimesh.Trimesh:
    """Its corners are rounded by Chaikin's rule."""
    points = np.array(outline, float)
    for _ in range(3):
        starts, ends = points[:-1], points[1:]
        cut = np.stack([0.75 * starts + 0.25 * ends, 0.25 * starts + 0.75 * ends], 1).reshape(-1, 2)
        points = np.concatenate([points[:1], cut, points[-1:]])
    upright = trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0))
    return trimesh.creation.revolve(points, sections=72, transform=upright)


def _raised(outline: list[tuple[float, float]], metres: float) -> list[tuple[float, float]]:
    return [(radius, height + metres) for radius, height in outline]


def ball(radius: float, centre_height: float) -> trimesh.Trimesh:
    return trimesh.creation.icosphere(5, radius).apply_translation((0, centre_height, 0))


def pawn() -> trimesh.Trimesh:
    body = _turned([*_BASE, (0.07, 0.26), *_raised([*_COLLAR, (0, 0.06)], 0.4)])
    return body + ball(0.115, 0.545)


def queen() -> trimesh.Trimesh:
    body = _turned([*_BASE, (0.125, 0.19), (0.075, 0.3), *_raised(_COLLAR + _CROWN, 0.58)])
    return body + ball(0.036, 0.945)


def save_pieces(path: Path, *pieces: tuple[trimesh.Trimesh, PBRMaterial, tuple[float, float]]) -> Path:
    """Each piece comes with its material and its place on the ground, as X and Z."""
    scene = trimesh.Scene()
    for mesh, material, (x, z) in pieces:
        mesh.visual = TextureVisuals(material=material)
        scene.add_geometry(mesh.apply_translation((x, 0, z)))
    scene.export(path, include_normals=True)
    return path
