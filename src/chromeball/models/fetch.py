"""Finds checkpoints on this machine, and downloads what is missing."""

import errno
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    DisabledRepoError,
    DryRunError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from tqdm import tqdm

from chromeball.errors import DownloadError, cause, require
from chromeball.models.table import Checkpoint
from chromeball.progress import Watcher, log, watcher

DOWNLOADING = "downloading"
"""What a job's watcher is told that it is doing."""
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR)


class _Download(NamedTuple):
    checkpoint: Checkpoint
    name: str
    size: int
    """Bytes."""


def fetch(checkpoints: Sequence[Checkpoint], models: Path | None) -> list[Path]:
    """The folder of each checkpoint: `models/<owner>/<name>` where that exists, else the hub's cache.

    All that is missing is announced in one message, so give a whole job's checkpoints at once. Nothing is downloaded
    unless the hub has all of it. A complete cache needs no network.
    """
    if not checkpoints:
        return []
    require(models is None or models.is_dir(), f"{models}: the models folder does not exist")
    if plan := _plan(checkpoints, models):
        _announce(plan)
    for checkpoint, name, _ in plan:
        with _explain_hub_errors(checkpoint, name):
            hf_hub_download(checkpoint.repo, name, revision=checkpoint.revision, tqdm_class=_watched_bar())
    return [_local(checkpoint, models) or _snapshot(checkpoint) for checkpoint in checkpoints]


def download_size(checkpoints: Sequence[Checkpoint], models: Path | None) -> int:
    """How many bytes `fetch` would download."""
    return sum(each.size for each in _plan(checkpoints, models))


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
    for spelling in spellings(name):
        found = try_to_load_from_cache(checkpoint.repo, spelling, revision=checkpoint.revision)
        if isinstance(found, str):
            return Path(found)
    return None


def _snapshot(checkpoint: Checkpoint) -> Path:
    name = next(iter(checkpoint.files))
    path = _cached(checkpoint, name)
    assert path is not None
    return path.parents[name.count("/")]


def _plan(checkpoints: Sequence[Checkpoint], models: Path | None) -> list[_Download]:
    """Asks the hub for the size of each file that the models folder and the cache lack."""
    remote = [checkpoint for checkpoint in checkpoints if _local(checkpoint, models) is None]
    wanted = {(checkpoint.repo, name): checkpoint for checkpoint in remote for name in checkpoint.files}
    plan = []
    for (_, name), checkpoint in wanted.items():
        with _explain_hub_errors(checkpoint, name):
            if not _cached(checkpoint, name):
                plan.append(_look_up(checkpoint, name))
    return plan


def _look_up(checkpoint: Checkpoint, name: str) -> _Download:
    try:
        with _silent_retries():
            found = hf_hub_download(checkpoint.repo, name, revision=checkpoint.revision, dry_run=True)
    except RemoteEntryNotFoundError:
        if name == spellings(name)[-1]:
            raise
        return _look_up(checkpoint, spellings(name)[-1])
    return _Download(checkpoint, name, found.file_size or 0)


def _announce(plan: Sequence[_Download]) -> None:
    megabytes = sum(each.size for each in plan) / 1e6
    repos = ", ".join(dict.fromkeys(each.checkpoint.repo for each in plan))
    log.info("downloading %s MB, once: %s", f"{megabytes:,.0f}", repos)


def _watched_bar() -> type[tqdm] | None:
    """A bar that tells the job's watcher of each download's bytes, if there is a watcher."""
    if (watching := watcher.get()) is None:
        return None
    tell: Watcher = watching  # the bar is updated from other threads, which do not see the variable

    class WatchedBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

        def update(self, n: float | None = 1) -> None:
            tell(DOWNLOADING, n or 0)

        def update_transfer(self, n: float | None = 1) -> None:
            """Without this, the hub's client opens a second bar for the same file's compressed bytes."""

        def set_transfer_postfix_str(self, *arguments: Any, **options: Any) -> None:
            """That second bar's caption."""

    return WatchedBar


@contextmanager
def _silent_retries() -> Iterator[None]:
    """The hub's client repeats the cause at each of its retries. Our error gives it once."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("huggingface_hub.utils._http")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


@contextmanager
def _explain_hub_errors(checkpoint: Checkpoint, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client lets its HTTP library's own exceptions through
        is_wrapper = isinstance(error, LocalEntryNotFoundError | DryRunError)
        reason, remedy = _diagnose((is_wrapper and error.__cause__) or error, checkpoint)
        own = "" if checkpoint.revision else f"{checkpoint.repo} is no folder here, and "
        raise DownloadError(
            f"{own}cannot download {checkpoint.repo}/{name}: {reason}; {remedy}, "
            f"or put the files in DIR/{checkpoint.repo} and pass --models DIR"
        ) from error


def _diagnose(error: BaseException, checkpoint: Checkpoint) -> tuple[str, str]:
    """The cause of a failed download, and the way out."""
    upgrade = "upgrade chromeball"
    match error:
        case OfflineModeIsEnabled():
            return "offline mode is on", "unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE for one run"
        case GatedRepoError():
            page = f"https://huggingface.co/{checkpoint.repo}"
            return "the model is gated", f"accept its licence at {page} and run `hf auth login`"
        case RevisionNotFoundError():
            return f"the hub no longer has revision {checkpoint.revision or 'main'}", upgrade
        case RepositoryNotFoundError() | DisabledRepoError() | HFValidationError():
            own = "check its name, and if it is private run `hf auth login`"
            return "the hub has no such model, or it is private or withdrawn", upgrade if checkpoint.revision else own
        case RemoteEntryNotFoundError():
            return "the model has no such file", upgrade if checkpoint.revision else "give one in diffusers' layout"
        case HfHubHTTPError() if error.response.status_code in (401, 403):
            return "the hub refused access", "check HF_TOKEN, or run `hf auth login`"
        case HfHubHTTPError():
            return f"the hub answered with HTTP status {error.response.status_code}", "run again later"
        case OSError() if error.errno in _DISK_FAULTS:
            reason = f"the cache {constants.HF_HUB_CACHE} cannot be written ({cause(error)})"
            return reason, "make room there, or set HF_HOME to another folder"
    return cause(error), "check the connection and run again"
