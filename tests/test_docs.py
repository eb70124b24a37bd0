"""The manual's commands and code, run as a reader would run them. `dev.py docs` checks its links."""

import ast
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

import chromeball
from benchmarks.pictures.markdown import blocks_in, commands_in
from chromeball.cli import app
from chromeball.cli.options import lists_last
from chromeball.synthetic.example import SUN, example_photo
from tests.programs import program

ROOT = Path(__file__).parents[1]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]


def follow(page, run):
    for name, *arguments in commands_in(page):
        if name == "chromeball":
            status, _, messages = run(*arguments)
            assert status == 0, messages


def test_the_readme_works(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # or the defaults would download 14 GB
    example_photo(320).save("photo.jpg")
    Path("photos").mkdir()
    shutil.copy("photo.jpg", "photos")
    trimesh.creation.box().export("chair.glb")
    vase = Image.new("RGBA", (64, 64))
    vase.paste("teal", (16, 8, 48, 56))
    vase.save("vase.png")

    follow(README, run)
    for code in blocks_in(README, "python"):
        exec(code, {})

    made = ["photo.exr", "photo_blender.py", "photo_insert.png", "vase_relit.png", "labels/chromeball.jsonl"]
    assert [name for name in [*made, "corrected.exr"] if not Path(name).exists()] == []


def test_the_tutorial_finds_the_sun_and_opens_in_blender(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(TUTORIAL, run)

    assert Path("example_preview.png").exists() and Path("balls.png").exists()
    key = chromeball.info("example.exr")["key"]
    assert np.dot(key["direction"], SUN.numpy()) > np.cos(np.radians(5))

    name, option, script = commands_in(TUTORIAL)[-1]
    command = [program(name), "--background", "--python-exit-code", "1", option, tmp_path / script]
    subprocess.run(command, check=True, capture_output=True, timeout=300)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_only_options_extras_and_functions_that_exist(page):
    for words in commands_in(page):
        if "chromeball" in words:
            app.parse_args(lists_last(words[words.index("chromeball") + 1 :]), exit_on_error=False)

    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for names in re.findall(r'pip install "(?:\.|chromeball)\[(.*?)\]', page.read_text(encoding="utf-8")):
        assert set(names.split(",")) <= set(extras)

    for code in blocks_in(page, "python"):
        ast.parse(code)
        assert set(re.findall(r"\bchromeball\.(\w+)\(", code)) <= set(chromeball.__all__)


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^\.\. auto\w+:: (\w+)$", (ROOT / "docs/reference/python.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(chromeball.__all__)
