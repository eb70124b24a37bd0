import hashlib
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from PIL import Image

from chromeball import Probe
from chromeball.estimators.painted import checkpoints


@pytest.fixture
def flags(quick):
    return [part for name, value in quick.items() for part in (f"--{name.replace('_', '-')}", value)]


def names(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_help_and_import_load_no_heavy_library():
    script = """
import sys, chromeball.cli
for command in ([], *([name] for name in chromeball.cli.app if name[0] != "-")):
    chromeball.cli.app([*command, "--help"])
assert not {"torch", "numpy", "PIL", "diffusers", "transformers"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "--no-finish" in result.stdout


def test_a_photo_gives_a_probe_that_says_how_it_was_made(run, photo):
    status, output, messages = run("estimate", photo, "--device", "cpu", "--fov", 55, "--preview")
    assert (status, output) == (0, f"{photo.with_suffix('.exr')}\n")
    assert messages.startswith("instant on cpu: ")
    assert sorted(os.listdir(photo.parent)) == ["room.exr", "room.png", "room_preview.png"]  # noqa: PTH208
    probe = Probe.load(photo.with_suffix(".exr"))
    assert (probe.record.source, probe.record.method, probe.camera.fov_degrees) == ("room.png", "instant", 55)
    assert probe.record.sha256 == hashlib.sha256(photo.read_bytes()).hexdigest()
    assert run("estimate", photo.parent, "--method", "instant", "--fov", 55, "--preview")[:2] == (0, output)
    assert names(photo.parent) == ["chromeball.jsonl", "room.exr", "room.png", "room_preview.png"]


def test_a_bad_photo_gets_one_line_and_the_rest_go_on(run, photo):
    (photo.parent / "bad.jpg").write_bytes(b"")
    status, output, messages = run("estimate", photo.parent, "--method", "instant")
    assert (status, output.count("\n")) == (1, 1)
    assert f"error: {photo.parent / 'bad.jpg'}: the file is empty\n" in messages
    assert names(photo.parent) == ["bad.jpg", "chromeball.jsonl", "room.exr", "room.png"]


def test_a_quick_run_never_destroys_a_slow_one(run, photo, flags):
    status, _, messages = run("estimate", photo, "--method", "turbo", *flags)
    assert (status, "expect about" in messages) == (0, True)
    slow = photo.with_suffix(".exr").read_bytes()
    status, _, messages = run("estimate", photo, "--method", "instant")
    assert (status, "is now room.old1.exr" in messages) == (0, True)
    assert photo.with_name("room.old1.exr").read_bytes() == slow
    assert Probe.load(photo.with_suffix(".exr")).record.method == "instant"


@pytest.mark.parametrize("own", ["room.exr", "room_preview.png", "room_ev-5.png"])
def test_a_users_file_in_the_way_stops_the_run_before_it_starts(run, photo, own):
    (photo.parent / own).write_bytes(b"mine")
    status, _, messages = run(
        "estimate", photo, "--method", "turbo", "--models", "/absent", "--preview", "--keep-balls", photo.parent
    )
    assert (status, f"{own}: already exists" in messages) == (1, True)
    assert (photo.parent / own).read_bytes() == b"mine"


def test_kept_balls_unwrap_to_the_same_probe(run, photo, flags, tmp_path):
    exposures = ("--ev", 0, -1.25, -10)
    assert run("estimate", photo, "--method", "turbo", *flags, *exposures, "--keep-balls", tmp_path / "balls")[0] == 0
    assert names(tmp_path / "balls") == ["room_ev-1.25.png", "room_ev-10.png", "room_ev0.png"]
    assert run("unwrap", tmp_path / "balls", "--photo", photo, "--width", 128)[0] == 0
    assert Probe.load(tmp_path / "balls/room.exr").radiance == pytest.approx(
        Probe.load(tmp_path / "room.exr").radiance, rel=1e-3
    )


def test_kept_balls_remember_their_place_and_their_run(run, photo, flags, tmp_path):
    balls, painting = tmp_path / "balls", ("--method", "turbo-pred", "--position", "0.25,0.6", "--ball-size", 24)
    assert run("estimate", photo, *flags, *painting, "--ev", 0, -5, "--keep-balls", balls)[0] == 0
    assert run("unwrap", *balls.iterdir(), "--photo", photo, "--width", 128, "-o", tmp_path / "again.exr")[0] == 0
    first, again = (Probe.load(tmp_path / name).radiance for name in ("room_at0.25,0.6.exr", "again.exr"))
    assert again == pytest.approx(first, rel=1e-3)
    assert run("estimate", photo, *flags, *painting, "--ev", 0, -1, "--seed", 3, "--keep-balls", balls)[0] == 0
    assert "give the balls of one run" in run("unwrap", balls)[2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_refused_and_the_rest_go_on(run, photo):
    photo.with_name(os.fsdecode(b"caf\xe9.png")).write_bytes(photo.read_bytes())
    status, output, messages = run("estimate", photo.parent, "--method", "instant")
    assert (status, output, "not valid UTF-8" in messages) == (1, f"{photo.with_suffix('.exr')}\n", True)


def test_positions_and_medians_have_names_of_their_own(run, photo, flags, tmp_path):
    painting = (
        "--method",
        "iterative",
        "--balls-per-round",
        1,
        "--rounds",
        1,
        "--ev",
        0,
        "--keep-balls",
        tmp_path / "balls",
    )
    assert run("estimate", photo, *flags, *painting, "--position", "0.3,0.5", "0.7,0.5")[0] == 0
    assert names(tmp_path) == ["balls", "room.png", "room_at0.3,0.5.exr", "room_at0.7,0.5.exr"]
    assert names(tmp_path / "balls")[:2] == ["room_at0.3,0.5_ev0.png", "room_at0.3,0.5_ev0_median1.png"]
    assert Image.open(tmp_path / "balls/room_at0.3,0.5_ev0.png").size == (32, 32)


@pytest.mark.parametrize(
    "wrong", [("--steps", 0), ("--fov", 0), ("--position", "left"), ("--device", "tpu"), ("--ev", "nan")]
)
def test_an_impossible_option_gets_one_line(run, photo, wrong):
    status, output, messages = run("estimate", photo, *wrong)
    assert (status, output, messages.count("\n")) == (1, "", 1)


def test_a_list_of_numbers_does_not_swallow_the_photo_after_it(run, photo, flags):
    lists = ("--ev", 0, "-2.5", photo, "--position", "0.3,0.5", photo)
    assert run("estimate", "--method", "single", *flags, *lists)[:2] == (0, f"{photo.parent}/room_at0.3,0.5.exr\n")
    assert Probe.load(photo.with_name("room_at0.3,0.5.exr")).record.settings["ev"] == [0, -2.5]


def test_verify_reports_digests_layers_and_what_fast_costs(run, photo, flags, tiny_hub, monkeypatch):
    status, report, _ = run("verify", photo, *flags, "--refreshes", 2)
    assert (status, report.count("DIFFERS")) == (1, 8)
    assert "turbo LoRA: all 88 layers matched" in report
    assert str(tiny_hub) not in report
    by_fast, by_seed = map(float, next(line for line in report.splitlines() if "si_rmse/mirror" in line).split()[1:])
    assert 0 < by_fast < by_seed

    for name in ("SDXL", "CONTROLNET", "SDXL_VAE", "DEPTH", "TURBO_LORA", "EXPOSURE_LORA"):
        row = getattr(checkpoints, name)
        digests = {
            file: known and hashlib.sha256((tiny_hub / row.repo / file).read_bytes()).hexdigest()
            for file, known in row.files.items()
        }
        monkeypatch.setattr(checkpoints, name, replace(row, files=digests))
    status, report, _ = run("verify", photo, *flags)
    assert (status, report.count("\nok ")) == (0, 8)
