"""The options of the two LoRAs and of the exposure dataset, with the paper's values. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Any, TypedDict

from chromeball.checks import check_ranges
from chromeball.errors import require
from chromeball.estimators.settings import Settings
from chromeball.training.options import TrainingOptions
from chromeball.training.settings import Training


@dataclass(frozen=True, kw_only=True)
class Crops:
    """The options of `exposure_dataset`."""

    crops: int = 8
    """The number of crops from each panorama. They lie evenly around the horizon, each at its own exposure."""
    canvas: int = Settings.canvas
    """The side of each square crop in pixels."""
    ball_size: int | None = None
    """The ball's diameter in pixels. By default, a quarter of the canvas."""
    fov: float = 60.0
    """The field of view of each crop in degrees."""
    darkest_ev: float = -5.0
    """The darkest exposure of a ball, in stops. Exposures are drawn evenly from there to 0."""
    duplicate_distance: int = 6
    """The most bits in which two panoramas' 64-bit perceptual hashes may differ for them to count as
    duplicates.
    With -1, all are kept.
    """
    seed: int = 0
    """The seed of the random exposures."""

    def __post_init__(self) -> None:
        check_ranges(
            self, {"crops": (1, 1000), "fov": (1.0, 170.0), "darkest_ev": (-30.0, 0.0), "duplicate_distance": (-1, 64)}
        )
        painting = Settings(canvas=self.canvas, ball_size=self.ball_size, seed=self.seed)
        object.__setattr__(self, "ball_size", painting.diameter)


class CropOptions(TypedDict, total=False):
    """The fields of `Crops`, as keywords."""

    crops: int
    canvas: int
    ball_size: int | None
    fov: float
    darkest_ev: float
    duplicate_distance: int
    seed: int


class LoraOptions(TrainingOptions, total=False):
    """The fields of `ExposureTraining` and `TurboTraining`, as keywords."""

    rank: int
    timesteps: tuple[int, int]
    prompt: str
    dark_prompt: str
    base: str | None


@dataclass(frozen=True, kw_only=True)
class ExposureTraining(Training):
    """The options of `train_exposure`."""

    steps: int = 2500
    accumulation: int = 4
    rank: int = 4
    """The rank of the LoRA."""
    timesteps: tuple[int, int] = (900, 999)
    """The lowest and the highest timestep to train on, from 0 to 999."""
    prompt: str = Settings.prompt
    """The prompt that describes the ball at EV 0."""
    dark_prompt: str = Settings.dark_prompt
    """The prompt that describes the ball at EV -5. Other exposures blend it with the prompt at EV 0."""
    base: str | None = None
    """An SDXL checkpoint to use in place of the published one, as a hub id or a folder in diffusers' layout."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, {"rank": (1, 512)})
        ends = self.timesteps
        require(
            len(ends) == 2 and all(isinstance(end, int) for end in ends) and 0 <= ends[0] <= ends[1] <= 999,
            f"--timesteps takes the lowest and then the highest, from 0 to 999, not {ends!r}",
        )

    def recorded(self) -> dict[str, Any]:
        """The base is known by its weights, wherever they lie."""
        return {name: value for name, value in super().recorded().items() if name != "base"}


@dataclass(frozen=True, kw_only=True)
class TurboTraining(ExposureTraining):
    """The options of `train_turbo`: those of `ExposureTraining`, with other defaults."""

    steps: int = 230_000
    learning_rate: float = 4e-4
    batch_size: int = 4
    accumulation: int = 1
    timesteps: tuple[int, int] = (500, 999)
    checkpoint_every: int = 1000
    sample_every: int = 5000
