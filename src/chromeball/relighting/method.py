"""What a way of relighting is given, and what it must provide."""

from dataclasses import dataclass, replace
from typing import Protocol

from chromeball.files.inputs import PhotoSource, label
from chromeball.files.plates import Plate
from chromeball.files.subjects import Subject, read_subject
from chromeball.models.surfaces import Passes, read_passes
from chromeball.models.table import Checkpoint
from chromeball.probe.lighting import adjust, as_probe
from chromeball.probe.probe import Probe
from chromeball.progress import log
from chromeball.relighting.composite import read_background
from chromeball.relighting.settings import RelightSettings

_OPAQUE = 0.99
"""An alpha that is at least this everywhere hides nothing. Resampling leaves some a level short of 1."""


@dataclass(frozen=True, eq=False)
class RelightInputs:
    """The files that the settings name, read and checked."""

    passes: Passes
    """The subject, with the normals and albedo that the user gave."""
    probe: Probe | None
    """Turned, but not yet multiplied by the strength."""
    background: Plate | None

    @classmethod
    def read(cls, subject: Subject, settings: RelightSettings) -> "RelightInputs":
        probe = None if settings.probe is None else _read_probe(settings)
        background = None if settings.background is None else read_background(settings.background)
        return cls(read_passes(subject, settings.normals, settings.albedo), probe, background)

    @property
    def subject(self) -> Subject:
        return self.passes.subject

    def with_subject(self, subject: Subject) -> "RelightInputs":
        return replace(self, passes=self.passes._replace(subject=subject))


class RelightMethod(Protocol):
    def checkpoints(self, settings: RelightSettings) -> list[Checkpoint]:
        """The published models that `relight` will load."""

    def relight(self, inputs: RelightInputs, settings: RelightSettings, result: Plate) -> Plate:
        """Fills `result`, which is blank, or gives a plate of another size in its place. The subject has a matte.

        The `recipe` of what it gives holds whatever it chose by itself.
        """


def _read_probe(settings: RelightSettings) -> Probe:
    probe = adjust(settings.probe, settings.turn) if settings.turn else as_probe(settings.probe)
    return probe.for_rendering()


def read_relit_subject(source: PhotoSource, matte: PhotoSource | None) -> Subject:
    """A picture whose alpha is opaque everywhere is read as one without alpha."""
    subject = read_subject(source, None if is_auto(matte) else matte)
    if subject.plate.photo.panorama:
        log.warning("%s: looks like a 360-degree panorama, not a subject; light goes in --probe", subject.name)
    if subject.alpha is not None and subject.alpha.min() >= _OPAQUE:
        return replace(subject, alpha=None)
    return subject


def needs_matte(subject: Subject, matte: PhotoSource | None) -> bool:
    """Whether a model must find the subject."""
    return is_auto(matte) or (subject.alpha is None and subject.found is None)


def is_auto(matte: PhotoSource | None) -> bool:
    return label(matte, "") == "auto"
