"""The estimator for every method that paints."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from chromeball.diffusion.canvas import Placement, letterbox
from chromeball.diffusion.memory import Footprint, memory_advice
from chromeball.diffusion.painter import Painter
from chromeball.errors import ChromeballError, explain_out_of_memory
from chromeball.estimators.bracket import bracket_evidence
from chromeball.estimators.engine import Engine, Position
from chromeball.estimators.painted.batching import Batcher
from chromeball.estimators.painted.checkpoints import locate
from chromeball.estimators.painted.recipes import RECIPES, PaintJob
from chromeball.estimators.painted.rounds import SavedRounds, fingerprint
from chromeball.estimators.painted.setup import load_painter
from chromeball.estimators.settings import CENTRE, Settings, ball_label
from chromeball.files.inputs import PhotoSource
from chromeball.files.photos import Photo, read_photo
from chromeball.files.pictures import to_image
from chromeball.finish.evidence import Evidence
from chromeball.light.ball import BallView
from chromeball.models.devices import cpu_flops, free_memory
from chromeball.progress import log

_STEP_TFLOP = 19.6
"""One step of one ball, both branches, on the published architectures at 1024 pixels."""
_COMPILE_AFTER_STEPS = 80 * 90
"""Steps of single balls in a job whose savings repay compiling: 80 photos by `turbo`. Fast needs four times as many."""
_FAST_BATCH = 4


class DiffusionEngine:
    """Threads may share one. They take turns to paint, and each gets the result that it would get alone."""

    is_brief = False

    def __init__(self, settings: Settings, device: torch.device, guide: Engine[Any] | None = None) -> None:
        """`guide` gives the camera, and evidence on the sun for the finish step."""
        self.settings, self.device, self.guide = settings, device, guide
        self._loaded: tuple[Painter, Footprint] | None = None
        self._lock = threading.RLock()
        self._batcher = Batcher()

    @property
    def batch_size(self) -> int:
        """One photo's windows are too small to keep a GPU busy. Its whole frames are not."""
        gains = self.settings.fast and self.settings.takes_batches and self.device.type == "cuda"
        return _FAST_BATCH if gains else 1

    @property
    def loaded(self) -> tuple[Painter, Footprint]:
        with self._lock:
            if self._loaded is None:
                if self.device.type == "cpu":
                    expected = _expected_time(self.settings)
                    log.info("with the published weights, expect about %s a photo on this CPU", expected)
                locate(self.settings)  # the guide's downloads too, in one announcement
                if self.guide:
                    self.guide.prepare(1)  # first, since the painter plans for the memory that is left
                self._loaded = load_painter(self.settings, self.device)
            return self._loaded

    def read(self, source: PhotoSource) -> Photo:
        # While diffusers loads a model, torch's default type is float16 in every thread.
        with self._lock if self._loaded is None else nullcontext():
            return read_photo(source, self.settings.canvas)

    def check(self, photo: Photo, position: Position) -> None:
        try:
            self._place(photo, position)
        except ChromeballError as error:
            raise ChromeballError(f"{photo.name or 'the photo'}: {error}") from None

    def prepare(self, photos: int) -> None:
        wanted = self.settings.compile
        if wanted is None:
            wanted = self.device.type == "cuda" and _repays_compiling(self.settings, photos)
        with self._lock:
            painter, _ = self.loaded
            if wanted:
                painter.compile()

    def predict(self, photos: Sequence[Photo], positions: Sequence[Position]) -> Iterator[Evidence]:
        """It paints at once. The balls are merged and unwrapped by whoever iterates, so the GPU need not wait."""
        jobs = [self._job(photo, position, self.settings) for photo, position in zip(photos, positions, strict=True)]
        with self._painting():  # the guide too, since another thread may be capturing a CUDA graph
            guides = list(self.guide.predict(photos, [CENTRE] * len(photos))) if self.guide else [None] * len(photos)
            if self.settings.takes_batches:
                brackets = self._batcher.paint(jobs)
            else:
                brackets = [_run(job, RECIPES[self.settings.method]) for job in jobs]
        return map(_evidence, photos, positions, jobs, brackets, guides)

    def paint(
        self, photo: Photo, position: Position, recipe: Callable[[PaintJob], Tensor], seed: int
    ) -> tuple[PaintJob, Tensor]:
        """The finished job, and the recipe's bracket."""
        job = self._job(photo, position, replace(self.settings, seed=seed))
        with self._painting():
            return job, _run(job, recipe)

    def _job(self, photo: Photo, position: Position, settings: Settings) -> PaintJob:
        painter, _ = self.loaded
        return PaintJob(painter, settings, letterbox(photo.image, settings.canvas), self._place(photo, position))

    @contextmanager
    def _painting(self) -> Iterator[None]:
        """A turn at the models."""
        with self._lock:
            _, footprint = self.loaded
            advice = memory_advice(free_memory(self.device), max(footprint.frame, footprint.decode))
            with explain_out_of_memory(advice, device=self.device):
                yield

    def _place(self, photo: Photo, position: Position) -> Placement:
        return Placement.on(photo.image, self.settings.canvas, self.settings.diameter, photo.visible_position(position))


def _run(job: PaintJob, recipe: Callable[[PaintJob], Tensor]) -> Tensor:
    """`iterative` keeps its rounds on the disk until it has finished."""
    if job.settings.method != "iterative":
        return recipe(job)
    weights = fingerprint(list(locate(job.settings).values()))
    rounds = SavedRounds(job.canvas.numpy().tobytes(), repr((job.settings, job.place)).encode(), weights)
    job.medians = rounds
    bracket = recipe(job)
    rounds.discard()
    return bracket


def _evidence(photo: Photo, position: Position, job: PaintJob, balls: Tensor, guide: Evidence | None) -> Evidence:
    settings = job.settings
    stages = {"": balls} | {f"_median{index + 1}": job.medians[index] for index in sorted(job.medians)}
    pictures = {
        ball_label(ev) + stage: to_image(ball)
        for stage, bracket in stages.items()
        for ev, ball in zip(settings.ev, bracket, strict=True)
    }
    camera = guide.camera if guide else photo.visible_camera()
    view = BallView.in_picture(camera, settings.diameter / settings.canvas, photo.visible_position(position))
    evidence = bracket_evidence(balls / 255, settings.ev, view, camera, settings.width // 2, settings.finish)
    return replace(evidence, guide=guide, balls=pictures)


def _repays_compiling(settings: Settings, photos: int) -> bool:
    least = 4 * _COMPILE_AFTER_STEPS if settings.fast else _COMPILE_AFTER_STEPS
    return photos * _steps(settings) >= least


def _steps(settings: Settings) -> float:
    """About how many steps of single balls a photo takes."""
    rounds = settings.balls_per_round * (1 + (settings.rounds - 1) * settings.strength)
    first = {"iterative": rounds, "turbo-sdedit": 1, "turbo-pred": 1 - settings.swap_timestep / 1000}
    passes = first[settings.method] + settings.strength if settings.method in first else 1
    return passes * settings.steps * len(settings.ev)


def _expected_time(settings: Settings) -> str:
    tflop = _steps(settings) * _STEP_TFLOP * (settings.canvas / 1024) ** 2 * (0.2 if settings.fast else 1)
    minutes = tflop * 1e12 / (0.7 * cpu_flops()) / 60
    return f"{minutes / 60:.1f} hours" if minutes > 90 else f"{max(minutes, 1):.0f} min"
