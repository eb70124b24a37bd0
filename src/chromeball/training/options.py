"""The keywords of the functions that train, with their types. Each `settings` has the defaults and the meanings."""

from pathlib import Path
from typing import TypedDict

from chromeball.training.settings import Precision


class RunOptions(TypedDict, total=False):
    """The fields of `Training` that every recipe reads."""

    steps: int
    learning_rate: float
    batch_size: int
    accumulation: int
    clip: float
    weight_decay: float
    seed: int
    mixed_precision: Precision
    checkpoint_every: int
    device: str | None
    models: Path | None


class TrainingOptions(RunOptions, total=False):
    """All the fields of `Training`."""

    gradient_checkpointing: bool
    sample_every: int
