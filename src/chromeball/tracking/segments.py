"""Follows corners from one key frame to the next, by pyramidal Lucas-Kanade flow."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
import torch

from chromeball.files.clips import Frame
from chromeball.files.decoded import Coding
from chromeball.light.camera import DEFAULT_FOV_DEGREES
from chromeball.tracking import geometry
from chromeball.tracking.features import Features, describe, matching_pixels
from chromeball.tracking.geometry import LEAST_POINTS, Matches, centred

_CORNERS = 160
_GUIDES = 24
"""The corners whose whole paths are kept, which place the frames between two key frames."""
_WINDOW = (17, 17)
_MOST_FRAMES = 24
_MOST_SHIFT = 0.2
"""Of the longer side, between key frames."""
_LEAST_LEFT = 0.6
"""A segment ends once fewer than this share of its corners are left."""
_TRIED_FOVS_DEGREES = (DEFAULT_FOV_DEGREES, 30.0, 100.0, 48.0, 82.0, 118.0)
"""For a clip whose lens is not yet measured, the likeliest first."""
_PATCH = np.mgrid[-4:5:2, -4:5:2].reshape(2, -1).T.astype(np.float32)
_DARKEST, _BRIGHTEST = 12, 245
"""The levels between which a pixel shows its exposure."""


class Still:
    """A frame, with what is worked out of it."""

    def __init__(self, frame: Frame, index: int) -> None:
        self.frame, self.index = frame, index

    @cached_property
    def detail(self) -> np.ndarray:
        """Its local contrast, which a change of exposure leaves nearly as it is."""
        grey = cv2.cvtColor(self.frame.small, cv2.COLOR_RGB2GRAY)
        surroundings = cv2.add(cv2.blur(grey, (25, 25)), 24)
        return cv2.divide(cv2.add(grey, 24), surroundings, scale=128)

    @cached_property
    def corners(self) -> np.ndarray:
        """Their quality is judged against a fixed floor too, or noise on a blank wall would pass."""
        smooth = cv2.GaussianBlur(self.detail, (0, 0), 1.0)
        spacing = max(smooth.shape) / 48
        if min(smooth.shape) < 2 * _WINDOW[0]:
            return np.zeros((0, 2), np.float32)
        anywhere = np.ones_like(smooth)
        found, quality = cv2.goodFeaturesToTrackWithQuality(smooth, _CORNERS, 0.001, spacing, anywhere, blockSize=7)
        return np.zeros((0, 2), np.float32) if found is None else found.reshape(-1, 2)[quality.ravel() > 1.5e-5]

    @cached_property
    def features(self) -> Features:
        return describe(self.frame.small)

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return cv2.resize(self.frame.small[::3, ::3], (16, 10), interpolation=cv2.INTER_AREA) / 255

    @property
    def sharpness(self) -> float:
        return float(cv2.Laplacian(self.detail, cv2.CV_16S).std())

    def patches(self, pixels: np.ndarray) -> np.ndarray:
        """The levels around some points, `(points, samples, 3)`."""
        return cv2.remap(self.frame.small, pixels[:, None] + _PATCH, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class Segment:
    """From one key frame to the next. It is kept free of the lens, which only the whole shot reveals."""

    ends: Matches
    paths: np.ndarray | None
    """Of a few corners, `(frames + 1, corners, 2)`. None if the frames between the ends were not tracked."""
    stops: np.ndarray
    """The RGB exposure of each frame after the first, relative to that."""

    def rotations(self, fov_degrees: float) -> np.ndarray:
        """From each frame after the first, to that."""
        whole = geometry.relative_rotation(self.ends, fov_degrees)
        shares = np.arange(1, len(self.stops) + 1) / len(self.stops)
        if self.paths is None:
            return geometry.part_of(np.eye(3) if whole is None else whole, shares)
        rays = geometry.rays(self.paths, fov_degrees)
        rough = geometry.best_rotation(rays[0], rays[1:])
        if whole is None:
            return rough
        return geometry.part_of(whole @ rough[-1].T, shares) @ rough  # parallax adds up about evenly


class Follower:
    """A segment in the making."""

    def __init__(self, start: Still, drift: np.ndarray | float = 0.0) -> None:
        """`drift` is how many pixels the picture has been moving by a frame."""
        self.start = self.latest = start
        self.drift = drift
        self.paths = start.corners[None]
        self.patches = start.patches(start.corners)
        self.stops: list[np.ndarray] = []

    def follow(self, still: Still) -> bool:
        """Adds the next frame, unless most corners are lost in it."""
        pixels = self.paths[-1]
        moved, is_found = _flow(self.latest.detail, still.detail, pixels, pixels + self.drift)
        if 4 <= is_found.sum() < 0.9 * len(pixels):  # the others may be found where these point to
            warp, _ = cv2.estimateAffine2D(pixels[is_found], moved[is_found])
            if warp is not None:
                lost, guess = ~is_found, cv2.transform(pixels[None], warp)[0]
                moved[lost], is_found[lost] = _flow(self.latest.detail, still.detail, pixels[lost], guess[lost], 1)
        if is_found.sum() < max(LEAST_POINTS, 0.3 * len(pixels)):
            return False
        self.drift = np.median((moved - pixels)[is_found], 0)
        self.paths = np.concatenate([self.paths, moved[None]])[:, is_found]
        self.patches, self.latest = self.patches[is_found], still
        self.stops.append(_stops(self.start.frame, self.patches, still.frame, still.patches(self.paths[-1])))
        return True

    @property
    def is_due(self) -> bool:
        """Whether it is time for a new key frame."""
        shift = np.median(np.linalg.norm(self.paths[-1] - self.paths[0], axis=-1)) / max(self.start.detail.shape)
        is_thin = self.paths.shape[1] < max(_LEAST_LEFT * len(self.start.corners), 1.3 * LEAST_POINTS)
        return len(self.stops) >= _MOST_FRAMES or shift > _MOST_SHIFT or is_thin

    def segment(self) -> Segment:
        shape = self.start.detail.shape
        paths = centred(self.paths, shape)
        homography, _ = cv2.findHomography(self.paths[0], self.paths[-1], cv2.RANSAC, 2.0)
        last = self.paths[-1] if homography is None else self._undrifted(homography)
        ends = Matches(paths[0].copy(), centred(last, shape))
        steady, stops = geometry.on_one_plane(ends), np.array(self.stops, np.float32)
        if homography is not None and steady.mean() > 0.7:
            shares = np.arange(1, len(stops) + 1)[:, None] / len(stops)
            stops += shares * (self._overall_stops(homography) - stops[-1])
        guides = np.flatnonzero(steady) if steady.sum() >= LEAST_POINTS else np.arange(len(steady))
        return Segment(ends, paths[:, guides[:_GUIDES]], stops)

    def _overall_stops(self, homography: np.ndarray) -> np.ndarray:
        """From all that both ends show. Corners alone are biased, since blur and compression flatten them."""
        height, width = self.start.detail.shape
        grid = np.mgrid[6 : width - 6 : 10, 6 : height - 6 : 10].reshape(2, -1).T.astype(np.float32)
        moved = cv2.perspectiveTransform(grid[None], homography)[0]
        is_shared = ((moved > 5) & (moved < (width - 6, height - 6))).all(-1)
        if is_shared.sum() < 4 * LEAST_POINTS:
            return self.stops[-1]
        before, after = self.start.patches(grid[is_shared]), self.latest.patches(moved[is_shared])
        return _stops(self.start.frame, before, self.latest.frame, after)

    def _undrifted(self, homography: np.ndarray) -> np.ndarray:
        """The corners in the latest frame, found again straight from the key frame, as small errors add up."""
        first, last = self.paths[0], self.paths[-1]
        warped = cv2.warpPerspective(self.start.detail, homography, self.start.detail.shape[::-1], borderValue=128)
        expected = cv2.perspectiveTransform(first[None], homography)[0]
        found, is_found = _flow(warped, self.latest.detail, expected, last, levels=0)
        is_near = np.linalg.norm(found - last, axis=-1) < 2
        return np.where((is_found & is_near)[:, None], found, last)


def bridge(start: Still, end: Still) -> Segment | None:
    """Across frames that could not be tracked, if the two show the same things."""
    pixels = matching_pixels(start.features, end.features)
    ends = Matches(*(centred(each, start.detail.shape) for each in pixels))
    steady = geometry.on_one_plane(ends)
    if steady.sum() < max(LEAST_POINTS, 0.3 * len(steady)):
        return None
    first, second = pixels.only(steady)
    stops = _stops(start.frame, start.patches(first), end.frame, end.patches(second))
    frames = end.index - start.index
    return Segment(ends.only(steady), None, stops * np.arange(1, frames + 1)[:, None] / frames)


def rough_rotation(segment: Segment) -> np.ndarray | None:
    """Between its ends, through a usual lens. None if no lens could explain how its points moved."""
    found = (geometry.relative_rotation(segment.ends, fov) for fov in _TRIED_FOVS_DEGREES)
    return next((rotation for rotation in found if rotation is not None), None)


def _flow(
    before: np.ndarray, after: np.ndarray, pixels: np.ndarray, guess: np.ndarray, levels: int = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Where points went, and which of them lead back to where they came from."""
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)

    def track(source: np.ndarray, target: np.ndarray, points: np.ndarray, start: np.ndarray, levels: int) -> tuple:
        points, start = (np.array(each, np.float32, order="C") for each in (points, start))
        settings = (_WINDOW, levels, criteria, cv2.OPTFLOW_USE_INITIAL_FLOW, 1e-6)
        return cv2.calcOpticalFlowPyrLK(source, target, points, start, None, None, *settings)

    moved, went, _ = track(before, after, pixels, guess, levels)
    back, came, _ = track(after, before, moved, pixels, 0)
    margin = _WINDOW[0] // 4
    is_inside = ((moved > margin) & (moved < np.array(after.shape[::-1]) - 1 - margin)).all(-1)
    is_found = (went & came).ravel().astype(bool) & is_inside & (np.linalg.norm(back - pixels, axis=-1) < 0.7)
    return moved, is_found & (_likeness(before, pixels, after, moved) > 0.6)


def _likeness(before: np.ndarray, pixels: np.ndarray, after: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """The correlation of each point's surroundings in two pictures."""
    ours, theirs = (
        cv2.remap(picture, points[:, None] + 1.5 * _PATCH, None, cv2.INTER_LINEAR).astype(np.float32)
        for picture, points in ((before, pixels), (after, moved))
    )
    ours, theirs = ours - ours.mean(1, keepdims=True), theirs - theirs.mean(1, keepdims=True)
    return (ours * theirs).sum(1) / np.sqrt((ours**2).sum(1) * (theirs**2).sum(1) + 1e-6)


def _stops(first: Frame, before: np.ndarray, second: Frame, after: np.ndarray) -> np.ndarray:
    """How much brighter the second frame shows the same patches, in each channel."""
    is_unclipped = np.maximum(before, after).max((1, 2)) < _BRIGHTEST
    is_usable = is_unclipped & (np.minimum(before.mean((1, 2)), after.mean((1, 2))) > _DARKEST)
    chosen = is_usable if is_usable.sum() >= 4 else slice(None)
    ours, theirs = (_light(frame, levels[chosen]) for frame, levels in ((first, before), (second, after)))
    ratios = np.log2(theirs / ours)
    strays = np.abs(ratios - np.median(ratios, 0)).sum(-1)
    brightness = np.sqrt(ours * theirs).mean(-1)  # dark levels are coarse, and a small offset in them is many stops
    return np.average(ratios, 0, (strays <= np.quantile(strays, 0.75)) * brightness)


def _light(frame: Frame, patches: np.ndarray) -> np.ndarray:
    if frame.coding.is_hdr:
        linear = frame.coding.decode(torch.from_numpy(patches) / 255).numpy()
    else:
        linear = _curve(frame.coding)[patches]
    return (linear.mean(1) + 1e-5) * frame.scale


@cache
def _curve(coding: Coding) -> np.ndarray:
    return coding.decode(torch.arange(256)[:, None].expand(-1, 3) / 255)[:, 1].numpy()
