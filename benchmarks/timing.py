"""Times every command that needs no GPU, and prints Markdown tables.

python -m benchmarks.timing [WORDS...]                       the command line, the API and the service
python -m benchmarks.timing --against CHECKOUT [WORDS...]    cold commands, beside those of another checkout
python -m benchmarks.timing --two-at-once [WORDS...]         a command alone, and two of it on the same cores

Words choose rows, as in `insert large` or `physical`. The inputs are drawn afresh, unless `--inputs` keeps them.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil

import chromeball
from benchmarks.timing_inputs import SIZES, Inputs

OWN_CHECKOUT = Path(__file__).parents[1]
TIMEOUT_SECONDS = 600
"""For one command or request."""
QUICK = {"size": "64x64", "steps": 2}
"""IC-Light's stand-in is tiny, so its rows show the work around the model."""
COMPARED = ["estimate small", "unwrap large", "export panorama large", "relight physical cut-out small"]
"""The rows that are timed beside another checkout, unless words choose others."""
DOUBLED = ["estimate small", "export probe large"]


class Job(NamedTuple):
    """One piece of work, through each interface. It writes into the current folder."""

    arguments: list[Any]
    call: Callable[[], object]
    form: dict[str, Any] | None = None
    """For the service's route of the command's name, if it has one. Paths are uploaded."""


def estimate(inputs: Inputs) -> Job:
    photo, estimator = inputs.photo, cache(partial(chromeball.Estimator, "instant", device="cpu"))
    arguments = ["estimate", photo, "--method=instant", "--device=cpu", "-o", "a.exr"]
    return Job(arguments, lambda: estimator()(photo).save("a.exr"), {"photo": photo})


def unwrap(inputs: Inputs) -> Job:
    balls, width = inputs.balls, inputs.map_width
    arguments = ["unwrap", *balls, f"--width={width}", "-o", "a.exr"]
    return Job(arguments, lambda: chromeball.unwrap(balls, width=width).save("a.exr"))


def info(inputs: Inputs) -> Job:
    return Job(["info", inputs.probe], partial(chromeball.info, inputs.probe), {"probe": inputs.probe})


def edit(inputs: Inputs) -> Job:
    call = partial(chromeball.edit, inputs.probe, "a.exr", key=(40, 30))
    return Job(["edit", inputs.probe, "--key=40,30", "-o", "a.exr"], call, {"probe": inputs.probe, "key": "40,30"})


def export(inputs: Inputs, is_panorama: bool) -> Job:
    probe, photo = inputs.panorama if is_panorama else inputs.probe, inputs.photo
    call = partial(chromeball.export, probe, "blender", ".", photo=photo)
    arguments = ["export", probe, "--to=blender", "--photo", photo, "-o", "."]
    return Job(arguments, call, {"probe": probe, "photo": photo, "to": "blender"})


def insert(inputs: Inputs) -> Job:
    photo, probe = inputs.photo, inputs.panorama
    right, down = inputs.pixels[0] // 2, inputs.pixels[1] * 4 // 5
    call = partial(chromeball.insert, photo, "balls", probe, ".", at=(right, down))
    arguments = ["insert", photo, "--probe", probe, "--at", right, down, "-o", "."]
    return Job(arguments, call, {"photo": photo, "probe": probe, "at": f"{right},{down}"})


def relight_physically(inputs: Inputs, is_cutout: bool) -> Job:
    subject = inputs.cutout if is_cutout else inputs.photo
    return _relighting("relight", subject, inputs.models, {"method": "physical", "probe": inputs.panorama})


def relight_by_ic_light(inputs: Inputs) -> Job:
    return _relighting("relight", inputs.photo, inputs.models, {"light": "left", **QUICK})


def normals(inputs: Inputs) -> Job:
    return _relighting("normals", inputs.photo, inputs.models, QUICK)._replace(form=None)


def _relighting(command: str, subject: Path, models: Path, options: dict[str, Any]) -> Job:
    relighter = cache(partial(chromeball.Relighter, "cpu", models))

    def call() -> object:
        return (relighter() if command == "relight" else relighter().normals)(subject, output=".", **options)

    flags = [f"--{name}={value}" for name, value in {"models": models, "device": "cpu", **options}.items()]
    return Job([command, subject, *flags, "-o", "."], call, {"subject": subject, **options})


def evaluate(inputs: Inputs) -> Job:
    folder = inputs.panorama.parent
    call = partial(chromeball.evaluate, folder, views=1, method="instant", device="cpu", output="evaluation")
    return Job(["evaluate", folder, "--views=1", "--method=instant", "--device=cpu"], call)


ROWS: dict[str, Callable[[Inputs], Job]] = {
    "`estimate`": estimate,
    "`unwrap`": unwrap,
    "`info`": info,
    "`edit --key`": edit,
    "`export --to blender`, a panorama": partial(export, is_panorama=True),
    "`export --to blender`, a tilted probe": partial(export, is_panorama=False),
    "`insert`": insert,
    "`relight --method physical`, a cut-out": partial(relight_physically, is_cutout=True),
    "`relight --method physical`, a photo": partial(relight_physically, is_cutout=False),
    "`relight`, IC-Light": relight_by_ic_light,
    "`normals`": normals,
    "`evaluate --views 1`": evaluate,
}


def chosen(folder: Path, choices: list[str]) -> Iterator[tuple[str, str, Job]]:
    """The name, size and job of each row that has all the words of one choice."""
    for size in SIZES:
        for name, job in ROWS.items():
            if any(all(word in f"{name} {size}" for word in choice.split()) for choice in choices):
                yield name, size, job(Inputs(folder, size))


class Clock(NamedTuple):
    cpu: bool

    def now(self) -> float:
        """CPU time counts this process and all that it has started."""
        if not self.cpu:
            return time.perf_counter()
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return sum(sum(process.cpu_times()[:4]) for process in processes)

    def __call__(self, action: Callable[[], object]) -> float:
        """The seconds that it takes in an empty folder."""
        with tempfile.TemporaryDirectory() as empty, chdir(empty):
            start = self.now()
            action()
            return self.now() - start


def run_command(job: Job, checkout: Path = OWN_CHECKOUT, copies: int = 1) -> None:
    """Copies run at the same time, each in a folder of its own."""
    command = [sys.executable, "-m", "chromeball", *map(str, job.arguments)]
    environment = {**os.environ, "PYTHONPATH": str(checkout / "src")}

    def run(folder: str) -> None:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed in {checkout}:\n{done.stderr}")

    with ThreadPoolExecutor(copies) as pool:
        list(pool.map(run, [tempfile.mkdtemp(dir=".") for _ in range(copies)]))


@contextmanager
def serving(models: Path) -> Iterator[httpx.Client]:
    """A client of a new `chromeball serve`, on the loopback."""
    command = [sys.executable, "-m", "chromeball", "serve", "--method=instant", "--device=cpu", f"--models={models}"]
    command.append("--max-upload-mb=1000")
    with ThreadPoolExecutor(1) as reader:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        try:
            address = reader.submit(server.stdout.readline).result(TIMEOUT_SECONDS).strip()
            with httpx.Client(base_url=address, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
                yield client
        finally:
            server.terminate()
            server.wait(TIMEOUT_SECONDS)


def post(client: httpx.Client, job: Job) -> None:
    paths = {name: value for name, value in job.form.items() if isinstance(value, Path)}
    fields = {name: value for name, value in job.form.items() if name not in paths}
    with ExitStack() as stack:
        files = {name: stack.enter_context(path.open("rb")) for name, path in paths.items()}
        client.post(f"/{job.arguments[0]}", data=fields, files=files).raise_for_status()


def print_interfaces(folder: Path, choices: list[str], clock: Clock, rounds: int) -> None:
    """The API and the service are warm: they have done the same job once already."""

    def warm(action: Callable[[], object]) -> float:
        clock(action)
        return min(clock(action) for _ in range(rounds))

    _print_header("Command", "Input", "Cold command", "Warm API", "Warm service")
    with serving(Inputs(folder, "small").models) as client:
        for name, size, job in chosen(folder, choices):
            cold = min(clock(partial(run_command, job)) for _ in range(rounds))
            _print_row(name, size, cold, warm(job.call), warm(partial(post, client, job)) if job.form else "")


def print_against(folder: Path, choices: list[str], clock: Clock, rounds: int, checkout: Path) -> None:
    """The two take turns, so that they meet the same machine."""
    _print_header("Cold command", "Input", checkout.name, "Now", "Times as fast")
    with _installed(checkout) as peer, _installed(OWN_CHECKOUT) as own:
        for name, size, job in chosen(folder, choices):
            turns = [[clock(partial(run_command, job, each)) for each in (peer, own)] for _ in range(rounds)]
            theirs, ours = map(min, zip(*turns, strict=True))
            _print_row(name, size, theirs, ours, theirs / ours)


@contextmanager
def _installed(checkout: Path) -> Iterator[Path]:
    """A compiled copy, as pip leaves one. A read-only checkout would be compiled anew by every command."""
    with tempfile.TemporaryDirectory() as copy:
        for source in (checkout / "src").rglob("*.*"):
            if source.is_file() and source.suffix != ".pyc":
                target = copy / source.relative_to(checkout)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)  # without its permissions
        compileall.compile_dir(copy, quiet=1)
        yield Path(copy)


def print_two_at_once(folder: Path, choices: list[str], clock: Clock, rounds: int) -> None:
    """Jobs that share their cores fairly take at most twice as long."""
    _print_header("Cold command", "Input", "Alone", "Two at once", "Times as long")
    for name, size, job in chosen(folder, choices):
        one, two = (min(clock(partial(run_command, job, copies=count)) for _ in range(rounds)) for count in (1, 2))
        _print_row(name, size, one, two, two / one)


def _print_header(*titles: str) -> None:
    print()
    _print_row(*titles)
    print("|---" * len(titles) + "|")


def _print_row(*cells: str | float) -> None:
    texts = [cell if isinstance(cell, str) else f"{cell:.{2 if cell < 1 else 1}f}" for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="the folder that holds the other's src/")
    parser.add_argument("--two-at-once", action="store_true", help="check that commands share their cores fairly")
    parser.add_argument("--rounds", type=int, default=1, help="each figure is the best of this many")
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a busy machine")
    parser.add_argument("--inputs", type=Path, help="a folder to keep the inputs in, for another run")
    given = parser.parse_args()
    if given.against and not (given.against / "src/chromeball").is_dir():
        parser.error(f"{given.against} has no src/chromeball")
    choices, clock = [" ".join(given.words)] if given.words else None, Clock(given.cpu)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (given.inputs or Path(temporary)).absolute()
        if given.against:
            print_against(folder, choices or COMPARED, clock, given.rounds, given.against.absolute())
        if given.two_at_once:
            print_two_at_once(folder, choices or DOUBLED, clock, given.rounds)
        if not (given.against or given.two_at_once):
            print_interfaces(folder, choices or [""], clock, given.rounds)


if __name__ == "__main__":
    main()
