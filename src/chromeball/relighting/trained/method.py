"""A relighter from `train relight` as a way of relighting: a probe gives the light."""

import os
from functools import partial
from typing import TYPE_CHECKING

from chromeball.files.pictures import to_tensor
from chromeball.files.plates import Plate
from chromeball.models.table import Checkpoint
from chromeball.relighting.composite import covering
from chromeball.relighting.method import RelightInputs
from chromeball.relighting.redrawing import ModelSlot, apply_redrawing, shown_subject
from chromeball.relighting.settings import RelightSettings
from chromeball.relighting.trained.maps import conditioning_map

if TYPE_CHECKING:
    from chromeball.relighting.trained.checkpoint import TrainedRelighter


class TrainedMethod:
    def __init__(self, slot: ModelSlot) -> None:
        self.slot = slot

    def checkpoints(self, settings: RelightSettings) -> list[Checkpoint]:
        return []  # its own file holds all that it needs

    def relight(self, inputs: RelightInputs, settings: RelightSettings, result: Plate) -> Plate:
        assert inputs.probe is not None
        subject, background = inputs.subject, inputs.background
        light = conditioning_map(inputs.probe.tensor * settings.strength)
        with self.slot.explain_out_of_memory():
            trained = self.load(settings.checkpoint)
            size = settings.trained_size(subject.plate.photo.aspect, trained.size, trained.multiple)
            shown = shown_subject(subject, settings.raw)(size)
            (redrawn,) = trained(to_tensor(shown)[None], light[None], settings.seed, settings.steps).cpu()
        if background and not settings.raw:
            background = covering(background, result.size)
        return apply_redrawing(result, subject, shown, redrawn, background, settings)

    def load(self, checkpoint: str | os.PathLike[str]) -> "TrainedRelighter":
        """From the folder or the file. A file that was written again is read again."""
        from chromeball.relighting.trained.checkpoint import TrainedRelighter, locate  # it imports diffusers

        path = locate(checkpoint)
        load = partial(TrainedRelighter.load, path, self.slot.device)
        return self.slot.get(str(path), load, version=path.stat().st_mtime_ns)
