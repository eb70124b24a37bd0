"""Standing a subject in a background. The background's maps are given, so these test geometry and light alone."""

import logging
import math

import numpy as np
import pytest
import torch
from PIL import Image

import chromeball
from chromeball import ChromeballError, Probe
from chromeball.estimators.instant.scene import SceneMaps
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.lights import Light
from chromeball.probe.probe import Record
from chromeball.relighting.physical.shadow import cast_shadow
from tests.relighting.standins import sphere, with_alpha

CAMERA = Camera(50, 4 / 3, -16)
SIZE = (240, 180)
NORMALS = sphere(48)
BALL = with_alpha(200, NORMALS.any(-1) * 255)
RED = np.full((48, 48, 3), (0.8, 0.02, 0.02), np.float32)
GREY = np.full((180, 240, 3), 150, np.uint8)
SKY = torch.full((32, 64, 3), 0.3)


def sun(*towards):
    return Light(tuple(np.divide(towards, math.hypot(*towards))), (3.0, 3.0, 3.0), 1.0)


@pytest.fixture
def ground(monkeypatch):
    """All that is below the horizon, until a test changes it."""
    ground = ((CAMERA.rays(pixel_centres(180, 240)) @ CAMERA.to_level()[1]) < 0).float()
    maps = SceneMaps(ground, torch.zeros(180, 240, 3), torch.zeros(180, 240), torch.ones(180, 240), CAMERA)
    monkeypatch.setattr("chromeball.relighting.physical.stage.scene_maps", lambda *_: maps)
    return ground


def stand(subject=BALL, key=None, **options):
    probe = Probe.from_parts(SKY, key and key.rotated(CAMERA.to_level().T), CAMERA, Record())
    defaults = {"background": GREY, "probe": probe, "normals": NORMALS, "albedo": RED, "device": "cpu"}
    return chromeball.relight(subject, **defaults | options)


def red_box(picture):
    return Image.fromarray(picture.pixels[..., 0] > 1.5 * picture.pixels[..., 1]).getbbox()


def test_it_stands_at_the_given_pixel_and_scale_and_says_so(ground, caplog):
    with caplog.at_level(logging.INFO, "chromeball"):
        picture = stand(at=(100, 140), scale=0.5)
    assert picture.size == SIZE and picture.pixels.dtype == np.uint8
    assert red_box(picture) == pytest.approx((88, 116, 112, 140), abs=1)
    assert "--at 100,140 --scale 0.5" in caplog.text and picture.recipe["at"] == [100, 140]
    assert np.array_equal(picture.pixels[:60], GREY[:60])


def test_metres_follow_the_perspective(ground):
    for down in (90, 170):
        left, _, right, _ = red_box(stand(at=(120, down), size=0.5))
        ray = CAMERA.rays(torch.tensor([0, down / 90 - 1])) @ CAMERA.to_level().T
        ends = ray * 1.5 / -ray[1] + torch.tensor([[-0.25, 0, 0], [0.25, 0, 0]])
        assert right - left == pytest.approx(120 * float(CAMERA.project(ends @ CAMERA.to_level())[:, 0].diff()), abs=2)


def test_by_default_it_finds_open_ground(ground):
    ground[:, :130] = 0
    left, _, _, bottom = red_box(stand(size=0.4))
    assert left > 130 and bottom > 60


def test_the_shadow_falls_away_from_the_sun_and_only_on_the_ground(ground):
    def beside(key):
        return stand(key=key, at=(120, 140), scale=1).pixels[134, [82, 158], 1].tolist()

    lit, shaded = beside(sun(-1, 0.6, 0))
    assert lit > 140 and shaded < 115
    assert beside(sun(1, 0.6, 0)) == pytest.approx([shaded, lit], abs=6)
    ground[:, 156:] = 0
    assert beside(sun(-1, 0.6, 0))[1] > 145


def test_a_portrait_stays_on_the_bottom_edge_and_casts_no_shadow(ground):
    half = {"subject": BALL[:24], "normals": NORMALS[:24], "albedo": RED[:24]}
    picture = stand(**half, scale=2)
    assert red_box(picture)[3] == 180 and picture.pixels[179, :60].min() == 150


def test_a_deep_background_keeps_its_levels(ground):
    deep = np.random.default_rng(0).integers(0, 65536, (180, 240, 3), dtype=np.uint16)
    assert np.array_equal(stand(background=deep, at=(120, 170), scale=0.5).pixels[:60], deep[:60])


@pytest.mark.parametrize("at", [(0, 0), (240, 180), (0, 180), (120, 12)])
@pytest.mark.parametrize("scale", [0.03, 12])
def test_any_place_in_the_picture_will_do(ground, at, scale):
    assert stand(key=sun(0, 0.05, -1), at=at, scale=scale).size == SIZE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": (300, 10)}, "outside the background"),
        ({"at": (100, 2), "size": 1}, "above the background's horizon"),
        ({"at": (math.nan, 2)}, "2 finite numbers"),
        ({"size": 1, "scale": 1}, "size once"),
        ({"size": "-1"}, "above 0 metres"),
        ({"scale": 1000}, "pixels long"),
        ({"scale": 1, "background": None}, "need --background"),
        ({"scale": 1, "prompt": "a ball"}, "need --method physical"),
    ],
)
def test_wrong_places_and_sizes_are_named(ground, options, message):
    with pytest.raises(ChromeballError, match=message):
        stand(**options)


def test_a_discs_shadow_is_that_of_a_ball():
    """A ball of radius r covers pi r^2 / sin(elevation) of the ground, and hides (r / d)^3 of a uniform sky."""
    camera, size, key = Camera(20, 1, -25), (400, 400), sun(1, 1, 0)
    matte, grid = torch.from_numpy(sphere(96).any(-1)).float(), pixel_centres(200, 200)
    shadow = cast_shadow(matte, (160, 130, 240, 210), size, camera, SKY, key, grid)
    rays = camera.rays(grid) @ camera.to_level().T
    metres_per_cell = 2 * camera.half_extent[0] / 200 / -rays[..., 1]
    radius = 20 * float(metres_per_cell[100, 100])
    area = (shadow.key_stopped[..., 0] / shadow.key[0] * metres_per_cell**2 / -rays[..., 1]).sum()
    assert area == pytest.approx(math.pi * radius**2 * math.sqrt(2), rel=0.3)
    assert shadow.sky[0] == pytest.approx(0.3 * math.pi, rel=0.06)
    hidden = shadow.sky_stopped[..., 0] / shadow.sky[0]
    assert hidden[101, 100] > 0.7 and hidden[98, 70] == pytest.approx(3.25**-1.5, abs=0.08) and hidden[98, 5] < 0.02
