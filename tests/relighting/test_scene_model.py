"""Physical relighting with nothing but the subject, with the real DINOv2 and the shipped head."""

import logging

import numpy as np
import pytest
import torch
from PIL import Image

import chromeball
from chromeball import ChromeballError, Probe
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.relighting.settings import RelightSettings
from chromeball.synthetic.example import example_photo
from tests.relighting.standins import QUICK, sphere, with_alpha

NORMALS = sphere(96)
INSIDE = NORMALS.any(-1)
LEFT, RIGHT = INSIDE & (NORMALS[..., 0] < -0.4), INSIDE & (NORMALS[..., 0] > 0.4)
WHITE_SKY = Probe(np.ones((8, 16, 3)))


@pytest.fixture(scope="module")
def ball():
    """Orange, with a thin dark line, and lit from the left."""
    linear = (0.2 + (NORMALS @ [-0.75, 0.45, 0.48]).clip(0))[..., None] * [0.7, 0.35, 0.15]
    linear[60, 30:66] *= 0.2
    return with_alpha(to_bytes(linear_to_srgb(torch.from_numpy(linear))).numpy(), INSIDE * 255)


@pytest.fixture(scope="module")
def relight():
    return chromeball.Relighter("cpu")


def test_the_old_light_goes_while_detail_colour_and_alpha_stay(relight, ball):
    pixels = relight(ball, method="physical", probe=WHITE_SKY).pixels
    assert np.array_equal(pixels[..., 3], INSIDE)
    assert 0.5 < pixels[LEFT, 0].mean() / pixels[RIGHT, 0].mean() < 2  # it was 4.3
    assert pixels[60, 35:60, 0].mean() < 0.45 * pixels[[58, 62], 35:60, 0].mean()
    red, green, blue = pixels[INSIDE, :3].mean(0)
    assert (green / red, blue / red) == pytest.approx((0.5, 0.21), abs=0.08)


def test_each_side_lights_its_own(relight, ball):
    lit = {side: relight(ball, light=side).pixels[..., 0].astype(float) for side in ("right", "front", "back")}
    assert lit["right"][RIGHT].mean() > lit["right"][LEFT].mean() + 20
    assert lit["front"][48, 48] > lit["back"][48, 48] + 40


def test_what_is_behind_it(relight, ball, tmp_path):
    assert relight(ball, probe=WHITE_SKY, cutout=False).pixels[0, 0].tolist() == [255, 255, 255]
    assert relight(ball, light="top", output=tmp_path / "ball.jpg").pixels.shape == (96, 96, 3)
    photo = np.where(INSIDE[..., None], ball[..., :3], np.uint8(90))
    assert (relight(photo, light="top", matte=INSIDE * 1.0).pixels[~INSIDE] == 90).all()


def test_empty_space_around_the_subject_changes_nothing(relight, ball):
    near, far = (relight(np.pad(ball, ((n, 5), (n, 5), (0, 0))), light="top").pixels for n in (5, 700))
    assert np.array_equal(far[695:, 695:], near)


@pytest.mark.parametrize("shape", [(1, 1), (1, 400), (400, 2)])
def test_slivers(relight, shape):
    picture = np.zeros((410, 410, 4), np.uint8)
    picture[5 : 5 + shape[0], 5 : 5 + shape[1]] = 255
    assert relight(picture, light="left").pixels[5, 5, :3].min() > 0


def test_the_command_stands_it_in_a_background_and_says_how(ball, tmp_path, run):
    Image.fromarray(ball).save(tmp_path / "ball.png")
    background = example_photo(640)
    background.save(tmp_path / "street.png")
    arguments = tmp_path / "ball.png", "--background", tmp_path / "street.png", "--device", "cpu"
    status, output, messages = run("relight", *arguments)
    assert status == 0 and "--method physical" in messages and "on the ground" in messages
    changed = (np.asarray(Image.open(output.strip())) != np.asarray(background)).any(-1)
    assert 0.005 < changed.mean() < 0.4
    placed = "--at", 300, 400, "--size", 0.5, "--light", "back", "-o", tmp_path / "back.exr"
    assert "--at 300,400" in run("relight", *arguments, *placed)[2] and (tmp_path / "back.exr").exists()


@pytest.mark.parametrize(
    ("options", "on_cpu", "on_gpu"),
    [
        ({}, "physical", "ic-light"),
        ({"background": "any.jpg"}, "physical", "ic-light"),
        ({"light": "left", "prompt": "a vase"}, "ic-light", "ic-light"),
        ({"probe": "any.exr", "seed": 3}, "ic-light", "ic-light"),
        ({"size": "64x64"}, "ic-light", "ic-light"),
        ({"probe": "any.exr", "checkpoint": "any"}, "ic-light", "ic-light"),
        ({"light": "back"}, "physical", "physical"),
        ({"background": "any.jpg", "size": "1.7"}, "physical", "physical"),
    ],
)
def test_the_default_method(options, on_cpu, on_gpu):
    assert [RelightSettings(**options).with_method(prefer).method for prefer in (True, False)] == [on_cpu, on_gpu]


def test_ic_light_on_a_cpu_states_its_time_before_it_fetches_anything(ball, monkeypatch, caplog):
    def fetch(*_):
        raise ChromeballError("offline")

    monkeypatch.setattr("chromeball.relighting.relighter.fetch", fetch)
    monkeypatch.setattr("chromeball.relighting.cost.cpu_flops", lambda: 1e11)
    with caplog.at_level(logging.INFO, "chromeball"):
        for options in ({}, QUICK):
            with pytest.raises(ChromeballError, match="offline"):
                chromeball.relight(ball, "a ball", device="cpu", **options)
    usual, quick = caplog.messages
    assert "about 3" in usual and "minutes" in usual and "a minute or less" in quick
