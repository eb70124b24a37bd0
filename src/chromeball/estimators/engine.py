"""The protocol that every method follows."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from chromeball.files.inputs import PhotoSource
from chromeball.files.photos import Photo
from chromeball.finish.evidence import Evidence

Position = tuple[float, float]
"""A place in a photo, in shares of its width and height."""
PhotoT = TypeVar("PhotoT", bound=Photo)


class Engine(Protocol[PhotoT]):
    """Turns photos into evidence. It knows nothing of probes, outputs or folders."""

    is_brief: bool
    """`predict` takes moments and gains from a batch, and once prepared it may run in several threads.

    Otherwise it is best called in the thread that Ctrl-C reaches.
    """

    @property
    def batch_size(self) -> int:
        """How many photos `predict` is best given at once."""

    def read(self, source: PhotoSource) -> PhotoT:
        """Decodes as much of a photo as `predict` has a use for. It loads no model."""

    def check(self, photo: PhotoT, position: Position) -> None:
        """Refuses what it cannot do, without loading a model."""

    def prepare(self, photos: int) -> None:
        """Loads its models, if it has not yet, and readies them for a job of this length."""

    def predict(self, photos: Sequence[PhotoT], positions: Sequence[Position]) -> Iterable[Evidence]:
        """For each photo, the evidence at its position. A `PhotoError` blames a photo, and any other the models.

        The models have run when it returns. Work on the CPU may be left to the thread that iterates.
        """
