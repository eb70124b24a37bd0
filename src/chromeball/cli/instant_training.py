from pathlib import Path

import chromeball
from chromeball.cli.training import Folder


def instant(
    panoramas: Path,
    /,
    *,
    output: Folder,
    photos: int | None = None,
    steps: int | None = None,
    members: int | None = None,
    seed: int = 0,
    device: str | None = None,
    models: Path | None = None,
    force: bool = False,
) -> None:
    """Train a head for instant, to use with `estimate --head`. The defaults made the shipped one.

    Parameters
    ----------
    panoramas
        A folder of level .exr or .hdr panoramas.
    output
        A folder for head.safetensors.
    photos
        How many to take of the panoramas, in all; 12,288 by default. A thousand need 0.35 GB of memory.
    steps
        For each member; 1,000 by default.
    members
        Small models to train and average; 5 by default.
    seed
        Of the photos and the training.
    device
        cpu, cuda, cuda:N or mps.
    models
        A folder whose OWNER/NAME subfolders take the hub's place.
    force
        Replace a head that is already there.
    """
    sizes = {
        name: size for name, size in {"photos": photos, "steps": steps, "members": members}.items() if size is not None
    }
    print(chromeball.train_instant(panoramas, output, seed=seed, device=device, models=models, force=force, **sizes))
