"""Trains the Exposure and the Turbo LoRA. They differ only in their data and their defaults."""

import os
from functools import partial
from pathlib import Path
from typing import Unpack

from chromeball.errors import require_extra
from chromeball.models.table import LORA_FILE
from chromeball.training.balls.settings import ExposureTraining, LoraOptions, TurboTraining
from chromeball.training.dataset import Dataset


def train_exposure(
    data: str | os.PathLike[str], output: str | os.PathLike[str], **options: Unpack[LoraOptions]
) -> Path:
    """Trains an Exposure LoRA, for `Estimator(exposure_lora=...)`. Repeat the call to resume.

    Parameters
    ----------
    data
        A folder that `exposure_dataset` made.
    output
        A folder for the LoRA, the checkpoint, the losses and the sample pictures.
    **options
        The fields of `ExposureTraining`.

    Returns
    -------
    Path
        The LoRA's file.
    """
    return _train("exposure", Path(data), Path(output), ExposureTraining(**options))


def train_turbo(data: str | os.PathLike[str], output: str | os.PathLike[str], **options: Unpack[LoraOptions]) -> Path:
    """Trains a Turbo LoRA, for `Estimator(turbo_lora=...)`. Repeat the call to resume.

    Parameters
    ----------
    data
        A folder that `turbo_dataset` made.
    output
        A folder for the LoRA, the checkpoint, the losses and the sample pictures.
    **options
        The fields of `TurboTraining`.

    Returns
    -------
    Path
        The LoRA's file.
    """
    return _train("turbo", Path(data), Path(output), TurboTraining(**options))


def _train(kind: str, folder: Path, output: Path, options: ExposureTraining) -> Path:
    require_extra("training a LoRA", "train", "peft")
    data = Dataset(folder, kind)
    from chromeball.training.balls.recipe import BallRecipe
    from chromeball.training.trainer import train

    train(output, kind, partial(BallRecipe, data, options), data, options, [LORA_FILE])
    return output / LORA_FILE
