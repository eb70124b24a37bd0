from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import chromeball
from chromeball.cli.options import Cluster, Options, expand_wildcards, keywords
from chromeball.cli.training import Folder
from chromeball.estimators.settings import Settings
from chromeball.training.balls.settings import Crops

_Absent = Annotated[Any, Parameter(parse=False)]


@Parameter(name="*", group="Crops")
@dataclass(frozen=True, kw_only=True)
class CropOptions(Crops):
    pass


@Parameter(name="*", group="Estimator")
@dataclass(frozen=True, kw_only=True)
class PaintingOptions(Options):
    """Those of `iterative`."""

    method: _Absent = Settings.method
    width: _Absent = Settings.width
    finish: _Absent = Settings.finish
    head: _Absent = None
    normals: _Absent = None
    albedo: _Absent = None
    turbo_lora: _Absent = None
    turbo_lora_scale: _Absent = Settings.turbo_lora_scale
    swap_timestep: _Absent = Settings.swap_timestep
    seed: int = 0
    """The seed of the balls' noise, and of the choice of photos."""


def exposure(
    panoramas: list[Path], /, *, output: Folder, options: CropOptions | None = None, cluster: Cluster | None = None
) -> None:
    """Crop HDR panoramas and render a ball in each, for `train exposure`. Run it again to resume.

    Parameters
    ----------
    panoramas
        The folders of level .exr or .hdr panoramas. Training draws equally from each folder.
    output
        A new or empty folder for the dataset.
    """
    settings = asdict(options or CropOptions()) | asdict(cluster or Cluster())
    print(chromeball.exposure_dataset(expand_wildcards(panoramas), output, **settings))


def turbo(
    sources: list[Path],
    /,
    *,
    output: Folder,
    photos: int | None = None,
    options: PaintingOptions | None = None,
    cluster: Cluster | None = None,
) -> None:
    """Paint median balls into photos by the iterative method, for `train turbo`. Run it again to resume.

    Parameters
    ----------
    sources
        The folders of photos, such as one of indoor and one of outdoor scenes. Training draws equally from each.
    output
        A new or empty folder for the dataset.
    photos
        Take only this many photos, evenly from the folders.
    """
    settings = keywords(options) | asdict(cluster or Cluster())
    print(chromeball.turbo_dataset(expand_wildcards(sources), output, photos=photos, **settings))
