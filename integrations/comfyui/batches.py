"""ComfyUI's batches, taken apart for chromeball and put together again."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from comfy.utils import ProgressBar
from PIL import Image
from torch import Tensor

from chromeball.errors import require

PROBES = "CHROMEBALL_PROBES"
"""The type of a link that carries a list of `Probe`."""


def ordinary_tensors(run: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves ComfyUI's inference mode, whose tensors would be of no use outside it in chromeball's caches."""
    return torch.inference_mode(False)(run)


def each_item(**batches: Tensor | Sequence[Any] | None) -> Iterator[tuple[Any, ...]]:
    """The batches' first items, then their second, and so on. A batch of one goes with all, and so does None.

    It moves the node's progress bar, which is also where ComfyUI stops a cancelled run.
    """
    lengths = {name: len(batch) for name, batch in batches.items() if batch is not None}
    count = max(lengths.values())
    found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
    require(count and set(lengths.values()) <= {1, count}, f"batches must have one length, or one item: {found}")
    bar = ProgressBar(count)
    for index in range(count):
        yield tuple(_item(batch, index) for batch in batches.values())
        bar.update(1)


def as_batch(pictures: Sequence[Image.Image]) -> Tensor:
    """ComfyUI's IMAGE: `(pictures, height, width, channels)` from 0 to 1. Smaller pictures are padded with black."""
    width, height = (max(sides) for sides in zip(*(picture.size for picture in pictures), strict=True))
    batch = torch.empty(len(pictures), height, width, len(pictures[0].getbands()))
    for slot, picture in zip(batch, pictures, strict=True):
        slot.copy_(torch.from_numpy(np.array(picture.crop((0, 0, width, height)))))
    return batch.div_(255)


def _item(batch: Tensor | Sequence[Any] | None, index: int) -> Any:
    if batch is None:
        return None
    item = batch[index % len(batch)]
    return item.clamp(0, 1) if isinstance(item, Tensor) else item  # other nodes overshoot, and Save Image clips too
