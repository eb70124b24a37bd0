"""From pictures of a chrome ball at several exposures to a map."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.evidence import Evidence
from chromeball.finish.finish import LEAST_HEIGHT
from chromeball.light.ball import BallView, disc, unwrap_ball
from chromeball.light.camera import Camera
from chromeball.light.colour import PAPER_GAMMA
from chromeball.light.exposure import merge_colour, merge_luminance
from chromeball.light.fields import from_strips
from chromeball.light.frame import resize

_FINEST = 1024
_BEYOND_PAINTERS = 40


def bracket_evidence(
    balls: Tensor, evs: Sequence[float], view: BallView, camera: Camera, height: int, finished: bool
) -> Evidence:
    """`balls` is `(exposures, size, size, 3)` of display values. Unfinished, the map is the paper's.

    A map that is to be finished may be less than `height` high, where the balls hold no more detail than that.
    """
    size = balls.shape[1]
    height = max(height, LEAST_HEIGHT) if finished else height
    fine = max(height, min(size, _FINEST))  # no pixel of the ball falls between the samples
    if not finished:
        return Evidence(resize(merge_luminance(unwrap_ball(balls, fine, BallView()), evs), height), camera)
    merged = from_strips((size, size), lambda rows: merge_colour(balls[:, rows], evs))
    clipped = not _is_measured(balls, evs, merged)
    if size > fine:
        merged = F.interpolate(merged.permute(2, 0, 1)[None], (fine, fine), mode="area")[0].permute(1, 2, 0)
    is_finer_than_ball = fine >= 2 * max(size, _FINEST) and fine % 2 == 0
    radiance = unwrap_ball(merged / 2 ** max(evs), fine // 2 if is_finer_than_ball else fine, view)
    return Evidence(resize(radiance, min(len(radiance), height)), camera, clipped=clipped)


def _is_measured(balls: Tensor, evs: Sequence[float], merged: Tensor) -> bool:
    """Whether the bracket holds its lights' true strength, which no prior should then overrule.

    Its darkest ball must not clip. Painted ones seldom do, but neither do they agree pixel by pixel, or get far.
    """
    darkest, inside = balls[evs.index(min(evs))], disc(balls.shape[1])[..., None]
    if (darkest * inside).max() > 0.99 or len(evs) < 2:
        return False
    expected = (merged * 2 ** (min(evs) - max(evs))) ** (1 / PAPER_GAMMA)
    return bool(merged.max() > _BEYOND_PAINTERS or ((darkest - expected) * inside).abs().mean() < 0.4 / 255)
