"""The `instant` estimator."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import torch

from chromeball.errors import require
from chromeball.estimators.engine import Position
from chromeball.estimators.instant.format1.model import Format1Model
from chromeball.estimators.instant.heads import backbone_for, head_format, head_path
from chromeball.estimators.instant.inputs import input_size
from chromeball.estimators.instant.model import InstantModel
from chromeball.estimators.settings import CENTRE, Settings
from chromeball.files.inputs import PhotoSource, rereadable
from chromeball.files.photos import Photo, read_photo
from chromeball.finish.evidence import Evidence
from chromeball.models.dinov2 import Dinov2
from chromeball.models.fetch import fetch

Model = Callable[[Sequence[Photo]], list[Evidence]]
"""It takes photos that share an `input_size`."""
READ_SIDE = 320


class InstantEngine:
    is_brief = True

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.batch_size = 8 if device.type == "cpu" else 32

    @cached_property
    def model(self) -> Model:
        return load_model(self.settings.head, self.device, self.settings.models)

    def read(self, source: PhotoSource) -> Photo:
        """At one size whatever the map's, since resampling alone would change the light by a few percent."""
        if self.settings.width // 3 <= READ_SIDE or not self.settings.finish:
            return read_photo(source, READ_SIDE)
        source = rereadable(source)
        return replace(read_photo(source, READ_SIDE), larger=read_photo(source, self.settings.width // 3))

    def check(self, photo: Photo, position: Position) -> None:
        require(
            position == CENTRE, "instant gives the light at the camera; --position needs a method that paints a ball"
        )

    def prepare(self, photos: int) -> None:
        self.model  # noqa: B018

    def predict(self, photos: Sequence[Photo], positions: Sequence[Position]) -> list[Evidence]:
        """On a GPU, in one batch for each shape of photo.

        A CPU takes them singly. It gains little from a batch, whose size would change how bfloat16 is rounded.
        """
        if self.device.type == "cpu":
            return [self.model([photo])[0] for photo in photos]
        shapes = defaultdict(list)
        for index, photo in enumerate(photos):
            shapes[input_size(photo.visible_aspect)].append(index)
        evidence: dict[int, Evidence] = {}
        for indices in shapes.values():
            evidence.update(zip(indices, self.model([photos[index] for index in indices]), strict=True))
        return [evidence[index] for index in range(len(photos))]


def load_model(head: Path | None, device: torch.device, models: Path | None) -> Model:
    """The shipped head's is kept, so that an estimate, the scene's maps and later calls all share one load."""
    path = head_path(head)
    (backbone,) = fetch([backbone_for(path)], models)
    if head:
        return _load(path, backbone, device)
    written = tuple(file.stat().st_mtime_ns for file in sorted(backbone.iterdir()) if file.exists())
    return _load_shipped(backbone, device, written)


def _load(head: Path, backbone: Path, device: torch.device) -> Model:
    kind = Format1Model if head_format(head) == 1 else InstantModel
    return kind(head, Dinov2(backbone, device), device)


@lru_cache(maxsize=1)
def _load_shipped(backbone: Path, device: torch.device, written: tuple[int, ...]) -> Model:
    """`written` only tells a backbone that was replaced from the one that is kept."""
    return _load(head_path(None), backbone, device)
