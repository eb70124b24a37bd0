"""Every published checkpoint that chromeball uses, pinned to a revision, with just the files it needs."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Checkpoint:
    repo: str
    """A hub id, or a folder."""
    revision: str | None
    files: Mapping[str, str | None]
    """Each file, with its published SHA-256 where that is known."""

    def or_else(self, source: str | None) -> "Checkpoint":
        """The same files from a user's own repository or folder, if they name one."""
        return self if source in (None, self.repo) else Checkpoint(str(source), None, dict.fromkeys(self.files))


LORA_FILE = "pytorch_lora_weights.safetensors"
_TOKENIZER = ("vocab.json", "merges.txt", "tokenizer_config.json", "special_tokens_map.json")

SDXL = Checkpoint(
    "stabilityai/stable-diffusion-xl-base-1.0",
    "462165984030d82259a11f4367a4eed129e94a7b",
    {
        "scheduler/scheduler_config.json": None,
        **{f"{folder}/{name}": None for folder in ("tokenizer", "tokenizer_2") for name in _TOKENIZER},
        **{f"{folder}/config.json": None for folder in ("text_encoder", "text_encoder_2", "unet")},
        "text_encoder/model.fp16.safetensors": "660c6f5b1abae9dc498ac2d21e1347d2abdb0cf6c0c0c8576cd796491d9a6cdd",
        "text_encoder_2/model.fp16.safetensors": "ec310df2af79c318e24d20511b601a591ca8cd4f1fce1d8dff822a356bcdb1f4",
        "unet/diffusion_pytorch_model.fp16.safetensors": (
            "83e012a805b84c7ca28e5646747c90a243c65c8ba4f070e2d7ddc9d74661e139"
        ),
    },
)
CONTROLNET = Checkpoint(
    "diffusers/controlnet-depth-sdxl-1.0",
    "17bb97973f29801224cd66f192c5ffacf82648b4",
    {
        "config.json": None,
        "diffusion_pytorch_model.fp16.safetensors": "66a6813e6bd7270ecfe68206a59ddd605a011ae85321188376605c66e0a4f303",
    },
)
SDXL_VAE = Checkpoint(
    "madebyollin/sdxl-vae-fp16-fix",
    "207b116dae70ace3637169f1ddd2434b91b3a8cd",
    {
        "config.json": None,
        "diffusion_pytorch_model.safetensors": "1b909373b28f2137098b0fd9dbc6f97f8410854f31f84ddc9fa04b077b0ace2c",
    },
)
DEPTH = Checkpoint(
    "Intel/dpt-hybrid-midas",
    "11eaf7a1cf4bd70740697dbc216f98980c0aeb03",
    {
        "config.json": None,
        "preprocessor_config.json": None,
        "pytorch_model.bin": "b6c4d44f9d96ca3fa76dd3bbb153989a60b4ad5526559f3c598562a368d687ec",
    },
)
TURBO_LORA = Checkpoint(
    "DiffusionLight/Flickr2K",
    "ed635477e5a742e363e54a6ed2193a9a43153113",
    {LORA_FILE: "acc0781a04d2341cc6307c8fcfa78768e6f50c1c79ebcdad6f22893207f8b16d"},
)
EXPOSURE_LORA = Checkpoint(
    "DiffusionLight/DiffusionLight",
    "bda34823e932601b3eb9aff0276f00925cdeea46",
    {LORA_FILE: "6bf601e30c08ce4f1eea6e09e1780bd8ba2588986eaee8379672350707dcddaa"},
)
DINOV2 = Checkpoint(
    "facebook/dinov2-base",
    "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    {"config.json": None, "model.safetensors": "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841"},
)
DINOV2_SMALL = Checkpoint(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    {"config.json": None, "model.safetensors": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"},
)
SD15 = Checkpoint(
    "stablediffusionapi/realistic-vision-v51",
    "19e3643d7d963c156d01537188ec08f0b79a514a",
    {
        **{f"tokenizer/{name}": None for name in _TOKENIZER},
        **{f"{folder}/config.json": None for folder in ("text_encoder", "unet", "vae")},
        **{f"{folder}/diffusion_pytorch_model.safetensors": None for folder in ("unet", "vae")},
        "text_encoder/model.safetensors": None,
    },
)
IC_LIGHT = {
    name: Checkpoint(
        "lllyasviel/ic-light", "9cad1878695f546a7fb9eaca14e2a89131ba5ffe", {f"iclight_sd15_{name}.safetensors": digest}
    )
    for name, digest in {
        "fc": "a033fbaaa2f3f7859fa6a4477ee63ebbf9c116bf3569d5811856d2807f3468cd",
        "fcon": None,
        "fbc": "bb8ccedaa4944b16cfa8356afcbc2c2174cc4c4af57de19124ae0cddd0d96947",
    }.items()
}
FLUX = Checkpoint(
    "black-forest-labs/FLUX.1-dev",
    "3de623fc3c33e44ffbe2bad470d0f45bccf2eb21",
    {
        **{f"{folder}/config.json": None for folder in ("transformer", "vae")},
        "transformer/diffusion_pytorch_model.safetensors.index.json": None,
        **{f"transformer/diffusion_pytorch_model-0000{shard}-of-00003.safetensors": None for shard in (1, 2, 3)},
        "vae/diffusion_pytorch_model.safetensors": None,
    },
)
MATTE = Checkpoint(
    "onnx-community/BiRefNet_lite-ONNX",
    "de15b22ba131738a16dff04aab8bdf8dc32e3ac1",
    {"onnx/model.onnx": "5600024376f572a557870a5eb0afb1e5961636bef4e1e22132025467d0f03333"},
)
_MARIGOLD_FILES = (
    "model_index.json",
    "scheduler/scheduler_config.json",
    *(f"tokenizer/{name}" for name in _TOKENIZER),
    *(f"{folder}/config.json" for folder in ("text_encoder", "unet", "vae")),
    *(f"{folder}/diffusion_pytorch_model.fp16.safetensors" for folder in ("unet", "vae")),
    "text_encoder/model.fp16.safetensors",
)
MARIGOLD_NORMALS = Checkpoint(
    "prs-eth/marigold-normals-v1-1", "09cfdd258cb281fa006cf1afcd2284376d16687d", dict.fromkeys(_MARIGOLD_FILES)
)
MARIGOLD_ALBEDO = Checkpoint(
    "prs-eth/marigold-iid-lighting-v1-1", "08c3930bb641abf786ba44ce92547507ebefbc16", dict.fromkeys(_MARIGOLD_FILES)
)


def ic_light_checkpoints(model: str, base: str | None) -> list[Checkpoint]:
    """The base, and the offsets that make it this model."""
    return [SD15.or_else(base), IC_LIGHT[model]]
