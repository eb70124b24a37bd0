"""The keywords of the functions that train, with their types. Each `settings` has the defaults and the meanings."""

from pathlib import Path
from typing import TypedDict

from chromeball.training.settings import Precision


class TrainingOptions(TypedDict, total=False):
    """The fields of `Training`."""

    steps: int
    learning_rate: float
    batch_size: int
    accumulation: int
    clip: float
    weight_decay: float
    seed: int
    mixed_precision: Precision
    gradient_checkpointing: bool
    checkpoint_every: int
    sample_every: int
    device: str | None
    models: Path | None
