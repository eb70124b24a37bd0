"""Snapshots of panoramas, passed through the frozen backbone once and kept for the head to train on."""

import random
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.estimators.instant.backbone import MAX_TOKENS, Backbone, input_size
from chromeball.progress import track
from chromeball.synthetic.snapshots import ASPECTS, take_snapshot

QUANTUM = 1 / 24
"""Standardised features are kept in 8 bits, in steps of this size."""
_BATCH = 16


class Examples(NamedTuple):
    """Each is `(examples, ...)`. Photos with fewer than `MAX_TOKENS` patches repeat some."""

    features: Tensor
    colours: Tensor
    points: Tensor
    camera: Tensor
    """Field of view, pitch and roll, in degrees."""
    scene: Tensor
    yaw_degrees: Tensor
    mirrored: Tensor
    gain: Tensor


def collect(
    load: Callable[[int], Tensor], scenes: int, count: int, backbone: Backbone, seed: int
) -> tuple[Examples, Tensor]:
    """`count` examples spread evenly over the scenes, and the mean and deviation that standardised their features."""
    chance = random.Random(seed)
    order = [scene for _ in range(-(-count // scenes)) for scene in chance.sample(range(scenes), scenes)][:count]
    opening = _examples(load, order[: 4 * _BATCH], backbone, chance)
    spread = torch.stack([opening.features.mean((0, 1)), opening.features.std((0, 1))])
    opening = opening._replace(features=opening.features.to(torch.int8))
    kept = Examples(*(torch.empty(count, *part.shape[1:], dtype=part.dtype) for part in opening))
    for start in track(range(0, count, _BATCH), "photographing the panoramas"):
        batch = _examples(load, order[start : start + _BATCH], backbone, chance)
        levels = ((batch.features - spread[0]) / (spread[1] * QUANTUM)).round().clamp(-127, 127)
        for whole, part in zip(kept, batch._replace(features=levels), strict=True):
            whole[start : start + _BATCH] = part
    return kept, spread


def _examples(load: Callable[[int], Tensor], scenes: list[int], backbone: Backbone, chance: random.Random) -> Examples:
    (aspect,) = chance.choices(list(ASPECTS), list(ASPECTS.values()))
    shots = [take_snapshot(load(scene), aspect, input_size(aspect)[::-1], chance) for scene in scenes]
    patches = backbone([shot.photo for shot in shots], aspect)
    count = patches.features.shape[1]
    order = torch.tensor([*range(count), *chance.sample(range(count), MAX_TOKENS - count)])
    features, colours, points = (values[:, order] for values in patches)
    return Examples(
        features,
        colours,
        points,
        torch.tensor(
            [[shot.camera.fov_degrees, shot.camera.pitch_degrees, shot.camera.roll_degrees] for shot in shots]
        ).float(),
        torch.tensor(scenes),
        torch.tensor([shot.yaw_degrees for shot in shots]),
        torch.tensor([shot.mirrored for shot in shots]),
        torch.stack([shot.gain for shot in shots]),
    )
