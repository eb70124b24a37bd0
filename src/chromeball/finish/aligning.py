"""Brings photos of one place to one exposure and white balance.

Each pair gives up to four measures of how much brighter one is. Least squares weighs them by how far each is to be
trusted, so that an overlap decides wherever there is one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.finish.mosaic import patch_of
from chromeball.finish.posed import PosedView, common_camera, independence
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, directions, energy

_HEIGHT = 64
_LEAST_TEXELS = 12
_DARKEST = 0.006
"""Below this, an 8-bit picture is mostly noise and rounding."""
_EXIF_STOPS = 0.15
"""A standard deviation, as is the next. Cameras also brighten their pictures afterwards."""
_PREDICTED_STOPS = 0.6
_NEIGHBOUR_DEGREES, _SAME_HEIGHT_DEGREES = 15.0, 3.0


class _Measure(NamedTuple):
    stops: Tensor
    """The RGB by which the second photo's values must rise to meet the first's."""
    deviation: float
    has_colour: bool = False


class _Seen(NamedTuple):
    """What a photo shows of each texel of a level map."""

    stops: Tensor
    is_usable: Tensor


def align_exposures(views: Sequence[PosedView], exif_stops: Sequence[float | None]) -> list[PosedView]:
    """The views with their gains. `exif_stops` is each one's exposure by its camera's settings, if that is known."""
    if len(views) == 1:
        return list(views)
    camera = common_camera(views, independence(views))
    rays = directions(_HEIGHT).flatten(0, 1)
    seen = [_seen(view, rays @ camera.to_level()) for view in views]
    pairs, measures = [], []
    for first, second in combinations(range(len(views)), 2):
        found = [*_by_pixels(seen[first], seen[second], rays), _by_prediction(views[first], views[second])]
        if (ours := exif_stops[first]) is not None and (theirs := exif_stops[second]) is not None:
            found.append(_Measure(torch.full((3,), ours - theirs), _EXIF_STOPS))
        pairs += [(first, second)] * len(found)
        measures += found

    differences = torch.eye(len(views))[torch.tensor(pairs)].diff(dim=1)[:, 0, 1:]
    stops = torch.stack([measure.stops * (1 if measure.has_colour else 0) for measure in measures])
    brightness = torch.stack([luminance(measure.stops) for measure in measures])[:, None]
    tint = stops - luminance(stops)[:, None]
    trust = torch.tensor([[1 / measure.deviation] for measure in measures])
    colour_trust = torch.where(torch.tensor([[measure.has_colour] for measure in measures]), trust, 0.1)
    solved = _solve(differences, brightness, trust) + _solve(differences, tint, colour_trust)
    return [views[0], *(replace(view, gain=2**each) for view, each in zip(views[1:], solved, strict=True))]


def _solve(differences: Tensor, values: Tensor, trust: Tensor) -> Tensor:
    return torch.linalg.lstsq((differences * trust).double(), (values * trust).double()).solution.float()


def _seen(view: PosedView, rays: Tensor) -> _Seen:
    patch = patch_of(view, rays, _HEIGHT)
    stops, is_usable = torch.zeros(len(rays), 3), torch.zeros(len(rays), dtype=torch.bool)
    stops[patch.indices] = (patch.light + 1e-5).log2()
    is_usable[patch.indices] = (patch.clipped < 0.02) & (luminance(patch.light) > _DARKEST)
    return _Seen(stops, is_usable)


def _by_pixels(first: _Seen, second: _Seen, rays: Tensor) -> Iterator[_Measure]:
    """From the directions that both show. Failing those, from what lies side by side at the same height."""
    shared = first.is_usable & second.is_usable
    if shared.sum() >= _LEAST_TEXELS:
        ratios = (first.stops - second.stops)[shared]
        median = ratios.median(0).values
        yield _Measure(median, 0.01 + float((ratios - median).abs().median()) / 2, has_colour=True)
    elif min(first.is_usable.sum(), second.is_usable.sum()) >= _LEAST_TEXELS:
        ours, theirs = rays[first.is_usable][::2, None], rays[second.is_usable][::2]
        apart = angle_between(ours, theirs).rad2deg()
        rise = (ours[..., 1].asin() - theirs[:, 1].asin()).rad2deg()
        nearness = (-(apart - apart.min()) / _NEIGHBOUR_DEGREES - (rise / _SAME_HEIGHT_DEGREES).square()).exp()
        ratios = luminance(first.stops[first.is_usable])[::2, None] - luminance(second.stops[second.is_usable])[::2]
        if nearness.sum() > 1:
            median = _weighted_median(ratios, nearness)
            spread = float(_weighted_median((ratios - median).abs(), nearness))
            yield _Measure(median.expand(3), 0.15 + spread * 0.7 + float(apart.min()) / 150)


def _by_prediction(first: PosedView, second: PosedView) -> _Measure:
    """Each view's estimate of all the light is of the same light."""
    ours, theirs = (math.log2(float(luminance(energy(view.evidence.radiance))) + 1e-9) for view in (first, second))
    return _Measure(torch.full((3,), ours - theirs), _PREDICTED_STOPS)


def _weighted_median(values: Tensor, weights: Tensor) -> Tensor:
    counts = weights > 1e-3 * weights.max()
    ordered, order = values[counts].sort()
    cumulative = weights[counts][order].cumsum(0)
    return ordered[torch.searchsorted(cumulative, cumulative[-1] / 2)]
