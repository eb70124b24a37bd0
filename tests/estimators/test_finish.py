import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import chromeball
from chromeball import ChromeballError, Probe
from chromeball.files.photos import read_photo
from chromeball.files.pictures import to_image
from chromeball.finish.evidence import Evidence
from chromeball.finish.finish import finish
from chromeball.finish.sun import apply_prior
from chromeball.light.ball import BallView, render_ball
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, angles, direction, directions, lookup, resize, sample, spot
from chromeball.light.measures import brightest_source, sun_share
from chromeball.synthetic.example import SUN, example_panorama
from chromeball.synthetic.painters import EVS, paint
from chromeball.training.sun import collect_cases, fit_prior


@pytest.fixture(scope="module")
def sunny():
    return example_panorama(256)


def room(light):
    rays = directions(256)
    azimuth, elevation = angles(rays)
    walls = torch.tensor([0.3, 0.25, 0.2]) * (1 + 0.3 * (5 * azimuth).sin().sign() * (7 * elevation).cos())[..., None]
    if light == "window":
        return walls + 60 * (((azimuth - 1.8).abs() < 0.25) & ((elevation - 0.15).abs() < 0.25))[..., None]
    return walls + spot(direction(torch.tensor(2.0), torch.tensor(0.6)), 5, 256)[..., None] * torch.tensor(
        [1, 0.7, 0.4]
    )


def both(panorama, realistic, seed=0):
    painted = paint(panorama, realistic, random.Random(seed))
    return painted.truth, painted.evidence(False).radiance, finish(painted.evidence(True), painted.photo).radiance


@given(st.floats(-4, 4), st.floats(50, 120))
def test_a_map_at_any_exposure_comes_to_agree_with_the_photo(stops, fov):
    blobs = np.random.default_rng(0).integers(60, 200, (3, 4, 3), dtype=np.uint8)
    photo, camera = read_photo(Image.fromarray(blobs).resize((80, 60), Image.Resampling.BICUBIC), 80), Camera(fov)
    radiance = finish(Evidence(torch.full((128, 256, 3), 2**stops), camera), photo).radiance
    points = 0.8 * pixel_centres(5, 5)
    assert torch.allclose(lookup(radiance, camera.rays(points)), sample(photo.linear(80), points), rtol=0.08)
    assert radiance[64, 0, 1] == pytest.approx(float(luminance(photo.linear(80)).mean()), rel=0.15)
    assert radiance[64].log().diff(dim=0).abs().max() < 0.5  # no hard frame


@pytest.mark.parametrize("realistic", [False, True])
def test_a_sun_gets_its_share_back_where_it_was(sunny, realistic):
    truth, paper, finished = both(sunny, realistic)
    assert abs(sun_share(finished) - sun_share(truth)) < 0.5 * abs(sun_share(paper) - sun_share(truth))
    assert angle_between(brightest_source(finished).towards, SUN).rad2deg() < (4 if realistic else 1.5)


@pytest.mark.parametrize("realistic", [False, True])
@pytest.mark.parametrize("light", ["window", "lamp"])
def test_a_window_or_a_lamp_does_not_become_a_sun(light, realistic):
    assert sun_share(both(room(light), realistic)[2]) < 0.1


def test_the_view_direction_is_no_longer_a_pinch(sunny):
    truth, paper, finished = (Camera(40).photograph(each, 30, 40) for each in both(sunny, False))
    assert (finished - truth).abs().mean() < 0.25 * (paper - truth).abs().mean()


def test_the_prior_learns_to_tell_a_sun_from_a_bright_cloud(sunny):
    cloudy = sunny.clamp(max=1) + 2 * spot(SUN, 8, 256)[..., None]
    cases = collect_cases([sunny, cloudy, sunny.flip(1), cloudy.flip(1)], views=4)
    prior, repainted = fit_prior(cases), collect_cases([sunny, cloudy], views=2, seed=1)
    assert {(case.scene, bool(apply_prior(prior, case.features)[0] > 0)) for case in repainted} == {
        (0, True),
        (1, False),
    }


@pytest.fixture
def square(sunny, tmp_path):
    """A folder as the authors' code leaves it."""
    painted = paint(sunny, False, random.Random(0))
    (tmp_path / "square").mkdir()
    for ball, suffix in zip(painted.balls, ("00", "25", "50"), strict=True):
        to_image(ball).save(tmp_path / "square" / f"yard.v2_ev-{suffix}.png")
    painted.photo.image.save(tmp_path / "yard.png")
    return tmp_path / "square", painted


def test_unwrap_reads_the_authors_folder_and_files_in_any_order(square, run, tmp_path):
    folder, painted = square
    assert run("unwrap", folder, "--no-finish")[:2] == (0, f"{folder / 'yard.v2.exr'}\n")
    assert torch.allclose(Probe.load(folder / "yard.v2.exr").tensor, painted.evidence(False).radiance)
    balls = sorted(folder.glob("*.png"), reverse=True)
    scene = ("--photo", tmp_path / "yard.png", "--fov", painted.camera.fov_degrees)
    assert run("unwrap", *balls, "--ev", *reversed(EVS), *scene, "-o", tmp_path / "a.exr")[0] == 0
    found, truth = (resize(each.clamp(max=1), 16) for each in (Probe.load(tmp_path / "a.exr").tensor, painted.truth))
    assert (found - truth).abs().sum() < 0.06 * truth.sum()


def test_unwrap_refuses_a_missing_exposure_and_unequal_sizes(square, run):
    folder, _ = square
    balls = sorted(folder.iterdir())
    assert "3 balls need 3 exposures" in run("unwrap", *balls, "--ev", 0, -2.5)[2]
    Image.open(balls[1]).resize((200, 200)).save(balls[1])
    assert "is 200x200, but the first ball is 256x256" in run("unwrap", folder)[2]
    balls[1].unlink()
    status, _, messages = run("unwrap", folder)
    assert (status, "EV -2.5 is missing" in messages, list(folder.glob("*.exr"))) == (1, True, [])
    assert run("unwrap", folder, "--ev", 0, -5)[0] == 0
    with pytest.raises(ChromeballError, match="square"):
        chromeball.unwrap([Image.new("RGB", (30, 20))], [0])


def test_a_deep_bracket_keeps_the_sun_that_it_measured(sunny):
    ball, evs = render_ball(resize(sunny, 64), 256, BallView()), [0, -3, -6, -9, -12]
    probe = chromeball.unwrap([((ball * 2**ev).clamp(max=1) ** (1 / 2.4)).numpy() for ev in evs], evs)
    found, truth = (brightest_source(each, 10).energy for each in (probe.tensor, sunny))
    assert torch.allclose(found, truth, rtol=0.1)
