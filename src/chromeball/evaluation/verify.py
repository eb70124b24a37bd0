"""Checks the installed checkpoints, and measures on them what `--fast` costs beside a change of seed."""

import platform
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Unpack, cast

import psutil
import torch

from chromeball.errors import ChromeballError, require
from chromeball.estimators.estimator import Estimator
from chromeball.estimators.painted.checkpoints import checkpoints, locate
from chromeball.estimators.painted.engine import DiffusionEngine
from chromeball.estimators.settings import EstimatorOptions, Method, Settings
from chromeball.evaluation.scenes import ThreeSpheres
from chromeball.evaluation.scoring import errors, light
from chromeball.files.hashes import content_hash
from chromeball.files.inputs import PhotoSource
from chromeball.files.photos import Photo
from chromeball.models.devices import GB, describe
from chromeball.probe.probe import Probe
from chromeball.progress import complain, track
from chromeball.synthetic.example import example_photo


class Verification(NamedTuple):
    """What `verify` found."""

    text: str
    """The report. It names no photo and no folder, so it can go into a bug report."""
    passed: bool
    """Whether every file has its published digest, and every photo was read and run."""


def verify(
    photos: Sequence[PhotoSource] = (), *, method: Method = "auto", **options: Unpack[EstimatorOptions]
) -> Verification:
    """Checks the installed checkpoints, and measures what `fast` costs on them.

    Each photo is run exactly with two seeds, and then fast, so that the cost can be compared with a change
    of seed.

    Parameters
    ----------
    photos
        The photos to run. By default, the example.
    method
        A painting method. `auto` means `turbo` here.
    **options
        The estimator's options: the fields of `Settings`.

    Returns
    -------
    Verification
        The report, and whether all was well.
    """
    require(method not in ("instant", "shading"), "verify is for the methods that paint a ball")
    options["fast"] = True
    estimator = Estimator("turbo" if method == "auto" else method, **options)
    read = list(_readable(estimator, photos or [example_photo()]))
    require(read, "none of the photos could be read; give others, or none to use the example")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("chromeball", "torch", "diffusers", "transformers"))
    lines = [libraries, f"Python {platform.python_version()} on {platform.system()}, {describe(estimator.device)}"]
    changed = [name for name in estimator.settings.changed() if name != "fast"]
    lines.append(
        f"{estimator.settings.method}: { {k: v for k, v in estimator.settings.recorded().items() if k in changed} }"
    )
    digests, passed = _digests(estimator.settings)
    if len(read) < len(photos):
        digests, passed = [*digests, f"{'REFUSED':10}{len(photos) - len(read)} of the {len(photos)} photos"], False
    try:
        measurements = _measure(estimator, read)
    except ChromeballError as error:
        complain(error)  # it may name a folder, so it stays out of the report
        measurements, passed = [f"{'FAILED':10}the run ended with an error, which was logged"], False
    return Verification("\n".join([*lines, "", *digests, "", *measurements]), passed)


def _readable(estimator: Estimator, photos: Sequence[PhotoSource]) -> Iterator[Photo]:
    for photo in photos:
        try:
            yield estimator.read(photo)
        except ChromeballError as error:
            complain(error)


def _digests(settings: Settings) -> tuple[list[str], bool]:
    lines, passed, folders = [], True, locate(settings)
    for role, checkpoint in track(checkpoints(settings).items(), "checking digests"):
        if checkpoint.revision is None:
            lines.append(f"{'your own':10}{role}: {Path(checkpoint.repo).name}")
        for name, published in checkpoint.files.items():
            if published:
                found = content_hash(folders[role] / name) if (folders[role] / name).is_file() else "no such file"
                passed &= found == published
                line = f"{checkpoint.repo}/{name}"
                lines.append(f"{'ok':10}{line}" if found == published else f"{'DIFFERS':10}{line} ({found[:12]})")
    return lines, passed


def _measure(estimator: Estimator, photos: list[Photo]) -> list[str]:
    fast, device = estimator.settings, estimator.device
    engine = cast(DiffusionEngine, estimator.engine)
    loras = engine.loaded[0].denoiser.loras.loras  # memory is planned for fast, which needs more
    lines = [f"{name} LoRA: all {len(layers)} layers matched" for name, layers in loras.items()]
    runs = {
        "exact": replace(fast, fast=False),
        "other seed": replace(fast, fast=False, seed=fast.seed + 1),
        "fast": fast,
    }
    probes: dict[str, list[Probe]] = {}
    lines += ["", f"photos: {len(photos)}; the first of exact and of fast includes warming up"]
    for name, settings in runs.items():
        engine.settings = settings
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        seconds = []
        for photo in track(photos, name):
            start = time.perf_counter()
            probes.setdefault(name, []).append(estimator.probe(photo))
            seconds.append(time.perf_counter() - start)
        memory = torch.cuda.max_memory_reserved(device) if device.type == "cuda" else psutil.Process().memory_info().rss
        lines.append(f"{name:12}{statistics.median(seconds):8.2f} s a photo (median), {memory / GB:.1f} GB of memory")
    scene = ThreeSpheres()
    lit = {name: light(scene, [probe.tensor for probe in each]) for name, each in probes.items()}
    by_fast, by_seed = (errors(scene, lit[name], lit["exact"]) for name in ("fast", "other seed"))
    lines += ["", f"{'lighting error against exact':30}{'fast':>8}{'other seed':>12}"]
    return lines + [f"{name:30}{by_fast[name].mean():8.3f}{by_seed[name].mean():12.3f}" for name in by_fast]
