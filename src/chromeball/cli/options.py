"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from chromeball.estimators.settings import Settings

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Exposures = Parameter(consume_multiple=True, allow_leading_hyphen=False)


@Parameter(name="*", group="Estimator")
@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    finish: Annotated[bool, Parameter(negative="--no-finish")] = Settings.finish
    compile: Annotated[bool | None, Parameter(negative="--no-compile")] = Settings.compile
    ev: Annotated[tuple[float, ...], Exposures] = tuple(Settings.ev)


def keywords(options: Options | None) -> dict[str, Any]:
    """Those that the user set, for the Python API."""
    return {name: getattr(options, name) for name in options.changed()} if options else {}
