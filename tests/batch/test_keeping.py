"""A rerun loses nothing: other results move aside, and what the user touched is kept."""

import json
import os
import shutil
import stat
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from chromeball import ChromeballError, Probe
from chromeball.files.hdr import read_attribute, write_hdr
from chromeball.files.outputs import read_recipe

BOTH = pytest.mark.parametrize("table_only", [False, True])


@pytest.fixture
def card(tmp_path, write_photo):
    return write_photo(tmp_path / "card/IMG_0001.jpg", 0).parent


def names(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


@BOTH
def test_a_second_cards_photo_moves_the_first_ones_result_aside(estimate, card, out, rows, write_photo, table_only):
    estimate(card, table_only=table_only, preview=not table_only)
    (first,) = rows().values()
    files = {path.name: path.read_bytes() for path in out.glob("IMG*")}
    second = write_photo(card.with_name("second") / "IMG_0001.jpg", 1).parent
    assert estimate(second, table_only=table_only) == (1, 0, 0)
    assert rows()["IMG_0001.jpg"]["sha256"] != first["sha256"]
    assert json.loads((out / "chromeball.old1.jsonl").read_bytes())["sh_total"] == first["sh_total"]
    for name, content in files.items():
        assert (out / name.replace("0001", "0001.old1")).read_bytes() == content
    assert len(files) == (0 if table_only else 2)
    assert not (out / "IMG_0001_preview.png").exists()


def test_a_damaged_second_photo_loses_no_row(estimate, card, out, rows):
    estimate(card, table_only=True)
    (first,) = rows().values()
    (card / "IMG_0001.jpg").write_bytes(b"damaged")
    assert estimate(card, table_only=True) == (0, 0, 1)
    assert json.loads((out / "chromeball.old1.jsonl").read_bytes()) == first


def test_other_settings_move_aside_in_one_line_and_the_same_are_skipped(estimate, card, caplog):
    photo = card / "IMG_0001.jpg"
    estimate(photo, None, width=128, fov=40, preview=True)
    assert estimate(photo, None) == (1, 0, 0)
    (line,) = (message for message in caplog.messages if "old1" in message)
    assert line.endswith("is now IMG_0001.old1.exr, with its side file")
    assert Probe.load(card / "IMG_0001.old1.exr").camera.fov_degrees == 40
    assert (estimate(photo, None), estimate(photo, None, force=True)) == ((0, 1, 0), (1, 0, 0))
    assert estimate(card, None) == (0, 1, 0), "a result that moved aside was taken for a photo"
    assert [name for name in names(card) if "old" in name] == ["IMG_0001.old1.exr", "IMG_0001.old1_preview.png"]


def test_force_replaces_a_probe_and_its_preview_goes_too(estimate, card, out):
    estimate(card, preview=True)
    assert estimate(card, fov=40, force=True) == (1, 0, 0)
    assert names(out) == ["IMG_0001.exr", "chromeball.jsonl"]


def test_a_fast_run_moves_an_exact_one_aside_with_its_balls(estimate, card, out, quick):
    options = quick | {"method": "turbo", "steps": 2, "ev": 0, "keep_balls": out, "seed": 3, "prompt": "a ball"}
    estimate(card, **options)
    estimate(card, **options, fast=True)
    assert [Probe.load(out / f"IMG_0001{old}.exr").record.settings["fast"] for old in (".old1", "")] == [False, True]
    run = read_recipe(out / "IMG_0001_ev0.old1.png")["run"]
    assert (run["fast"], run["seed"], run["prompt"]) == (False, 3, "a ball")


def paint_in_python(path):
    probe = Probe.load(path)
    probe.radiance[:4] *= 2
    probe.save(path)


def correct_pitch(path):
    probe = Probe.load(path)
    replace(probe, camera=replace(probe.camera, pitch_degrees=-33.0)).save(path)


def paint_keeping_the_header(path):
    header = {name: read_attribute(path, name) for name in ("chromeball", "chromeball_job", "ChromeballSeal")}
    write_hdr(path, 2 * Probe.load(path).radiance, ".exr", header)


def paint_dropping_the_header(path):
    write_hdr(path, 2 * Probe.load(path).radiance, ".exr")


def protect(path):
    path.chmod(stat.S_IREAD)


@pytest.mark.parametrize(
    "change", [paint_in_python, correct_pitch, paint_keeping_the_header, paint_dropping_the_header, protect]
)
def test_a_probe_that_the_user_touched_is_kept(run, card, light_hub, rows, write_photo, change):
    options = ("--method", "instant", "--models", light_hub, "--head", light_hub, "--width", 32)
    run("estimate", card, *options)
    probe = card / "IMG_0001.exr"
    change(probe)
    mine = probe.read_bytes()
    write_photo(card / "IMG_0002.jpg", 1)

    status, _, messages = run("estimate", card, *options, "--fov", 40)
    assert (status, "1 estimated, 0 already done, 1 kept" in messages) == (0, True)
    assert f"{probe}: " in messages
    assert [row["status"] for row in rows(card).values()] == ["ok", "ok"]
    status, _, messages = run("estimate", card / "IMG_0001.jpg", *options, "--fov", 40)
    assert (status, "so it is kept" in messages, probe.read_bytes()) == (1, True, mine)
    assert run("estimate", card, *options, "--fov", 40, "--force")[0] == 0
    assert Probe.load(probe).camera.fov_degrees == 40


def test_a_finished_folder_that_was_made_read_only_is_still_finished(estimate, card, out):
    estimate(card)
    for path in out.iterdir():
        protect(path)
    assert estimate(card) == (0, 1, 0)


def test_corrections_given_to_estimate_are_settings_like_any_other(estimate, card, out):
    counts = [estimate(card, turn=degrees) for degrees in (10, 10, 20, None)]
    assert counts == [(1, 0, 0), (0, 1, 0), (1, 0, 0), (1, 0, 0)]
    assert len(list(out.glob("*.exr"))) == 3


def test_a_retouched_preview_is_kept_and_is_no_photo(estimate, card, caplog):
    estimate(card, None, preview=True)
    preview = card / "IMG_0001_preview.png"
    Image.fromarray(255 - np.asarray(Image.open(preview))).save(preview)
    mine = preview.read_bytes()
    assert estimate(card, None, preview=True) == (0, 0, 0)
    assert (preview.read_bytes(), f"{preview}: already exists" in caplog.text) == (mine, True)


def test_a_kept_probe_gets_its_row_back(estimate, card, out, rows):
    estimate(card)
    correct_pitch(out / "IMG_0001.exr")
    (out / "chromeball.jsonl").unlink()
    assert estimate(card) == estimate(card) == (0, 0, 0)
    assert rows()["IMG_0001.jpg"]["pitch_degrees"] == -33


@pytest.mark.parametrize("option", ["head", "models"])
def test_weights_count_to_their_last_byte(estimate, card, out, light_hub, tmp_path, option):
    if option == "head":
        given = weights = shutil.copyfile(light_hub / "head.safetensors", tmp_path / "head.safetensors")
    else:
        given = shutil.copytree(light_hub, tmp_path / "hub")
        weights = next(given.rglob("model.safetensors"))
    options = {"models": light_hub, "head": light_hub, option: given}
    assert (estimate(card, **options), estimate(card, **options)) == ((1, 0, 0), (0, 1, 0))
    content = bytearray(weights.read_bytes())
    content[-4] ^= 1
    weights.write_bytes(content)
    assert estimate(card, **options) == (1, 0, 0)
    assert (out / "chromeball.old1.jsonl").exists()


@pytest.mark.parametrize(
    "save_again",
    [
        lambda rows: "\ufeff" + "".join(json.dumps(row) + "\r\n" for row in rows),
        lambda rows: "\n" + "\n\n".join(json.dumps(row, sort_keys=True) for row in rows),
        lambda rows: "\n".join(json.dumps({k: v for k, v in row.items() if v is not None}) for row in rows),
    ],
    ids=["byte order mark", "reordered keys", "no nulls"],
)
def test_a_table_that_was_saved_again_resumes(estimate, card, out, rows, write_photo, save_again):
    estimate(card, table_only=True)
    (out / "chromeball.jsonl").write_bytes(save_again(rows().values()).encode())
    write_photo(card / "IMG_0002.jpg", 1)
    assert (estimate(card, table_only=True), len(rows())) == ((1, 1, 0), 2)


@pytest.mark.parametrize(
    ("indent", "end", "encoding"), [(2, "", "utf-8"), (None, "", "utf-16"), (None, ",\n", "utf-8")]
)
def test_a_table_in_another_form_is_refused_whole(estimate, card, out, rows, indent, end, encoding):
    estimate(card, table_only=True)
    content = (json.dumps(rows()["IMG_0001.jpg"], indent=indent) + end).encode(encoding)
    (out / "chromeball.jsonl").write_bytes(content)
    with pytest.raises(ChromeballError, match=r"line 1 .* one line of JSON in UTF-8"):
        estimate(card, table_only=True)
    assert (out / "chromeball.jsonl").read_bytes() == content


def test_an_unreadable_folder_fails_the_run_and_the_rest_go_on(run, card, light_hub, monkeypatch):
    """Modes do not bind root, so they are mocked."""
    (card / "private").mkdir()
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("private"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    status, output, messages = run(
        "estimate", card, "--method", "instant", "--models", light_hub, "--head", light_hub, "--width", 32
    )
    assert (status, output) == (1, f"{card / 'IMG_0001.exr'}\n")
    assert f"error: {card / 'private'}: the folder cannot be read: Permission denied\n" in messages
