"""The measurements. Each gives JSON, and imports what it needs, so that the runner itself never opens the GPU."""

import csv
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import chromeball

_WARM_PHOTOS = 8
"""The first of a folder, which include compiling and capturing."""
_WARM_STEPS = 2
_ACCUMULATION = 4
_GPU_TESTS = ("tests/diffusion/test_gpu.py", "tests/relighting/test_iclight.py", "tests/training/test_trainer.py")


@dataclass(frozen=True)
class Bench:
    work: Path
    tiny: bool

    @property
    def models(self) -> Path:
        return self.work / "models"

    @property
    def sizes(self) -> dict[str, int]:
        return {"canvas": 64, "steps": 2} if self.tiny else {"canvas": 1024, "steps": 30}

    @property
    def size_options(self) -> list[str]:
        return [f"--{name}={value}" for name, value in self.sizes.items()]

    def record(self, step: str) -> Path:
        return self.work / "steps" / f"{step}.json"

    def empty(self, name: str) -> Path:
        """A folder for a step's outputs, with nothing from an earlier try."""
        shutil.rmtree(self.work / name, ignore_errors=True)
        (self.work / name).mkdir()
        return self.work / name

    def photos(self, count: int) -> Path:
        from benchmarks.speed import photo

        folder = self.empty("photos")
        for seed in range(count):
            photo(seed).save(folder / f"{seed:04}.jpg", quality=90)
        return folder


def models(bench: Bench) -> dict[str, Any]:
    import torch
    from transformers import Dinov2Config, Dinov2Model

    from benchmarks.checkpoints import FULL, TINY, write_checkpoints
    from benchmarks.relight_checkpoints import write_ic_light
    from chromeball.models.devices import choose_device, describe
    from chromeball.models.table import DINOV2

    device = choose_device(None)
    if device.type == "cpu" and not bench.tiny:
        sys.exit("there is no GPU here; --tiny tries the steps on a CPU")
    write_checkpoints(bench.models, TINY if bench.tiny else FULL)
    write_ic_light(bench.models, bench.tiny, ("fc",))
    Dinov2Model(Dinov2Config(image_size=518)).save_pretrained(bench.models / DINOV2.repo)
    return {"device": describe(device), "torch": torch.__version__, "tiny": bench.tiny}


def tests(bench: Bench) -> str:
    """pytest's last line. Without a GPU, these tests run on the CPU playing one, or skip."""
    command = [sys.executable, "-m", "pytest", "-q", *_GPU_TESTS, "-k", "gpu or cuda"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    done.check_returncode()
    return done.stdout.splitlines()[-1]


def speed(bench: Bench) -> Any:
    return json.loads(_python("benchmarks.speed", bench.models, *bench.size_options))


def folder(bench: Bench, batch_size: int) -> dict[str, float]:
    """Compiled `--fast`, from JPEGs to saved probes. Their files' times give the rate."""
    import torch

    count, output = _WARM_PHOTOS + (4 if bench.tiny else 48), bench.empty(f"folder-{batch_size}")
    photos, start = bench.photos(count), time.time()
    options: dict[str, Any] = {"fast": True, "compile": True, "models": bench.models, **bench.sizes}
    chromeball.estimate_folder(photos, output, "turbo", batch_size=batch_size, **options)
    saved = sorted(path.stat().st_mtime for path in output.glob("*.exr"))
    assert len(saved) == count
    warm = saved[_WARM_PHOTOS - 1]
    row = {"seconds": (saved[-1] - warm) / (count - _WARM_PHOTOS), "first_photo_seconds": saved[0] - start}
    return row | ({"peak_gb": torch.cuda.max_memory_reserved() / 1e9} if torch.cuda.is_initialized() else {})


def cold(bench: Bench) -> dict[str, float]:
    """Whole commands. The first also fills the caches on the disk."""
    output, seconds = bench.empty("cold"), []
    for photo in sorted(bench.photos(2 if bench.tiny else 4).iterdir()):
        options = ("--method=turbo", "--preview", "--models", bench.models, *bench.size_options)
        start = time.perf_counter()
        _python("chromeball", "estimate", photo, "-o", output, *options)
        seconds.append(time.perf_counter() - start)
    return {"first_seconds": seconds[0], "seconds": statistics.median(seconds[1:])}


def memory(bench: Bench) -> dict[str, Any]:
    """Under the cap that stands for an 8 GB card."""
    command = ("benchmarks.memory", bench.models, *bench.size_options, *([] if bench.tiny else ["--cap=7"]))
    return {"Exact": json.loads(_python(*command)), "`--fast`": json.loads(_python(*command, "--fast"))}


def relight(bench: Bench) -> Any:
    sizes = ("--size=64x64", "--steps=2", "--pictures=1") if bench.tiny else ()
    return json.loads(_python("benchmarks.relight", bench.models, "--compile", *sizes))


def instant(bench: Bench) -> dict[str, float]:
    """Photos a second, with the model loaded."""
    count = 4 if bench.tiny else 1024
    photos, rates = bench.photos(count), {}
    for name, table_only in (("warming up", True), ("table_only", True), ("with_maps", False)):
        output, start = bench.empty("instant"), time.perf_counter()
        tally = chromeball.estimate_folder(photos, output, "instant", table_only=table_only, models=bench.models)
        rates[name] = count / (time.perf_counter() - start)
        assert tally.estimated == count
    return rates


def precisions(bench: Bench) -> dict[str, Any]:
    """The same steps of the Exposure LoRA in each precision. A CPU cannot train in float16."""
    import torch

    names = ("no", "fp16", "bf16") if torch.cuda.device_count() else ("no", "bf16")
    return {name: _train(bench, 1, name) for name in names}


def several_gpus(bench: Bench) -> dict[str, Any]:
    """Those steps again in float16, shared out. It is empty where there are not two GPUs."""
    import torch

    count = torch.cuda.device_count()
    return {str(processes): _train(bench, processes, "fp16") for processes in (2, 4) if processes <= count}


def _train(bench: Bench, processes: int, precision: str) -> dict[str, float]:
    steps, output = _WARM_STEPS + (2 if bench.tiny else 8), bench.empty("run")
    launcher = ["accelerate.commands.launch", "--multi_gpu", f"--num_processes={processes}", "-m"] * (processes > 1)
    command = [sys.executable, "-m", *launcher, "chromeball", "train", "exposure", _crops(bench), "-o", output]
    command += ["--models", bench.models, f"--steps={steps}", f"--accumulation={_ACCUMULATION // processes}"]
    command += [f"--mixed-precision={precision}", "--sample-every=0"]
    log, finished = output / "losses.csv", list[float]()
    with subprocess.Popen(command) as training:
        while training.poll() is None:  # each step adds a line to the log
            done = len(log.read_text().splitlines()[1:]) if log.exists() else 0
            finished += [time.perf_counter()] * (done - len(finished))
            time.sleep(0.01)
    if training.returncode:
        raise subprocess.CalledProcessError(training.returncode, command)
    losses = [float(row["loss"]) for row in csv.DictReader(log.read_text().splitlines())]
    seconds = [end - start for start, end in pairwise(finished[_WARM_STEPS - 1 :])]
    return {"seconds": statistics.median(seconds), "mean_loss": statistics.fmean(losses)}


def _crops(bench: Bench) -> Path:
    from chromeball.files.hdr import write_hdr
    from chromeball.synthetic.example import example_panorama

    panorama, crops = bench.work / "panorama.exr", bench.empty("crops")
    write_hdr(panorama, example_panorama(128).numpy(), ".exr")
    chromeball.exposure_dataset(panorama, crops, canvas=bench.sizes["canvas"])
    return crops


def _python(module: str, *arguments: object) -> str:
    """What the module prints, when run in a new process."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


STEPS: dict[str, Callable[[Bench], Any]] = {
    "models": models,
    "tests": tests,
    "cold": cold,
    "folder": partial(folder, batch_size=4),
    "speed": speed,
    "relight": relight,
    "instant": instant,
    "memory": memory,
    "precisions": precisions,
    "several-gpus": several_gpus,
    "folder-singly": partial(folder, batch_size=1),
}
