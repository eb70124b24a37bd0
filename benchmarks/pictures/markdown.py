"""Reads the examples out of the manual's pages, for their pictures and their tests."""

import re
import shlex
from pathlib import Path


def blocks_in(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands_in(page: Path) -> list[list[str]]:
    """The words of each line in a page's console blocks, without its comment."""
    lines = [line for block in blocks_in(page, "console") for line in block.splitlines()]
    return [shlex.split(line.partition(" # ")[0]) for line in lines]
