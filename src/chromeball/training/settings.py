"""The options of every training run, for the API and the command line alike. Imports nothing heavy."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

from chromeball.checks import check_ranges, use_plain_numbers
from chromeball.errors import require

Precision = Literal["auto", "no", "fp16", "bf16"]


@dataclass(frozen=True, kw_only=True)
class Training:
    """The options of every training run. A recipe subclasses this, with its paper's defaults and its own options."""

    steps: int = 1000
    """The number of updates in all. A finished run goes on if this is raised."""
    learning_rate: float = 1e-5
    """The learning rate of AdamW, which stays constant."""
    batch_size: int = 1
    """The number of samples that each process takes at once."""
    accumulation: int = 1
    """The number of batches that each process adds up for one update."""
    clip: float = 1.0
    """The norm to which the gradient is clipped. Zero leaves it unclipped."""
    weight_decay: float = 0.01
    """The weight decay of AdamW."""
    seed: int = 0
    """The seed of the new weights, the order of the samples, and the noise."""
    mixed_precision: Precision = "auto"
    """The precision to compute in. `auto` takes half precision on CUDA only. Trained weights stay float32."""
    gradient_checkpointing: bool = True
    """Recompute activations, which saves memory and costs time."""
    checkpoint_every: int = 250
    """The number of steps between checkpoints."""
    sample_every: int = 500
    """The number of steps between sample pictures. Zero makes none."""
    device: str | None = None
    """The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available."""
    models: Path | None = None
    """A folder of models in OWNER/NAME subfolders, which are used in place of downloads."""

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        check_ranges(self, _RANGES)
        require(self.learning_rate > 0, "--learning-rate must be above zero")
        require(
            self.mixed_precision in get_args(Precision),
            f"unknown --mixed-precision {self.mixed_precision!r}; use one of {', '.join(get_args(Precision))}",
        )
        object.__setattr__(self, "models", None if self.models is None else Path(self.models))
        object.__setattr__(self, "device", None if self.device is None else str(self.device))

    def recorded(self) -> dict[str, Any]:
        """Those that shape the weights at a given step, which a resumed run must therefore repeat."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name not in _FREE}


_FREE = ("steps", "gradient_checkpointing", "checkpoint_every", "sample_every", "device", "models")
_RANGES: dict[str, tuple[float, float]] = {
    "steps": (1, 10**9),
    "learning_rate": (0.0, 1.0),
    "batch_size": (1, 4096),
    "accumulation": (1, 4096),
    "clip": (0.0, 1e6),
    "weight_decay": (0.0, 1.0),
    "seed": (0, 2**62),
    "checkpoint_every": (1, 10**9),
    "sample_every": (0, 10**9),
}
