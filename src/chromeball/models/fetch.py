"""Finds checkpoints on this machine, and downloads what is missing."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from chromeball.errors import ChromeballError, cause, require
from chromeball.models.table import Checkpoint
from chromeball.progress import log


def fetch(checkpoints: Sequence[Checkpoint], models: Path | None) -> list[Path]:
    """The folder of each checkpoint: `models/<owner>/<name>` where that exists, else the hub's cache.

    A complete cache needs no network.
    """
    if not checkpoints:
        return []
    require(models is None or models.is_dir(), f"{models}: the models folder does not exist")
    folders = [_local(checkpoint, models) for checkpoint in checkpoints]
    remote = [checkpoint for checkpoint, folder in zip(checkpoints, folders, strict=True) if folder is None]
    _download(
        [(checkpoint, name) for checkpoint in remote for name in checkpoint.files if not _cached(checkpoint, name)]
    )
    return [folder or _snapshot(checkpoint) for checkpoint, folder in zip(checkpoints, folders, strict=True)]


def spellings(name: str) -> list[str]:
    """A file's name, then the name that it has in a checkpoint with no half-precision variant."""
    return list(dict.fromkeys([name, name.replace(".fp16.", ".")]))


def _local(checkpoint: Checkpoint, models: Path | None) -> Path | None:
    if models is not None and (models / checkpoint.repo).is_dir():
        return models / checkpoint.repo
    if checkpoint.revision is None:
        path = Path(checkpoint.repo)
        if path.exists():
            return path
        is_hub_id = len(path.parts) == 2 and not path.is_absolute() and path.suffix != ".safetensors"
        require(is_hub_id and not checkpoint.repo.startswith("."), f"{checkpoint.repo}: no such file or folder")
    return None


def _cached(checkpoint: Checkpoint, name: str) -> Path | None:
    found = (try_to_load_from_cache(checkpoint.repo, each, revision=checkpoint.revision) for each in spellings(name))
    return next((Path(path) for path in found if isinstance(path, str)), None)


def _snapshot(checkpoint: Checkpoint) -> Path:
    name = next(iter(checkpoint.files))
    path = _cached(checkpoint, name)
    assert path is not None
    return path.parents[name.count("/")]


def _download(missing: list[tuple[Checkpoint, str]]) -> None:
    plan = []
    try:
        for checkpoint, name in missing:
            plan.append((checkpoint, *_published(checkpoint, name)))
        if plan:
            repos = ", ".join(dict.fromkeys(checkpoint.repo for checkpoint, _ in missing))
            log.info("downloading %s MB, once: %s", f"{sum(size for *_, size in plan) / 1e6:,.0f}", repos)
        for checkpoint, name, _ in plan:
            hf_hub_download(checkpoint.repo, name, revision=checkpoint.revision)
    except Exception as error:  # the hub's client lets its HTTP library's own exceptions through
        own = "" if checkpoint.revision else f"{checkpoint.repo} is no folder here, and "
        raise ChromeballError(
            f"{own}cannot download {checkpoint.repo}/{name} ({cause(error)}); check the connection and run again, "
            f"or put the files in DIR/{checkpoint.repo} and pass --models DIR"
        ) from error


def _published(checkpoint: Checkpoint, name: str) -> tuple[str, int]:
    try:
        return name, hf_hub_download(checkpoint.repo, name, revision=checkpoint.revision, dry_run=True).file_size or 0
    except RemoteEntryNotFoundError:
        if name == spellings(name)[-1]:
            raise
        return _published(checkpoint, spellings(name)[-1])
