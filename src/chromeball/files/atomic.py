"""Writes that either happen whole or leave the old file as it was."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chromeball.errors import ChromeballError, cause, require


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which becomes `path` once the block ends without error.

    It replaces whatever is there, so it is for chromeball's own state. Results go through `outputs.Destination`.
    """
    with explain_write_failure(path), partial_file(path) as partial:
        yield partial
        flush_to_disk(partial)
        partial.replace(path)


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """An empty hidden file beside `path`, which is deleted unless the block renames it."""
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def explain_write_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ChromeballError(f"{path}: cannot be written: {cause(error)}") from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def is_read_only(path: Path) -> bool:
    """Of a file. Its mode counts too, since root has access to anything. Raises `OSError`."""
    return not path.stat().st_mode & stat.S_IWUSR or not os.access(path, os.W_OK)


def check_writable(path: Path) -> None:
    """Refuses, before long work, a path whose folder can be neither written nor made."""
    with explain_write_failure(path):
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        require(folder.is_dir(), f"{path}: cannot be written: {folder} is not a folder")
        (folder / path.name).exists()  # raises if the name is too long
    require(os.access(folder, os.W_OK), f"{path}: cannot be written: {folder} is read-only")
