"""The papers' methods, each a few passes of the painter."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from chromeball.diffusion.canvas import Placement
from chromeball.diffusion.painter import BallRequest, Painter, Pass, SamplerOptions
from chromeball.estimators.settings import Settings


@dataclass
class PaintJob:
    """One photo and one place for the ball. Every bracket is `(exposures, size, size, 3)` in 8 bits."""

    painter: Painter
    settings: Settings
    canvas: Tensor
    place: Placement
    medians: MutableMapping[int, Tensor] = field(default_factory=dict)
    """The median bracket of each finished round. Rounds that are already here are not painted again."""

    def paint(self, how: Pass, over: Tensor | None = None, seeds: int = 1) -> Tensor:
        """`seeds` brackets, painted on the photo or, exposure by exposure, on the photo with a bracket pasted in."""
        return self.paint_balls(self.requests(over, seeds), how)

    def requests(self, over: Tensor | None = None, seeds: int = 1) -> list[BallRequest]:
        settings = self.settings
        if over is None:
            canvases = [self.canvas] * len(settings.ev)
        else:
            canvases = [self.place.paste(self.canvas, ball) for ball in over]
        return [
            BallRequest(canvas, settings.seed + offset, ev)
            for offset in range(seeds)
            for canvas, ev in zip(canvases, settings.ev, strict=True)
        ]

    def paint_balls(self, balls: Sequence[BallRequest], how: Pass) -> Tensor:
        """The brackets that these balls make up, in order."""
        settings = self.settings
        refreshes = settings.refreshes if settings.fast else None
        sampling = SamplerOptions(settings.steps, settings.guidance, refreshes, not settings.separate_contexts)
        return self.painter.paint(balls, self.place, how, sampling).unflatten(0, (-1, len(settings.ev)))

    def refine(self, bracket: Tensor) -> Tensor:
        """SDEdit with the Exposure LoRA. The squares' corners are the photo's."""
        refined = self.paint(Pass(_exposure, self.settings.strength), bracket)[0]
        return torch.stack([self.place.crop(self.place.paste(self.canvas, ball)) for ball in refined])


def one_pass(job: PaintJob) -> Tensor:
    """`turbo` or `single`."""
    return one_pass_together([job])[0]


def one_pass_together(jobs: Sequence[PaintJob]) -> Tensor:
    """A bracket for each job. They may differ only in their canvases."""
    settings = jobs[0].settings

    def lora_at(timestep: int) -> str:
        return "turbo" if settings.method == "turbo" and timestep >= settings.swap_timestep else "exposure"

    return jobs[0].paint_balls([ball for job in jobs for ball in job.requests()], Pass(lora_at))


def iterative(job: PaintJob) -> Tensor:
    return job.refine(median_rounds(job))


def median_rounds(job: PaintJob) -> Tensor:
    """The last round's median: `iterative` without its refining pass."""
    median = None
    for index in range(job.settings.rounds):
        if index not in job.medians:
            how = Pass(_exposure, 1.0 if median is None else job.settings.strength)
            job.medians[index] = _median(job.paint(how, median, job.settings.balls_per_round))
        median = job.medians[index]
    assert median is not None
    return median


def turbo_sdedit(job: PaintJob) -> Tensor:
    job.medians[0] = job.paint(Pass(_turbo))[0]
    return job.refine(job.medians[0])


def turbo_pred(job: PaintJob) -> Tensor:
    job.medians[0] = job.paint(Pass(_turbo, stop_below=job.settings.swap_timestep))[0]
    return job.refine(job.medians[0])


RECIPES: dict[str, Callable[[PaintJob], Tensor]] = {
    "turbo": one_pass,
    "single": one_pass,
    "iterative": iterative,
    "turbo-sdedit": turbo_sdedit,
    "turbo-pred": turbo_pred,
}


def _turbo(timestep: int) -> str:
    return "turbo"


def _exposure(timestep: int) -> str:
    return "exposure"


def _median(brackets: Tensor) -> Tensor:
    """Of each pixel and channel. An even count takes the mean of the middle two, truncated."""
    ordered = brackets.sort(0).values
    lower, upper = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return ((lower.short() + upper) // 2).to(torch.uint8)
