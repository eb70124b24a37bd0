"""From a clip to its probes, tracks and exports."""

import json
import subprocess

import pytest
import torch
from PIL import Image

import chromeball
from benchmarks.filming import write_clip
from chromeball.light.frame import direction, lookup, resize
from chromeball.tracking.geometry import degrees_of
from tests.programs import program

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def clip(tmp_path, pan):
    return write_clip(tmp_path / "take.mp4", pan()[0])


def test_the_whole_pan_shows_in_the_map_in_the_first_frame_s_exposure(clip, pan, place):
    _, orientations, stops = pan()
    probe = chromeball.estimate(clip, "instant")
    rays = direction(torch.linspace(-15, 75, 30).deg2rad(), torch.tensor(-0.03))
    truth = lookup(resize(place(), 64), rays @ orientations[0].T) * 2 ** stops[0]
    assert (lookup(resize(probe.ambient, 64), rays) / truth).log2().abs().median() < 0.15
    assert probe.camera.size == (320, 192) and probe.record.source == "take.mp4"
    assert torch.allclose(probe.track.rotations, orientations[0].T @ orientations, atol=0.02)


@pytest.mark.parametrize("wrong_by", [-10, 10])
def test_correcting_the_lens_corrects_the_track_and_undoing_that_restores_it(clip, tmp_path, wrong_by):
    right = chromeball.estimate(clip, "instant")
    wrong = chromeball.estimate(clip, "instant", fov=right.camera.fov_degrees + wrong_by)
    path = wrong.save(tmp_path / "take.exr")

    def worst_error(track):
        return max(map(degrees_of, (track.rotations.mT @ right.track.rotations).numpy()))

    chromeball.edit(path, fov=right.camera.fov_degrees)
    assert worst_error(wrong.track) > 5
    assert worst_error(chromeball.Probe.load(path).track) < 1
    assert torch.allclose(chromeball.edit(path, undo=True).track.rotations, wrong.track.rotations, atol=1e-4)


def test_a_folder_resumes_every_shot_and_its_photos_keep_their_names(tmp_path, pan, run):
    write_clip(tmp_path / "a.mov", pan()[0][:12] + pan(1)[0][:12])
    Image.fromarray(pan()[0][0]).save(tmp_path / "a.png")
    (tmp_path / "bad.mp4").write_bytes(b"no video")

    def counts():
        tally = chromeball.estimate_folder(tmp_path, method="instant", width=64)
        return tally.estimated, tally.skipped, tally.failed

    assert counts() == (2, 0, 1)
    assert chromeball.Probe.load(tmp_path / "a.exr").record.source == "a.png"
    frames = json.loads((tmp_path / "a.mov_shot2_track.json").read_text())["frames"]
    assert len(frames) == 12 and frames[0]["time"] == pytest.approx(0.4) and frames[0]["exposure_stops"] == 0
    assert counts() == (0, 2, 1)
    (tmp_path / "chromeball.jsonl").unlink()
    assert counts() == (0, 2, 1)
    (tmp_path / "a.mov_shot2_track.json").unlink()
    assert counts() == (1, 1, 1)

    write_clip(tmp_path / "a.mov", pan()[0][:12])
    assert counts() == (1, 1, 1)
    assert not (tmp_path / "a.mov_shot2.exr").exists() and (tmp_path / "a.mov_shot2.old1.exr").exists()


def test_a_folder_of_frames_is_a_sequence_on_request(tmp_path, pan, run):
    for number, picture in enumerate(pan()[0][:8], 1001):
        Image.fromarray(picture).save(tmp_path / f"shot.{number}.png")
    status, out, _ = run("estimate", tmp_path, "--sequence", "--method", "instant", "--preview")
    assert (status, out) == (0, f"{tmp_path / 'shot.exr'}\n")
    assert chromeball.Probe.load(tmp_path / "shot.exr").track.frame_numbers.tolist() == list(range(1001, 1009))
    assert "already has this result" in run("estimate", tmp_path, "--sequence", "--method", "instant", "--preview")[2]


def test_exports_turn_the_camera_under_a_still_light(clip, tmp_path):
    from pxr import Usd, UsdGeom

    path = chromeball.estimate(clip, "instant").save(tmp_path / "take.exr")
    probe = chromeball.edit(path, pitch=-20)
    expected = probe.camera.to_level() @ probe.track.rotations[-1]
    track = json.loads(chromeball.export(path, "json")[0].read_text())["track"]
    assert torch.allclose(torch.tensor(track["frames"][-1]["rotation"]), expected, atol=1e-5)
    assert "not tracked" in track["translation"]

    stage = Usd.Stage.Open(str(chromeball.export(path, "usd")[0]))
    camera = UsdGeom.Camera(stage.GetPrimAtPath("/Lighting/Camera"))
    assert (stage.GetStartTimeCode(), stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (1, 30, 30)
    rotation = camera.ComputeLocalToWorldTransform(30).ExtractRotationMatrix()
    assert torch.allclose(torch.tensor([list(row) for row in rotation]).T, expected, atol=1e-5)
    assert camera.GetExposureAttr().Get(30) == pytest.approx(float(probe.track.exposure_stops[-1]), abs=1e-3)


def test_blender_animates_the_camera_and_a_still_s_export_takes_that_back(clip, tmp_path, pan):
    probe = chromeball.estimate(clip, "instant")
    moving = chromeball.export(probe, "blender", tmp_path / "moving.py")[0]
    still = chromeball.export(chromeball.estimate(pan()[0][0], "instant"), "blender", tmp_path / "still.py")[0]
    report = "import bpy; s = bpy.context.scene; s.frame_set(30); print('#', s.view_settings.exposure, *s.camera.matrix_world.col[2])"  # noqa: E501
    steps = ["--python", moving, "--python-expr", report, "--python", still, "--python-expr", report]
    command = [program("blender"), "-b", "--factory-startup", "--python-exit-code", "1", *steps]
    out = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
    first, second = ([float(word) for word in line.split()[1:5]] for line in out.splitlines() if line.startswith("#"))
    x, y, z = (probe.camera.to_level() @ probe.track.rotations[-1])[:, 2].tolist()
    assert first == pytest.approx([float(probe.track.exposure_stops[-1]), x, -z, y], abs=1e-3)
    assert second[0] == 0


def test_a_damaged_track_leaves_the_light_usable(clip, tmp_path, caplog):
    path = chromeball.estimate(clip, "instant").save(tmp_path / "take.exr")
    (tmp_path / "take_track.json").write_text("{")
    assert "track" not in json.loads(chromeball.export(path, "json")[0].read_text())
    assert "stands still" in caplog.text


@pytest.mark.parametrize("finish", [True, False])
def test_a_painter_paints_three_views(clip, quick, finish, monkeypatch):
    from chromeball.estimators.painted.engine import DiffusionEngine

    painted, predict = [], DiffusionEngine.predict

    def counting(engine, photos, positions):
        painted.extend(photos)
        return predict(engine, photos, positions)

    monkeypatch.setattr(DiffusionEngine, "predict", counting)
    (probe,) = chromeball.estimate_clip(clip, "turbo", finish=finish, **quick)
    assert len(painted) == 3 and len(probe.track.seconds) == 30 and probe.radiance.mean() > 0
