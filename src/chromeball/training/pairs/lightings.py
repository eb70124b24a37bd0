"""Rendered or light-stage pairs: one subject under several known lights."""

import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.errors import ChromeballError, require
from chromeball.files.subjects import read_subject
from chromeball.probe.probe import Probe
from chromeball.relighting.conditions import over_grey
from chromeball.relighting.trained.maps import conditioning_map
from chromeball.training.pairs.frames import shown, square_mask, square_picture
from chromeball.training.pairs.layout import Files
from chromeball.training.samples import Sample

_KEPT_PIXELS, _SPARE_TRIES = 2**24, 16


class LitPicture(NamedTuple):
    picture: Path
    size: tuple[int, int]
    target: Tensor
    cutout: Tensor
    mask: Tensor
    light: Tensor


class Lightings:
    """Keeps the last pictures that it read, for each is both a target and others' degraded picture."""

    def __init__(self, size: int) -> None:
        self.size, self.kept = size, dict[Path, LitPicture]()

    def read(self, files: Files, repeats: int, rng: random.Random) -> list[Sample]:
        require(
            "light" in files.beside,
            f"{files.picture}: has no {files.picture.stem}.light.exr, but its neighbours have lights",
        )
        own = self._lighting(files)
        others = list(islice(self._others(files, own, repeats + _SPARE_TRIES, rng), repeats))
        require(
            others,
            f"{files.picture}: no other lighting in its folder has its size and outline; "
            "give each subject a folder, with two lightings or more from one camera",
        )
        return [
            {
                "target.png": own.target,
                "degraded.png": other.cutout,
                "mask.png": own.mask,
                "map.npy": own.light,
                "json": {"kind": "pair", "map": "known", "degraded": other.picture.name},
            }
            for other in islice(cycle(others), repeats)
        ]

    def _others(self, files: Files, own: LitPicture, tries: int, rng: random.Random) -> Iterator[LitPicture]:
        assert files.lightings is not None
        for each in rng.sample(files.lightings, min(tries, len(files.lightings))):
            with suppress(ChromeballError):  # it is named when its own turn comes
                if each.picture != files.picture and _alike(own, other := self._lighting(each)):
                    yield other

    def _lighting(self, files: Files) -> LitPicture:
        if files.picture not in self.kept:
            if len(self.kept) == min(_KEPT_PIXELS // self.size**2, 256):
                del self.kept[next(iter(self.kept))]
            subject = read_subject(files.picture, files.beside.get("mask"))
            light = conditioning_map(Probe.load(files.beside["light"]).tensor) / subject.plate.photo.scale
            pictures = shown(subject), over_grey(subject.image, subject.matte)
            target, cutout = (square_picture(picture, self.size) for picture in pictures)
            mask = square_mask(subject, self.size)
            self.kept[files.picture] = LitPicture(files.picture, subject.plate.size, target, cutout, mask, light)
        return self.kept[files.picture]


def _alike(first: LitPicture, second: LitPicture) -> bool:
    shared = torch.minimum(first.mask, second.mask).sum()
    either = torch.maximum(first.mask, second.mask).sum()
    return first.size == second.size and bool(shared >= 0.9 * either)
