"""The file that `train relight` writes, and relighting with it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from chromeball.diffusion.autoencoder import Autoencoder, vae_precision
from chromeball.errors import require
from chromeball.files.atomic import replacing
from chromeball.models.devices import precision
from chromeball.models.loading import explain_bad_checkpoint
from chromeball.relighting.trained.flux import MappedFlux
from chromeball.relighting.trained.model import MapModel, MappedUNet, map_autoencoder, side_multiple

FORMAT = 1
FILE = "relighter.safetensors"
FAMILIES: dict[str, type[MapModel]] = {each.family: each for each in (MappedUNet, MappedFlux)}
_NOTE = "chromeball.relighter"


@dataclass(frozen=True, eq=False)
class TrainedRelighter:
    model: MapModel
    autoencoder: Autoencoder
    size: int
    """The side of the pictures that it was last trained on."""

    @property
    def multiple(self) -> int:
        return side_multiple(self.autoencoder)

    def __call__(self, subjects: Tensor, maps: Tensor, seed: int, steps: int | None = None) -> Tensor:
        """Display values, from 8-bit subjects over grey and their conditioning maps. All are batches."""
        latents = self.model.sample(self.autoencoder.encode(subjects).mean, maps, seed, steps)
        pictures = self.autoencoder.decode(latents)
        require(pictures.isfinite().all(), "the relighter gave NaN or infinity: its training diverged; train it again")
        return pictures.clamp_(0, 1)

    def save(self, path: Path) -> None:
        """With its VAE, so that the file needs no other."""
        note = {"format": FORMAT, "family": self.model.family, "size": self.size}
        note |= {"encoder_width": self.model.encoder_width}
        for name, model in (("denoiser", self.model.denoiser), ("vae", self.autoencoder.vae)):
            note[name] = {key: value for key, value in model.config.items() if not key.startswith("_")}
        weights = _together(self.model, self.autoencoder.vae).state_dict()
        with replacing(path) as partial:
            save_file({name: each.contiguous() for name, each in weights.items()}, partial, {_NOTE: json.dumps(note)})

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "TrainedRelighter":
        with explain_bad_checkpoint(path), safe_open(path, "pt") as file:
            note = json.loads((file.metadata() or {}).get(_NOTE, "null"))
            require(note, f"{path}: is not a relighter; --checkpoint takes what `chromeball train relight` wrote")
            require(note["format"] == FORMAT, f"{path}: has format {note['format']}, not {FORMAT}; upgrade chromeball")
            family = FAMILIES[note["family"]]
            with torch.device("meta"):
                model = family(family.kind.from_config(note["denoiser"]), note["encoder_width"])
                vae = AutoencoderKL.from_config(note["vae"])
            # Flux overflows float16, like the VAE.
            dtypes = {"vae": vae_precision(device)}
            dtypes["model"] = dtypes["vae"] if family is MappedFlux else precision(device)
            weights = {}
            for name in file.keys():  # noqa: SIM118
                part = name.partition(".")[0]
                weights[name] = file.get_tensor(name).to(device, dtypes[part])
            _together(model, vae).eval().requires_grad_(False).load_state_dict(weights, assign=True)
            return cls(model, map_autoencoder(vae), note["size"])


def locate(source: str | os.PathLike[str]) -> Path:
    path = Path(source, FILE) if Path(source).is_dir() else Path(source)
    require(path.is_file(), f"{path}: no such file; --checkpoint takes the folder of a finished `train relight`")
    return path


def _together(model: MapModel, vae: Any) -> nn.Module:
    return nn.ModuleDict({"model": model, "vae": vae})
