from dataclasses import asdict, dataclass
from pathlib import Path

from cyclopts import Parameter

import chromeball
from chromeball.cli.training import Folder, TrainingOptions
from chromeball.training.balls.settings import ExposureTraining, TurboTraining


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class ExposureOptions(ExposureTraining, TrainingOptions):
    pass


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class TurboOptions(TurboTraining, TrainingOptions):
    pass


def exposure(data: Path, /, *, output: Folder, options: ExposureOptions | None = None) -> None:
    """Train an Exposure LoRA, to use with `estimate --exposure-lora`. Run it again to resume.

    Parameters
    ----------
    data
        A folder that `chromeball dataset exposure` made.
    output
        A folder for pytorch_lora_weights.safetensors, the checkpoint, the losses and the sample pictures.
    """
    print(chromeball.train_exposure(data, output, **asdict(options or ExposureOptions())))


def turbo(data: Path, /, *, output: Folder, options: TurboOptions | None = None) -> None:
    """Train a Turbo LoRA, to use with `estimate --turbo-lora`. Run it again to resume.

    Parameters
    ----------
    data
        A folder that `chromeball dataset turbo` made.
    output
        A folder for pytorch_lora_weights.safetensors, the checkpoint, the losses and the sample pictures.
    """
    print(chromeball.train_turbo(data, output, **asdict(options or TurboOptions())))
