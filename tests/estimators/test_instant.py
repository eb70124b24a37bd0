"""With the real DINOv2 and the shipped head."""

import io
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import chromeball
from chromeball import ChromeballError, Estimator, Probe
from chromeball.estimators.instant.heads import SHIPPED_HEAD
from chromeball.estimators.instant.model import InstantModel
from chromeball.evaluation import composite
from chromeball.evaluation.protocols import metered_gain
from chromeball.files.photos import read_photo
from chromeball.files.pictures import to_image
from chromeball.light.camera import pixel_centres
from chromeball.light.colour import linear_to_srgb, luminance, to_bytes
from chromeball.light.frame import angle_between, lookup, resize, sample
from chromeball.light.measures import contrast_stops, key_direction, sun_share
from chromeball.models.dinov2 import Dinov2
from chromeball.models.fetch import fetch
from chromeball.models.int8 import has_int8
from chromeball.models.table import DINOV2
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.example import CAMERA, SUN, example_panorama, example_photo
from chromeball.synthetic.outdoors import outdoor_scene
from chromeball.synthetic.photos import random_scene, take_photos
from chromeball.synthetic.skies import Sky, daylight

CPU = torch.device("cpu")
FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1/head"


@pytest.fixture(scope="module")
def estimator():
    return Estimator("instant", device="cpu")


@pytest.fixture(scope="module")
def unseen():
    """Photos, with their true light, of scenes whose skies, shapes, textures and seeds training never saw."""
    assets, pairs = Assets(seed=11), []
    for index, kind in enumerate(["day"] * 7 + ["room"] * 3):
        rng = random.Random(f"unseen {index}")
        for photo in take_photos(random_scene(lambda *unused: None, assets, rng, kind), assets, rng, 2):
            gain = metered_gain(photo.rendering.radiance)
            picture = to_image(to_bytes(linear_to_srgb(gain * photo.rendering.radiance)))
            pairs.append((picture, gain * Sky(resize(photo.fill, 128), photo.sun).whole(), photo.camera))
    return pairs


@pytest.fixture(scope="module")
def unseen_probes(estimator, unseen):
    return estimator([picture for picture, _, _ in unseen])


def degrees_apart(first, second):
    return float(angle_between(torch.tensor(first), torch.as_tensor(second)).rad2deg())


def test_the_head_fits_in_a_wheel():
    assert SHIPPED_HEAD.stat().st_size < 20e6


def test_the_shipped_head_is_accurate_on_unseen_scenes(unseen, unseen_probes):
    _, truths, cameras = zip(*unseen, strict=True)
    guesses = torch.stack([chromeball.level(probe).tensor for probe in unseen_probes])
    errors = composite.errors(composite.measure(guesses), composite.measure(torch.stack(truths)))
    means = {name: float(values.nanmean()) for name, values in errors.items()}
    pairs = zip(unseen_probes, cameras, strict=True)
    means["pitch"] = np.mean([abs(probe.camera.pitch_degrees - true.pitch_degrees) for probe, true in pairs])
    limits = {"brightness_stops": 0.6, "key_light_degrees": 24, "sun_degrees": 16, "sun_missed": 0.15, "pitch": 4}
    assert {name: means[name] for name in limits if not means[name] < limits[name]} == {}


def test_the_examples_sun_is_found_and_is_warmer_than_its_shade(estimator):
    probe = estimator(example_photo())
    lighting = chromeball.find_lights(probe)
    sun, shade = lighting.lights[0], lighting.ambient.tensor[:100].mean((0, 1))
    assert degrees_apart(sun.direction, SUN) < 10
    assert sun.angular_diameter_degrees < 1
    assert sun.irradiance[2] / sun.irradiance[0] < 1 < shade[2] / shade[0]
    assert contrast_stops(probe.tensor) == pytest.approx(float(contrast_stops(example_panorama(64))), abs=1)
    assert probe.camera.pitch_degrees == pytest.approx(CAMERA.pitch_degrees, abs=3)
    assert 0.5 < probe.record.confidence <= 1


def test_a_mirrored_photo_has_mirrored_light(estimator, unseen, unseen_probes):
    for (picture, _, _), probe in list(zip(unseen, unseen_probes, strict=True))[::5]:
        mirrored = estimator(ImageOps.mirror(picture))
        assert degrees_apart(probe.key.direction, np.multiply(mirrored.key.direction, (-1, 1, 1)).tolist()) < 1
        assert mirrored.camera.roll_degrees == pytest.approx(-probe.camera.roll_degrees, abs=0.2)


def test_saving_as_jpeg_leaves_the_light(estimator, unseen, unseen_probes):
    moves = []
    for (picture, _, _), probe in list(zip(unseen, unseen_probes, strict=True))[::2]:
        picture.save(saved := io.BytesIO(), "JPEG", quality=85)
        moves.append(degrees_apart(probe.key.direction, estimator(saved.getvalue()).key.direction))
    assert np.median(moves) < 3


@pytest.mark.skipif(not has_int8(CPU), reason="needs an x86 processor with AVX2")
@pytest.mark.parametrize("instructions", [None, {"avx2": True}], ids=["this processor", "only AVX2"])
def test_int8_agrees_with_float32(unseen, monkeypatch, instructions):
    if instructions:
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: instructions)
    (folder,) = fetch([DINOV2], None)
    backbone = Dinov2(folder, CPU)
    photos = [read_photo(picture, 320) for picture, _, _ in unseen[::4]]
    fast, exact = (InstantModel(SHIPPED_HEAD, backbone, CPU, dtype)(photos) for dtype in (None, torch.float32))
    pairs = list(zip(fast, exact, strict=True))
    moves = [degrees_apart(ours.key.sun.direction, theirs.key.sun.direction) for ours, theirs in pairs]
    assert 0 < np.median(moves) < 2.5
    assert max(abs(float(ours.radiance.mean() / theirs.radiance.mean()) - 1) for ours, theirs in pairs) < 0.1


def test_a_hosts_autocast_changes_nothing(estimator, picture):
    with torch.autocast("cpu", torch.bfloat16):
        inside = estimator(picture)
    assert (inside.radiance == estimator(picture).radiance).all()


def test_a_format_1_head_gives_the_result_that_it_gave():
    expected = Probe.load(FORMAT_1 / "square.exr")
    probe = chromeball.estimate(FORMAT_1 / "../square.png", "instant", head=FORMAT_1, finish=False, width=64)
    assert replace(probe.camera, size=None) == expected.camera
    assert probe.record.confidence == pytest.approx(expected.record.confidence, abs=0.002)
    (sun, ambient), (old_sun, old_ambient) = (
        (each.lights[0], each.sh) for each in map(chromeball.find_lights, (probe, expected))
    )
    assert sun.irradiance == pytest.approx(old_sun.irradiance, rel=0.005)
    assert degrees_apart(sun.direction, old_sun.direction) < 2.8  # it used to sit at a texel's centre
    assert np.abs(ambient - old_ambient).max() < 0.01 * old_ambient.max()


def test_the_bed_is_lit_from_its_window_on_the_right(estimator, shared):
    assert key_direction(estimator(shared / "reference/real-outputs/inputs/bed.png").tensor)[0] > 0.3


def test_an_overcast_scene_has_no_sun(estimator):
    assets, rng = Assets(seed=11), random.Random(0)
    scene = outdoor_scene(daylight(SUN, 0.1, 1.0, rng).normalised(), assets, rng)
    for photo in take_photos(scene, assets, rng, 2):
        radiance = photo.rendering.radiance
        assert sun_share(estimator(linear_to_srgb(radiance * metered_gain(radiance))).tensor) < 0.05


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
