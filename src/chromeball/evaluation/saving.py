"""An evaluation's folder: its scores and sheet, and the photos that the estimator was given."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chromeball.evaluation.protocols import PROTOCOLS
from chromeball.evaluation.report import Report
from chromeball.files.hashes import content_hash, digest
from chromeball.files.marks import Role, is_moved_aside
from chromeball.files.outputs import Destination, Recipe, encode_png
from chromeball.probe.probe import Probe
from chromeball.progress import track

_REPORT_FILES = ("scores.json", "rows.csv", "sheet.png")


def views_recipe(scenes: Mapping[str, Path], yaws: Mapping[str, list[int]], protocol: str) -> dict[str, Any]:
    """What decides the photos and their true light."""
    views = {name: [content_hash(scenes[name]), angles] for name, angles in yaws.items()}
    return {"protocol": protocol, "views": digest(views)}


def check_report(folder: Path, force: bool) -> None:
    Destination([folder / name for name in _REPORT_FILES], {}, force).check()


def save_report(folder: Path, report: Report, recipe: Recipe, force: bool) -> None:
    assert report.sheet
    scores, rows, sheet = (folder / name for name in _REPORT_FILES)
    text = json.dumps(report.as_json(), indent=2) + "\n"
    with Destination([scores, rows, sheet], {**recipe, "scores": digest(text)}, force).writing() as staged:
        staged[scores].write_text(text, encoding="utf-8")
        staged[rows].write_text(report.csv(), encoding="utf-8")
        encode_png(staged[sheet], report.sheet)


def save_photos(
    folder: Path, scenes: Mapping[str, Path], yaws: Mapping[str, list[int]], protocol: str, force: bool
) -> None:
    """As `photos/SCENE__yawDDD.png`. Those of another protocol move aside."""
    rules = PROTOCOLS[protocol]
    paths = {(name, yaw): folder / "photos" / f"{name}__yaw{yaw:03}.png" for name in yaws for yaw in yaws[name]}
    earlier = [path for path in sorted((folder / "photos").glob("*__yaw*.png")) if not is_moved_aside(path)]
    recipe = {"photo": "evaluation", **views_recipe(scenes, yaws, protocol)}
    with Destination(list(paths.values()), recipe, force, earlier, Role.PHOTO).writing() as staged:
        for name, angles in track(yaws.items(), "photos"):
            panorama = Probe.load(scenes[name]).tensor
            for yaw in angles:
                photo = rules.photo(panorama, yaw, rules.camera(name, yaw))
                encode_png(staged[paths[name, yaw]], photo)
