"""Random checkpoints in the published layout, full-size or tiny.

    python benchmarks/checkpoints.py DIR [--tiny] [--configs HUB_CONFIGS]

`--configs` takes the published configs and tokenizers from `HUB_CONFIGS/<owner>/<name>` in place of those below.
"""

import argparse
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, ControlNetModel, EulerDiscreteScheduler, UNet2DConditionModel
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, DPTConfig, DPTForDepthEstimation

from chromeball.models import table
from chromeball.models.loading import CLIP_VOCABULARY


@dataclass(frozen=True)
class Architecture:
    channels: tuple[int, ...] = (320, 640, 1280)
    heads: tuple[int, ...] = (5, 10, 20)
    depths: tuple[int, ...] = (1, 2, 10)
    groups: int = 32
    size_embedding: int = 256
    control_channels: tuple[int, ...] = (16, 32, 96, 256)
    vae_channels: tuple[int, ...] = (128, 256, 512, 512)
    text: tuple[tuple[int, int, int], ...] = ((768, 12, 12), (1280, 32, 20))
    """Width, layers and heads of each encoder."""
    dpt_narrowing: int = 1
    dpt_size: int = 384
    layers: int = 2
    """Residual blocks at each resolution."""

    def unet(self) -> Any:
        up = ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D")
        return UNet2DConditionModel(**self._shared(), up_block_types=up)

    def controlnet(self) -> Any:
        return ControlNetModel(**self._shared(), conditioning_embedding_out_channels=self.control_channels)

    def vae(self) -> Any:
        return AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * len(self.vae_channels),
            up_block_types=["UpDecoderBlock2D"] * len(self.vae_channels),
            block_out_channels=self.vae_channels,
            norm_num_groups=self.groups,
            layers_per_block=self.layers,
            sample_size=512,
            scaling_factor=0.13025,
            force_upcast=False,
        )

    def text_encoder(self, index: int = 0) -> Any:
        width, layers, heads = self.text[index]
        sizes = {"hidden_size": width, "projection_dim": width, "intermediate_size": 4 * width}
        config = CLIPTextConfig(**sizes, num_hidden_layers=layers, num_attention_heads=heads)
        return (CLIPTextModel, CLIPTextModelWithProjection)[index](config)

    def text_encoder_2(self) -> Any:
        return self.text_encoder(1)

    def depth(self) -> Any:
        def narrow(*widths: int) -> list[int]:
            return [width // self.dpt_narrowing for width in widths]

        backbone = {
            "model_type": "bit",
            "layer_type": "bottleneck",
            "depths": [3, 4, 9] if self.dpt_narrowing == 1 else [1, 1, 1],
            "hidden_sizes": narrow(256, 512, 1024, 2048),
            "embedding_size": narrow(64)[0],
            "num_groups": self.groups,
            "embedding_dynamic_padding": True,
            "global_padding": "SAME",
            "out_features": ["stage1", "stage2", "stage3"],
        }
        config = DPTConfig(
            is_hybrid=True,
            backbone_config=backbone,
            image_size=self.dpt_size,
            backbone_featmap_shape=[1, *narrow(1024), self.dpt_size // 16, self.dpt_size // 16],
            hidden_size=narrow(768)[0],
            intermediate_size=narrow(3072)[0],
            num_attention_heads=max(1, *narrow(12)),
            fusion_hidden_size=narrow(256)[0],
            neck_hidden_sizes=narrow(256, 512, 768, 768),
            reassemble_factors=[1, 1, 1, 0.5],
        )
        return DPTForDepthEstimation(config)

    def _shared(self) -> dict[str, Any]:
        return {
            "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
            "block_out_channels": self.channels,
            "layers_per_block": self.layers,
            "attention_head_dim": self.heads,
            "transformer_layers_per_block": self.depths,
            "norm_num_groups": self.groups,
            "cross_attention_dim": sum(width for width, _, _ in self.text),
            "use_linear_projection": True,
            "addition_embed_type": "text_time",
            "addition_time_embed_dim": self.size_embedding,
            "projection_class_embeddings_input_dim": 6 * self.size_embedding + self.text[1][0],
        }


FULL = Architecture()
TINY = Architecture((8, 16, 16), (1, 2, 2), (1, 1, 1), 2, 8, (4, 4, 4, 8), (4, 4, 8, 8), ((8, 2, 1), (8, 2, 1)), 32)
PLACES = {
    "unet": f"{table.SDXL.repo}/unet",
    "text_encoder": f"{table.SDXL.repo}/text_encoder",
    "text_encoder_2": f"{table.SDXL.repo}/text_encoder_2",
    "controlnet": table.CONTROLNET.repo,
    "vae": table.SDXL_VAE.repo,
    "depth": table.DEPTH.repo,
}


def scheduler() -> Any:
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    return EulerDiscreteScheduler(**betas, timestep_spacing="leading", steps_offset=1)


def write_checkpoints(folder: Path, architecture: Architecture, configs: Path | None = None) -> Path:
    torch.manual_seed(0)
    for name, place in PLACES.items():
        with torch.device("meta"):
            model = getattr(architecture, name)()
            if configs and hasattr(model, "load_config"):
                model = model.from_config(model.load_config(configs / place))
            elif configs:
                model = type(model)(model.config_class.from_pretrained(configs / place))
        half = name not in ("vae", "depth")
        _randomise(torch.nn.Module.to(model, torch.float16 if half else torch.float32))
        if name == "depth":
            model.config.save_pretrained(folder / place)
            torch.save(model.state_dict(), folder / place / "pytorch_model.bin")
        else:
            model.save_pretrained(folder / place, variant="fp16" if half else None)
        if name == "unet":
            for lora in (table.TURBO_LORA, table.EXPOSURE_LORA):
                _write_lora(model, folder / lora.repo / table.LORA_FILE)
    scheduler().save_pretrained(folder / table.SDXL.repo / "scheduler")
    for name, padding in (("tokenizer", "<|endoftext|>"), ("tokenizer_2", "!")):
        _write_tokenizer(folder / table.SDXL.repo / name, padding)
    preprocessor = {
        "size": {"height": architecture.dpt_size, "width": architecture.dpt_size},
        "resample": 2,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    (folder / table.DEPTH.repo / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    for checkpoint in (table.SDXL, table.CONTROLNET, table.SDXL_VAE, table.DEPTH) if configs else ():
        for name in checkpoint.files:
            if (configs / checkpoint.repo / name).is_file():
                shutil.copyfile(configs / checkpoint.repo / name, folder / checkpoint.repo / name)
    return folder


def _randomise(model: torch.nn.Module) -> None:
    """Every layer matters, the ControlNet's zero convolutions included, and activations stay near 1."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    weights = {}
    for name, empty in model.state_dict().items():
        values = torch.randn(empty.shape, device=device)
        if empty.ndim > 1:
            values *= 0.7 * empty[0].numel() ** -0.5
        else:
            values = 0.05 * values + (name.endswith("weight") or name == "head.head.4.bias")  # DPT ends in a ReLU
        weights[name] = values.to(empty.dtype).cpu()
    model.load_state_dict(weights, assign=True)


def _write_lora(unet: torch.nn.Module, path: Path) -> None:
    tensors = {}
    for name, layer in unet.named_modules():
        if name.endswith(("to_q", "to_k", "to_v", "to_out.0")):
            outputs, inputs = layer.weight.shape
            tensors[f"unet.unet.{name}.lora.down.weight"] = torch.randn(4, inputs) * inputs**-0.5
            tensors[f"unet.unet.{name}.lora.up.weight"] = torch.randn(outputs, 4) * 0.1
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path, {"format": "pt"})


def _write_tokenizer(folder: Path, padding: str) -> None:
    """CLIP's size, with single letters and no merges."""
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters)]
    tokens += [f"unused{index}" for index in range(CLIP_VOCABULARY - len(tokens) - 2)]
    vocabulary = {token: index for index, token in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        (folder / name).write_text(json.dumps({"pad_token": padding}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--configs", type=Path)
    arguments = parser.parse_args()
    write_checkpoints(arguments.folder, TINY if arguments.tiny else FULL, arguments.configs)
