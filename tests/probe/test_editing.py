import json
import math
import shutil
import stat
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import chromeball
from chromeball import Camera, ChromeballError, Probe, edit, info
from chromeball.files.hdr import write_hdr
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, direction, directions, energy, lookup, resize, spot
from chromeball.light.temperature import black_body
from chromeball.probe.edits import EditOptions, Edits
from chromeball.probe.guides import HORIZON_COLOUR, KEY_COLOUR

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1"


def towards(azimuth, elevation):
    return direction(*torch.tensor([azimuth, elevation]).float().deg2rad())


def miss(probe, azimuth, elevation):
    """Degrees from a direction to the strongest light in the pixels alone."""
    light = chromeball.find_lights(Probe(probe.radiance, probe.camera)).lights[0]
    return math.degrees(angle_between(torch.tensor(light.direction), towards(azimuth, elevation)))


def ambient_at(probe, azimuth, elevation):
    return float(luminance(lookup(probe.ambient, towards(azimuth, elevation) @ probe.camera.to_level())))


def same_energy(first, second, tolerance=0.01):
    torch.testing.assert_close(energy(first.tensor), energy(second.tensor), rtol=tolerance, atol=0)


def test_the_keywords_are_the_edits():
    assert EditOptions.__annotations__.keys() == {field.name for field in fields(Edits)}
    with pytest.raises(TypeError, match="key_colour"):
        edit(Probe(np.ones((2, 4, 3))), key_colour=3)


@given(st.floats(-180, 180), st.floats(10, 90), st.booleans())
def test_the_key_goes_where_it_is_sent_with_its_energy(make_probe, azimuth, elevation, known):
    probe = make_probe() if known else Probe(make_probe().radiance, make_probe().camera)
    moved = edit(probe, key=(azimuth, elevation))
    assert miss(moved, azimuth, elevation) < 1.5
    over_the_photo = known and abs(azimuth) < 60 and elevation < 45
    same_energy(moved, probe, 0.06 if over_the_photo else 0.01)


def test_the_glow_follows_the_key_and_the_scenery_stays(sunny):
    moved = edit(sunny, key=(-100, 35))
    assert ambient_at(sunny, 110, 48) > 2
    assert ambient_at(moved, 110, 48) == pytest.approx(ambient_at(sunny, -160, 48), rel=0.15)
    assert ambient_at(moved, -100, 43) == pytest.approx(ambient_at(sunny, 110, 48), rel=0.15)
    ground = (directions(64) @ sunny.camera.to_level()[1]) < -0.1
    in_photo = sunny.camera.project(directions(64)).abs().amax(-1) < 1
    for each in (moved, edit(sunny, key=(20, 15))):
        torch.testing.assert_close(each.ambient[ground | in_photo], sunny.ambient[ground | in_photo], atol=1e-3, rtol=0)


@pytest.mark.parametrize("is_leaving", [True, False])
def test_a_glow_that_leaves_or_reaches_the_photo_shows_no_outline(sunny, is_leaving):
    above_photo, elsewhere = (0, 20), (150, 40)
    start, end = (above_photo, elsewhere) if is_leaving else (elsewhere, above_photo)
    key = replace(sunny.key, direction=tuple((towards(*start) @ sunny.camera.to_level()).tolist()))
    glow = 0.6 * (15 * (directions(128) @ torch.tensor(key.direction) - 1)).exp()
    probe = Probe.from_parts(0.3 + glow[..., None].expand(-1, -1, 3), key, sunny.camera, sunny.record)

    change = luminance(edit(probe, key=end).ambient - probe.ambient).abs()[..., None]
    inside, outside, beyond = (lookup(change, sunny.camera.rays(torch.tensor([0, -up]))) for up in (0.9, 1.12, 2.2))
    assert inside < 1e-3
    assert outside < 0.1 < beyond


def with_aureole(sunny, height):
    """As the finish step draws it: a steep haze with a little of the sun's light."""
    offsets = (directions(256) - torch.tensor(sunny.key.direction)).norm(dim=-1, keepdim=True) / math.radians(1.6)
    ambient = 0.3 + resize(16 / (1 + offsets**2) ** 2, height).expand(-1, -1, 3)
    return Probe.from_parts(ambient, sunny.key, sunny.camera, sunny.record)


@pytest.mark.parametrize("height", [32, 256])
def test_a_moved_sun_leaves_no_ghost(sunny, height):
    probe = with_aureole(sunny, height)
    old_place = directions(height) @ torch.tensor(probe.key.direction) > math.cos(math.radians(15))
    assert edit(probe, key=(-100, 35)).ambient[old_place].max() < 0.33


def test_a_key_that_is_put_out_is_gone_and_can_be_replaced(sunny):
    dark = edit(with_aureole(sunny, 64), key_strength=0)
    assert info(dark)["key"] is None
    assert miss(edit(dark, key=(20, 30)), 20, 30) < 1.5


@pytest.mark.parametrize(("before", "after"), [(0.53, 40), (50, 0.53)])
def test_resizing_keeps_the_energy(make_probe, before, after):
    probe = make_probe(size=before)
    resized = edit(probe, key_size=after)
    assert resized.key.angular_diameter_degrees == after
    same_energy(resized, probe, 1e-4)


@pytest.mark.parametrize("radius", [20, 70])
def test_a_soft_key_in_a_panorama_can_be_made_a_sun(radius):
    probe = Probe((0.3 + spot(towards(60, 40), radius, 64)[..., None] * torch.tensor([3.0, 3, 3])).numpy())
    assert not info(probe)["key"]["hard"]
    sun = edit(probe, key_size=0.53)
    assert miss(sun, 60, 40) < 6
    assert sun.key.strength > 1.2
    same_energy(sun, probe)


def test_a_window_that_is_only_brightened_keeps_its_shape():
    radiance = np.full((64, 128, 3), 0.2, np.float32)
    radiance[22:30, 80:100] = 30.2
    expected = np.where(radiance > 1, 60.2, 0.2)
    np.testing.assert_allclose(edit(Probe(radiance), key_strength=2).radiance, expected, rtol=1e-4)


def test_a_probe_with_no_key_gains_one(make_probe):
    overcast = make_probe(sun=None)
    assert info(overcast)["key"] is None
    gained = edit(overcast, key=(-30, 50))
    assert miss(gained, -30, 50) < 1.5
    torch.testing.assert_close(gained.ambient, overcast.ambient, atol=1e-3, rtol=0)
    assert info(edit(overcast, key_size=2))["key"]["elevation_degrees"] >= 20


def test_strengths_and_colour(sunny):
    changed = edit(sunny, key_strength=2, fill=0.5, strength=3)
    assert changed.key.irradiance == pytest.approx((24, 21.6, 18))
    torch.testing.assert_close(changed.ambient, 1.5 * sunny.ambient, atol=0.01, rtol=0)
    assert edit(sunny, key_strength=0).radiance.max() < 4
    warm = edit(sunny, key_kelvin=2856).key
    assert warm.illuminance == pytest.approx(sunny.key.illuminance)
    assert warm.colour == pytest.approx((1, 0.448, 0.126), abs=0.005)  # CIE illuminant A
    assert black_body(6500) == pytest.approx((1, 1, 1), abs=0.05)


def test_a_corrected_tilt_leaves_the_picture_as_it_is(sunny):
    tilted = edit(sunny, pitch=-30, roll=-2, camera_height=3)
    assert tilted.camera == replace(sunny.camera, pitch_degrees=-30, roll_degrees=-2, height_metres=3)
    np.testing.assert_allclose(tilted.radiance, sunny.radiance, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("fov", [35, 90])
@pytest.mark.parametrize("known", [True, False])
def test_another_lens_keeps_the_photo_and_the_light_at_their_pixels(make_probe, fov, known):
    probe = edit(make_probe(256, sun=None), key_at=(30, 12))
    probe = probe if known else Probe(probe.radiance, probe.camera)
    changed = edit(probe, fov=fov)
    pixel = (changed.camera.project(torch.tensor(changed.key.direction)) + 1) * torch.tensor([80, 60])
    assert pixel.tolist() == pytest.approx([30, 12], abs=0.5)
    before, after = (Camera(each.camera.fov_degrees).photograph(each.tensor, 30, 40)[8:] for each in (probe, changed))
    assert (after - before).abs().mean() < 0.01
    assert edit(make_probe(), fov=fov).key.direction == pytest.approx(make_probe().key.direction)  # it is behind


def test_a_panorama_is_not_bent_by_a_lens(sunny):
    panorama = Probe(sunny.radiance)
    np.testing.assert_allclose(edit(panorama, fov=30).ambient[40:], panorama.radiance[40:])


def test_edits_add_up_with_no_drift_or_blur(make_probe, tmp_path):
    probe = make_probe(32)
    path = probe.save(tmp_path / "a.exr")
    for _ in range(12):
        edit(path, turn=30)
    for options in ({"fov": 40}, {"key": (0, 80), "strength": 3}, {"key_size": 30, "pitch": 10}, {"fov": 80}):
        edit(path, **options)
    edit(path, fov=60, pitch=-15, key=(110, 40), key_size=0.53, strength=1 / 3)
    np.testing.assert_allclose(Probe.load(path).radiance, probe.radiance, rtol=1e-3, atol=1e-3)
    assert [each.name for each in tmp_path.iterdir()] == ["a.exr"]


@pytest.mark.parametrize("kind", ["a.exr", "a.hdr", "square.exr", "square.hdr", "panorama"])
def test_edits_are_undone_after_saving_and_loading(sunny, tmp_path, kind):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    source = path = tmp_path / kind
    if kind == "panorama":
        source, path = tmp_path / "sky.exr", tmp_path / "edited.exr"
        write_hdr(source, sunny.radiance, ".exr")
    elif not path.exists():
        sunny.save(path)
    estimate = Probe.load(source)
    once = edit(source, path, key=(-120, 55), fill=2)
    edit(path, fov=40, turn=17)
    assert Probe.load(path).record.edits == ({"key": [-120, 55], "fill": 2}, {"fov": 40, "turn": 17})
    np.testing.assert_allclose(edit(path, undo=True).radiance, once.radiance, rtol=1e-4, atol=1e-3)
    edit(path, pitch=3)
    edit(path, reset=True)
    back = Probe.load(path)
    np.testing.assert_allclose(back.radiance, estimate.radiance, rtol=0.02 * (path.suffix == ".hdr"))
    assert (back.camera, back.record, back.edited) == (estimate.camera, estimate.record, False)
    assert not list(tmp_path.glob("*.zip"))
    with pytest.raises(ChromeballError, match="no edit"):
        edit(path, undo=True)


def test_pixels_changed_after_an_edit_are_where_the_next_one_starts(sunny):
    painted = edit(sunny, turn=90)
    painted.radiance[-4:] = 9
    assert (edit(painted, strength=2).radiance[-4:] == 18).all()
    assert (edit(edit(painted, strength=2), reset=True).radiance[-4:] == 9).all()
    with pytest.raises(ChromeballError, match="no longer"):
        edit(painted, undo=True)


def test_editing_in_place_loses_nothing(sunny, tmp_path):
    write_hdr(foreign := tmp_path / "sky.exr", sunny.radiance, ".exr")
    (locked := sunny.save(tmp_path / "locked.exr")).chmod(stat.S_IREAD)
    for path, cause in ((foreign, "not chromeball's"), (locked, "read-only")):
        before = path.read_bytes()
        with pytest.raises(ChromeballError, match=cause):
            edit(path, turn=10)
        assert path.read_bytes() == before

    write_hdr(retouched := sunny.save(tmp_path / "a.hdr"), sunny.radiance / 2, ".hdr")
    before = retouched.read_bytes()
    edit(retouched, strength=2)
    assert (tmp_path / "a.old1.hdr").read_bytes() == before
    same_energy(Probe.load(retouched), sunny, 0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "nothing to change"),
        ({"key": (0, 91)}, "elevation"),
        ({"key": 5}, "--key must be 2"),
        ({"turn": math.nan}, "--turn"),
        ({"key_size": -1}, "--key-size"),
        ({"key_kelvin": 5}, "--key-kelvin"),
        ({"fill": -1}, "--fill"),
        ({"fov": 180}, "field of view"),
        ({"key": (0, 5), "key_at": (3, 3)}, "one of them"),
        ({"horizon": ((0, 1), (9, 1)), "pitch": 0}, "without --pitch"),
        ({"shadow": ((0, 1), (9, 1))}, "3 points"),
        ({"key_at": (161, 3)}, "outside the photo, which is 160x120"),
        ({"match_shadow": ((3, 3), (9, 9))}, "--photo"),
    ],
)
def test_bad_options_are_named(sunny, options, cause):
    with pytest.raises(ChromeballError, match=cause):
        edit(sunny, **options)


def test_the_command_edits_in_place_and_info_tells(run, sunny, tmp_path):
    path = sunny.save(tmp_path / "a.exr")
    line = "hard key light to the right, halfway up (azimuth 110°, elevation 40°), confidence 40%; camera: field of"
    assert run("info", path)[1].startswith(line)
    status, printed, said = run("edit", "--key", "-120,55", path, "--roll", "-3", "--key-size", 20)
    assert (status, printed) == (0, f"{path}\n")
    assert said.startswith("soft key light behind to the left, high (azimuth -120°, elevation 55°), as corrected")
    assert "--key -120,55 --key-size 20 --roll -3" in run("info", path)[1]
    values = json.loads(run("info", path, "--json")[1])
    assert values == info(path)
    assert (values["key"]["azimuth_degrees"], values["camera"]["roll_degrees"], values["can_undo"]) == (-120, -3, True)
    assert run("edit", path, "--key", "12")[::2] == (
        1,
        "error: --key takes two numbers with a comma and no space, such as 120,55, not '12'\n",
    )


def test_export_takes_the_same_options_and_leaves_the_probe(run, sunny, tmp_path):
    path, options = sunny.save(tmp_path / "a.exr"), ["--key", "-20,30", "--fill", 2, "--horizon", "0,40", "160,45"]
    run("edit", path, "-o", tmp_path / "b.exr", *options)
    exports = [run("export", path, *options), run("export", tmp_path / "b.exr")]
    direct, stored = (json.loads(Path(printed.split("\n")[0]).read_text()) for _, printed, _ in exports)
    assert all(direct[part] == stored[part] for part in ("lights", "sh", "camera"))
    assert direct["lights"][0]["direction"] == pytest.approx(towards(-20, 30).tolist(), abs=1e-5)
    assert not Probe.load(path).edited


def test_a_refused_preview_leaves_the_probe_unedited(sunny, photo):
    path = sunny.save(photo.with_suffix(".exr"))
    Image.new("RGB", (4, 4)).save(photo.with_name("room_preview.png"))
    with pytest.raises(ChromeballError, match="is kept"):
        edit(path, fill=2, preview=True)
    assert not info(path)["edits"]


def test_a_preview_without_its_photo_says_so(sunny, tmp_path, caplog):
    edit(sunny, tmp_path / "elsewhere.exr", fill=2, preview=True)
    assert "name it with --photo" in caplog.text


def test_a_preview_shows_the_guides_and_follows_its_probe(sunny, photo):
    path, pictures = sunny.save(photo.with_suffix(".exr")), []
    for options in ({"preview": True, "key": (60, 30)}, {"key": (-60, 30)}):
        edit(path, photo=photo, **options)
        with Image.open(photo.with_name("room_preview.png")) as image:
            pictures.append(np.array(image)[84:420, 6:454].astype(int))

    def places(picture, colour):
        return np.argwhere(np.abs(picture - colour).max(-1) < 30) / picture.shape[:2]

    assert places(pictures[0], KEY_COLOUR)[:, 1].mean() > 0.6 > 0.4 > places(pictures[1], KEY_COLOUR)[:, 1].mean()
    horizon = 0.5 - math.tan(math.radians(15)) / (2 * sunny.camera.half_extent[1])
    assert np.median(places(pictures[0], HORIZON_COLOUR)[:, 0]) == pytest.approx(horizon, abs=0.04)
    assert (np.abs(pictures[0] - pictures[1])[220:].max(-1) > 20).sum() > 500
