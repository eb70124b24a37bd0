"""Commands keep each other's results, and fail in one line on real machines."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import chromeball
from chromeball.cli import main
from chromeball.cli.options import expand_wildcards
from chromeball.files.hdr import write_hdr
from chromeball.files.outputs import read_recipe
from chromeball.synthetic.example import example_panorama


@pytest.fixture
def sky(tmp_path):
    (tmp_path / "skies").mkdir()
    write_hdr(tmp_path / "skies/sky.exr", example_panorama(32).numpy(), ".exr")
    return tmp_path / "skies/sky.exr"


def test_another_object_moves_a_composite_aside(run, photo, sky):
    for ball in ("chrome", "grey", "grey"):
        assert run("insert", photo, "--probe", sky, "--object", ball, "--quality", "draft", "--plane")[0] == 0
    results = sorted(photo.parent.glob("room_insert*"))
    assert [read_recipe(path)["object"] for path in results] == ["chrome", "grey"]


def test_another_protocol_moves_an_evaluation_aside_with_its_photos(run, sky, tmp_path):
    out = tmp_path / "scores"
    for protocol in ("three-spheres", "random-camera", "random-camera"):
        options = ("--protocol", protocol, "--views", 1, "--method", "instant", "--width", 32, "-o", out)
        assert run("evaluate", sky.parent, *options)[0] == 0
    protocols = [read_recipe(out / f"sheet{old}.png")["protocol"] for old in (".old1", "")]
    assert protocols == ["three-spheres", "random-camera"]
    assert json.loads((out / "scores.old1.json").read_bytes()) != json.loads((out / "scores.json").read_bytes())
    assert (len(list(out.glob("[!.]*.*"))), len(list(out.glob("photos/*.png")))) == (6, 2)


def test_wildcards_are_expanded_where_the_shell_does_not(tmp_path):
    folder = tmp_path / "shoot [1]"
    folder.mkdir()
    for name in ("b.jpg", "a.jpg", "c.png", "._a.jpg"):
        (folder / name).touch()
    given = [folder / "*.jpg", folder / "?.png", folder / "*.heic"]
    assert [path.name for path in expand_wildcards(given)] == ["a.jpg", "b.jpg", "c.png", "*.heic"]


def test_a_name_outside_the_code_page_is_escaped_in_redirected_output(photo, monkeypatch):
    photo.rename(photo.with_name("łóżko.png"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["estimate", str(photo.with_name("*.png")), "--method", "instant", "--width", "32"])
    assert sys.stdout.buffer.getvalue().strip().endswith(rb"\u0142" + "ó".encode("cp1252") + rb"\u017cko.exr")
    assert photo.with_name("łóżko.exr").exists()


@pytest.mark.parametrize("command", ["estimate", "export", "insert", "example"])
def test_a_folder_that_may_not_be_entered_gets_one_line(run, photo, sky, tmp_path, monkeypatch, command):
    """Modes do not bind root, so they are mocked."""
    stat = Path.stat

    def refusing(path, **options):
        if tmp_path / "private" in path.parents:
            raise PermissionError(13, "Permission denied", str(path))
        return stat(path, **options)

    monkeypatch.setattr(Path, "stat", refusing)
    given = {"estimate": [photo, "--width", 32], "export": [sky], "insert": [photo, "--probe", sky], "example": []}
    output = tmp_path / "private" / ("a.png" if command == "example" else "out")
    status, _, messages = run(command, *given[command], "-o", output)
    (error,) = (line for line in messages.splitlines() if line.startswith("error: "))
    assert (status, error.endswith("Permission denied"), "private" in error) == (1, True, True)


@pytest.mark.parametrize("allocate", [lambda: np.empty(2**60, np.uint8), lambda: torch.empty(2**60, dtype=torch.uint8)])
def test_running_out_of_memory_gets_one_line(run, sky, monkeypatch, allocate):
    monkeypatch.setattr(chromeball, "export", lambda *given, **options: allocate(), raising=False)
    status, _, messages = run("export", sky)
    assert (status, messages.count("\n"), messages.startswith("error: out of memory")) == (1, 1, True)


@pytest.mark.parametrize("command", ["estimate", "relight", "normals"])
def test_a_prompt_that_is_not_utf8_gets_one_line(run, photo, command):
    status, _, messages = run(command, photo, "--prompt", "caf\udce9")
    assert (status, messages.count("\n"), "--prompt is not valid UTF-8" in messages) == (1, 1, True)


@pytest.mark.parametrize("command", ["estimate", "export", "insert", "relight"])
def test_a_strength_that_would_overflow_gets_one_line(run, photo, sky, command):
    given = {"estimate": [photo], "export": [sky]}.get(command, [photo, "--probe", sky])
    status, _, messages = run(command, *given, "--strength", "1e38")
    assert (status, messages.count("\n"), "strength" in messages) == (1, 1, True)
