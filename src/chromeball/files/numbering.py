"""Numbered names: for earlier results that move aside, and for the side files of scenes with like names."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

from chromeball.files.atomic import explain_write_failure, flush_to_disk, partial_file
from chromeball.files.marks import fill_mark, is_moved_aside, mark_file, read_mark
from chromeball.progress import log

_SCENE_SUFFIXES = (".json", ".py", ".js", ".usda", ".gltf", ".xml", ".html")
"""Text that names its side files."""


def move_aside(files: Sequence[Path], stem: str) -> dict[Path, Path]:
    """Gives all the files of one result, or none, the first number that is free. Returns their new paths."""
    moves = reserve_number(files, stem)
    with ExitStack() as undo:
        undo.callback(_remove_if_empty, moves[files[0]])
        for old, new in moves.items():
            for source, target in ((old, new), (mark_file(old), mark_file(new))):
                if os.path.lexists(source):
                    with suppress(FileNotFoundError):  # another run was quicker
                        source.replace(target)
                        undo.callback(target.replace, source)
        undo.pop_all()
    _remove_if_empty(moves[files[0]])
    if len(files) > 1 and files[0].suffix.lower() in _SCENE_SUFFIXES:
        _rename_within(moves[files[0]], {old.name: moves[old].name for old in files[1:]})
    others = {1: "", 2: ", with its side file"}.get(len(files), f", with its {len(files) - 1} side files")
    log.warning("%s: the earlier, different result is now %s%s", files[0], moves[files[0]].name, others)
    return moves


def reserve_number(files: Sequence[Path], stem: str) -> dict[Path, Path]:
    """The first numbered names that are all free. An empty file holds the first of them against other runs.

    With the stem `a`, `a.exr` gives `a.old1.exr` and `a_preview.png` gives `a.old1_preview.png`.
    """
    number = 0
    while True:
        number += 1
        paths = {path: _numbered(path, stem, number) for path in files}
        if not any(map(os.path.lexists, paths.values())):
            with suppress(FileExistsError):
                paths[files[0]].touch(exist_ok=False)
                return paths


def side_stem(scene: Path, label: str) -> str:
    """A start for the names of a scene's side files. It ends in `label` and needs no quoting in any scene language.

    It is numbered if another scene has it: `take 1.usda` and `take_1.usda` must not share a map.
    """

    def plain(stem: str) -> str:
        return re.sub(r"[^\w.-]", "_", stem.removesuffix(label))

    def is_rival(path: Path) -> bool:
        shorter, longer = sorted([plain(path.stem).casefold(), start.casefold()], key=len)
        if not longer.startswith(shorter) or is_moved_aside(path) or not path.is_file():
            return False
        return not (scene.exists() and path.samefile(scene))

    start = plain(scene.stem)
    with explain_write_failure(scene):
        rivals = list(filter(is_rival, scene.parent.glob(f"*{scene.suffix}")))
    stems = (f"{start}_{number}{label}" if number > 1 else f"{start}{label}" for number in count(1))
    return next(stem for stem in stems if not any(_mentions(rival, f"{stem}_") for rival in rivals))


def _numbered(path: Path, stem: str, number: int) -> Path:
    """Side files that are named after the main file stay so."""
    shared = stem if path.name.startswith((f"{stem}.", f"{stem}_")) else path.stem
    return path.with_name(f"{shared}.old{number}{path.name.removeprefix(shared)}")


def _remove_if_empty(path: Path) -> None:
    with suppress(FileNotFoundError):
        if not path.stat().st_size:
            path.unlink()


def _rename_within(scene: Path, names: Mapping[str, str]) -> None:
    """Points a scene that was moved aside at its own side files, whose old names the next result takes."""
    if (mark := read_mark(scene)) is None:  # another run was quicker
        return
    content = original = scene.read_bytes()
    for old, new in names.items():
        spellings = {spell(old): spell(new) for spell in _SPELLINGS}
        for before, after in spellings.items():
            content = content.replace(before, after)
    if content == original:
        return
    with partial_file(scene) as partial:
        partial.write_bytes(content)
        if mark.recipe:
            fill_mark(partial, mark.role, mark.recipe)
        flush_to_disk(partial)
        partial.replace(scene)


def _mentions(scene: Path, name: str) -> bool:
    """In any case, as Windows and macOS take such names for one."""
    with suppress(OSError):
        content = scene.read_bytes().lower()
        return any(re.search(rb"(?<![\w.-])" + re.escape(spell(name).lower()), content) for spell in _SPELLINGS)
    return False


def _as_is(name: str) -> bytes:
    return os.fsencode(name)


def _as_json(name: str) -> bytes:
    return json.dumps(name)[1:-1].encode()


def _as_uri(name: str) -> bytes:
    return quote(os.fsencode(name)).encode()


_SPELLINGS = (_as_is, _as_json, _as_uri)
