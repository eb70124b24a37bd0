"""The options of the two LoRAs and of the exposure dataset, with the paper's values. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Any, TypedDict

from chromeball.errors import require
from chromeball.estimators.settings import Settings, check_ranges
from chromeball.training.options import TrainingOptions
from chromeball.training.settings import Training


@dataclass(frozen=True, kw_only=True)
class Crops:
    crops: int = 8
    """Of each panorama, evenly around the horizon, each at an exposure of its own."""
    canvas: int = Settings.canvas
    """Pixels along a crop."""
    ball_size: int | None = None
    """The ball's diameter on the canvas. By default, a quarter of it."""
    fov: float = 60.0
    """Degrees across a crop."""
    darkest_ev: float = -5.0
    """Exposures are drawn evenly from here to 0."""
    duplicate_distance: int = 6
    """Panoramas whose 64-bit perceptual hashes differ in no more bits are duplicates. -1 keeps them all."""
    seed: int = 0
    """Of the exposures."""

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
    steps: int = 2500
    accumulation: int = 4
    rank: int = 4
    """Of the LoRA."""
    timesteps: tuple[int, int] = (900, 999)
    """The lowest and the highest that are trained on."""
    prompt: str = Settings.prompt
    """The prompt at EV 0."""
    dark_prompt: str = Settings.dark_prompt
    """The prompt at EV -5; other exposures interpolate the two."""
    base: str | None = None
    """Another SDXL, as a hub id or a folder in diffusers' layout."""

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
    steps: int = 230_000
    learning_rate: float = 4e-4
    batch_size: int = 4
    accumulation: int = 1
    timesteps: tuple[int, int] = (500, 999)
    checkpoint_every: int = 1000
    sample_every: int = 5000
