"""What a probe knows, how that is stored, and what happens to it when the user changes the pixels."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import chromeball
from chromeball import Camera, ChromeballError, Light, Probe
from chromeball.files.hdr import read_attribute, write_hdr
from chromeball.light.discs import add_light, energy_per_irradiance
from chromeball.light.frame import angle_between, direction, directions, energy
from chromeball.probe.record import Record

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1"


def resave(path, pixels=None, **changes):
    """As another program would: it keeps the attribute, and knows nothing of what it means."""
    header = json.loads(read_attribute(path, "chromeball"))
    header["camera"] |= changes.pop("in_camera", {})
    pixels = Probe.load(path).radiance if pixels is None else pixels
    write_hdr(path, pixels, ".exr", {"chromeball": json.dumps(header | changes)})
    return path


@given(st.floats(-180, 180), st.floats(-90, 90), st.floats(0, 180), st.sampled_from([1, 3, 32, 200]))
def test_a_key_has_the_same_energy_at_any_width(azimuth, elevation, size, height):
    towards = direction(*torch.tensor([azimuth, elevation]).deg2rad())
    baked = add_light(torch.zeros(height, 2 * height, 3), Light(tuple(towards.tolist()), (3, 2, 1), size))
    assert energy(baked).tolist() == pytest.approx([each * energy_per_irradiance(size) for each in (3, 2, 1)], rel=1e-4)
    if height == 200:
        facing = (directions(height) @ towards).clamp(min=0)[..., None]
        assert energy(baked * facing).tolist() == pytest.approx([3, 2, 1], rel=0.01)
        assert math.degrees(angle_between(energy(baked[..., :1] * directions(height)), towards)) < 0.25


@pytest.mark.parametrize(("name", "tolerance"), [("a.exr", 0.002), ("a.hdr", 0.1)])
def test_the_parts_come_back(make_probe, tmp_path, name, tolerance):
    probe = make_probe(128, white=31)
    loaded = Probe.load(probe.save(tmp_path / name))
    assert (loaded.key, loaded.white, loaded.camera, loaded.edited) == (probe.key, 31, probe.camera, False)
    torch.testing.assert_close(loaded.ambient, probe.ambient, rtol=tolerance, atol=0)
    assert loaded.ambient.max() < 31 * 4 < loaded.radiance.max()


def test_an_edited_file_is_one_plain_rgb_picture_that_states_its_frame(sunny, tmp_path):
    edited = chromeball.edit(sunny, tmp_path / "a.exr", key=(10, 60))
    with OpenEXR.File(str(tmp_path / "a.exr")) as file:
        assert (len(file.parts), list(file.channels())) == (1, ["RGB"])
        assert np.array_equal(file.channels()["RGB"].pixels, edited.radiance)
        header = json.loads(file.header()["chromeball"])
    assert (header["format"], header["edits"], header["camera"]["size"]) == (2, [{"key": [10, 60]}], [160, 120])
    assert "right-handed" in header["frame"]["axes"]
    assert "Rec. 709" in header["units"]["colour"]


@pytest.mark.parametrize("width", [64, 1000])
def test_consumers_get_the_known_key_and_not_its_glow(sunny, width):
    (key,) = chromeball.find_lights(chromeball.level(chromeball.resize(sunny, width))).lights
    assert (key.irradiance, key.angular_diameter_degrees) == (sunny.key.irradiance, 0.53)
    assert key.direction == pytest.approx(direction(*torch.tensor([110.0, 40]).deg2rad()).tolist(), abs=1e-5)
    whole = chromeball.find_lights(sunny, max_lights=0).ambient
    torch.testing.assert_close(energy(whole.tensor), energy(sunny.tensor), rtol=0.01, atol=0)


@pytest.mark.parametrize("how", ["in place", "replace", "constructor", "another program"])
def test_changed_pixels_win(sunny, tmp_path, how):
    path, sunless = sunny.save(tmp_path / "a.exr"), sunny.radiance.clip(max=0.6)
    if how == "in place":
        changed = Probe.load(path)
        changed.radiance[:] = sunless
    elif how == "replace":
        changed = replace(sunny, radiance=sunless)
    elif how == "constructor":
        changed = Probe(sunless, sunny.camera, sunny.record)
    else:
        changed = Probe.load(resave(path, sunless))
    for each in (changed, Probe.load(changed.save(tmp_path / "b.exr"))):
        assert (each.key, each.edited, each.camera) == (None, True, sunny.camera)
        assert chromeball.find_lights(each).lights == []
        np.testing.assert_array_equal(each.ambient, sunless)
    with pytest.raises(ChromeballError, match="kept"):
        sunny.save(tmp_path / "b.exr")


def test_a_camera_changed_by_hand_keeps_the_key_and_counts_as_an_edit(sunny, tmp_path):
    in_python = replace(sunny, camera=replace(sunny.camera, pitch_degrees=5))
    in_the_file = Probe.load(resave(sunny.save(tmp_path / "a.exr"), in_camera={"pitch_degrees": 5}))
    for each in (in_python, in_the_file):
        assert (each.key, each.edited, each.camera.pitch_degrees) == (sunny.key, True, 5)


def test_an_hdr_that_was_saved_again_keeps_its_camera(sunny, tmp_path, caplog):
    caplog.set_level("INFO")
    for path in (sunny.save(tmp_path / "a.hdr"), Path(shutil.copytree(FORMAT_1, tmp_path / "old"), "square.hdr")):
        before = Probe.load(path)
        write_hdr(path, before.radiance * 2, ".hdr")
        after = Probe.load(path)
        assert (after.camera, after.key, after.edited) == (before.camera, None, True)
        assert after.radiance.sum() == pytest.approx(2 * before.radiance.sum(), rel=0.02)
    assert caplog.text.count("pixels were changed") == 2


@pytest.mark.parametrize("value", [math.nan, math.inf, None, "12", True, [1], 1e300])
@pytest.mark.parametrize("name", ["pitch_degrees", "roll_degrees", "fov_degrees", "aspect", "height_metres"])
def test_a_bad_camera_is_named(make_probe, tmp_path, name, value):
    path = resave(make_probe(4).save(tmp_path / "a.exr"), in_camera={name: value})
    with pytest.raises(ChromeballError, match=f"a.exr: .* damaged .*{name}"):
        chromeball.export(path, "json")


@pytest.mark.parametrize(
    "damage",
    [
        {"camera": None},
        {"format": "2"},
        {"settings": None},
        {"source": 3},
        {"confidence": math.nan},
        {"white": 0},
        {"white": "1"},
        {"key": 1},
        {"key": {"direction": [0, 0, 0], "irradiance": [1, 1, 1], "angular_diameter_degrees": 1}},
        {"key": {"direction": [0, 1, 0], "irradiance": [1, None, 1], "angular_diameter_degrees": 1}},
        {"edits": [3]},
        {"edits": [{"turn": "left"}]},
        {"in_camera": {"size": [0, 1]}},
    ],
)
def test_any_other_bad_value_is_refused(make_probe, tmp_path, damage):
    path = resave(make_probe(4).save(tmp_path / "a.exr"), **damage)
    with pytest.raises(ChromeballError, match="damaged"):
        Probe.load(path)


@pytest.mark.parametrize(("settings", "white"), [({}, 1), ({"linear_photo": True}, 3.5)])
def test_exports_are_exposed_as_they_say(make_probe, tmp_path, settings, white):
    lifted = make_probe(16, white=3.5)
    path = replace(lifted, record=replace(lifted.record, settings=settings)).save(tmp_path / "a.exr")
    manifest = json.loads(chromeball.export(path, "json")[0].read_text())
    assert manifest["units"]["white"] == white
    assert manifest["lights"][0]["irradiance"] == pytest.approx([4 * white, 3.6 * white, 3 * white])


def test_a_linear_photo_keeps_its_units_whatever_its_name(light_hub, picture, tmp_path):
    path = tmp_path / "plate.exr"
    write_hdr(path, np.asarray(picture, np.float32), ".exr")
    estimator = chromeball.Estimator("instant", models=light_hub, head=light_hub, width=32)
    for number, photo in enumerate([path, path.read_bytes(), shutil.copy(path, tmp_path / "upload")]):
        probe = estimator(photo)
        manifest = json.loads(chromeball.export(probe, "json", tmp_path / f"{number}.json")[0].read_text())
        assert manifest["units"]["white"] == pytest.approx(probe.white) and probe.white > 100


def test_a_format_1_export_moves_aside_with_its_map(tmp_path):
    for path in FORMAT_1.glob("square*"):
        shutil.copy(path, tmp_path)
    chromeball.export(tmp_path / "square.exr", "json")
    stored = json.loads((FORMAT_1 / "square_lights.json").read_text())
    moved = json.loads((tmp_path / "square_lights.old1.json").read_text())
    assert moved == stored | {"ambient_map": "square_lights.old1_ambient.exr"}
    assert (tmp_path / moved["ambient_map"]).read_bytes() == (FORMAT_1 / stored["ambient_map"]).read_bytes()


@pytest.mark.parametrize("name", ["square.exr", "square.hdr"])
def test_format_1_opens_whole(name, tmp_path):
    probe = Probe.load(FORMAT_1 / name)
    settings = {"finish": True, "head": None, "width": 64}
    assert probe.camera == Camera(65.8, 4 / 3, -11.3, -0.1, 1.5)
    assert replace(probe.record, sha256=None) == Record("square.png", None, "instant", 0, settings, 0.696)
    assert probe.radiance.sum() == pytest.approx(7801.06, rel=0.005)

    stored = json.loads((FORMAT_1 / "square_lights.json").read_text())
    exported = json.loads(chromeball.export(probe, "json", tmp_path)[0].read_text())
    assert stored.keys() <= exported.keys()
    assert exported["camera"] == stored["camera"]
    for field in ("direction", "irradiance"):
        assert exported["lights"][0][field] == pytest.approx(stored["lights"][0][field], rel=0.01)
    assert Probe.load(FORMAT_1 / stored["ambient_map"]).radiance.shape == (32, 64, 3)
