from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

import chromeball
from chromeball.cli.training import Folder, TrainingOptions
from chromeball.training.relight.settings import RelightTraining


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class Options(RelightTraining, TrainingOptions):
    pass


def relight(data: Path, /, *, output: Folder, options: Options = Options()) -> None:
    """Train a relighter that reads a probe's map, to use with `relight --checkpoint`.

    Parameters
    ----------
    data
        A folder that `dataset relight` made.
    output
        A folder for the run and for relighter.safetensors. The same command resumes it.
    """
    print(chromeball.train_relight(data, output, **vars(options)))
