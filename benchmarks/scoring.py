"""Times `chromeball evaluate --predictions` beside an independent scorer, and compares their means.

    python benchmarks/scoring.py SCORER.py PANORAMAS PREDICTIONS

The scorer is a script with `score(panoramas, predictions)` and the command `score PANORAMAS PREDICTIONS`.
"""

import logging
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chromeball import evaluate


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main(scorer: Path, panoramas: Path, predictions: Path) -> None:
    logging.disable(logging.WARNING)
    score = runpy.run_path(str(scorer))["score"]
    (slow, theirs), (quick, report) = (
        timed(lambda: score(panoramas, predictions)),
        timed(lambda: evaluate(panoramas, predictions=predictions)),
    )
    ours = report.as_json()
    print(f"{ours['count']} maps, in one process: {quick:.1f} s against {slow:.1f} s, {slow / quick:.1f}x")
    print(
        "largest difference of a mean: {:.1%} ({})".format(
            *max((abs(ours[name] / theirs[name] - 1), name) for name in theirs)
        )
    )
    with tempfile.TemporaryDirectory() as output:
        commands = (
            [scorer, "score", panoramas, predictions],
            ["-m", "chromeball", "evaluate", panoramas, "--predictions", predictions, "-o", output],
        )
        slow, quick = (
            timed(lambda c=c: subprocess.run([sys.executable, *c], check=True, capture_output=True))[0]
            for c in commands
        )
    print(f"as commands, ours with its contact sheet: {quick:.1f} s against {slow:.1f} s, {slow / quick:.1f}x")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
