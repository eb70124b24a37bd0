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
_GRAIN = 1
"""The most that a typical pixel of a border differs. A dark wall in a photo has more noise."""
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
    plain: np.ndarray
    """For each line from the picture's edge, whether most of it has the border's colour."""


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
    """The plain lines at the start of `_distances`. A caption or a subtitle may stand among them."""
    differing = (lines > _TOLERANCE).mean(1)
    plain = differing < 0.4
    if plain[: _RINGING + 1].all() and differing[0] > 0.02:  # the scene itself reaches this side
        plain[:] = False
    ragged = _Margin(len(lines) if plain.all() else int(plain.argmin()), np.zeros(lines.shape[1], bool), plain)
    start = max(ragged.depth, 1)
    means = lines[start - 1 : start + _RINGING].mean(1)
    if len(means) < _RINGING or np.median(lines[0]) > _TOLERANCE:
        return ragged

    steps = np.diff(means, append=[means[-1]] * 4)
    first = int((steps >= 0.4 * steps.max()).argmax())
    is_blended = steps[first + 1] > 0.2 * steps[first]  # the edge fell inside a line
    depth = min(start + first + int(is_blended), len(lines) - 1)
    is_gradual = steps[first + 2 : first + 4].sum() > 0.6 * steps[first : first + 2].sum()
    is_grainy = depth > _RINGING and np.median(lines[: depth - _RINGING]) > _GRAIN
    if is_gradual or is_grainy:
        return ragged
    return _Margin(depth, lines[depth] > 2 * lines[max(depth - 2, 0)] + _TOLERANCE, plain)


def _span(before: int, after: int, side: int, samples: int) -> slice:
    """The samples along a side that lie between two margins."""
    return slice(round(before / side * samples), round((1 - after / side) * samples))


def _bars(first: _Margin, second: _Margin, span: slice) -> tuple[int, int] | None:
    """The depths of two opposite bars; zeros if the scene reaches a side, and None if it floats on a backdrop."""
    if min(first.depth, second.depth) < 2:
        return 0, 0
    shares = [float(margin.edge[span].mean()) for margin in (first, second)]
    is_even = abs(first.depth - second.depth) <= 2  # chance seldom makes it so
    if min(shares) >= (0.45 if is_even else 0.6):
        return first.depth, second.depth
    # Where a night or a white sky merges with one bar, or subtitles fill it, the other gives the depth of both.
    clear, merged = (first, second) if shares[0] > shares[1] else (second, first)
    if max(shares) >= 0.75 and merged.plain[: clear.depth].mean() > 0.6:
        return clear.depth, clear.depth
    return None
