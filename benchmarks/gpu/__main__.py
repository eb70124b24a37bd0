"""Runs the GPU's tests, times all that needs a GPU on random weights at full size, and prints the docs' tables.

    python -m benchmarks.gpu WORK [--next] [--only STEP ...] [--tiny]

It needs no network, and about 20 GB in WORK. Each step has a process of its own, and one that fails stops no other.
Run it again to resume: finished steps are kept in `WORK/steps`, beside their logs. Delete one's record to redo it.
A step that is run again finds what it compiled before, unless you also delete its folder in `WORK/caches`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.gpu.report import tables
from benchmarks.gpu.steps import STEPS, Bench
from chromeball.files.atomic import write_text


def run_apart(name: str, bench: Bench) -> bool:
    """Whether the step finished. It compiles into a cache of its own, so that its first photo is really the first."""
    log = bench.record(name).with_suffix(".log")
    command = [sys.executable, "-m", "benchmarks.gpu", str(bench.work), "--here", name]
    environment = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "XDG_CACHE_HOME": str(bench.work / "caches" / name),
        "TORCHINDUCTOR_CACHE_DIR": str(bench.work / "caches" / name / "compiled"),
    }
    if bench.tiny:
        command.append("--tiny")
        environment["TORCH_COMPILE_DISABLE"] = "1"
    start = time.perf_counter()
    with log.open("w") as output:
        status = subprocess.call(command, stdout=output, stderr=subprocess.STDOUT, env=environment)
    outcome = f"failed; see {log}" if status else "done"
    print(f"{name} ({time.perf_counter() - start:.0f} s): {outcome}", file=sys.stderr, flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--next", action="store_true", help="run one step, for a machine that limits a command's time")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS), metavar="STEP", help=", ".join(STEPS))
    parser.add_argument("--tiny", action="store_true", help="try the steps on tiny models, compiling nothing")
    parser.add_argument("--here", choices=STEPS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    bench = Bench(arguments.work.absolute(), arguments.tiny)
    if arguments.here:
        write_text(bench.record(arguments.here), json.dumps(STEPS[arguments.here](bench)))
        return 0

    bench.record("models").parent.mkdir(parents=True, exist_ok=True)
    if not bench.record("models").exists() and not run_apart("models", bench):
        return 1
    if json.loads(bench.record("models").read_text())["tiny"] != bench.tiny:
        parser.error(f"{bench.work} holds models of the other size; use another folder")
    waiting = [name for name in arguments.only if not bench.record(name).exists()]
    waiting.sort(key=lambda name: bench.record(name).with_suffix(".log").exists())  # those that failed go last
    finished = [run_apart(name, bench) for name in waiting[: 1 if arguments.next else None]]

    results = {name: json.loads(bench.record(name).read_text()) for name in STEPS if bench.record(name).exists()}
    print(tables(results))
    if missing := [name for name in STEPS if name not in results]:
        print(f"\nNot measured yet: {', '.join(missing)}.")
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
