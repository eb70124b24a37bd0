import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
import torch

from chromeball import Camera, ChromeballError, Probe, adjust, find_lights
from chromeball.files.hdr import write_hdr
from chromeball.probe.record import Record


@pytest.fixture
def probe():
    radiance = np.random.default_rng(0).uniform(0.5, 1, (16, 32, 3)).astype(np.float32)
    radiance[3, 4] = 2e5
    record = Record('a "b"\n写.jpg', "00ff", "turbo", 7, {"ev": [0, -2.5]}, 0.5)
    return Probe.from_parts(torch.from_numpy(radiance), None, Camera(50, 1.5, -10, 2), record)


def foreign(path, channels, **header):
    with OpenEXR.File({"type": OpenEXR.scanlineimage, **header}, channels) as file:
        file.write(str(path))
    return path


@pytest.mark.parametrize(("name", "tolerance"), [("a.exr", 0), ("a.HDR", 0.016)])
def test_everything_comes_back(probe, tmp_path, name, tolerance):
    loaded = Probe.load(probe.save(tmp_path / "new" / name))
    assert (loaded.camera, loaded.record) == (probe.camera, probe.record)
    assert np.allclose(loaded.radiance, probe.radiance, rtol=tolerance, atol=0)


def test_another_reader_sees_float32_rgb(probe, tmp_path):
    with OpenEXR.File(str(probe.save(tmp_path / "a.exr"))) as file:
        assert np.array_equal(file.channels()["RGB"].pixels, probe.radiance)


def test_format_1_still_opens(tmp_path):
    camera = {"fov_degrees": 50, "aspect": 1.5, "pitch_degrees": -3, "roll_degrees": 1, "height_metres": 1.5}
    record = {"source": "a.jpg", "sha256": "00", "method": "instant", "seed": 0, "settings": {}, "confidence": 0.4}
    header = {"format": 1, "camera": camera, **record}
    pixels = {"RGB": np.ones((2, 4, 3), np.float32)}
    loaded = Probe.load(foreign(tmp_path / "a.exr", pixels, chromeball=json.dumps(header)))
    assert (loaded.camera, loaded.record) == (Camera(**camera), Record(**record))
    with pytest.raises(ChromeballError, match="newer"):
        Probe.load(foreign(tmp_path / "b.exr", dict(pixels), chromeball=json.dumps(header | {"format": 3})))


def test_a_published_panorama_is_repaired_and_its_sun_stays_a_sun(tmp_path, caplog):
    pixels = np.full((8, 16, 4), 0.5, np.float16)
    pixels[1, 1, :3], pixels[2, 5, 0], pixels[4, 0, :3], pixels[5, 5, 1] = np.inf, -0.01, np.nan, -np.inf
    radiance = Probe.load(foreign(tmp_path / "a.exr", {"RGBA": pixels})).radiance
    assert radiance[1, 1].min() >= 65504
    assert (radiance[2, 5, 0], radiance[4, 0, 0]) == (0, 0.5)
    assert "2 negative, 1 NaN, 1 overflowed" in caplog.text


@pytest.mark.parametrize("names", [["Y"], [f"View.{layer}.{c}" for layer in ("Combined", "Albedo") for c in "RGB"]])
def test_grey_and_layered_panoramas(tmp_path, names):
    channels = {name: np.full((4, 8), 9 if "Albedo" in name else 2, np.float32) for name in names}
    assert (Probe.load(foreign(tmp_path / "a.exr", channels)).radiance == 2).all()


def test_what_is_not_a_panorama_is_named(photo, tmp_path):
    write_hdr(tmp_path / "square.exr", np.ones((8, 8, 3)), ".exr")
    for path, cause in ((photo, "not HDR"), (tmp_path / "square.exr", "2:1")):
        with pytest.raises(ChromeballError, match=cause):
            Probe.load(path)


@pytest.mark.parametrize("radiance", [np.ones((4, 4, 3)), -np.ones((2, 4, 3)), np.full((2, 4, 3), np.nan)])
def test_a_probe_is_always_sound(radiance):
    with pytest.raises(ChromeballError, match="radiance"):
        Probe(radiance)


@pytest.mark.parametrize("suffix", [".exr", ".hdr"])
def test_another_result_moves_aside_and_a_foreign_file_stays(probe, tmp_path, suffix):
    path = probe.save(probe.save(tmp_path / f"a{suffix}"))
    replace(probe, record=replace(probe.record, seed=8)).save(path)
    assert [Probe.load(each).record.seed for each in sorted(tmp_path.glob(f"*{suffix}"))] == [8, 7]
    write_hdr(path, np.ones((2, 4, 3)), suffix)
    with pytest.raises(ChromeballError, match="not chromeball's"):
        probe.save(path)
    assert Probe.load(probe.save(path, force=True)).record == probe.record


def test_two_adjustments_are_both_kept_and_no_estimate_replaces_them(probe, tmp_path):
    for changed in (probe, adjust(probe, 90), adjust(probe, 45), find_lights(probe).ambient):
        path = changed.save(tmp_path / "a.exr")
    assert len(list(tmp_path.iterdir())) == 4
    with pytest.raises(ChromeballError, match="changed and saved"):
        probe.save(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(probe, tmp_path, monkeypatch):
    def full_disk(path, *unused):
        Path(path).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = probe.save(tmp_path / "a.exr").read_bytes()
    monkeypatch.setattr("chromeball.probe.stored.write_hdr", full_disk)
    with pytest.raises(ChromeballError, match="No space left"):
        probe.save(tmp_path / "a.exr")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
