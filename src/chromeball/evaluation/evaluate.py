"""From a folder of panoramas to a report."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack

from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.estimators.settings import EstimatorOptions, Method
from chromeball.evaluation import saving
from chromeball.evaluation.protocols import PROTOCOLS, Protocol
from chromeball.evaluation.report import Report, Row, summarise
from chromeball.evaluation.scenes import HEIGHT
from chromeball.evaluation.scorers import Strip, View
from chromeball.files.hashes import content_hash, digest
from chromeball.files.panoramas import list_panoramas
from chromeball.light.frame import resize
from chromeball.parallel.executor import batched
from chromeball.probe.preview import montage
from chromeball.probe.probe import Probe
from chromeball.progress import log, track

_SHEET_SCENES = 100
_BATCH = 16
Guesser = Callable[[str, int, Tensor], Tensor]
"""From a scene's name, a yaw and its panorama to an estimate."""


def evaluate(
    panoramas: str | os.PathLike[str],
    *,
    predictions: str | os.PathLike[str] | None = None,
    protocol: str = "three-spheres",
    views: int | None = None,
    output: str | os.PathLike[str] | None = None,
    force: bool = False,
    method: Method = "auto",
    **options: Unpack[EstimatorOptions],
) -> Report:
    """Scores an estimator, or another tool's maps, against true panoramas.

    Parameters
    ----------
    panoramas
        A folder of level `.exr` or `.hdr` panoramas.
    predictions
        A folder of maps named `SCENE__yawDDD.exr`, to score in place of an estimator.
    protocol
        `composite`, which scores what a composite shows, or one of the DiffusionLight paper's:
        `three-spheres`, `sphere-array` or `random-camera`.
    views
        The number of photos to cut from each panorama. By default it is the protocol's own.
    output
        A folder for `scores.json`, `rows.csv`, `sheet.png` and, from an estimator, its input photos. By
        default nothing is saved.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.
    method
        The method that estimates the light; see `Settings.method`.
    **options
        The estimator's options: the fields of `Settings`.

    Returns
    -------
    Report
        The scores with their intervals, and a row for each view.
    """
    require(protocol in PROTOCOLS, f"unknown protocol {protocol!r}; use one of {', '.join(PROTOCOLS)}")
    require(views is None or 1 <= views <= 360, f"--views must be from 1 to 360, not {views}")
    rules, scenes, folder = PROTOCOLS[protocol], list_panoramas(Path(panoramas)), Path(output) if output else None
    if folder:
        saving.check_report(folder, force)
    if predictions is None:
        yaws = {name: rules.yaws(name, views or rules.views) for name in scenes}
        title, guess, scored = _estimating(rules, method, options)
        if folder:
            saving.save_photos(folder, scenes, yaws, protocol, force)
    else:
        require(
            method == "auto" and not options and not views,
            "--predictions scores finished maps, so it takes no estimator options or --views",
        )
        title, (yaws, guess) = str(predictions), _reading(Path(predictions), scenes)
        scored = {"predictions": digest([content_hash(path) for path in list_panoramas(Path(predictions)).values()])}
        if any(sorted(angles) != sorted(rules.yaws(name, rules.views)) for name, angles in yaws.items()):
            log.warning("the predictions' yaws are not those of %s; were they made for this protocol?", protocol)
    report = score(f"{title}, {protocol}", scenes, yaws, rules, guess, sheet=folder is not None)
    if folder:
        saving.save_report(folder, report, saving.views_recipe(scenes, yaws, protocol) | scored, force)
    return report


def score(
    title: str, scenes: Mapping[str, Path], yaws: Mapping[str, list[int]], rules: Protocol, guess: Guesser, sheet: bool
) -> Report:
    scorer = rules.scorer()
    rows: list[Row] = []
    constant: list[Row] = []
    strips: list[Strip] = []
    for batch in batched(_views(scenes, yaws, rules, guess, _SHEET_SCENES if sheet else 0), _BATCH):
        views = [view for view, _ in batch]
        scores = scorer.score(views)
        shares = {"sun_share_true": scores.true_sun_share, "sun_share_estimate": scores.estimated_sun_share}
        rows += _rows(views, scores.estimate | shares)
        constant += _rows(views, scores.constant)
        strips += [[(view.scene, photo), *scorer.pictures(view)] for view, photo in batch if photo]
    return Report(
        f"{title}: {len(rows)} views of {len(yaws)} scenes; lower is better",
        rows,
        summarise(rows, list(scores.estimate), rules.median),
        summarise(constant, list(scores.estimate), rules.median),
        montage(strips, 96) if sheet else None,
    )


def _estimating(rules: Protocol, method: Method, options: EstimatorOptions) -> tuple[str, Guesser, dict[str, Any]]:
    """The method's name, its estimates, and what shapes them."""
    from chromeball.estimators.estimator import Estimator
    from chromeball.estimators.weights import own_file_hashes

    estimator = Estimator(method, **options)
    chosen = estimator.settings

    def guess(name: str, yaw: int, panorama: Tensor) -> Tensor:
        return estimator(rules.photo(panorama, yaw, rules.camera(name, yaw))).tensor

    recipe = {"method": chosen.method, "seed": chosen.seed, "settings": chosen.recorded()}
    return chosen.method, guess, recipe | {"weights": own_file_hashes(chosen)}


def _reading(folder: Path, scenes: Mapping[str, Path]) -> tuple[dict[str, list[int]], Guesser]:
    maps, yaws = list_panoramas(folder), dict[str, list[int]]()
    for stem, path in maps.items():
        if match := re.fullmatch(r"(.+)__yaw(\d{3})", stem, re.DOTALL):
            require(match[1] in scenes, f"{path}: there is no panorama named {match[1]}")
            yaws.setdefault(match[1], []).append(int(match[2]))
    require(yaws, f"{folder}: holds no map named SCENE__yawDDD.exr")
    if absent := scenes.keys() - yaws.keys():
        log.warning("%d of the %d panoramas have no prediction, such as %s", len(absent), len(scenes), min(absent))
    return yaws, lambda name, yaw, panorama: Probe.load(maps[f"{name}__yaw{yaw:03}"]).tensor


def _views(
    scenes: Mapping[str, Path], yaws: Mapping[str, list[int]], rules: Protocol, guess: Guesser, pictured: int
) -> Iterator[tuple[View, Image.Image | None]]:
    """The first view of each of the first `pictured` scenes comes with its photo."""
    for index, (name, angles) in enumerate(track(yaws.items(), "scoring")):
        panorama = Probe.load(scenes[name]).tensor
        require(panorama.max() > 0, f"{scenes[name]}: is all black")
        for yaw in angles:
            camera = rules.camera(name, yaw)
            estimate = resize(guess(name, yaw, panorama), HEIGHT)
            view = View(name, yaw, camera, rules.truth(panorama, yaw, camera), estimate)
            yield view, rules.photo(panorama, yaw, camera) if index < pictured and yaw == angles[0] else None


def _rows(views: list[View], values: dict[str, Tensor]) -> list[Row]:
    rows: list[Row] = [{"scene": view.scene, "yaw": view.yaw} for view in views]
    for name, column in values.items():
        for row, value in zip(rows, column.tolist(), strict=True):
            row[name] = None if math.isnan(value) else value
    return rows
