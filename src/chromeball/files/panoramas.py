"""Folders of HDR panoramas."""

from pathlib import Path

from chromeball.errors import require
from chromeball.files.hdr import HDR_SUFFIXES


def list_panoramas(folder: Path) -> dict[str, Path]:
    """Every .exr and .hdr in a folder and below it, by its name without the suffix."""
    require(folder.is_dir(), f"{folder}: not a folder; give the folder that holds the panoramas")
    found: dict[str, Path] = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in HDR_SUFFIXES and not path.name.startswith(".") and path.is_file():
            require(path.stem not in found, f"{path}: has the same name as {found.get(path.stem)}; keep one of them")
            found[path.stem] = path
    require(found, f"{folder}: holds no .exr or .hdr files")
    return found
