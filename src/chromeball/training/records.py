"""The versioned JSON files by which a dataset or a run knows its own folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.atomic import write_text
from chromeball.files.hashes import digest

FORMAT = 1


def seed_from(*causes: object) -> int:
    return int(digest(*causes)[:15], 16)


def write_record(path: Path, content: Mapping[str, Any], indent: int | None = 2) -> None:
    write_text(path, json.dumps({"chromeball": FORMAT, **content}, indent=indent, default=str) + "\n")


def read_record(path: Path, *keys: str) -> dict[str, Any]:
    """What `write_record` wrote, which must have these keys."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ChromeballError(f"{path}: is damaged, or is not chromeball's ({cause(error)})") from error
    require(isinstance(content, dict) and "chromeball" in content, f"{path}: is not chromeball's; use another folder")
    version = content.pop("chromeball")
    require(version == FORMAT or isinstance(version, int), f"{path}: is damaged: its format is {version!r}")
    require(version == FORMAT, f"{path}: has format {version}, and this chromeball reads {FORMAT}; upgrade it")
    require(content.keys() >= set(keys), f"{path}: is damaged: it needs {', '.join(keys)}")
    return content


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """How settings that were read differ from those to be written; empty if they do not."""
    new = json.loads(json.dumps(new, default=str))
    return ", ".join(
        f"{name.replace('_', '-')} was {old.get(name)!r}, not {new.get(name)!r}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    )


def remove_partials(folder: Path) -> None:
    """What `replacing` leaves when its process is killed."""
    for path in folder.glob(f".{'[0-9a-f]' * 16}.partial"):
        path.unlink(missing_ok=True)
