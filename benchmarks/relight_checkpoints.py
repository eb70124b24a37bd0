"""Random IC-Light checkpoints in the published layout, full-size (5.5 GB) or tiny.

python -m benchmarks.relight_checkpoints DIR [--tiny]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, FluxTransformer2DModel, UNet2DConditionModel
from safetensors.torch import save_file

from benchmarks.checkpoints import FULL, TINY, _randomise, _write_tokenizer
from chromeball.models.table import FLUX, IC_LIGHT, SD15


def write_base(folder: Path, tiny: bool, variant: str | None = None, **unet: Any) -> Any:
    """Stable Diffusion 1.5's parts. Gives its UNet."""
    sizes = TINY if tiny else FULL
    unet |= {
        "block_out_channels": (*sizes.channels, sizes.channels[-1]),
        "norm_num_groups": sizes.groups,
        "sample_size": 64,
    }
    with torch.device("meta"):
        parts = {
            "unet": UNet2DConditionModel(
                cross_attention_dim=sizes.text[0][0], attention_head_dim=1 if tiny else 8, **unet
            ),
            "vae": sizes.vae(),
            "text_encoder": sizes.text_encoder(),
        }
    parts["vae"].register_to_config(scaling_factor=0.18215)
    for name, model in parts.items():
        _randomise(torch.nn.Module.to(model, torch.float16))
        model.save_pretrained(folder / name, variant=variant)
    _write_tokenizer(folder / "tokenizer", "<|endoftext|>")
    (folder / "tokenizer/tokenizer_config.json").write_text('{"model_max_length": 77}')
    return parts["unet"]


def write_ic_light(folder: Path, tiny: bool, models: tuple[str, ...] = ("fc", "fbc")) -> Path:
    torch.manual_seed(0)
    weights = write_base(folder / SD15.repo, tiny).state_dict()
    for model in models:
        offsets = {name: 0.1 * weight.flip(0) for name, weight in weights.items()}
        outputs, _, *kernel = weights["conv_in.weight"].shape
        offsets["conv_in.weight"] = (0.1 * torch.randn(outputs, 12 if model == "fbc" else 8, *kernel)).half()
        (folder / IC_LIGHT[model].repo).mkdir(parents=True, exist_ok=True)
        save_file(offsets, folder / IC_LIGHT[model].repo / next(iter(IC_LIGHT[model].files)))
    return folder


def write_tiny_flux(folder: Path) -> Path:
    """Flux.1-dev's transformer, in shards, and its VAE, which has a shift and no quantising layers."""
    torch.manual_seed(0)
    widths = {"attention_head_dim": 8, "num_attention_heads": 2, "joint_attention_dim": 12, "pooled_projection_dim": 6}
    latents = {"latent_channels": 16, "scaling_factor": 0.3611, "shift_factor": 0.1159}
    with torch.device("meta"):
        parts = {
            "transformer": FluxTransformer2DModel(
                num_layers=2, num_single_layers=4, guidance_embeds=True, axes_dims_rope=(2, 2, 4), **widths
            ),
            "vae": AutoencoderKL.from_config(
                replace(TINY, vae_channels=(4, 4, 8)).vae().config,
                use_quant_conv=False,
                use_post_quant_conv=False,
                **latents,
            ),
        }
    for name, model in parts.items():
        _randomise(torch.nn.Module.to(model, torch.bfloat16))
        model.save_pretrained(folder / FLUX.repo / name, max_shard_size="40KB" if name == "transformer" else "1GB")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    write_ic_light(arguments.folder, arguments.tiny)
