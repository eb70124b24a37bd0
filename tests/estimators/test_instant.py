"""With the real DINOv2 and the shipped head."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import chromeball
from chromeball import ChromeballError, Estimator, Probe
from chromeball.estimators import instant
from chromeball.evaluation.protocols import PROTOCOLS, take_photo
from chromeball.files.photos import read_photo
from chromeball.light.camera import pixel_centres
from chromeball.light.colour import luminance
from chromeball.light.frame import lookup, sample
from chromeball.light.measures import contrast_stops, key_direction, sun_share
from chromeball.synthetic.example import CAMERA, example_panorama, example_photo


@pytest.fixture(scope="module")
def estimator():
    return Estimator("instant", device="cpu")


@pytest.fixture(scope="module")
def example():
    return example_photo(320)


def test_the_head_fits_in_a_wheel():
    assert Path(instant.__file__).with_name("head.safetensors").stat().st_size < 10e6


def test_a_sunny_scene_has_a_sun_on_the_side_that_its_shadows_say(estimator, example):
    probe, mirrored = estimator([example, ImageOps.mirror(example)])
    assert key_direction(mirrored.tensor)[0] < -0.2 < 0.2 < key_direction(probe.tensor)[0]
    assert sun_share(probe.tensor) > 0.4
    assert contrast_stops(probe.tensor) == pytest.approx(float(contrast_stops(example_panorama(64))), abs=1.5)
    assert probe.camera.pitch_degrees == pytest.approx(CAMERA.pitch_degrees, abs=6)
    assert 0 < probe.record.confidence < 1


def test_the_bed_is_lit_from_its_window_on_the_right(estimator, shared):
    assert key_direction(estimator(shared / "reference/real-outputs/inputs/bed.png").tensor)[0] > 0.3


def test_an_overcast_scene_has_no_sun(estimator, shared):
    panorama = Probe.load(shared / "panoramas/train/kloofendal_overcast.exr").tensor
    assert sun_share(estimator(take_photo(panorama, 0, PROTOCOLS["three-spheres"].camera("", 0))).tensor) < 0.05


def test_the_photo_is_where_the_camera_looks_with_no_seam_or_pinch(estimator, picture):
    probe, points = estimator(picture, fov=50), 0.8 * pixel_centres(6, 6)
    assert probe.camera.fov_degrees == 50
    shown = sample(read_photo(picture, 160).linear(160), points)
    assert torch.allclose(lookup(probe.tensor, probe.camera.rays(points)), shown, rtol=0.06, atol=0.005)
    logs = luminance(probe.tensor).log()
    assert (logs[:, 0] - logs[:, -1]).abs().max() < 0.1
    assert logs[[0, -1]].std(1).max() < 0.05


@pytest.mark.parametrize("size", [(1, 1), (2000, 50), (50, 2000), (300, 200)])
@pytest.mark.parametrize("colour", ["black", "white"])
def test_blank_photos_of_any_shape_give_finite_maps(estimator, size, colour):
    probe = estimator(Image.new("RGB", size, colour))
    assert probe.radiance.shape == (256, 512, 3)
    assert np.isfinite(probe.radiance).all()
    assert probe.camera.aspect == pytest.approx(size[0] / size[1])


def test_a_crop_past_three_to_one_narrows_the_field_of_view(estimator, picture):
    probe = estimator(picture.resize((600, 100)), fov=90)
    assert probe.camera.fov_degrees == 90
    assert probe.record.settings["crop_fov_degrees"] == pytest.approx(53.13, abs=0.01)


def test_a_name_a_type_or_a_neighbour_changes_nothing(estimator, picture, photo):
    probes = estimator([photo, np.asarray(picture), picture.rotate(90), picture])
    renamed = chromeball.estimate(str(photo.rename(photo.with_name("other.png"))), "instant", device="cpu")
    assert all((probe.radiance == renamed.radiance).all() for probe in (probes[0], probes[1], probes[3]))


def test_it_has_no_ball_to_move(estimator, picture):
    with pytest.raises(ChromeballError, match="--position"):
        estimator(picture, position=(0.3, 0.5))
