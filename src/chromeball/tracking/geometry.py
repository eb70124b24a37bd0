"""A camera's rotation and lens, from points that two pictures share.

Points are (right, down) from a picture's centre, with the ends of its longer side at -1 and 1. Arrays are NumPy's,
as OpenCV takes them.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

LEAST_POINTS = 8
_TOLERANCE = 1 / 240
"""How far a point may stray from its model: one pixel in 480."""
_GUESSES = 48
_ONLY_TURNED = 0.75
"""If a rotation explains this share of the points, the rest are things that move."""
_FAR_SHARE, _AGREEING_DEGREES = 0.25, 0.5
"""This share of points that only turned, as distant ones do, overrules epipolar geometry, which a short step upsets."""
_MOST_PARALLAX_DEGREES = 12
_FOVS_DEGREES = (8.0, 150.0)
_MOST_PAIRS = 40
_FROM_OPENCV = np.diag([1.0, -1.0, -1.0])


class Matches(NamedTuple):
    """The same `(points, 2)` in two pictures."""

    first: np.ndarray
    second: np.ndarray

    def only(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.first[chosen], self.second[chosen])


def centred(pixels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """From OpenCV's pixel coordinates in a picture of this `(height, width)`."""
    centre = (np.array([shape[1], shape[0]], np.float32) - 1) / 2
    return (pixels - centre) / np.float32(max(shape[:2]) / 2)


def rays(points: np.ndarray, fov_degrees: float) -> np.ndarray:
    right, down = np.moveaxis(points.astype(np.float64) * _half_extent(fov_degrees), -1, 0)
    towards = np.stack([right, -down, -np.ones_like(right)], -1)
    return towards / np.linalg.norm(towards, axis=-1, keepdims=True)


def best_rotation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """That which brings `(..., points, 3)` rays `second` nearest to `first`, by Kabsch's algorithm."""
    left, _, right = np.linalg.svd(first.mT @ second)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def degrees_of(rotation: np.ndarray) -> float:
    return math.degrees(math.acos(min(max((np.trace(rotation) - 1) / 2, -1), 1)))


def part_of(rotation: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The rotations about the same axis by these shares of its angle."""
    vector = cv2.Rodrigues(rotation)[0]
    return np.stack([cv2.Rodrigues(vector * share)[0] for share in shares])


def relative_rotation(
    matches: Matches, fov_degrees: float, second_fov: float | None = None, slack: float = 1.0
) -> np.ndarray | None:
    """From the second camera's frame to the first's; None if the points agree on none, even with that much `slack`.

    Where near things shift against far ones, the camera has also moved, and the epipolar geometry gives its rotation.
    """
    if len(matches.first) < LEAST_POINTS:
        return None
    first, second = rays(matches.first, fov_degrees), rays(matches.second, second_fov or fov_degrees)
    tolerance = slack * _TOLERANCE * _half_extent(fov_degrees)
    turned, agrees = _consensus(first, second, tolerance)
    if agrees.mean() >= _ONLY_TURNED:
        return turned
    moved, explained = _despite_parallax(first, second, turned, tolerance)
    if moved is not None and explained >= max(LEAST_POINTS, 0.6 * len(first), 1.15 * agrees.sum()):
        is_contradicted = agrees.mean() >= _FAR_SHARE and degrees_of(moved @ turned.T) > _AGREEING_DEGREES
        return turned if is_contradicted else moved
    return turned if agrees.sum() >= max(LEAST_POINTS, 0.3 * len(first)) else None


def on_one_plane(matches: Matches) -> np.ndarray:
    """Which points the best homography explains. If the camera only turned, those are all that stand still."""
    if len(matches.first) < LEAST_POINTS:
        return np.zeros(len(matches.first), bool)
    homography, inliers = cv2.findHomography(matches.first, matches.second, cv2.RANSAC, 1.5 * _TOLERANCE)
    return np.zeros(len(matches.first), bool) if homography is None else inliers[:, 0] > 0


def measure_fov(pairs: Sequence[Matches]) -> float | None:
    """Degrees across the longer side of the one lens that took all these; None if it turned too little to tell.

    Only the right lens makes the perspective between two pictures that of a rotation.
    """
    farthest = sorted(pairs, key=lambda pair: -np.median(np.abs(pair.second - pair.first).sum(-1)))[:_MOST_PAIRS]
    planar = [pair.only(inliers) for pair in farthest if (inliers := on_one_plane(pair)).mean() > 0.6]
    if not planar:
        return None
    return _clear_minimum(lambda fov: float(np.mean([_misfit(pair, fov, fov) for pair in planar])))


def measure_second_fov(matches: Matches, fov_degrees: float) -> float | None:
    """That of the second picture, given the first's."""
    inliers = on_one_plane(matches)
    if inliers.sum() < LEAST_POINTS:
        return None
    return _clear_minimum(lambda second_fov: _misfit(matches.only(inliers), fov_degrees, second_fov))


def _clear_minimum(misfit: Callable[[float], float]) -> float | None:
    """The field of view with the least misfit, if that is small, and lenses a third longer or shorter fit worse."""
    low, high = _FOVS_DEGREES
    for _ in range(5):
        fovs = np.linspace(low, high, 9)
        best = int(np.argmin([misfit(fov) for fov in fovs]))
        low, high = fovs[max(best - 1, 0)], fovs[min(best + 1, len(fovs) - 1)]
    fov = float(fovs[best])
    rivals = [2 * math.degrees(math.atan(_half_extent(fov) * factor)) for factor in (3 / 4, 4 / 3)]
    least = misfit(fov)
    is_clear = least < _TOLERANCE and min(map(misfit, rivals)) > 1.15 * least + 0.02 * _TOLERANCE
    return fov if is_clear else None


def _misfit(matches: Matches, fov_degrees: float, second_fov: float) -> float:
    """The mean distance in the first picture that the best rotation leaves between the points."""
    first, second = rays(matches.first, fov_degrees), rays(matches.second, second_fov)
    turned = second @ best_rotation(first, second).T
    points = turned[:, :2] * [1, -1] / np.maximum(-turned[:, 2:], 1e-3) / _half_extent(fov_degrees)
    return float(np.linalg.norm(points - matches.first, axis=-1).mean())


def _consensus(first: np.ndarray, second: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The rotation that most rays agree on, by RANSAC, and which those are."""
    drawn = np.random.default_rng(0).integers(len(first), size=(_GUESSES, 2))
    guesses = best_rotation(first[drawn], second[drawn])
    distances = np.linalg.norm(second @ guesses.mT - first, axis=-1)
    rotation = guesses[np.minimum(distances, 2 * tolerance).sum(-1).argmin()]
    for _ in range(4):
        distances = np.linalg.norm(second @ rotation.T - first, axis=-1)
        weights = 1 / (1 + (distances / tolerance) ** 2) ** 2
        rotation = best_rotation(first * weights[:, None], second)
    return rotation, distances < tolerance


def _despite_parallax(
    first: np.ndarray, second: np.ndarray, near: np.ndarray, tolerance: float
) -> tuple[np.ndarray | None, int]:
    """The essential matrix's rotation that is closest to `near`, and how many points that matrix explains."""
    source, target = (np.ascontiguousarray(each[:, :2] * [-1, 1] / each[:, 2:]) for each in (second, first))
    essential, inliers = cv2.findEssentialMat(source, target, np.eye(3), cv2.USAC_ACCURATE, 0.999, 0.7 * tolerance)
    if essential is None or essential.shape != (3, 3):
        return None, 0
    options = [_FROM_OPENCV @ option @ _FROM_OPENCV for option in cv2.decomposeEssentialMat(essential)[:2]]
    rotation = min(options, key=lambda option: degrees_of(option @ near.T))
    if degrees_of(rotation @ near.T) > 2 * _AGREEING_DEGREES:
        options = [rotation, *_rotations_over_a_plane(source, target, tolerance)]
        rotation = min(options, key=lambda option: degrees_of(option @ near.T))
    is_plausible = degrees_of(rotation @ near.T) < _MOST_PARALLAX_DEGREES
    return (rotation, int(np.count_nonzero(inliers))) if is_plausible else (None, 0)


def _rotations_over_a_plane(source: np.ndarray, target: np.ndarray, tolerance: float) -> list[np.ndarray]:
    """If nearly all points lie in one plane, such as open ground, two motions explain them, and RANSAC finds either."""
    homography, inliers = cv2.findHomography(source, target, cv2.RANSAC, 1.5 * tolerance)
    if homography is None or inliers.mean() < 0.8:
        return []
    return [_FROM_OPENCV @ each @ _FROM_OPENCV for each in cv2.decomposeHomographyMat(homography, np.eye(3))[1]]


def _half_extent(fov_degrees: float) -> float:
    return math.tan(math.radians(fov_degrees) / 2)
