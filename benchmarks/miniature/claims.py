"""Paints every test photo by each method, and turns the results into differences with intervals over scenes."""

import json
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from benchmarks.miniature.loras import ITERATIONS, painting, take_photos
from benchmarks.miniature.pictures import PLACE
from benchmarks.miniature.stages import chromeball, stage
from chromeball.estimators.settings import ball_label
from chromeball.evaluation.report import Row, summarise
from chromeball.evaluation.scenes import ThreeSpheres
from chromeball.evaluation.scoring import errors, light
from chromeball.files.pictures import to_tensor
from chromeball.light.ball import disc
from chromeball.light.colour import PAPER_GAMMA, luminance
from chromeball.probe.probe import Probe

VIEWS, SEEDS = 4, 16
"""Each pair of scenes has a seed of its own, so that no verdict rests on one draw of noise."""
EVS = (0, -1.25, -2.5, -3.75, -5)
EXACT_TWINS = {"fast-2": "turbo", "fast-30": "turbo-30"}
"""`--fast` with 2 refreshes in the miniature's 10 steps, and at its defaults of 6 in 30."""
METHODS = ("single", "iterative", "turbo", "turbo-sdedit", "late-swap", "single-g1", "late-swap-g1")
METRICS = [
    *(f"{name}/{sphere}" for name in ("si_rmse", "angular", "norm_rmse") for sphere in ("diffuse", "matte", "mirror")),
    "key_light_degrees",
]
RUNS: dict[str, tuple[object, ...]] = {
    "single": ("--method", "single"),
    "iterative": ("--method", "iterative", *ITERATIONS),
    "turbo": ("--method", "turbo"),
    "turbo-sdedit": ("--method", "turbo-sdedit"),
    "late-swap": ("--method", "turbo", "--swap-timestep", 500),
    "single-g1": ("--method", "single", "--guidance", 1),
    "late-swap-g1": ("--method", "turbo", "--swap-timestep", 500, "--guidance", 1),
    "reseeded": ("--method", "turbo"),
    "fast-2": ("--method", "turbo", "--fast", "--refreshes", 2),
    "turbo-30": ("--method", "turbo"),
    "fast-30": ("--method", "turbo", "--fast"),
    "bracket": ("--method", "turbo", "--ev", *EVS),
    "no-lora": ("--method", "single", "--exposure-lora-scale", 0),
}


def measure(work: Path, panoramas: Path) -> dict[str, Any]:
    """Every value is a mean over the scenes in `panoramas`, and its 95% interval."""
    _paint_all(work, panoramas, RUNS)
    _mislabel(work / "maps/turbo", work / "maps/wrong")
    reports = {name: _score(work, panoramas, name) for name in (*METHODS, "wrong", "no-lora")}
    rows = {name: report["rows"] for name, report in reports.items()}
    pairs = [
        ("turbo", "wrong"),
        ("iterative", "single"),
        ("turbo", "single"),
        ("turbo", "iterative"),
        ("late-swap-g1", "single-g1"),
        ("late-swap-g1", "iterative"),
    ]
    return {
        "constant": reports["turbo"]["constant"],
        "scores": {name: summarise(each, METRICS, False) for name, each in rows.items()},
        "differences": {f"{ours} - {other}": _difference(rows[ours], rows[other]) for ours, other in pairs},
        "darkening": {
            name: darkening(work / "balls" / name, EVS if name == "bracket" else EVS[::2])
            for name in ("bracket", "single", "iterative", "no-lora")
        },
    }


def measure_fast(work: Path, panoramas: Path) -> dict[str, Any]:
    """What `--fast` adds to exact `turbo`'s error, and how far it moves the light beside a change of seed."""
    _paint_all(work, panoramas, [*EXACT_TWINS, *EXACT_TWINS.values(), "reseeded"])
    added = {
        f"{fast} - {exact}": _difference(*(_score(work, panoramas, name)["rows"] for name in (fast, exact)))
        for fast, exact in EXACT_TWINS.items()
    }
    pairs = EXACT_TWINS | {"reseeded": "turbo"}
    moved = {name: summarise(_moved(work, name, exact), METRICS, False) for name, exact in pairs.items()}
    return {"added": added, "moved": moved}


def darkening(balls: Path, evs: tuple[float, ...]) -> dict[str, Any]:
    """Stops by which each ball's mean light lies below the first's, and how often every step is a step down."""
    rows = []
    for first in sorted(balls.glob(f"*_{ball_label(0)}.png")):
        view = first.stem.removesuffix(ball_label(0))
        levels = torch.stack([_level(balls / f"{view}{ball_label(ev)}.png") for ev in evs]).log2()
        stops = {f"{ev:g}": float(levels[0] - level) for ev, level in zip(evs, levels, strict=True)}
        rows.append({"scene": _scene(first), **stops, "steady": float((levels.diff() < 0).all())})
    return summarise(rows, list(rows[0])[1:], False)


def _paint_all(work: Path, panoramas: Path, names: Iterable[str]) -> None:
    stage(work, "test-photos", partial(_take_photos, work, panoramas))
    for name in names:
        stage(work, f"paint-{name}", partial(_paint, work, name))


def _take_photos(work: Path, panoramas: Path) -> None:
    take_photos(panoramas, work / "photos", VIEWS, lambda index, name, yaw: str(index % SEEDS))


def paint(work: Path, name: str, photos: Path, seed: int, output: Path) -> None:
    """Unfinished, as in the paper. Finishing pastes the photo into the map, which would flatter every method."""
    outputs = ("-o", output / "maps" / name, "--keep-balls", output / "balls" / name, "--no-finish", "--width", 128)
    common = painting(work, 30) if name.endswith("-30") else painting(work)
    options = (*common, "--turbo-lora", work / "turbo", "--seed", seed, "--batch-size", 8, *RUNS[name])
    chromeball("estimate", photos, *outputs, *options)


def _paint(work: Path, name: str) -> None:
    for folder in sorted((work / "photos").iterdir()):
        paint(work, name, folder, 100 * int(folder.name) + 50 * (name == "reseeded"), work)


def _mislabel(maps: Path, wrong: Path) -> None:
    """Each view gets the map of another scene with the same seed: what the model makes of the wrong photo."""
    paths = sorted(maps.glob("*.exr"))
    wrong.mkdir(exist_ok=True)
    for index, path in enumerate(paths):
        shutil.copyfile(paths[(index + SEEDS * VIEWS) % len(paths)], wrong / path.name)


def _score(work: Path, panoramas: Path, name: str) -> dict[str, Any]:
    options = ("--predictions", work / "maps" / name, "-o", work / "scores" / name, "--json")
    return stage(work, f"score-{name}", lambda: json.loads(chromeball("evaluate", panoramas, *options)))


def _moved(work: Path, name: str, exact: str) -> list[Row]:
    """The protocol's errors, with the `exact` run in the place of the truth."""
    scene, paths = ThreeSpheres(), sorted((work / "maps/turbo").glob("*.exr"))
    lit = [
        light(scene, [Probe.load(work / "maps" / run / path.name).tensor for path in paths]) for run in (name, exact)
    ]
    found = errors(scene, *lit)
    return [
        {"scene": _scene(path)} | {key: float(found[key][row]) for key in METRICS} for row, path in enumerate(paths)
    ]


def _difference(ours: list[Row], theirs: list[Row]) -> dict[str, Any]:
    rows = [
        {"scene": a["scene"]} | {key: a[key] - b[key] for key in METRICS} for a, b in zip(ours, theirs, strict=True)
    ]
    return summarise(rows, METRICS, False)


def _level(ball: Path) -> Tensor:
    """Without the rim, which the VAE blends with the photo."""
    inner = to_tensor(Image.open(ball).convert("RGB"))[2:-2, 2:-2][disc(PLACE.size - 4)]
    return luminance((inner / 255) ** PAPER_GAMMA).mean() + 1e-6


def _scene(path: Path) -> str:
    return path.stem.rpartition("__yaw")[0]
