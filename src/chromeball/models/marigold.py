"""A photo's normals and albedo, from Marigold's pipelines in diffusers."""

from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.files.photos import fitted_size
from chromeball.light.colour import srgb_to_linear
from chromeball.models.devices import precision
from chromeball.models.fetch import fetch
from chromeball.models.loading import explain_bad_checkpoint, load_model, load_tokenizer
from chromeball.models.table import MARIGOLD_ALBEDO, MARIGOLD_NORMALS

Target = Literal["normals", "albedo"]


class Marigold:
    def __init__(self, target: Target, device: torch.device, models: Path | None) -> None:
        import diffusers
        from transformers import CLIPTextModel

        (self.folder,) = fetch([MARIGOLD_NORMALS if target == "normals" else MARIGOLD_ALBEDO], models)
        kinds = {"unet": diffusers.UNet2DConditionModel, "vae": diffusers.AutoencoderKL, "text_encoder": CLIPTextModel}
        parts = {name: load_model(kind, self.folder / name) for name, kind in kinds.items()}
        for part in parts.values():
            torch.nn.Module.to(part, device, precision(device))
        kind = diffusers.MarigoldNormalsPipeline if target == "normals" else diffusers.MarigoldIntrinsicsPipeline
        with explain_bad_checkpoint(self.folder):
            index = kind.load_config(self.folder)
            scheduler = getattr(diffusers, index["scheduler"][1]).from_pretrained(self.folder / "scheduler")
            parts |= {"scheduler": scheduler, "tokenizer": load_tokenizer(self.folder / "tokenizer")}
            self.pipeline: Any = kind(**{**kind.extract_init_dict(index)[0], **parts})
            self.row, self.encoded = 0, False
            if target == "albedo":
                properties = self.pipeline.target_properties
                self.row = properties["target_names"].index(target)
                self.encoded = properties[target].get("prediction_space", "srgb") == "srgb"
        self.pipeline.set_progress_bar_config(disable=True)
        self.predict = lru_cache(1)(self._predict)

    def __call__(self, image: Image.Image, seed: int) -> Tensor:
        """`(rows, columns, 3)` at the model's own size: unit vectors with +Z to the viewer, or linear colours."""
        size = fitted_size(*image.size, self.pipeline.default_processing_resolution)
        return self.predict(image.resize(size, Image.Resampling.BILINEAR).tobytes(), size, seed)

    def _predict(self, levels: bytes, size: tuple[int, int], seed: int) -> Tensor:
        image, generator = Image.frombytes("RGB", size, levels), torch.Generator().manual_seed(seed)
        output = self.pipeline(image, processing_resolution=0, generator=generator, output_type="pt")
        values = output.prediction[self.row].permute(1, 2, 0).float().cpu()
        require(values.isfinite().all(), f"{self.folder}: gave NaN; it is damaged, or needs --device cpu")
        return srgb_to_linear(values) if self.encoded else values
