"""Corrections from points in a photo, against scenes that Mitsuba renders with a known sun."""

import numpy as np
import pytest
import torch
from PIL import Image

import chromeball
from benchmarks.edits import ELEVATIONS, Yard, click_errors, shadow_errors
from chromeball import Camera, ChromeballError, Probe, edit
from chromeball.light.colour import luminance
from chromeball.light.shadow_match import on_ground

YARD = Yard(-130, 35)
FOOT, TIP, SHADOW_TIP = CLICKS = YARD.clicks(YARD.foot_near(0.5, -4))


def plain(camera=None):
    return Probe(np.ones((16, 32, 3)), camera or Camera(YARD.fov, 4 / 3, YARD.pitch, YARD.roll, size=YARD.size))


@pytest.fixture
def ground():
    """Lit on the left, and in a blue shade on the right."""
    photo = np.full((120, 160, 3), (190, 180, 165), np.uint8)
    photo[:, 80:] = (40, 48, 62)
    return photo


@pytest.mark.parametrize("elevation", ELEVATIONS)
def test_clicks_find_the_sun(elevation):
    assert click_errors(elevation, poles=1, pixels_off=0, trials=3).max() < 0.01
    assert np.median(click_errors(elevation, poles=1, pixels_off=2, trials=11)) < 4


def test_more_shadows_find_it_better():
    one, three = (np.median(click_errors(60, poles, pixels_off=2, trials=15)) for poles in (1, 3))
    assert three < 0.7 * one


@pytest.mark.parametrize(("azimuth", "elevation"), [(-150, 12), (70, 72)])
def test_an_inserted_pole_casts_the_true_shadow(make_probe, azimuth, elevation):
    soft_and_wrong = make_probe(size=30)
    length, levels = shadow_errors(Yard(azimuth, elevation, fov=50, pitch=-16, width=560), lambda photo: soft_and_wrong)
    assert length < 0.05
    assert levels <= 4


def test_the_horizon_gives_the_tilt_and_a_visible_sun_its_direction():
    yard = Yard(20, 10, pitch=-7, roll=-11)
    probe = edit(plain(), horizon=yard.horizon()[::-1], key_at=yard.pixel(1e6 * yard.sun))
    assert (probe.camera.pitch_degrees, probe.camera.roll_degrees) == pytest.approx((-7, -11), abs=0.01)
    assert yard.miss(probe) < 0.01


def test_clicks_are_solved_again_when_the_camera_is_corrected():
    probe = edit(plain(Camera(45, 4 / 3, -10, size=YARD.size)), shadow=CLICKS)
    assert YARD.miss(probe) > 3
    assert YARD.miss(edit(edit(probe, horizon=YARD.horizon()), fov=YARD.fov)) < 0.01


def test_a_panorama_stays_level_for_a_tilted_photo(sunny):
    panorama = Probe(chromeball.level(sunny).radiance)
    photo = np.full((600, 800, 3), 128, np.uint8)
    tilted = edit(panorama, photo=photo, fov=YARD.fov, horizon=YARD.horizon())
    assert chromeball.info(tilted)["key"]["elevation_degrees"] == pytest.approx(40, abs=1)
    assert YARD.miss(edit(tilted, shadow=CLICKS)) < 0.01


def test_matching_a_shadow_keeps_an_estimates_exposure_and_a_panoramas_fill(sunny, ground):
    points, to_level = ((20, 100), (140, 100)), sunny.camera.to_level()
    matched = edit(sunny, photo=ground, match_shadow=points)
    before, lit, shaded = (on_ground(each, to_level) for each in (sunny.tensor, matched.tensor, matched.ambient))
    assert (lit / shaded).tolist() == pytest.approx([24.3, 15.4, 7.8], rel=0.06)
    assert float(luminance(lit)) == pytest.approx(float(luminance(before)), rel=0.02)
    again = edit(matched, photo=ground, match_shadow=points)
    np.testing.assert_array_equal(again.radiance, matched.radiance)

    panorama = Probe.from_parts(*sunny.parts(), sunny.camera, Probe(sunny.radiance).record)
    torch.testing.assert_close(
        edit(panorama, photo=ground, match_shadow=points).ambient, sunny.ambient, atol=0.01, rtol=0
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shadow": ((400, 20), (400, 5), SHADOW_TIP)}, "the foot at 400,20 is on or above the horizon"),
        ({"shadow": (FOOT, TIP, (100, 10))}, "the shadow's tip at 100,10 is on or above the horizon"),
        ({"shadow": (TIP, FOOT, SHADOW_TIP)}, "is not above the foot"),
        ({"shadow": (FOOT, SHADOW_TIP, TIP)}, "leans"),
        ({"shadow": (FOOT, FOOT, SHADOW_TIP)}, "the foot and the tip are both"),
        ({"shadow": (FOOT, TIP, FOOT)}, "--key 0,90"),
        ({"shadow": (FOOT, TIP, (801, 400))}, "outside the photo"),
        ({"shadow": [CLICKS, Yard(60, 35).clicks(YARD.foot_near(1, -5))]}, "degrees apart"),
        ({"horizon": ((5, 5), (5, 5))}, "same place"),
        ({"horizon": ((5, 5), (6, 300))}, "one above the other"),
    ],
)
def test_impossible_clicks_are_named(options, cause):
    with pytest.raises(ChromeballError, match=cause):
        edit(plain(), **options)


def test_impossible_shadows_are_named(sunny, ground):
    with pytest.raises(ChromeballError, match="no brighter"):
        edit(sunny, photo=ground, match_shadow=((140, 100), (20, 100)))
    with pytest.raises(ChromeballError, match="not above the horizon"):
        edit(sunny, photo=ground, key=(0, -5), match_shadow=((20, 100), (140, 100)))


def test_estimate_takes_corrections_and_never_discards_later_ones(run, ground, tmp_path):
    Image.fromarray(ground).save(photo := tmp_path / "yard.png")
    path, command = photo.with_suffix(".exr"), ["estimate", photo, "--method", "instant", "--width", 64]
    corrections = ["--key", "-120,55", "--match-shadow", "20,100", "140,100", "--strength", 2]
    said = run(*command)[2]
    assert "camera: field of view" in said
    assert ("`chromeball edit`" in said) == (Probe.load(path).record.confidence < 0.5)
    estimate = Probe.load(path)

    assert "(azimuth -120°, elevation 55°), as corrected" in run(*command, *corrections)[2]
    assert "already has this result" in run(*command, *corrections)[2]
    options = {"key": (-120, 55), "match_shadow": ((20, 100), (140, 100)), "strength": 2}
    for twin in (edit(estimate, photo=photo, **options), chromeball.estimate(photo, "instant", width=64, **options)):
        np.testing.assert_allclose(twin.radiance, Probe.load(path).radiance, rtol=1e-3)

    assert run("edit", path, "--match-shadow", "20,100", "20,101")[0] == 1  # so it found the photo unaided
    run("edit", path, "--turn", 10)
    edited = path.read_bytes()
    for rerun in (command, [*command, *corrections], ["estimate", tmp_path, "--method", "instant"]):
        assert "kept" in run(*rerun)[2]
        assert path.read_bytes() == edited


def test_insert_takes_corrections(run, sunny, ground, tmp_path):
    Image.fromarray(ground).save(photo := tmp_path / "room.png")
    corrections = ["--key", "-90,30", "--pitch", -25]
    run("edit", sunny.save(tmp_path / "a.exr"), "-o", tmp_path / "b.exr", *corrections)
    command = ["insert", photo, "--object", "grey", "--quality", "draft", "--no-expose", "--plane", "--probe"]
    said = run(*command, tmp_path / "a.exr", "-o", tmp_path / "a.png", *corrections)[2]
    assert "hard key light to the left" in said
    run(*command, tmp_path / "b.exr", "-o", tmp_path / "b.png")
    with Image.open(tmp_path / "a.png") as direct, Image.open(tmp_path / "b.png") as stored:
        assert np.array_equal(direct, stored)
