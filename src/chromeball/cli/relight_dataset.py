from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import chromeball
from chromeball.cli.options import Cluster, Options, keywords
from chromeball.cli.training import Folder
from chromeball.training.pairs.settings import Pairing


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PairingOptions(Pairing):
    pass


@Parameter(name="*", group="Estimator")
@dataclass(frozen=True, kw_only=True)
class BallOptions(Options):
    method: Literal["instant", "turbo", "single", "iterative", "turbo-sdedit", "turbo-pred"] = "turbo"
    """The method that makes the maps which do not come from normals. `instant` needs no GPU."""
    seed: int = 0
    """The seed of every random choice, and of the models' noise."""
    normals: Annotated[None, Parameter(parse=False)] = None
    albedo: Annotated[None, Parameter(parse=False)] = None


def relight(
    source: Path,
    /,
    *,
    output: Folder,
    pairing: PairingOptions | None = None,
    options: BallOptions | None = None,
    cluster: Cluster | None = None,
) -> None:
    """Make pairs of pictures, with their maps, for `train relight`. Run it again to resume.

    Parameters
    ----------
    source
        A folder of photos, which may have NAME.mask, NAME.normals and NAME.albedo pictures beside them. A folder in
        which pictures have a NAME.light.exr shows one subject under known lights.
    output
        A folder for the shards and contact-sheet.png.
    """
    chosen = asdict(pairing or PairingOptions()) | keywords(options) | asdict(cluster or Cluster())
    print(chromeball.relight_dataset(source, output, **chosen))
