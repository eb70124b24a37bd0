import csv
import importlib
import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import chromeball
from chromeball import ChromeballError, Probe
from chromeball.evaluation.metrics import PIXEL_METRICS, colour_angle, si_rmse
from chromeball.evaluation.protocols import PROTOCOLS, seen_from, take_photo
from chromeball.evaluation.report import summarise
from chromeball.evaluation.scenes import SphereArray
from chromeball.light.camera import Camera
from chromeball.light.frame import resize, spot, turn
from chromeball.light.rotation import rotate
from chromeball.synthetic.example import example_panorama

NAMES = ["=yard", "cour é"]


@pytest.fixture(scope="module")
def panoramas(tmp_path_factory):
    folder, yard = tmp_path_factory.mktemp("panoramas"), example_panorama(128)
    for name, radiance in zip(NAMES, (yard, yard.flip(1).flip(2)), strict=True):
        Probe(radiance.numpy()).save(folder / f"{name}.exr")
    return folder


@pytest.fixture
def scorer(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "tools")
    return importlib.import_module("three_spheres")


@pytest.fixture
def composite_scorer(scorer):
    return importlib.import_module("composite_scores")


@given(st.floats(0.01, 100), st.sampled_from(list(PIXEL_METRICS.values())))
def test_errors_ignore_exposure_and_vanish_for_the_truth(scale, metric):
    guess, truth = torch.rand(2, 500, 3, generator=torch.Generator().manual_seed(0)) + 0.01
    assert metric(scale * guess, truth) == pytest.approx(float(metric(guess, truth)), rel=1e-3)
    assert metric(scale * truth, truth) < 1e-3 < metric(guess, truth)


def test_errors_of_a_known_pair():
    red, yellow = torch.tensor([[1.0, 0, 0]]), torch.tensor([[1.0, 1, 0]])
    assert (float(colour_angle(red, yellow)), float(si_rmse(red, yellow))) == pytest.approx((45, 1))
    assert colour_angle(0 * red, yellow) < 0.01


def test_means_agree_with_the_independent_scorer(shared, scorer, tmp_path):
    paths = sorted((shared / "panoramas/train").glob("*.exr"))[::11]
    for index, path in enumerate(paths):
        for yaw in (0, 90):
            other = turn(Probe.load(paths[index - 1] if yaw else path).tensor, 20)
            Probe(resize(other, 256).numpy()).save(tmp_path / f"{path.stem}__yaw{yaw:03}.exr")
    ours = chromeball.evaluate(paths[0].parent, predictions=tmp_path).as_json()
    theirs = scorer.score(paths[0].parent, tmp_path)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=0.05)


def test_photos_are_the_independent_scorers(shared, scorer):
    path = shared / "panoramas/train/lebombo.exr"
    ours = take_photo(Probe.load(path).tensor, 90, PROTOCOLS["three-spheres"].camera("", 90))
    assert np.abs(np.asarray(ours, int) - scorer.crop(scorer.turn(scorer.read(path), 90))).max() <= 1


def test_composite_scores_agree_with_the_independent_scorer(shared, composite_scorer, tmp_path):
    paths = sorted((shared / "panoramas/train").glob("*.exr"))[::16]
    for index, path in enumerate(paths):
        yaw, other = 45 + 90 * (index % 4), Probe.load(paths[index - index % 2]).tensor
        guess = turn(other, yaw + 20) * torch.tensor([0.5, 0.6, 0.8])
        Probe(resize(guess, 256).numpy()).save(tmp_path / f"{path.stem}__yaw{yaw:03}.exr")
    ours = chromeball.evaluate(paths[0].parent, predictions=tmp_path, protocol="composite").as_json()
    theirs = composite_scorer.score(paths[0].parent, tmp_path)
    assert theirs.pop("sunny") > 1
    key = theirs.pop("key_light_degrees")  # found on a grid of 7.5 degrees, where a near tie may go either way
    assert ours["key_light_degrees"] == pytest.approx(key, abs=1)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=0.02)


def test_composite_photos_are_the_independent_scorers(shared, scorer, composite_scorer):
    path, rules = shared / "panoramas/train/lebombo.exr", PROTOCOLS["composite"]
    assert rules.yaws("", rules.views) == list(composite_scorer.VIEWS)
    for yaw, lens in composite_scorer.VIEWS.items():
        ours = rules.photo(Probe.load(path).tensor, yaw, rules.camera("", yaw))
        theirs, _ = composite_scorer.photograph(scorer.turn(scorer.read(path), yaw), *lens)
        assert np.abs(np.asarray(ours, int) - theirs).max() <= 1


def test_a_composite_sees_exposure_and_leaves_out_what_no_scene_shows(panoramas, tmp_path):
    rules, name = PROTOCOLS["composite"], NAMES[0]
    camera = rules.camera(name, 45)
    truth = rules.truth(Probe.load(panoramas / f"{name}.exr").tensor, 45, camera)
    Probe(2 * rotate(truth, camera.to_level().T).numpy()).save(tmp_path / f"{name}__yaw045.exr")
    report = chromeball.evaluate(panoramas, predictions=tmp_path, protocol="composite", output=tmp_path / "out")
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert (scores["brightness_stops"], scores["ball_error"]) == pytest.approx((1, 2 / 3), abs=0.02)
    assert scores["sun_degrees"] < 1 > scores["sun_colour_degrees"]
    assert (scores["sun_missed"], scores["constant"]["sun_missed"]) == (0, 1)
    assert "sun_invented" not in report.table()
    assert report.table().count("unknown") == len(report.scores), "one scene gives no interval"
    assert scores["rows"][0]["sun_invented"] is None


def test_a_pitched_cameras_truth_shows_its_photo_straight_ahead():
    panorama, camera = example_panorama(256).clamp(max=1), Camera(60, pitch_degrees=30)
    ahead = Camera(60).photograph(seen_from(panorama, 90, camera), 24, 32)
    assert (ahead - camera.photograph(turn(panorama, 90), 24, 32)).abs().mean() < 0.005


def test_the_array_is_lit_and_shadowed_as_physics_says():
    scene = SphereArray()
    overhead, low = (
        scene.render(spot(torch.tensor(towards), 5, 32)[..., None])["array"].view(64, 64)
        for towards in ([0, 1.0, 0], [1, 0.7, 0])
    )
    assert overhead[32, 32] == pytest.approx(float(overhead[0, 0]), rel=0.03)
    assert low[32, 23] == 0 < low[0, 0] < low[32, 35]


@pytest.mark.parametrize("protocol", ["three-spheres", "sphere-array", "random-camera"])
def test_the_truth_scores_zero_and_a_turned_map_does_not(panoramas, tmp_path, protocol):
    for name, offset in zip(NAMES, (0, 180), strict=True):
        truth = seen_from(Probe.load(panoramas / f"{name}.exr").tensor, 90, PROTOCOLS[protocol].camera(name, 90))
        Probe(3 * turn(truth, offset).numpy()).save(tmp_path / f"{name}__yaw090.exr")
    report = chromeball.evaluate(panoramas, predictions=tmp_path, protocol=protocol)
    right, turned = sorted(report.rows, key=lambda row: row["scene"])
    assert max(right[name] for name in report.scores) < 1e-3
    assert turned["key_light_degrees"] > 45
    assert report.constant["contrast_stops"].value > 2


def test_the_command_scores_a_method_and_writes_rows_and_a_sheet(panoramas, run, tmp_path):
    command = ("evaluate", panoramas, "--method", "instant", "--views", 2, "-o", tmp_path)
    status, output, _ = run(*command, "--json")
    scores = json.loads(output)
    assert (status, scores["count"]) == (0, 4)
    assert scores["contrast_stops"] < scores["constant"]["contrast_stops"]
    assert {row["scene"] for row in csv.DictReader((tmp_path / "rows.csv").open(encoding="utf-8"))} == {
        "'=yard",
        "cour é",
    }
    assert Image.open(tmp_path / "sheet.png").height > 200
    assert (tmp_path / "photos/=yard__yaw180.png").exists()
    (tmp_path / "rows.csv").write_text("my own notes")
    assert "--force" in run(*command)[2]


def test_intervals_are_over_scenes_and_not_views():
    values = np.random.default_rng(0).normal(size=100)
    rows = [{"scene": index, "x": float(value)} for index, value in enumerate(values)]
    once, repeated = (summarise(rows * count, ["x"], False)["x"] for count in (1, 4))
    assert once == pytest.approx(repeated)
    assert once.high - once.low == pytest.approx(2 * 1.96 * values.std() / math.sqrt(100), rel=0.1)
    assert summarise(rows, ["x"], True)["x"].value == pytest.approx(np.median(values))


def test_a_prediction_with_no_panorama_is_an_error(panoramas, tmp_path):
    Probe(np.ones((2, 4, 3))).save(tmp_path / "elsewhere__yaw000.exr")
    with pytest.raises(ChromeballError, match="no panorama named elsewhere"):
        chromeball.evaluate(panoramas, predictions=tmp_path)
