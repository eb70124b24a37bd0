"""What the commands that train share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from chromeball.training.settings import Training

Folder = Annotated[Path, Parameter(name=["--output", "-o"])]


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Training):
    """A command's options subclass its recipe's settings and this, in that order."""

    gradient_checkpointing: Annotated[bool, Parameter(negative="--no-gradient-checkpointing")] = True
