from dataclasses import asdict, dataclass
from pathlib import Path

from cyclopts import Parameter

import chromeball
from chromeball.cli.training import Folder, TrainingOptions
from chromeball.training.instant.settings import InstantTraining


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class InstantOptions(InstantTraining, TrainingOptions):
    pass


def instant(
    panoramas: Path,
    /,
    *,
    output: Folder,
    workers: int | None = None,
    force: bool = False,
    options: InstantOptions | None = None,
) -> None:
    """Train a head for instant, to use with `estimate --head`. Repeat the command to resume.

    Parameters
    ----------
    panoramas
        A folder of level .exr or .hdr panoramas.
    output
        A folder for head.safetensors, the rendered photos and the run.
    workers
        Render the training photos in this many processes.
    force
        Replace a head that is already there.
    """
    settings = asdict(options or InstantOptions())
    print(chromeball.train_instant(panoramas, output, workers=workers, force=force, **settings))
