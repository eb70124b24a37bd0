"""Paints several photos in one pass, in batches that fit the memory and keep their shape."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from chromeball.diffusion.canvas import Placement
from chromeball.diffusion.memory import even_batches
from chromeball.estimators.painted.recipes import PaintJob, one_pass_together


class Batcher:
    """For `turbo` and `single`. Where the memory plan has room for one frame only, photos go one at a time."""

    def __init__(self) -> None:
        self._place: Placement | None = None
        self._size = 0
        """With `_place`, the shape of the last batch."""

    def paint(self, jobs: Sequence[PaintJob]) -> list[Tensor]:
        """Each job's bracket. The jobs must have the same painter and settings."""
        by_place = defaultdict[Placement, list[int]](list)
        for index, job in enumerate(jobs):
            by_place[job.place].append(index)
        brackets: dict[int, Tensor] = {}
        for indices in by_place.values():
            for batch in even_batches(indices, jobs[0].painter.plan.batch):
                painted = one_pass_together(self._padded([jobs[index] for index in batch]))
                brackets.update(zip(batch, painted, strict=False))
        return [brackets[index] for index in range(len(jobs))]

    def _padded(self, jobs: list[PaintJob]) -> list[PaintJob]:
        """A short batch, such as a folder's last, repeats a photo sooner than be compiled or captured anew."""
        last = jobs[-1]
        if last.painter.has_fixed_shapes and last.place == self._place:
            jobs = jobs + [replace(last, canvas=last.canvas.clone()) for _ in range(self._size - len(jobs))]
        self._place, self._size = last.place, len(jobs)
        return jobs
