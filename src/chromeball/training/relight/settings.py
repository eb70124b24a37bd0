"""The options of `train relight`, and the stages that they make. Imports nothing heavy."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from chromeball.checks import check_ranges
from chromeball.errors import require
from chromeball.relighting.settings import LONGEST_SIDE
from chromeball.training.options import TrainingOptions
from chromeball.training.settings import Training

Family = Literal["sd15", "flux"]
FLUX_SIZE = 1024


@dataclass(frozen=True, kw_only=True)
class RelightTraining(Training):
    """The options of `train_relight`."""

    steps: int = 10_000
    """The number of updates in all. A finished run goes on if this is raised."""
    batch_size: int = 4
    """The number of samples that each process takes at once. Flux's joint stages take a half, and then a quarter."""
    family: Family = "sd15"
    """The family of the model to start from: Stable Diffusion 1.5, or Flux.1-dev."""
    base: str | None = None
    """A checkpoint to start from in place of the family's published one, as a hub id or a folder in diffusers'
    layout.
    """
    consistency: float = 0.1
    """The weight of the light-transport consistency loss. Zero also skips its two passes."""
    size: int | None = None
    """The side of the pictures in pixels.
    By default it is the dataset's, or 1024 for Flux, which warms up at half of this.
    """
    encoder_width: int = 4096
    """The width of the map encoder's hidden layers."""
    stage_steps: int | None = None
    """The number of updates in each of Flux's four stages before the last. By default, a fifth of --steps."""

    def __post_init__(self) -> None:
        super().__post_init__()
        families = get_args(Family)
        require(self.family in families, f"--family is one of {', '.join(families)}, not {self.family!r}")
        check_ranges(self, {"consistency": (0.0, 100.0), "encoder_width": (1, 16384)})
        check_ranges(self, {"size": (8, LONGEST_SIDE), "stage_steps": (1, 10**9)}, optional=True)
        require(self.family == "flux" or self.stage_steps is None, "only --family flux has stages; omit --stage-steps")
        object.__setattr__(self, "base", None if self.base is None else str(self.base))


class RelightTrainingOptions(TrainingOptions, total=False):
    """The fields of `RelightTraining`, as keywords."""

    family: Family
    base: str | None
    consistency: float
    size: int | None
    encoder_width: int
    stage_steps: int | None


class Stage(NamedTuple):
    folder: str
    options: RelightTraining
    size: int
    parts: tuple[int, ...] | None = None
    """Those of Flux that train."""


def stages(options: RelightTraining, available: int) -> list[Stage]:
    """For a dataset whose pictures have this side."""
    size = options.size or (FLUX_SIZE if options.family == "flux" else available)
    require(
        size <= available,
        f"the dataset's pictures are {available} pixels, not {size}; make it with --size {size}, "
        f"or train with --size {available}",
    )
    if options.family != "flux":
        return [Stage("", replace(options, size=size), size)]
    each = options.stage_steps or max(options.steps // 5, 1)
    require(options.steps > 4 * each, f"Flux's five stages need --steps {4 * each + 1} or more")
    plan = [
        ("1-double", (0,), size // 2, 1, each),
        ("2-single-first", (1,), size // 2, 1, each),
        ("3-single-last", (2,), size // 2, 1, each),
        ("4-joint", (0, 1, 2), size // 2, 2, each),
        ("5-joint-large", (0, 1, 2), size, 4, options.steps - 4 * each),
    ]
    shared = replace(options, size=size, stage_steps=each)
    return [
        Stage(name, replace(shared, steps=steps, batch_size=max(options.batch_size // fewer, 1)), side, parts)
        for name, parts, side, fewer, steps in plan
    ]
