"""Which models a folder of photos needs, judged from its files' names."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from chromeball.estimators.settings import Settings
from chromeball.estimators.weights import method_checkpoints
from chromeball.models.surfaces import surface_checkpoints
from chromeball.models.table import Checkpoint
from chromeball.training.pairs.layout import Files
from chromeball.training.pairs.settings import Pairing
from chromeball.training.records import seed_from

BALL_SHARE = 0.3


class Needs(NamedTuple):
    photos: int
    checkpoints: list[Checkpoint]
    """All but the matting model's."""
    matte: bool
    """Some photo surely has no matte. One in a format with alpha may yet turn out to have none."""

    @classmethod
    def of(cls, photos: Sequence[Files], pairing: Pairing, ball: Settings) -> "Needs":
        checkpoints = surface_checkpoints(
            has_normals=all("normals" in files.beside for files in photos),
            has_albedo=all("albedo" in files.beside for files in photos),
        )
        if any(uses_ball(files, pairing, ball) for files in photos):
            checkpoints += method_checkpoints(ball)
        unmasked = (files for files in photos if not files.beside.keys() & {"mask", "normals"})
        matte = any(files.picture.suffix.lower() in (".jpg", ".jpeg") for files in unmasked)
        return cls(len(photos), checkpoints, matte)


def uses_ball(files: Files, pairing: Pairing, ball: Settings) -> bool:
    """Whether this photo's map comes from a chrome ball, and not from its shading."""
    share = pairing.ball_share
    if share is None:
        share = 0 if files.beside.keys() >= {"normals", "albedo"} else BALL_SHARE
    return random.Random(seed_from(ball.seed, "map", files.name)).random() < share
