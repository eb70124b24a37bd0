"""LoRAs that stay in memory and take turns in a model's weights."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor, nn

from chromeball.errors import require
from chromeball.models.loading import explain_bad_checkpoint

# The published files double the `unet.` prefix, which current diffusers cannot load. Files from peft say A and B.
_KEY = re.compile(r"(?:unet\.)*(?P<layer>.+?)\.(?:lora[._](?P<part>down|up|A|B)\.weight|(?P<alpha>alpha))")
_PARTS = {"down": "down", "A": "down", "up": "up", "B": "up", None: "alpha"}


class Factors(NamedTuple):
    """A layer's weight gains `up @ down`."""

    up: Tensor
    down: Tensor


Lora = dict[nn.Linear, Factors]


def read_lora(path: Path, model: nn.Module, scale: float) -> Lora:
    """Every layer in the file, scaled. It is an error if the model lacks any of them."""
    require(path.is_file(), f"{path}: no such file; a run of `chromeball train` writes it once it has finished")
    layers, shared_alpha = _read_layers(path)
    modules = dict(model.named_modules())
    unmatched = [name for name, parts in layers.items() if not _fits(modules.get(name), parts)]
    example = f" (not {unmatched[0]})" if unmatched else ""
    require(
        layers and not unmatched,
        f"{path}: only {len(layers) - len(unmatched)} of the LoRA's {len(layers)} layers match the model"
        f"{example}; it must be for this base, in diffusers' layout",
    )
    lora = {}
    for name, parts in layers.items():
        rank = len(parts["down"])
        alpha = float(parts.get("alpha", rank if shared_alpha is None else shared_alpha))
        lora[model.get_submodule(name)] = Factors(parts["up"] * (scale * alpha / rank), parts["down"])
    return lora  # type: ignore[return-value]


class LoraSwitch:
    """Writes one LoRA at a time into the layers, always over their original weights, so nothing drifts.

    Make it while the model is still mapped from its file: the originals then cost no memory. With `resident`,
    each LoRA's finished weights are kept on the device, and a swap is one copy.
    """

    def __init__(self, loras: Mapping[str, Lora], device: torch.device, dtype: torch.dtype, resident: bool) -> None:
        self.loras = {
            name: {layer: Factors(*(part.to(device, dtype) for part in factors)) for layer, factors in lora.items()}
            for name, lora in loras.items()
        }
        layers = dict.fromkeys(layer for lora in loras.values() for layer in lora)
        self.originals = {layer: layer.weight.data for layer in layers}
        self.resident = resident and len(layers) > 0
        self.finished: dict[str, list[Tensor]] = {}
        self.active: str | None = None

    def use(self, name: str) -> None:
        """A name with no LoRA restores the original weights."""
        if name == self.active:
            return
        self.active = None
        for layer, original in self.originals.items():
            if layer.weight.data_ptr() == original.data_ptr():
                layer.weight.data = original.clone()
        if self.resident and not self.finished:  # the originals are on the device now, so none need be sent again
            for each in self.loras:
                self.finished[each] = [self._merged(each, layer, layer.weight.data) for layer in self.originals]
        if name in self.finished:
            torch._foreach_copy_([layer.weight.data for layer in self.originals], self.finished[name])
        else:
            self._write(name)
            if self.resident:
                self.finished[name] = [layer.weight.clone() for layer in self.originals]
        self.active = name

    def _write(self, name: str) -> None:
        for layer, original in self.originals.items():
            layer.weight.copy_(self._merged(name, layer, original))

    def _merged(self, name: str, layer: nn.Linear, original: Tensor) -> Tensor:
        if (factors := self.loras.get(name, {}).get(layer)) is None:
            return original.clone()
        return torch.addmm(original.to(factors.up), *factors)


def _read_layers(path: Path) -> tuple[dict[str, dict[str, Tensor]], float | None]:
    """Each layer's `up`, `down` and perhaps `alpha`; and the alpha that the file's metadata gives them all."""
    layers: dict[str, dict[str, Tensor]] = {}
    with explain_bad_checkpoint(path), safe_open(path, "pt") as file:
        settings = json.loads((file.metadata() or {}).get("lora_adapter_metadata", "{}"))
        for key in file.keys():  # noqa: SIM118
            if match := _KEY.fullmatch(key):
                name, part = match["layer"], _PARTS[match["part"]]
            else:  # it will count as a layer that does not match
                name, part = key.partition(".")[0], key
            layers.setdefault(name, {})[part] = file.get_tensor(key).float()
        return layers, settings.get("unet.lora_alpha", settings.get("lora_alpha"))


def _fits(layer: nn.Module | None, parts: Mapping[str, Tensor]) -> bool:
    if not isinstance(layer, nn.Linear) or set(parts) - {"alpha"} != {"up", "down"}:
        return False
    rank = len(parts["down"])
    return (parts["up"].shape, parts["down"].shape) == ((layer.out_features, rank), (rank, layer.in_features))
