"""Faces of any number of corners, as triangles."""

import mapbox_earcut
import numpy as np


def triangulate(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`(triangles, 3)` indices into `points`, which lists the corners of faces of these `sizes`, face after face."""
    starts = np.cumsum(sizes) - sizes
    triangles = [np.empty((0, 3), int)]
    for size in np.unique(sizes[sizes >= 3]):
        faces = starts[sizes == size, None] + np.arange(size)
        if size == 3:
            triangles.append(faces)
            continue
        fan = np.stack([np.zeros(size - 2, int), np.arange(1, size - 1), np.arange(2, size)], -1)
        first, second, third = np.moveaxis(points[faces[:, fan]], 2, 0)
        areas = np.cross(second - first, third - first)
        normals = areas.sum(1)
        folds_over = (np.einsum("fti,fi->ft", areas, normals) < 0).any(1)
        triangles.append(faces[~folds_over][:, fan].reshape(-1, 3))
        for face, normal in zip(faces[folds_over], normals[folds_over], strict=True):
            triangles.append(face[_clip_ears(points[face], normal)])
    return np.concatenate(triangles)


def _clip_ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The triangles of one concave face, wound as it is."""
    flat = np.delete(outline, np.abs(normal).argmax(), axis=1).astype(np.float64, order="C")
    ring_ends = np.array([len(flat)], np.uint32)
    triangles = mapbox_earcut.triangulate_float64(flat, ring_ends).reshape(-1, 3).astype(int)
    first, second, third = outline[triangles.T]
    facing = np.cross(second - first, third - first).sum(0) @ normal
    return triangles if facing >= 0 else triangles[:, ::-1]
