"""Finds the scene inside letterbox bars, side bars or a plain frame.

A border is one flat colour, lies on opposite sides, and ends in a straight, sharp edge. A night sky, a blown-out one
or a studio backdrop is as flat, but what stands in front of it has a ragged outline.
"""

from typing import NamedTuple

import numpy as np

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""

CORNER_TOLERANCE = 12
"""In 8-bit levels. A picture whose corners differ by more has no border."""
_TOLERANCE = 4
"""A difference from the border's colour, in levels, that compression explains."""
_RINGING = 16
"""Lines before an edge that JPEG's blocks may disturb."""
_SAMPLES = 400
"""Along each line."""
_LEAST_SIDE = 0.2
"""The share of a side that must be left. A 2.39:1 film on an upright phone screen has 0.23."""
_LEAST_FRAMED_AREA = 0.35
"""A smaller rectangle on a plain ground is a thing in the scene, such as a window or a screen."""


class _Margin(NamedTuple):
    depth: int
    """In lines from the picture's edge."""
    edge: np.ndarray
    """For each sample along it, whether the border's colour ends there sharply."""


def find_scene(levels: np.ndarray) -> Box:
    """Of `(height, width, channels)` 8-bit levels. With no border it is the whole picture."""
    left, top, right, bottom = 0, 0, levels.shape[1], len(levels)
    for _ in range(2):  # a letterboxed picture may have been framed too
        inner = _inside_border(levels[top:bottom, left:right])
        if inner is None:
            break
        left, top, right, bottom = left + inner[0], top + inner[1], left + inner[2], top + inner[3]
    return left, top, right, bottom


def _inside_border(levels: np.ndarray) -> Box | None:
    height, width = levels.shape[:2]
    corners = levels[[0, 0, -1, -1], [0, -1, 0, -1]]
    if min(width, height) < 32 or np.ptp(corners, axis=0).max() > CORNER_TOLERANCE:
        return None
    colour = np.median(corners, axis=0).astype(np.int16)
    rows, columns = _distances(levels, colour), _distances(levels.swapaxes(0, 1), colour)
    top, bottom, left, right = (_margin(lines) for lines in (rows, rows[::-1], columns, columns[::-1]))

    across = _span(left.depth, right.depth, width, len(top.edge))
    down = _span(top.depth, bottom.depth, height, len(left.edge))
    if across.stop <= across.start or down.stop <= down.start:
        return None
    vertical, horizontal = _bars(top, bottom, across), _bars(left, right, down)
    if vertical is None or horizontal is None:
        return None

    box = horizontal[0], vertical[0], width - horizontal[1], height - vertical[1]
    kept = (box[2] - box[0]) / width, (box[3] - box[1]) / height
    is_frame = max(kept) < 1
    if min(kept) == 1 or min(kept) < _LEAST_SIDE or (is_frame and kept[0] * kept[1] < _LEAST_FRAMED_AREA):
        return None
    return box


def _distances(levels: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """How far each row is from a colour, at evenly spaced samples."""
    samples = np.linspace(0, levels.shape[1] - 1, min(levels.shape[1], _SAMPLES)).round().astype(int)
    return np.abs(levels[:, samples] - colour).max(-1)


def _margin(lines: np.ndarray) -> _Margin:
    """The flat lines at the start of `_distances`. A caption or a subtitle may stand among them."""
    no_edge = np.zeros(lines.shape[1], bool)
    differing = (lines > _TOLERANCE).mean(1)
    first = int((differing > 0.4).argmax())
    if not differing[first] > 0.4:
        return _Margin(len(lines), no_edge)

    start = max(first, 1)
    means = lines[start - 1 : start + _RINGING].mean(1)
    steps = np.diff(means, prepend=means[0], append=means[-1])[1:]
    step = int((steps >= 0.4 * steps.max()).argmax())
    is_blended = steps[step : step + 2].min() > 0.2 * steps[step]  # the edge fell inside a line
    depth = start + step + int(is_blended)
    clear = max(depth - 2, 0)
    if first == 0 and differing[0] > 0.8:
        return _Margin(0, no_edge)
    if depth >= len(lines) or np.median(lines[: max(depth - _RINGING, 1)]) > 1.5 or np.median(lines[0]) > _TOLERANCE:
        return _Margin(first, no_edge)
    return _Margin(depth, lines[depth] > 2 * lines[clear] + _TOLERANCE)


def _span(before: int, after: int, side: int, samples: int) -> slice:
    """The samples along a side that lie between two margins."""
    return slice(round(before / side * samples), round((1 - after / side) * samples))


def _bars(first: _Margin, second: _Margin, span: slice) -> tuple[int, int] | None:
    """The depths of two opposite bars; zeros if the scene reaches a side, and None if it floats on a backdrop."""
    if min(first.depth, second.depth) < 2:
        return 0, 0
    shares = [float(margin.edge[span].mean()) for margin in (first, second)]
    if min(shares) >= 0.6:
        return first.depth, second.depth
    # Where a night or a white sky merges with one bar, the other gives the depth of both.
    clear, merged = (first, second) if shares[0] > shares[1] else (second, first)
    if max(shares) >= 0.75 and merged.depth >= clear.depth - 1:
        return clear.depth, clear.depth
    return None
