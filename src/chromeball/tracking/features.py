"""Points that two pictures share, however far apart they were taken, by SIFT."""

from typing import NamedTuple

import cv2
import numpy as np

from chromeball.tracking.geometry import LEAST_POINTS, Matches, centred

_MOST_FEATURES = 1200
_DISTINCT = 0.75
"""Lowe's ratio: a match must be this much nearer than the next best."""


class Features(NamedTuple):
    pixels: np.ndarray
    descriptors: np.ndarray
    shape: tuple[int, ...]


def describe(rgb: np.ndarray) -> Features:
    """Of an 8-bit picture. Its histogram is equalised first, so that exposure matters little."""
    grey = cv2.equalizeHist(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    sift = cv2.SIFT.create(_MOST_FEATURES, contrastThreshold=0.015, enable_precise_upscale=True)
    found, descriptors = sift.detectAndCompute(grey, None)
    pixels = np.array([point.pt for point in found], np.float32).reshape(-1, 2)
    return Features(pixels, descriptors.astype(np.uint8) if found else np.zeros((0, 128), np.uint8), grey.shape)


def matching_pixels(first: Features, second: Features) -> Matches:
    """In pixel coordinates. Some are wrong, but none is used twice."""
    if min(len(first.pixels), len(second.pixels)) < LEAST_POINTS:
        return Matches(first.pixels[:0], second.pixels[:0])
    nearest = cv2.BFMatcher().knnMatch(first.descriptors.astype(np.float32), second.descriptors.astype(np.float32), 2)
    distinct = [best for best, rival in nearest if best.distance < _DISTINCT * rival.distance]
    places = {tuple(second.pixels[match.trainIdx]): match for match in distinct}
    ours, theirs = ([getattr(match, side) for match in places.values()] for side in ("queryIdx", "trainIdx"))
    return Matches(first.pixels[ours], second.pixels[theirs])


def matching_points(first: Features, second: Features) -> Matches:
    pixels = matching_pixels(first, second)
    return Matches(centred(pixels.first, first.shape), centred(pixels.second, second.shape))
