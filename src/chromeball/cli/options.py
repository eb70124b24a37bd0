"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from chromeball.batch.spreading import Spreading
from chromeball.estimators.settings import Settings

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Exposures = Parameter(consume_multiple=True, allow_leading_hyphen=False)


@Parameter(name="*", group="Estimator")
@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    finish: Annotated[bool, Parameter(negative="--no-finish")] = Settings.finish
    compile: Annotated[bool | None, Parameter(negative="--no-compile")] = Settings.compile
    ev: Annotated[tuple[float, ...], Exposures] = tuple(Settings.ev)
    normals: Path | None = None
    albedo: Path | None = None


@Parameter(name="*", group="Models")
@dataclass(frozen=True, kw_only=True)
class Loading:
    device: str | None = None
    """cpu, cuda, cuda:N or mps. By default, the best one here."""
    models: Path | None = None
    """A folder whose OWNER/NAME subfolders take the hub's place."""
    base: str | None = None
    """Another Stable Diffusion 1.5 under IC-Light, as a hub id or a folder in diffusers' layout."""


@Parameter(name="*", group="Many GPUs and machines")
@dataclass(frozen=True, kw_only=True)
class Cluster(Spreading):
    pass


def keywords(options: Options | None) -> dict[str, Any]:
    """Those that the user set, for the Python API."""
    return {name: getattr(options, name) for name in options.changed()} if options else {}
