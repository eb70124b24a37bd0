"""Measures of a mesh and of its render."""

import numpy as np
import torch

from chromeball.insertion.meshes.reading import read_mesh
from chromeball.insertion.objects import face_normals, hull


def corners(path):
    return hull(read_mesh(path, "y")).view(-1, 3, 3)


def area(path):
    """In units of the longest side, squared."""
    return float(face_normals(corners(path)).norm(dim=-1).sum() / 2)


def same_triangles(first, second, tolerance=1e-5):
    """In any order, and wound alike."""
    a, b = (torch.cat([each.mean(1), face_normals(each)], -1).double() for each in (first, second))
    return a.shape == b.shape and torch.cdist(a, b).amin(1).max() < tolerance


def tint(levels):
    """`r`, `g` or `b` where that channel clearly leads, and else `.`"""
    levels = np.asarray(levels, int)
    ordered = np.sort(levels, -1)
    return np.where(ordered[..., 2] > ordered[..., 1] + 45, np.array(list("rgb"))[levels.argmax(-1)], ".")
