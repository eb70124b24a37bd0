from dataclasses import dataclass, fields
from pathlib import Path

from cyclopts import Parameter

import chromeball
from chromeball.cli.training import Folder
from chromeball.training.instant.settings import InstantTraining


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class InstantOptions(InstantTraining):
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
    options = options or InstantOptions()
    settings = {field.name: getattr(options, field.name) for field in fields(options) if field.init}
    print(chromeball.train_instant(panoramas, output, workers=workers, force=force, **settings))
