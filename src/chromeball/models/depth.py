"""Depth from DPT, as the ControlNet was trained to see it."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.files.pictures import to_tensor
from chromeball.models.loading import explain_bad_checkpoint, load_model


class Depth:
    def __init__(self, folder: Path) -> None:
        from transformers import DPTForDepthEstimation

        self.model = load_model(DPTForDepthEstimation, folder).float()
        with explain_bad_checkpoint(folder):
            config = json.loads((folder / "preprocessor_config.json").read_bytes())
            self.size = (config["size"]["width"], config["size"]["height"])
            self.resample = config["resample"]
            self.mean, self.std = torch.tensor(config["image_mean"]), torch.tensor(config["image_std"])

    def prepare(self, picture: Image.Image) -> Tensor:
        pixels = to_tensor(picture.resize(self.size, self.resample)) / 255
        return ((pixels - self.mean) / self.std).permute(2, 0, 1)[None].contiguous()

    def nearness(self, prepared: Tensor, size: int) -> Tensor:
        """`(1, 1, size, size)`, from 0 at the farthest point to 1 at the nearest, truncated to 8-bit steps."""
        depth = F.interpolate(self.model(prepared).predicted_depth[:, None], (size, size), mode="bicubic")
        lowest, highest = depth.aminmax()
        return ((depth - lowest) / (highest - lowest).clamp(min=1e-12) * 255).floor() / 255
