import json
import os
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import torch
from PIL import ExifTags, Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import chromeball
from chromeball import ChromeballError, Estimator, Probe, progress
from chromeball.batch.table import Table
from chromeball.estimators.instant.engine import InstantEngine
from chromeball.synthetic.example import example_photo

BOTH = pytest.mark.parametrize("table_only", [False, True])


@contextmanager
def cores(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def test_each_result_is_the_single_photos_whatever_the_batch_order_or_thread(estimate, shoot, out, rows, write_photo):
    """With the real DINOv2, and with shapes and lenses that differ within a batch."""
    write_photo(shoot / "b.jpg", 1, (130, 99))
    write_photo(shoot / "deep/tall.jpg", 5, (48, 64))
    picture, exif = example_photo(128), Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 24
    picture.save(shoot / "lens.jpg", exif=exif)
    estimate(models=None, width=128, batch_size=6)
    with cores(2):
        backwards = sorted(shoot.glob("*.jpg"), reverse=True)
        estimate(backwards, out / "other", models=None, width=128, batch_size=1, table_only=True)
        assert torch.get_num_threads() == 2
    assert [path.name for path in (out / "other").glob("[!.]*")] == ["chromeball.jsonl"]
    estimator, others = Estimator("instant", width=128, device="cpu"), rows(out / "other")
    assert (len(rows()), len(others), any(row["key_direction"] for row in others.values())) == (6, 3, True)
    for path, first in rows().items():
        probe = estimator(shoot / path)
        saved, lighting = Probe.load(out / first["probe"]), chromeball.find_lights(probe)
        assert first["probe"] == Path(path).with_suffix(".exr").as_posix()
        assert (saved.record, saved.camera) == (probe.record, probe.camera)
        np.testing.assert_allclose(saved.radiance, probe.radiance, rtol=1e-3, atol=1e-5)
        for row in (first, others.get(path, first)):
            assert (row["status"], row["method"], row["seed"]) == ("ok", "instant", 0)
            assert row["confidence"] == probe.record.confidence
            np.testing.assert_allclose(row["sh_total"], lighting.sh_total, atol=1e-3 * lighting.sh_total.max())
            assert bool(row["key_direction"]) == bool(lighting.lights)
            for key in lighting.lights[:1]:
                assert row["key_direction"] == pytest.approx(key.direction, abs=1e-3)
                assert row["key_irradiance"] == pytest.approx(key.irradiance, rel=5e-3)


@pytest.mark.skipif(os.name != "posix", reason="other systems refuse such names")
def test_pandas_opens_the_table_and_odd_names_stay_text(run, light_hub, tmp_path, out, write_photo):
    names = ["007", "=cmd().jpg", 'line\nbreak, "quoted".jpg', "NaN", "2024-01-01", "café.jpg"]
    photos = [write_photo(tmp_path / name, 0) for name in names]
    (tmp_path / "bad.jpg").write_bytes(b"not a photo")
    options = (
        "-o",
        out,
        "--table-only",
        "--method",
        "instant",
        "--width",
        64,
        "--models",
        light_hub,
        "--head",
        light_hub,
    )
    status, output, messages = run("estimate", *photos, tmp_path / "bad.jpg", *options)
    assert (status, output, "1 of 7 photos" in messages) == (1, f"{out / 'chromeball.jsonl'}\n", True)
    table = pandas.read_json(out / "chromeball.jsonl", lines=True, dtype=False).set_index("path")
    assert sorted(table.index) == sorted([*names, "bad.jpg"])
    assert (table.status["bad.jpg"], "not a picture" in table.error["bad.jpg"]) == ("failed", True)
    assert np.stack(table[table.status == "ok"].sh_total).shape == (6, 9, 3)
    assert set(table.format) == {1}


@BOTH
def test_a_rerun_opens_nothing_and_redoes_what_changed(estimate, shoot, rows, guessed, write_photo, table_only):
    assert estimate(table_only=table_only) == (4, 0, 0)
    before, opening = rows(), Path.open
    with pytest.MonkeyPatch.context() as patch:
        opened = []
        patch.setattr(Path, "open", lambda path, *more: opened.append(path.name) or opening(path, *more))
        assert estimate(table_only=table_only) == (0, 4, 0)
    assert [name for name in opened if name.endswith((".jpg", ".png", ".exr"))] == [
        "a.jpg"
    ]  # to see that there is a photo

    old = (shoot / "b.jpg").stat()
    write_photo(shoot / "b.jpg", 9)
    os.utime(shoot / "b.jpg", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert (shoot / "b.jpg").stat().st_size == old.st_size
    (shoot / "a.jpg").touch()
    guessed.clear()
    assert (estimate(table_only=table_only), guessed) == ((1, 3, 0), [["b.jpg"]])
    assert {path for path, row in rows().items() if row["sh_total"] != before[path]["sh_total"]} == {"b.jpg"}
    assert rows()["a.jpg"]["photo_stamp"] != before["a.jpg"]["photo_stamp"]


@BOTH
def test_a_moved_tree_keeps_its_results(estimate, shoot, out, guessed, table_only):
    estimate(table_only=table_only)
    guessed.clear()
    moved = shoot.rename(shoot.with_name("moved"))
    (moved / "b.jpg").touch()
    assert (estimate(moved, table_only=table_only), guessed) == ((0, 4, 0), [])
    assert not list(out.rglob("*.old*"))


@BOTH
def test_a_change_of_settings_or_of_weights_is_redone(estimate, shoot, rows, light_hub, tmp_path, table_only):
    head, photos = load_file(light_hub / "head.safetensors"), shoot / "deep/er"
    metadata = safe_open(light_hub / "head.safetensors", "pt").metadata()
    save_file({name: 0.99 * values for name, values in head.items()}, tmp_path / "head.safetensors", metadata)
    options = {"table_only": table_only}
    for change in ({}, {"fov": 40}, {"fov": None}, {"width": 32}, {"head": tmp_path / "head.safetensors"}):
        options |= change
        assert (estimate(photos, **options), estimate(photos, **options)) == ((1, 0, 0), (0, 1, 0))
        assert (rows()["c.png"]["fov_degrees"] == 40) == (options.get("fov") == 40)
    save_file({name: 1.01 * values for name, values in head.items()}, tmp_path / "head.safetensors", metadata)
    assert estimate(photos, **options) == (1, 0, 0)


def test_maps_stand_in_for_a_lost_table_but_a_table_not_for_lost_maps(estimate, out, rows, guessed):
    estimate(table_only=True)
    assert estimate() == (4, 0, 0)
    assert estimate(table_only=True) == (0, 4, 0)
    before = rows()
    (out / "b.exr").unlink()
    os.truncate(out / "a.exr", (out / "a.exr").stat().st_size - 100)
    assert estimate() == (2, 2, 0)
    (out / "chromeball.jsonl").unlink()
    guessed.clear()
    assert (estimate(preview=True), guessed) == ((0, 4, 0), [])
    assert (out / "deep/a_preview.png").exists()
    assert rows()["deep/a.jpg"]["sh_total"] == before["deep/a.jpg"]["sh_total"]


@BOTH
def test_a_quick_run_keeps_a_slow_ones_row(estimate, shoot, out, rows, quick, table_only):
    photos = shoot / "deep/er"
    assert estimate(photos, method="single", **quick | {"steps": 1, "ev": 0}, table_only=table_only) == (1, 0, 0)
    slow = rows()
    assert estimate(photos, table_only=table_only) == (1, 0, 0)
    earlier = json.loads((out / "chromeball.old1.jsonl").read_bytes())
    assert earlier == slow["c.png"] | {"probe": None, "outputs_stamp": None}
    assert rows()["c.png"]["method"] == "instant"


def test_several_positions_have_one_row_and_resume_one_by_one(estimate, shoot, out, rows, quick):
    options = {**quick, "method": "single", "steps": 1, "ev": 0, "positions": [(0.3, 0.5), (0.7, 0.5)]}
    options |= {"photos": shoot / "deep/er", "keep_balls": out / "balls"}
    assert (estimate(**options), estimate(**options)) == ((1, 0, 0), (0, 1, 0))
    first = (out / "c_at0.3,0.5.exr").stat().st_mtime_ns
    (out / "balls/c_at0.7,0.5_ev0.png").unlink()
    assert estimate(**options) == (1, 0, 0)
    assert (out / "balls/c_at0.7,0.5_ev0.png").exists()
    assert (out / rows()["c.png"]["probe"]).stat().st_mtime_ns == first


def test_shards_divide_the_photos_and_share_a_table(estimate, rows):
    counts = [estimate(shard=f"{index}/3") for index in range(3)]
    assert sum(count for count, _, _ in counts) == len(rows()) == 4 > max(counts)[0]
    assert estimate() == (0, 4, 0)


def test_a_disk_that_is_too_small_is_refused_first(estimate, out, monkeypatch, guessed):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=4 * 10**6))
    with pytest.raises(ChromeballError, match=r"needs about 0\.01 GB.*--table-only"):
        estimate(width=512)
    assert (guessed, out.exists()) == ([], False)
    assert estimate(width=512, table_only=True) == (4, 0, 0)


@pytest.mark.parametrize("content", [b'{"mine": 1}\n', b'{"format":2,"path":"a.jpg"}\n', b'{"format":1,"path":"a"}\n'])
def test_someone_elses_table_is_left_alone(estimate, out, content):
    out.mkdir()
    (out / "chromeball.jsonl").write_bytes(content)
    with pytest.raises(ChromeballError, match=r"not chromeball's|newer|edited"):
        estimate(force=True)
    assert (out / "chromeball.jsonl").read_bytes() == content


@pytest.mark.parametrize(
    "wrong",
    [
        ("--table-only",),
        ("-o", "out", "--table-only", "--preview"),
        ("--shard", "3/3"),
        ("--workers", 0),
        ("--workers", 2, "--device", "cuda:1"),
        ("--scheduler", "inproc://a/1/1"),
        ("--batch-size", 0),
    ],
)
def test_an_impossible_batch_gets_one_line(run, photo, wrong):
    status, output, messages = run("estimate", photo, *wrong)
    assert (status, output, messages.count("\n")) == (1, "", 1)


def test_stages_overlap_and_the_work_in_hand_does_not_grow(estimate, shoot, out, write_photo, monkeypatch):
    for index in range(12):
        write_photo(shoot / f"more/{index}.jpg", index, (48, 16))
    read, add, guess = Estimator.read, Table.add, InstantEngine.predict
    reads, leads, files, second_read = [], [], set(), threading.Event()

    def reading(*arguments):
        reads.append(None)
        if len(reads) == 2:
            second_read.set()
        return read(*arguments)

    def guessing(*arguments):
        assert second_read.wait(60), "the next photo is not decoded while the models run"
        return guess(*arguments)

    def adding(table, added):
        leads.append(len(reads) - len(leads))
        add(table, added)
        files.add(table.path.stat().st_ino)

    monkeypatch.setattr(Estimator, "read", reading)
    monkeypatch.setattr(InstantEngine, "predict", guessing)
    monkeypatch.setattr(Table, "add", adding)
    with cores(1):
        assert estimate(batch_size=1, table_only=True) == (16, 0, 0)
    assert max(leads) <= 4
    assert files == {(out / "chromeball.jsonl").stat().st_ino}, "the table was rewritten"


def test_with_no_terminal_the_time_left_is_logged(monkeypatch, caplog):
    caplog.set_level("INFO", "chromeball")
    clock = iter(range(0, 1000, 40))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    assert list(progress.track_long(range(5), "photos", 5)) == list(range(5))
    assert caplog.messages == ["2 of 5 photos; 02:00 left", "4 of 5 photos; 00:40 left"]
