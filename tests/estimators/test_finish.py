import math
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import chromeball
from chromeball import ChromeballError, Probe
from chromeball.estimators.instant.engine import InstantEngine
from chromeball.files.hdr import write_hdr
from chromeball.files.photos import read_photo
from chromeball.files.pictures import to_image
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.finish import finish
from chromeball.finish.sun import apply_prior, restore_sun
from chromeball.finish.sun_candidate import find_candidate
from chromeball.light.ball import BallView, render_ball
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, angles, direction, directions, energy, lookup, resize, sample, spot
from chromeball.light.measures import brightest_source, sun_share
from chromeball.light.shading import irradiance
from chromeball.synthetic.example import SUN, example_panorama, example_photo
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


def field(seed, sunlit):
    """A place of its own for each seed, under a sun or under a bright cloud."""
    rng, rays = random.Random(seed), directions(128)
    towards = direction(torch.tensor(rng.uniform(1.5, 4.5)), torch.tensor(rng.uniform(0.4, 1.0)))
    sky = torch.tensor([0.2, 0.35, 0.7] if sunlit else [0.5, 0.52, 0.56]) * rng.uniform(0.7, 1.3)
    light = spot(towards, 0.3, 128) * rng.uniform(5, 10) if sunlit else spot(towards, rng.uniform(7, 11), 128)
    above = (sky + light[..., None]) * (rays[..., 1:2] > 0)
    albedo = torch.tensor([rng.uniform(0.1, 0.3), 0.2, rng.uniform(0.05, 0.15)])
    patches = 1 + 0.3 * (rays[..., :1] * rng.uniform(9, 20)).sin()
    return above + albedo * patches * irradiance(above, torch.tensor([[0.0, 1, 0]])) / math.pi * (rays[..., 1:2] <= 0)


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


def test_a_prior_tells_suns_from_bright_clouds_in_scenes_that_it_has_not_seen():
    prior = fit_prior(collect_cases([field(seed, seed % 2) for seed in range(6)], views=2))
    unseen = collect_cases([field(seed, seed % 2) for seed in range(6, 10)], views=1)
    assert [bool(apply_prior(prior, case.features)[0] > 0) for case in unseen] == [False, True, False, True]


def test_no_sun_is_restored_where_the_mask_forbids_it():
    painted = paint(field(1, True), False, random.Random(0))
    radiance = painted.evidence(True).radiance
    assert restore_sun(radiance, torch.ones(8, 16), painted.camera)[1] is not None
    same, sun = restore_sun(radiance, torch.zeros(8, 16), painted.camera)
    assert (sun, torch.equal(same, radiance)) == (None, True)


def test_a_guide_decides_a_doubtful_sun_and_sways_its_strength():
    painted = paint(field(1, True), True, random.Random(0), tilted=True)
    towards = brightest_source(painted.truth).towards

    def key(probability, strength):
        sun = chromeball.Light(tuple(towards.tolist()), (strength,) * 3, 0.53)
        guide = Evidence(torch.ones(16, 32, 3), painted.camera, KeyEvidence(None, probability, sun))
        return finish(painted.evidence(True, guide), painted.photo).key

    weak, strong = key(0.9, 5), key(0.9, 40)
    assert key(0.001, 5) is None
    assert strong.illuminance > 1.5 * weak.illuminance
    assert angle_between(painted.camera.to_level() @ torch.tensor(strong.direction), towards).rad2deg() < 4


def sure_guide(painted, probability, towards):
    sun = chromeball.Light(tuple(towards.tolist()), (20.0,) * 3, 0.53)
    distribution = (20 * directions(16) @ towards).flatten().softmax(0).view(16, 32)
    return Evidence(torch.ones(16, 32, 3), painted.camera, KeyEvidence(distribution, probability, sun))


def test_a_sure_guide_finds_the_sun_beside_a_brighter_light_and_a_less_sure_one_gives_it_less():
    sun, other = (direction(torch.tensor(azimuth), torch.tensor(0.6)) for azimuth in (-2.0, 2.0))
    painted = paint(room("lamp") + 0.3 * spot(sun, 3, 256)[..., None], False, random.Random(0))
    roughly = direction(torch.tensor(-1.85), torch.tensor(0.7))
    doubted, likely, sure = (
        finish(painted.evidence(True, sure_guide(painted, probability, roughly)), painted.photo)
        for probability in (0.8, 0.92, 0.99)
    )
    assert angle_between(find_candidate(doubted.radiance, torch.eye(3)).towards, other).rad2deg() < 10
    assert doubted.key is None
    assert angle_between(torch.tensor(sure.key.direction), sun).rad2deg() < 4
    assert likely.key.illuminance < 0.5 * sure.key.illuminance


def test_painting_takes_instants_camera_and_unfinished_it_needs_no_other_model(quick, picture, monkeypatch):
    guessed = chromeball.estimate(picture, "instant", device="cpu").camera
    assert guessed != Camera(size=picture.size)
    assert chromeball.estimate(picture, "turbo", **quick | {"canvas": 192}).camera == guessed
    monkeypatch.delattr(InstantEngine, "__init__")
    assert chromeball.estimate(picture, "turbo", **quick, finish=False).camera == Camera(size=picture.size)


def test_an_unfinished_map_keeps_a_linear_photos_units(quick, picture, tmp_path):
    probes = []
    for gain in (1, 64):
        write_hdr(tmp_path / f"{gain}.exr", np.asarray(picture, np.float32) / 255 * gain, ".exr")
        probes.append(chromeball.estimate(tmp_path / f"{gain}.exr", "turbo", **quick, finish=False))
    assert np.allclose(probes[1].radiance, 64 * probes[0].radiance, rtol=1e-3)
    assert probes[1].white == pytest.approx(64 * probes[0].white)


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


def test_an_estimates_energy_is_the_same_at_any_width():
    photo = example_photo(640)
    narrow, wide = (chromeball.estimate(photo, "instant", device="cpu", width=width) for width in (32, 1600))
    assert torch.allclose(energy(narrow.tensor), energy(wide.tensor), rtol=0.005)
