"""The speed of `insert`, as Markdown tables.

    python -m benchmarks.insert_speed peers ASSETS PANORAMAS --checkout FOLDER --bpy PYTHON [--scenes 4] [--seed 0]
    python -m benchmarks.insert_speed sizes [--checkout FOLDER]

`peers` renders random scenes of `benchmarks/insert_stage.py` with this code, with 0.1.0 from a checkout, and
with Cycles from a Python that has bpy. This code runs with `--plane --clean`, which is the job that its peers do.

An error is the mean difference from a converged render in 8-bit levels, over 600 of the pixels that the object
changes by more than 8. A time at equal error is read off between two settings. A command is a whole process.
A render leaves out starting and importing, and for Cycles alone, reading the files.

`sizes` times the default command, two of them at once, and photos of 30 and 120 megapixels.
`--cpu` counts CPU seconds, for a busy machine, and leaves out the two at once.
"""

import argparse
import logging
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks import insert_stage
from benchmarks.insert_stage import Stage
from benchmarks.timing import Clock
from chromeball.synthetic.example import example_photo

HERE = Path(__file__).parents[1]
_AFFECTED_LEVELS, _SCORED_PIXELS = 8, 600
_CYCLES_SAMPLES = (4, 16, 64, 256)
_PATIENCE = 3
"""Cycles gets no more samples once its command has taken this many times as long as ours."""
_TIMED_COMMAND = """
import sys, time, chromeball, chromeball.cli
def timed(*arguments, **options):
    import chromeball.insertion.layers
    from chromeball.insertion.insert import insert
    wall, cpu = time.perf_counter(), time.process_time()
    result = insert(*arguments, **options)
    print("seconds", time.perf_counter() - wall, time.process_time() - cpu, file=sys.stderr)
    return result
chromeball.insert = timed
chromeball.cli.main()
"""
"""The command of any release, which also says how long its render took."""


class Run(NamedTuple):
    setting: str
    command: float
    """In seconds, as is `render`."""
    render: float
    picture: np.ndarray


def run_process(arguments: list, checkout: Path, clock: Clock) -> tuple[float, float]:
    """Its seconds in all, and those that it reports for its render, if it does."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve() / "src")}
    start = clock.now()
    done = subprocess.run(list(map(str, arguments)), env=environment, capture_output=True, text=True, timeout=1800)
    seconds = clock.now() - start
    if done.returncode:
        sys.exit(done.stderr)
    reports = [line.split()[1:] for line in done.stderr.splitlines() if line.startswith("seconds")]
    return seconds, float(reports[-1][clock.cpu]) if reports else math.nan


def insert_command(photo: Path, output: Path, *options: object) -> list:
    return [sys.executable, "-c", _TIMED_COMMAND, "insert", photo, "-o", output, "--force", *options]


def as_flags(options: dict) -> list:
    return [word for name, value in options.items() for word in (f"--{name}", *np.atleast_1d(value).tolist())]


def levels_of(file: Path) -> np.ndarray:
    return np.array(Image.open(file).convert("RGB"), float)


def run_ours(stage: Stage, quality: str, clock: Clock) -> Run:
    output = stage.folder / "ours.png"
    flags = [*as_flags(stage.options), "--quality", quality, "--no-expose", "--plane", "--clean"]
    arguments = insert_command(stage.folder / "photo.png", output, *flags)
    return Run(quality, *run_process(arguments, HERE, clock), levels_of(output))


def run_released(stage: Stage, quality: str, checkout: Path, clock: Clock) -> Run:
    output, flags = stage.folder / "released.png", as_flags(stage.options | {"quality": quality})
    arguments = insert_command(stage.folder / "photo.png", output, *flags, "--no-expose")
    return Run(quality, *run_process(arguments, checkout, clock), levels_of(output))


def run_cycles(stage: Stage, python: Path, samples: int, affected: np.ndarray, clock: Clock) -> Run:
    (top, left), (bottom, right) = (affected.min(0) - 4).clip(0), affected.max(0) + 5
    arguments = [python, HERE / "benchmarks" / "insert_cycles.py", stage.folder, samples, left, top, right, bottom]
    return Run(f"{samples} samples", *run_process(arguments, HERE, clock), levels_of(stage.folder / "cycles.png"))


def seconds_at(error: float, errors: list[float], runs: list[Run]) -> tuple[np.ndarray, int]:
    """The command's and the render's seconds at an error, by a power law between ever slower runs.

    Beyond them it is the nearest run's, and the sign says whether the true time is longer (1) or shorter (-1).
    """
    falling = -np.log(np.minimum.accumulate(errors))
    times = np.log([(run.command, run.render) for run in runs])
    seconds = np.exp([np.interp(-math.log(error), falling, column) for column in times.T])
    return seconds, int(error < min(errors)) - int(error > errors[0])


def compare(stage: Stage, given: argparse.Namespace, clock: Clock) -> tuple[list[str], list[tuple[float, int]]]:
    """The table's lines for a scene, and its four ratios, each with the sign of what is missing from it."""
    ours = run_ours(stage, "normal", clock)
    released = run_released(stage, "normal", given.checkout, clock)
    photo = levels_of(stage.folder / "photo.png")
    changes = np.maximum(abs(ours.picture - photo), abs(released.picture - photo)).max(-1)
    affected = np.argwhere(changes > _AFFECTED_LEVELS)
    pixels = np.random.default_rng(0).choice(affected, _SCORED_PIXELS, replace=False)
    truth, true_error = insert_stage.converged(stage, pixels)

    def error(run: Run) -> float:
        return float(abs(run.picture[*pixels.T] - truth).mean())

    def until_as_good(runs: Iterable[Run]) -> list[Run]:
        done = []
        for run in runs:
            done.append(run)
            if error(run) <= error(ours) or run.command > _PATIENCE * ours.command:
                break
        return done

    def speed_up(slow: Run, runs: list[Run]) -> tuple[np.ndarray, int]:
        """How many times as fast as `slow` another renderer's `runs` reach its error."""
        seconds, doubt = seconds_at(error(slow), list(map(error, runs)), runs)
        return (slow.command, slow.render) / seconds, -doubt

    def our_speed_up(runs: list[Run]) -> tuple[np.ndarray, int]:
        ratios, doubt = speed_up(ours, runs)
        return 1 / ratios, -doubt

    # 0.1.0's best takes a minute. So whichever has the smaller error is brought towards its draft.
    runs = {"This code": [ours], "0.1.0": [released]}
    if error(ours) < error(released):
        runs["This code"].insert(0, run_ours(stage, "draft", clock))
        to_released = speed_up(released, runs["This code"])
    else:
        runs["0.1.0"].insert(0, run_released(stage, "draft", given.checkout, clock))
        to_released = our_speed_up(runs["0.1.0"])
    runs["Cycles"] = until_as_good(run_cycles(stage, given.bpy, each, affected, clock) for each in _CYCLES_SAMPLES)

    ratios = [(ratio, doubt) for pair, doubt in (to_released, our_speed_up(runs["Cycles"])) for ratio in pair]
    lines = [f"| {stage.name} | Converged | {true_error:.2f} | | |"]
    for name, its_runs in runs.items():
        lines += [
            f"| | {name}, {run.setting} | {error(run):.2f} | {run.command:.1f} | {run.render:.2f} |" for run in its_runs
        ]
    return lines, ratios


def peers(given: argparse.Namespace, work: Path, clock: Clock) -> None:
    print("| Scene | Renderer | Error | Command, s | Render, s |\n|---|---|---|---|---|")
    table = {}
    for stage in islice(
        insert_stage.stages(given.assets, given.panoramas, work, random.Random(given.seed)), given.scenes
    ):
        lines, table[stage.name] = compare(stage, given, clock)
        print("\n".join(lines), flush=True)
    print(
        "\n| Speed at equal error | To 0.1.0, command | Render | To Cycles, command | Render |\n|---|---|---|---|---|"
    )
    for name, ratios in table.items():
        print("|", name, *(f"| {('', 'over ', 'under ')[doubt]}{ratio:.1f}x" for ratio, doubt in ratios), "|")
    means = (statistics.geometric_mean(ratio for ratio, _ in column) for column in zip(*table.values(), strict=True))
    print("| Geometric mean", *(f"| {mean:.1f}x" for mean in means), "|")


def sizes(given: argparse.Namespace, work: Path, clock: Clock) -> None:
    photo = work / "small.jpg"
    example_photo(640).save(photo)

    def default(name: str, checkout: Path = HERE) -> float:
        return run_process(insert_command(photo, work / f"{name}.png"), checkout, clock)[0]

    def two_at_once() -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(default, "ab"))

    default("a")  # fills the caches of the disk and of the models
    print("| `insert` with the three balls | Command, s |\n|---|---|")
    print(f"| 0.3 MP, every default | {default('a'):.1f} |", flush=True)
    if given.checkout:
        print(f"| The same with 0.1.0 | {default('released', given.checkout):.1f} |", flush=True)
    if not given.cpu:
        print(f"| Two of the first at once | {clock(two_at_once):.1f} |", flush=True)
    for megapixels in (30, 120):
        height = round(math.sqrt(megapixels * 1e6 * 3 / 4))
        Image.open(photo).resize((height * 4 // 3, height), Image.Resampling.BILINEAR).save(work / "large.jpg")
        for quality in ("draft", "normal"):
            arguments = insert_command(work / "large.jpg", work / "large.png", "--quality", quality)
            print(
                f"| {megapixels} MP, `--quality {quality}` | {run_process(arguments, HERE, clock)[0]:.1f} |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("peers", "sizes"))
    parser.add_argument("assets", type=Path, nargs="?", help="a folder with textured .glb meshes")
    parser.add_argument("panoramas", type=Path, nargs="?", help="a folder of .exr panoramas")
    parser.add_argument("--checkout", type=Path, help="of release 0.1.0")
    parser.add_argument("--bpy", type=Path, help="a Python that has bpy 5")
    parser.add_argument("--scenes", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a busy machine")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the scenes and pictures in")
    given = parser.parse_args()
    if given.what == "peers" and not (given.panoramas and given.checkout and given.bpy):
        parser.error("peers needs ASSETS, PANORAMAS, --checkout and --bpy")
    logging.getLogger("chromeball").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as temporary:
        (work := (given.keep or Path(temporary)).absolute()).mkdir(exist_ok=not given.keep)
        (peers if given.what == "peers" else sizes)(given, work, Clock(given.cpu))


if __name__ == "__main__":
    main()
