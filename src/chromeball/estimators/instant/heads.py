"""A head's file: all the trained weights of `instant`, as safetensors whose metadata names their format."""

from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from chromeball.errors import require
from chromeball.models.loading import explain_bad_checkpoint
from chromeball.models.table import DINOV2, DINOV2_SMALL, Checkpoint

HEAD_FILE = "head.safetensors"
SHIPPED_HEAD = Path(__file__).with_name(HEAD_FILE)
_FORMATS = {"instant head 1": 1, "instant head 2": 2}
_BACKBONES = {1: DINOV2_SMALL, 2: DINOV2}
_INPUT_RANGES = "input_ranges"


class Head(NamedTuple):
    weights: dict[str, Tensor]
    """The state of a `Network`."""
    input_ranges: Tensor | None = None
    """What lets the backbone run in int8; see `precision.measure_input_ranges`."""


def head_path(head: Path | None) -> Path:
    """From `--head`, which names a file or the folder that holds one."""
    path = head or SHIPPED_HEAD
    return path / HEAD_FILE if path.is_dir() else path


def head_format(path: Path) -> int:
    require(path.is_file(), f"{path}: no such file")
    with explain_bad_checkpoint(path), safe_open(path, "pt") as file:
        name = (file.metadata() or {}).get("chromeball", "")
    require(name in _FORMATS, f"{path}: not a head from `chromeball train instant`, or one from a newer chromeball")
    return _FORMATS[name]


def backbone_for(head: Path | None) -> Checkpoint:
    return _BACKBONES[head_format(head_path(head))]


def read_head(path: Path, device: torch.device) -> Head:
    """Of format 2, in float32."""
    with explain_bad_checkpoint(path):
        weights = {name: values.to(device, torch.float32) for name, values in load_file(path).items()}
    input_ranges = weights.pop(_INPUT_RANGES, None)
    return Head(weights, input_ranges)


def head_bytes(head: Head) -> bytes:
    """In half precision, which is finer than the network runs in."""
    tensors = head.weights if head.input_ranges is None else head.weights | {_INPUT_RANGES: head.input_ranges}
    halves = {name: values.to("cpu", torch.float16).contiguous() for name, values in tensors.items()}
    return save(halves, {"chromeball": max(_FORMATS)})


def require_finite(output: Tensor) -> None:
    require(output.isfinite().all(), "instant gave NaN, so DINOv2's checkpoint or the head is damaged; replace it")
