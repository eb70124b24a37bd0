"""The real panoramas that light the rendered scenes, and that are photographed themselves."""

import random
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from chromeball.errors import ChromeballError, require
from chromeball.light.frame import resize
from chromeball.probe.probe import Probe
from chromeball.progress import log, track
from chromeball.synthetic.photos import LIGHT_HEIGHT
from chromeball.synthetic.skies import Sky

HEIGHT = 512
_SUNNY_WEIGHT = 2.5
"""Shadows have most to teach, so a sunny sky is drawn this much more often."""


class PanoramaBank(NamedTuple):
    """Each is `(panoramas, ...)`."""

    radiance: Tensor
    """`(3, HEIGHT, 2 * HEIGHT)`, with the sun."""
    fill: Tensor
    towards_sun: Tensor
    sun: Tensor
    outdoors: Tensor


class Panoramas:
    def __init__(self, paths: Sequence[Path]) -> None:
        """Those that cannot be used are named and left out."""
        self.sky = lru_cache(maxsize=400)(_read_sky)
        self.outdoors: dict[Path, bool] = {}
        self._weights: dict[Path, float] = {}
        for path in track(paths, "reading the panoramas"):
            try:
                sky = self.sky(path)
            except ChromeballError as error:
                log.warning("skipped %s", error)
                continue
            self.outdoors[path] = sky.is_open()
            self._weights[path] = _SUNNY_WEIGHT if sky.sun and self.outdoors[path] else 1

    @property
    def paths(self) -> list[Path]:
        return list(self.outdoors)

    def pick(self, rng: random.Random, must_be_outdoors: bool) -> tuple[Sky, bool] | None:
        """See `synthetic.photos.PanoramaPicker`."""
        paths = [path for path, outdoors in self.outdoors.items() if outdoors or not must_be_outdoors]
        if not paths:
            return None
        (path,) = rng.choices(paths, [self._weights[path] for path in paths])
        return self.sky(path), self.outdoors[path]

    def bank(self, device: torch.device) -> PanoramaBank:
        rows = []
        for path, outdoors in self.outdoors.items():
            sky = self.sky(path).normalised()
            towards, sun = sky.sun or (torch.tensor([0.0, 1, 0]), torch.zeros(3))
            whole = resize(sky.whole(), HEIGHT).movedim(-1, 0)
            rows.append((whole, resize(sky.radiance, LIGHT_HEIGHT), towards, sun, torch.tensor(float(outdoors))))
        return PanoramaBank(*(torch.stack(column).to(device) for column in zip(*rows, strict=True)))


def _read_sky(path: Path) -> Sky:
    radiance = Probe.load(path).tensor
    require(radiance.max() > 0, f"{path}: is all black")
    return Sky.from_panorama(resize(radiance, max(min(len(radiance), HEIGHT), 128)))
