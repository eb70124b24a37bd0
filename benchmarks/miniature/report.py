"""The results as Markdown tables and as one picture."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from torch import Tensor

from benchmarks.miniature.claims import EVS, METRICS, paint
from benchmarks.miniature.pictures import PLACE
from chromeball.estimators.settings import ball_label
from chromeball.evaluation.protocols import PROTOCOLS, take_photo
from chromeball.light.ball import BallView, disc, render_ball
from chromeball.light.colour import PAPER_GAMMA
from chromeball.light.exposure import gain_to
from chromeball.light.frame import resize, turn
from chromeball.synthetic.example import example_panorama

_DIGITS = {"si_rmse": 3, "angular": 2, "norm_rmse": 3, "key_light_degrees": 1}
_YAWS, _SHOWN = (0, 120, 240), ("single", "iterative", "turbo")
_CAMERA = PROTOCOLS["three-spheres"].camera("", 0)


def tables(work: Path, results: dict[str, Any], relit: list[list[Any]]) -> str:
    constant = {metric: [value] for metric, value in results["constant"].items()}
    levels = [*(f"{ev:g}" for ev in EVS[1:]), "steady"]
    minutes = Counter[str]()
    for record in sorted((work / "stages").glob("*.json"), key=lambda path: path.stat().st_mtime):
        group = "evaluation" if record.stem.startswith(("test", "paint", "score")) else record.stem
        minutes["relighter" if group.startswith("relight") else group] += (
            json.loads(record.read_text())["cpu_seconds"] / 60
        )
    darkening = [
        [name, *(_cell(each[level], 2) if level in each else "" for level in levels)]
        for name, each in results["darkening"].items()
    ]
    return "\n\n".join(
        [
            _table(["Stops below EV 0", *levels], darkening),
            _by_metric("Error", results["scores"] | {"constant": constant}, False),
            _by_metric("Difference", results["differences"], True),
            _table(["Relighter", "Linear light"], [[label, _cell(score, 4)] for label, *score in relit]),
            _table(["Stage", "CPU minutes"], [[name, f"{value:.1f}"] for name, value in minutes.items()]),
        ]
    )


def fast_tables(results: dict[str, Any]) -> str:
    added = _by_metric("Error added by --fast", results["added"], True)
    return f"{added}\n\n{_by_metric('Distance from exact turbo', results['moved'], True)}"


def draw(work: Path) -> Image.Image:
    """The balls are painted into views of the example scene, which is the project's own to show."""
    figure = plt.figure(figsize=(11, 2.8), layout="constrained")
    grid, panorama = figure.subplots(len(_YAWS), 5, width_ratios=(4 / 3, *[3] * 4)), example_panorama(256)
    for row, yaw in zip(grid, _YAWS, strict=True):
        photo, path = take_photo(panorama, yaw, _CAMERA), work / "example" / f"{yaw}.png"
        path.parent.mkdir(exist_ok=True)
        photo.save(path)
        painted = [_bracket(work, method, path, yaw) for method in _SHOWN]
        for axes, picture in zip(row, [photo, _true_bracket(turn(panorama, yaw)), *painted], strict=True):
            axes.imshow(picture, interpolation="lanczos")
            axes.set_axis_off()
    for axes, title in zip(grid[0], ["photo", "truth at EV 0, -2.5, -5", *_SHOWN], strict=True):
        axes.set_title(title, fontsize=10)
    figure.canvas.draw()
    return Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")


def _bracket(work: Path, method: str, photo: Path, seed: int) -> np.ndarray:
    paint(work, method, photo, seed, photo.parent)
    balls = (photo.parent / "balls" / method / f"{photo.stem}_{ball_label(ev)}.png" for ev in EVS[::2])
    return np.hstack([Image.open(ball).convert("RGB") for ball in balls])


def _true_bracket(panorama: Tensor) -> np.ndarray:
    view = _CAMERA.photograph(panorama, 192, 256)
    exposed = panorama * gain_to(view, 99, 0.9**PAPER_GAMMA)
    balls = [render_ball(resize((exposed * 2**ev).clamp(max=1), 32), PLACE.size, BallView()) for ev in EVS[::2]]
    balls = [ball * disc(PLACE.size)[..., None] for ball in balls]
    return (np.hstack(balls) ** (1 / PAPER_GAMMA)).clip(0, 1)


def _by_metric(title: str, columns: dict[str, Any], intervals: bool) -> str:
    rows = [
        [metric, *(_cell(each[metric], _DIGITS[metric.split("/")[0]], intervals) for each in columns.values())]
        for metric in METRICS
    ]
    return _table([title, *columns], rows)


def _cell(score: Sequence[float], digits: int, interval: bool = True) -> str:
    value, *ends = (f"{number:.{digits}f}" for number in score)
    return f"{value} ({' to '.join(ends)})" if interval else value


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
