"""From a checkpoint's folder to a model, with a clear error where the folder is not what it should be."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from chromeball.errors import ChromeballError, cause, is_out_of_memory, require

CLIP_VOCABULARY = 49_408
_LOADING = threading.Lock()
"""While they build a model, diffusers and transformers change how torch makes every module and tensor."""


@contextmanager
def explain_bad_checkpoint(path: Path) -> Iterator[None]:
    """Names a checkpoint in any failure to read it. The model libraries raise a dozen types for a damaged one."""
    require(
        path.name != "checkpoint.pt", f"{path}: is only for resuming a run; once that has finished, give its folder"
    )
    try:
        yield
    except Exception as error:
        if isinstance(error, ChromeballError) or is_out_of_memory(error):
            raise
        raise ChromeballError(f"{path}: incomplete or damaged checkpoint ({cause(error)}); {_remedy(path)}") from error


def _remedy(path: Path) -> str:
    """The hub's cache holds links, and would restore a deleted one from the same damaged file."""
    is_in_cache = any(part.startswith("models--") for part in path.parts)
    paths = [path, *sorted(path.rglob("*"))] if is_in_cache else []
    files = [str(file.resolve()) for file in paths if file.is_file()]
    return f"to fetch it anew, delete {' and '.join(files)}" if files else "check that it is the right one, and whole"


def load_model(kind: Any, folder: Path) -> Any:
    """A frozen diffusers or transformers model, on the CPU in the precision that it is stored in.

    Its weights are mapped from the file, not copied, so moving it with `to` never holds them twice.
    """
    half = any(folder.glob("*.fp16*.safetensors"))
    with _LOADING, explain_bad_checkpoint(folder), _quiet(kind):
        require((folder / "config.json").is_file(), f"{folder}: the checkpoint has no config.json")
        model, report = kind.from_pretrained(
            folder,
            variant="fp16" if half else None,
            dtype=torch.float16 if half else torch.float32,
            local_files_only=True,
            output_loading_info=True,
        )
    missing = sorted(report["missing_keys"])
    require(not missing, f"{folder}: the checkpoint lacks {len(missing)} of its tensors, such as {missing[:1]}")
    return model.eval().requires_grad_(False)


def load_tokenizer(folder: Path) -> Any:
    from transformers import CLIPTokenizer

    absent = [name for name in ("vocab.json", "merges.txt") if not (folder / name).is_file()]
    require(
        not absent or (folder / "tokenizer.json").is_file(), f"{folder}: the tokenizer lacks its vocabulary {absent}"
    )
    with explain_bad_checkpoint(folder):
        tokenizer = CLIPTokenizer.from_pretrained(folder, local_files_only=True)
    require(
        len(tokenizer) >= CLIP_VOCABULARY,
        f"{folder}: the tokenizer's vocabulary has {len(tokenizer)} entries, not {CLIP_VOCABULARY}",
    )
    return tokenizer


@contextmanager
def _quiet(kind: Any) -> Iterator[None]:
    logging = import_module(f"{kind.__module__.partition('.')[0]}.utils.logging")
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
