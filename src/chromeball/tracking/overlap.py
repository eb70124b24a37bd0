"""Places photos against one another by what they share."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from chromeball.tracking import geometry
from chromeball.tracking.features import describe, matching_points
from chromeball.tracking.geometry import Matches

_LEAST_MATCHES = 12
_SAME_VIEW = 0.85
"""The correlation of two pictures' detail from which they are a bracket on a tripod."""
_COMPARED_SIZE = (160, 120)


class Link(NamedTuple):
    placed: int
    new: int
    matches: Matches | None
    """None if the two are the same view."""


class Placed(NamedTuple):
    group: int
    """The first of the photos that it is tied to."""
    rotation: np.ndarray
    """From its camera's frame to that photo's."""
    fov_degrees: float


def find_links(pictures: Sequence[np.ndarray]) -> list[Link]:
    """The edges of trees that span the 8-bit pictures, each from a picture in a tree to a new one. Best come first."""
    features = [describe(picture) for picture in pictures]
    waiting, links = set(range(len(pictures))), []
    offers: dict[int, tuple[float, Link]] = {}
    while waiting:
        latest = max(offers, key=lambda index: offers[index][0]) if offers else min(waiting)
        waiting.remove(latest)
        if latest in offers:
            links.append(offers.pop(latest)[1])
        for other in waiting:
            if offers.get(other, (0,))[0] > 5 * _LEAST_MATCHES:  # good enough, and matching every pair is slow
                continue
            matches = matching_points(features[latest], features[other])
            shared = int(geometry.on_one_plane(matches).sum())
            if shared >= max(_LEAST_MATCHES, 0.25 * len(matches.first), offers.get(other, (0,))[0]):
                offers[other] = shared, Link(latest, other, matches)
            elif other not in offers and _is_same_view(pictures[latest], pictures[other]):
                offers[other] = 0, Link(latest, other, None)
    return links


def shared_fov(links: Sequence[Link], known: Sequence[float | None]) -> float | None:
    """That of the photos whose lens is not known, if they overlap enough to show it."""
    pairs = [link.matches for link in links if link.matches and not (known[link.placed] or known[link.new])]
    return geometry.measure_fov(pairs)


def place(links: Sequence[Link], fovs: Sequence[float], is_sure: Sequence[bool]) -> list[Placed]:
    """A field of view that is not sure gives way to what a link shows, as after a zoom."""
    placed = [Placed(index, np.eye(3), fov) for index, fov in enumerate(fovs)]
    for earlier, new, matches in links:
        anchor = placed[earlier]
        if matches is None:
            placed[new] = anchor
            continue
        fov = fovs[new]
        if not is_sure[new] and (measured := geometry.measure_second_fov(matches, anchor.fov_degrees)):
            fov = measured if abs(measured / fov - 1) > 0.03 else fov
        planar = matches.only(geometry.on_one_plane(matches))
        for each, slack in ((matches, 1), (planar, 4), (planar, 10)):  # a lens may be a little off, or distort
            rotation = geometry.relative_rotation(each, anchor.fov_degrees, fov, slack)
            if rotation is not None:
                placed[new] = Placed(anchor.group, anchor.rotation @ rotation, fov)
                break
    return placed


def _is_same_view(first: np.ndarray, second: np.ndarray) -> bool:
    """Where neither is black or white. Exposures far apart share too few features, but keep the order of tones."""
    if first.shape != second.shape:
        return False
    greys = [cv2.resize(each.max(-1), _COMPARED_SIZE, interpolation=cv2.INTER_AREA) for each in (first, second)]
    is_usable = (np.minimum(*greys) > 4) & (np.maximum(*greys) < 250)
    is_usable = cv2.erode(is_usable.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    logs = [np.log(grey + np.float32(8)) for grey in greys]
    ours, theirs = ((log - cv2.blur(log, (5, 5)))[is_usable] for log in logs)
    if is_usable.mean() < 0.02 or min(ours.std(), theirs.std()) < 1e-3:
        return False
    return bool(np.corrcoef(ours, theirs)[0, 1] > _SAME_VIEW)
