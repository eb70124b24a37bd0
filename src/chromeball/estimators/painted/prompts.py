"""Keeps the last job's encoded prompts, so that the next need not load 1.6 GB of text encoders."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import platformdirs
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from chromeball.errors import ChromeballError
from chromeball.files.atomic import replacing
from chromeball.files.hashes import digest, stat_hash
from chromeball.models.devices import describe, precision, without_autocast
from chromeball.models.text import Text, encode_sdxl

_LIBRARIES = ("chromeball", "torch", "transformers")


@without_autocast()
def encoded_prompts(base: Path, prompts: Sequence[str], device: torch.device) -> Text:
    """What `encode_sdxl` gives. The user's cache folder holds one entry, under a digest of all that it depends on."""
    files = sorted(filter(Path.is_file, [*base.glob("text_encoder*/*"), *base.glob("tokenizer*/*")]))
    arithmetic = (describe(device), precision(device), [metadata.version(name) for name in _LIBRARIES])
    version = digest(prompts, files, stat_hash(files), arithmetic)
    names = [f"{version}.{field}" for field in Text._fields]
    entry = platformdirs.user_cache_path("chromeball") / "prompts.safetensors"
    with suppress(OSError, SafetensorError, KeyError):
        kept = load(entry.read_bytes())
        return Text(*(kept[name].to(device) for name in names))
    text = encode_sdxl(base, prompts, device)
    with suppress(ChromeballError), replacing(entry) as partial:  # a cache that cannot be written only costs time
        partial.write_bytes(save({name: part.cpu().contiguous() for name, part in zip(names, text, strict=True)}))
    return text
