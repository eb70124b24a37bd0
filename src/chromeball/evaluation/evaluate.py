"""From a folder of panoramas to a report."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.evaluation import saving
from chromeball.evaluation.protocols import PROTOCOLS, Protocol, seen_from, take_photo
from chromeball.evaluation.report import Report, Row, summarise
from chromeball.evaluation.scenes import HEIGHT, Scene
from chromeball.evaluation.scoring import Lit, errors, light
from chromeball.files.hashes import content_hash, digest
from chromeball.files.panoramas import list_panoramas
from chromeball.files.pictures import to_image
from chromeball.light.colour import to_bytes
from chromeball.light.frame import resize
from chromeball.parallel.executor import batched
from chromeball.probe.preview import map_picture, montage
from chromeball.probe.probe import Probe
from chromeball.progress import log, track

_SHEET_SCENES = 100
_BATCH = 16
Guesser = Callable[[str, int, Tensor], Tensor]
"""From a scene's name, a yaw and its panorama to an estimate."""


class _View(NamedTuple):
    scene: str
    yaw: int
    truth: Tensor
    guess: Tensor
    photo: Image.Image | None
    """Only for the contact sheet."""


def evaluate(
    panoramas: str | os.PathLike[str],
    *,
    predictions: str | os.PathLike[str] | None = None,
    protocol: str = "three-spheres",
    views: int | None = None,
    output: str | os.PathLike[str] | None = None,
    force: bool = False,
    **settings: Any,
) -> Report:
    """Scores an estimator (`settings` are `Estimator`'s), or a folder of maps named `SCENE__yawDDD.exr`.

    `output` is a folder for `scores.json`, `rows.csv`, `sheet.png` and, from an estimator, its input photos.
    """
    require(protocol in PROTOCOLS, f"unknown protocol {protocol!r}; use one of {', '.join(PROTOCOLS)}")
    require(views is None or 1 <= views <= 360, f"--views must be from 1 to 360, not {views}")
    rules, scenes, folder = PROTOCOLS[protocol], list_panoramas(Path(panoramas)), Path(output) if output else None
    if folder:
        saving.check_report(folder, force)
    if predictions is None:
        yaws = {name: rules.yaws(name, views or rules.views) for name in scenes}
        title, guess, scored = _estimating(rules, settings)
        if folder:
            saving.save_photos(folder, scenes, yaws, protocol, force)
    else:
        require(
            not settings and not views,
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
    scene = rules.scene()
    white = light(scene, [torch.ones(2, 4, 3)])
    rows: list[Row] = []
    constant: list[Row] = []
    strips: list[list[tuple[str, Image.Image]]] = []
    views = _views(scenes, yaws, rules, guess, _SHEET_SCENES if sheet else 0)
    for batch in batched(views, _BATCH):
        truth, estimate = light(scene, [view.truth for view in batch]), light(scene, [view.guess for view in batch])
        found = errors(scene, estimate, truth)
        rows += _rows(batch, found | {"sun_share_true": truth.sun, "sun_share_estimate": estimate.sun})
        constant += _rows(batch, errors(scene, white, truth))
        strips += [
            [
                (view.scene, view.photo),
                *_pictures("truth", view.truth, scene, truth, index),
                *_pictures("estimate", view.guess, scene, estimate, index),
            ]
            for index, view in enumerate(batch)
            if view.photo
        ]
    return Report(
        f"{title}: {len(rows)} views of {len(yaws)} scenes; lower is better",
        rows,
        summarise(rows, list(found), rules.median),
        summarise(constant, list(found), rules.median),
        montage(strips, 96) if sheet else None,
    )


def _estimating(rules: Protocol, settings: dict[str, Any]) -> tuple[str, Guesser, dict[str, Any]]:
    """The method's name, its estimates, and what shapes them."""
    from chromeball.estimators.estimator import Estimator
    from chromeball.estimators.weights import own_file_hashes

    estimator = Estimator(**settings)
    chosen = estimator.settings

    def guess(name: str, yaw: int, panorama: Tensor) -> Tensor:
        return estimator(take_photo(panorama, yaw, rules.camera(name, yaw))).tensor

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
) -> Iterator[_View]:
    for index, (name, angles) in enumerate(track(yaws.items(), "scoring")):
        panorama = Probe.load(scenes[name]).tensor
        small = resize(panorama, HEIGHT)
        require(small.max() > 0, f"{scenes[name]}: is all black")
        for yaw in angles:
            camera = rules.camera(name, yaw)
            whole_columns = yaw * 2 * HEIGHT % 360 == 0 and not camera.pitch_degrees
            truth = resize(seen_from(small if whole_columns else panorama, yaw, camera), HEIGHT)
            photo = take_photo(panorama, yaw, camera) if index < pictured and yaw == angles[0] else None
            yield _View(name, yaw, truth, resize(guess(name, yaw, panorama), HEIGHT), photo)


def _rows(views: list[_View], values: dict[str, Tensor]) -> list[Row]:
    table = torch.stack(list(values.values()), 1).tolist()
    return [
        {"scene": view.scene, "yaw": view.yaw, **dict(zip(values, row, strict=True))}
        for view, row in zip(views, table, strict=True)
    ]


def _pictures(label: str, radiance: Tensor, scene: Scene, lit: Lit, index: int) -> list[tuple[str, Image.Image]]:
    renders = [(name, to_image(to_bytes(scene.picture(name, pixels[index])))) for name, pixels in lit.renders.items()]
    return [(label, map_picture(Probe(radiance.numpy()), 96, auto_exposure=True)), *renders]
