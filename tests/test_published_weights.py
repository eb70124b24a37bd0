"""Coarse checks that the published weights do what they should. Stand-ins with random weights fail most.

CHROMEBALL_WEIGHTS=hub pytest tests/test_published_weights.py    # downloads what the cache lacks: about 21 GB
CHROMEBALL_WEIGHTS=DIR pytest tests/test_published_weights.py    # as `--models DIR`
"""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import chromeball
from chromeball.light.ball import disc
from chromeball.light.frame import directions
from chromeball.light.shading import irradiance
from chromeball.models.devices import choose_device
from chromeball.models.marigold import Marigold
from chromeball.models.matte import Matting
from chromeball.synthetic.example import example_photo
from tests.relighting.standins import sphere

WEIGHTS = os.environ.get("CHROMEBALL_WEIGHTS")
MODELS = None if WEIGHTS in (None, "hub") else Path(WEIGHTS)
pytestmark = pytest.mark.skipif(not WEIGHTS, reason="set CHROMEBALL_WEIGHTS to `hub`, or to a folder of models")

SIDE = 512
NORMALS = np.pad(sphere(SIDE * 3 // 4), [(SIDE // 8,) * 2] * 2 + [(0, 0)])
INSIDE = NORMALS.any(-1)
TOWARDS = {"left": (-1, 0, 0), "right": (1, 0, 0), "top": (0, 1, 0), "bottom": (0, -1, 0)}


def clay_ball(light=(0, 0, 1)):
    """A matte ball before a plain wall, as 8-bit RGB."""
    shading = 0.15 + 0.85 * (NORMALS @ np.array(light) / np.linalg.norm(light)).clip(min=0)
    colours = np.where(INSIDE[..., None], shading[..., None] * (0.75, 0.35, 0.2), (0.3, 0.35, 0.4))
    return (255 * colours ** (1 / 2.2)).astype(np.uint8)


def clay_cutout():
    return np.dstack([clay_ball(), 255 * INSIDE.astype(np.uint8)])


def one_sidedness(picture, side):
    """The brightness of the ball's part that faces this side, over that of the opposite part."""
    brightness, facing = picture[..., :3].mean(-1), NORMALS @ np.array(TOWARDS[side])
    return brightness[facing > 0.3].mean() / brightness[facing < -0.3].mean()


def agreement(normals, axis):
    return np.corrcoef(normals[INSIDE][:, axis], NORMALS[INSIDE][:, axis])[0, 1]


class TestPainting:
    @pytest.fixture(scope="class")
    def probes(self):
        """Of the example, whose sun is to the right, and of its mirror image."""
        photo = example_photo()
        return chromeball.Estimator("turbo", models=MODELS, finish=False)([photo, ImageOps.mirror(photo)])

    def test_the_dark_ball_is_darker(self, probes):
        for probe in probes:
            balls = [np.asarray(probe.balls[label]) for label in ("ev0", "ev-2.5", "ev-5")]
            normal, middle, dark = (ball[disc(len(ball)).numpy()].mean() for ball in balls)
            assert normal > middle > dark and dark < 0.8 * normal

    def test_the_ball_mirrors_a_blue_sky_over_warm_paving(self, probes):
        for probe in probes:
            up = directions(len(probe.tensor))[..., 1]
            sky, ground = (probe.tensor[part].median(0).values for part in (up > 0.4, up < -0.4))
            assert sky[2] / sky[0] > 1.2 * ground[2] / ground[0]

    def test_the_light_comes_from_the_suns_side(self, probes):
        sides = torch.tensor([[1.0, 0, 0], [-1.0, 0, 0]])
        (right, left), (mirrored_right, mirrored_left) = (irradiance(each.tensor, sides).mean(-1) for each in probes)
        assert right / left > 1.2 * mirrored_right / mirrored_left


class TestICLight:
    @pytest.fixture(scope="class")
    def relighter(self):
        return chromeball.Relighter(models=MODELS)

    @pytest.mark.parametrize("side", TOWARDS)
    @pytest.mark.parametrize("model", ["fc", "fbc"])
    def test_light_comes_from_the_side_that_is_named(self, relighter, model, side):
        relit = relighter(clay_cutout(), "a clay ball", model=model, light=side)
        assert one_sidedness(relit.pixels, side) > 1.1

    def test_normals_point_right_and_up(self, relighter):
        normals = relighter.normals(clay_cutout(), "a clay ball").pixels / 127.5 - 1
        assert min(agreement(normals, 0), agreement(normals, 1)) > 0.6


def test_the_matte_covers_the_subject():
    found = Matting(MODELS)(Image.fromarray(clay_ball((-1, 1, 1)))).numpy() > 0.5
    assert (found & INSIDE).sum() / (found | INSIDE).sum() > 0.9


def marigold(target, picture):
    values = Marigold(target, choose_device(None), MODELS)(Image.fromarray(picture), 0)
    return torch.nn.functional.interpolate(values.movedim(-1, 0)[None], (SIDE, SIDE))[0].movedim(0, -1).numpy()


def test_marigolds_normals_point_right_up_and_at_the_viewer():
    normals = marigold("normals", clay_ball((-1, 1, 1)))
    assert min(agreement(normals, 0), agreement(normals, 1)) > 0.8 and normals[INSIDE][:, 2].mean() > 0.4


def test_marigolds_albedo_keeps_the_colour_and_loses_the_light():
    picture = clay_ball((-1, 0, 1))
    albedo = marigold("albedo", picture)
    red, green, blue = albedo[INSIDE].mean(0)
    assert red > 1.3 * green > 1.3 * blue
    assert one_sidedness(albedo, "left") < 0.7 * one_sidedness((picture / 255) ** 2.2, "left")
