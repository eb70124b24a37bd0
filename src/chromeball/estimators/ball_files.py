"""What the files of balls say: their scenes and exposures by their names, and the run that painted them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chromeball.errors import require
from chromeball.files.outputs import read_recipe
from chromeball.files.pictures import PICTURE_SUFFIXES

_LABELLED = re.compile(r"(?P<scene>.*)_ev(?P<ev>[-+]?\d+(?:\.\d+)?)", re.DOTALL)
_MEDIAN = re.compile(r"_ev[-\d.]+_median\d+$")
_PAPER_EXPOSURES = {0, -2.5, -5}


def find_brackets(sources: Sequence[Path]) -> dict[str, list[Path]]:
    """Files as one bracket, or a folder's `SCENE_evN` pictures as a bracket for each scene; by the scene's name."""
    if not any(source.is_dir() for source in sources):
        sources = [source for source in sources if not _MEDIAN.search(source.stem)] or sources
        names = scene_names(sources)
        require(len(names) <= 2, several_scenes(sources))  # two may be the sides of one ball
        return {next(iter(names), sources[0].stem): list(sources)}
    require(len(sources) == 1, "give one folder, or the files of one bracket")
    brackets: dict[str, list[Path]] = {}
    for path in sorted(sources[0].iterdir()):
        is_picture = path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".")
        if is_picture and (match := _LABELLED.fullmatch(path.stem)):
            brackets.setdefault(match["scene"], []).append(path)
    require(brackets, f"{sources[0]}: holds no pictures named like NAME_ev-25.png or NAME_ev-2.5.png")
    return brackets


def check_bracket(name: str, paths: Sequence[Path], ev: Sequence[float] | None, others: Sequence[Path]) -> None:
    """Refuses a bracket that lacks an exposure: one of `ev`, of its own run, of the `others`, or of the paper's."""
    expected = {named_exposure(path) for path in others}
    if listed := ev or painting_run(paths).get("ev"):
        expected = set(listed)
    elif expected < _PAPER_EXPOSURES:
        expected = _PAPER_EXPOSURES
    absent = sorted(expected - {named_exposure(path) for path in paths}, reverse=True)
    require(
        not absent,
        f"{name}: the ball at EV {', '.join(f'{ev:g}' for ev in absent)} is missing; "
        "to do without, list the others with --ev",
    )


def may_be_two_sides(paths: Sequence[Path]) -> bool:
    """By their names: two with no exposure in them, or the brackets of two scenes."""
    names = scene_names(paths)
    return len(names) == 2 or (not names and len(paths) == 2)


def scene_names(paths: Sequence[Path | None]) -> list[str]:
    """In order, of the names that hold an exposure. None stands for a ball in memory."""
    return list(dict.fromkeys(match["scene"] for path in paths if path and (match := _LABELLED.fullmatch(path.stem))))


def several_scenes(paths: Sequence[Path | None]) -> str:
    """The message that refuses them."""
    return f"these are balls of several scenes ({', '.join(sorted(scene_names(paths)))}); give their folder"


def painting_run(paths: Sequence[Path | None]) -> dict[str, Any]:
    """The settings that `--keep-balls` noted in these balls, if it wrote them."""
    runs = [((path and read_recipe(path)) or {}).get("run", {}) for path in paths]
    for path, run in zip(paths, runs, strict=True):
        require(
            not (run and runs[0]) or {**run, "ev": None} == {**runs[0], "ev": None},
            f"{path} and {paths[0]} were painted with different photos or settings; give the balls of one run",
        )
    return runs[0]


def named_exposure(path: Path | None) -> float:
    """Ours are written out, as in `_ev-2.5`. The authors' are in tenths, of two digits, as in `_ev-25` and `_ev-00`."""
    match = _LABELLED.fullmatch(path.stem) if path else None
    require(match, f"{path or 'a ball'}: its name gives no exposure; give each ball's with --ev")
    assert path and match
    tenths = re.fullmatch(r"-\d\d", match["ev"]) and read_recipe(path) is None
    return float(match["ev"]) / (10 if tenths else 1) + 0
