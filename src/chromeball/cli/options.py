"""Options that several commands share."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from chromeball.estimators.settings import Settings
from chromeball.parallel.options import ParallelOptions

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Exposures = Parameter(consume_multiple=True, allow_leading_hyphen=False)
_LIST_OPTIONS = ("--ev", "--position")
_NUMBERS = re.compile(r"[-+]?\.?\d[-+\d.,e]*")


@Parameter(name="*", group="Estimator")
@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    finish: Annotated[bool, Parameter(negative="--no-finish")] = Settings.finish
    exif_sun: Annotated[bool, Parameter(negative="--no-exif-sun")] = Settings.exif_sun
    compile: Annotated[bool | None, Parameter(negative="--no-compile")] = Settings.compile
    ev: Annotated[tuple[float, ...], Exposures] = tuple(Settings.ev)
    normals: Path | None = None
    albedo: Path | None = None


@Parameter(name="*", group="Models")
@dataclass(frozen=True, kw_only=True)
class Loading:
    device: str | None = None
    """The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available."""
    models: Path | None = None
    """A folder of models in OWNER/NAME subfolders, which are used in place of downloads."""
    base: str | None = None
    """A Stable Diffusion 1.5 checkpoint to put under IC-Light, as a hub id or a folder in diffusers' layout."""


@Parameter(name="*", group="Many GPUs and machines")
@dataclass(frozen=True, kw_only=True)
class Cluster(ParallelOptions):
    pass


def expand_wildcards(paths: Sequence[Path]) -> list[Path]:
    """Windows' shells leave `*` and `?` to the program. What matches nothing stays, to be reported as missing."""
    expanded = []
    for path in paths:
        pattern = str(path).replace("[", "[[]")  # brackets are common in folders' names
        is_pattern = {"*", "?"} & set(pattern) and not os.path.lexists(path)
        matches = sorted(glob.glob(pattern)) if is_pattern else []  # noqa: PTH207 (`Path.glob` takes no absolute one)
        expanded += [Path(match) for match in matches] or [path]
    return expanded


def lists_last(arguments: Sequence[str]) -> list[str]:
    """Moves `--ev` and `--position` and their numbers to the end, or they would swallow a photo that follows."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    rest, lists = list[str](), list[str]()
    is_in_list = False
    for word, following in pairwise([*arguments[:end], ""]):
        name, equals, _ = word.partition("=")
        if name in _LIST_OPTIONS:
            is_in_list = bool(equals or _NUMBERS.fullmatch(following))
        elif not _NUMBERS.fullmatch(word):
            is_in_list = False
        (lists if is_in_list else rest).append(word)
    return [*rest, *lists, *arguments[end:]]


def joined_points(arguments: Sequence[str]) -> list[str]:
    """Respells `--at X Y` as `--at X,Y`."""
    joined: list[str] = []
    for word in arguments:
        follows_x = joined[-2:-1] == ["--at"] and _NUMBERS.fullmatch(joined[-1]) and "," not in joined[-1].rstrip(",")
        if follows_x and _NUMBERS.fullmatch(word):
            joined[-1] = f"{joined[-1].rstrip(',')},{word}"
        else:
            joined += word.split("=", 1) if word.startswith("--at=") else [word]
    return joined


def keywords(options: Options | None) -> dict[str, Any]:
    """Those that the user set, for the Python API."""
    return {name: getattr(options, name) for name in options.changed()} if options else {}
