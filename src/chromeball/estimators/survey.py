"""Runs an engine on several views of one place: a quick one on them all, and a slow one on a few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import torch
from torch import Tensor

from chromeball.estimators.engine import Engine, Position
from chromeball.estimators.settings import CENTRE
from chromeball.files.photos import Photo
from chromeball.finish.evidence import Evidence
from chromeball.finish.framing import to_whole_file
from chromeball.finish.posed import PosedView
from chromeball.light.camera import Camera
from chromeball.parallel.executor import batched
from chromeball.progress import track

MOST_VIEWS = 24
_SLOW_VIEWS = 3
"""The fewest whose median can overrule one that went wrong."""
_BATCH = 8


@dataclass(frozen=True)
class Survey:
    engine: Engine[Any]
    quick: Engine[Any] | None
    """`instant`, if the method is that or is guided by it."""
    position: Position = CENTRE

    def cameras(self, photos: Sequence[Photo]) -> list[Camera]:
        """Each whole file's lens and tilt, as far as its photo alone shows them."""
        visible = [each.camera for each in self._glance(photos)] or [photo.visible_camera() for photo in photos]
        return [photo.whole_camera(camera) for photo, camera in zip(photos, visible, strict=True)]

    def guess_fov(self, photos: Sequence[Photo]) -> float:
        """In degrees, of the one lens that took them."""
        return median(camera.fov_degrees for camera in self.cameras(photos[:: max(len(photos) // 5, 1)]))

    def views(self, photos: Sequence[Photo], rotations: Tensor, gains: Tensor | None = None) -> list[PosedView]:
        """`rotations` are from each whole file's camera to one frame. With no quick engine, only a few come back."""
        self.engine.prepare(_SLOW_VIEWS)
        evidence = dict(enumerate(self._glance(photos)))
        if self.engine is not self.quick:
            for index in track(spread(rotations, _SLOW_VIEWS), "views"):
                (evidence[index],) = self.engine.predict([photos[index]], [self.position])

        views = []
        for index in sorted(evidence):
            rotation = rotations[index] @ to_whole_file(evidence[index].camera, photos[index])
            gain = torch.ones(3) if gains is None else gains[index]
            views.append(PosedView(photos[index], evidence[index], rotation, gain))
        return [replace(view, rotation=views[0].rotation.T @ view.rotation) for view in views]

    def _glance(self, photos: Sequence[Photo]) -> list[Evidence]:
        if self.quick is None:
            return []
        self.quick.prepare(len(photos))
        return [each for batch in batched(photos, _BATCH) for each in self.quick.predict(batch, [CENTRE] * len(batch))]


def spread(rotations: Tensor, count: int) -> list[int]:
    """The indices, in order, of the first camera and of others that point as far apart as can be.

    Among those that point alike, it takes those far apart in the list.
    """
    progress = torch.linspace(0, 0.2, len(rotations))[:, None]
    places = torch.cat([rotations[:, :, 2], progress], 1)
    chosen, distances = [0], (places - places[0]).norm(dim=1)
    while len(chosen) < min(count, len(places)):
        chosen.append(int(distances.argmax()))
        distances = distances.minimum((places - places[chosen[-1]]).norm(dim=1))
    return sorted(chosen)
