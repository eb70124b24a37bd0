"""The options of `train instant`. Imports nothing heavy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chromeball.checks import check_ranges
from chromeball.training.options import RunOptions
from chromeball.training.settings import Training


@dataclass(frozen=True, kw_only=True)
class InstantTraining(Training):
    """The options of `train_instant`."""

    assets: Path | None = None
    """A folder of .glb meshes and .jpg or .png textures for the rendered scenes. Without it they use our own."""
    photos: int = 4096
    """The number of photos to render. A thousand take 0.37 GB of disk, and as much of the device's memory."""
    from_scratch: bool = False
    """Start from the published DINOv2 alone, and not from the shipped head. It needs a GPU and many more steps."""
    steps: int = 500
    """The number of updates in all."""
    batch_size: int = 16
    """The number of photos in each update."""
    learning_rate: float = 1e-4
    """The learning rate of AdamW at its peak."""
    weight_decay: float = 0.05
    """The weight decay of AdamW."""
    gradient_checkpointing: bool = field(default=False, init=False)
    """This is no option here, since the network cannot recompute its activations."""
    sample_every: int = field(default=0, init=False)
    """This is no option here, since the recipe draws no sample pictures."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, {"photos": (1, 10**8)})
        object.__setattr__(self, "assets", None if self.assets is None else Path(self.assets))

    def recorded(self) -> dict[str, Any]:
        """The schedule depends on the steps, and the assets count by their contents, in the dataset."""
        return super().recorded() | {"steps": self.steps, "assets": None}


class InstantOptions(RunOptions, total=False):
    """The fields of `InstantTraining`."""

    assets: Path | None
    photos: int
    from_scratch: bool
