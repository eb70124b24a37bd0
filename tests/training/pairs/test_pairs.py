import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import chromeball
from chromeball.files.hdr import write_hdr
from chromeball.light.colour import srgb_to_linear
from chromeball.models import table
from chromeball.relighting.trained.maps import conditioning_map, shading_at
from chromeball.training.dataset import Dataset
from chromeball.training.pairs.layout import Files, find_files
from chromeball.training.pairs.needs import uses_ball
from chromeball.training.pairs.settings import Pairing
from tests.loopback_hub import serving
from tests.relighting.standins import write_hub
from tests.training.pairs.scenes import SIDES, ball, lamp, save, write_photos, write_subject


def read(folder):
    data = Dataset(folder, "relight")
    return [data[index] for index in range(len(data))]


def shading_error(sample, albedo=1.0):
    """Of the target, against the ball under the sample's own map."""
    normals = ball(lamp("top"))[1]
    wanted = (albedo * shading_at(sample["map.npy"], normals)).clamp(max=1)
    return (srgb_to_linear(sample["target.png"] / 255) - wanted)[normals[..., 2] > 0.2].abs().max()


@pytest.fixture
def nothing(tmp_path):
    """A folder of models from which none can load."""
    for checkpoint in vars(table).values():
        if isinstance(checkpoint, table.Checkpoint):
            (tmp_path / "none" / checkpoint.repo).mkdir(parents=True, exist_ok=True)
    return tmp_path / "none"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    return write_hub(tmp_path_factory.mktemp("hub"))


def test_rendered_pairs(run, tmp_path, nothing):
    write_subject(tmp_path / "in/ball")
    arguments = ["--size", 32, "--repeats", 2, "--models", nothing]
    assert run("dataset", "relight", tmp_path / "in", "-o", tmp_path / "out", *arguments)[:2] == (
        0,
        f"{tmp_path / 'out'}\n",
    )
    samples = read(tmp_path / "out")
    targets = {Path(sample["json"]["source"]).name: sample["target.png"] for sample in samples}
    assert len({(sample["json"]["source"], sample["json"]["degraded"]) for sample in samples}) == 6
    for sample in samples:
        assert shading_error(sample) < 0.01
        assert torch.equal(sample["l1.npy"] + sample["l2.npy"], sample["map.npy"])
        assert torch.equal(sample["degraded.png"], targets[sample["json"]["degraded"]])
        assert not torch.equal(sample["degraded.png"], sample["target.png"])
        assert torch.equal(sample["mask.png"] == 255, ball(lamp("top"))[1].any(-1))
    assert not torch.equal(samples[0]["l1.npy"], samples[1]["l1.npy"])
    assert Image.open(tmp_path / "out/contact-sheet.png").height > 6 * 160


def test_a_bright_render_and_its_map_are_exposed_alike(tmp_path):
    (stage := tmp_path / "stage").mkdir()
    for side in SIDES:
        write_hdr(stage / f"{side}.exr", ball(40 * lamp(side))[0].numpy(), ".exr")
        write_hdr(stage / f"{side}.light.hdr", (40 * lamp(side)).numpy(), ".hdr")
    save(stage / "mask.png", ball(lamp("top"))[1].any(-1, keepdim=True).float().expand(-1, -1, 3))
    samples = read(chromeball.relight_dataset(stage, tmp_path / "out", size=32))
    assert len(samples) == 3
    for sample in samples:
        assert shading_error(sample) < 0.02 and sample["map.npy"].max() < 1.2
        assert (sample["target.png"][0, 0, 0], sample["degraded.png"][0, 0, 0]) == (0, 127)


def test_bad_files_are_named_and_skipped(run, tmp_path, nothing):
    source = write_photos(tmp_path / "in")
    write_subject(subject := source / "ball")
    (source / "left.png").write_bytes((source / "left.png").read_bytes()[:90])
    write_hdr(source / "top.normals.exr", np.zeros((8, 8, 3)), ".exr")
    (subject / "top.light.exr").write_text("no")
    shutil.copy(subject / "top.png", subject / "unlit.png")
    shutil.copy(subject / "left.light.exr", subject / "lost.light.exr")
    shutil.copy(subject / "left.light.exr", subject / "stranger.light.exr")
    Image.new("RGB", (32, 32), "red").save(subject / "stranger.png")
    status, _, messages = run("dataset", "relight", source, "-o", tmp_path / "out", "--size", 16, "--models", nothing)
    assert status == 0
    for name in ("left.png", "top.normals.exr", "top.light.exr", "unlit.png", "lost.light.exr", "stranger.png"):
        assert sum(f"{name}:" in line and "skipped" in line for line in messages.splitlines()) == 1
    made = [(sample["json"]["source"], sample["json"].get("degraded")) for sample in read(tmp_path / "out")]
    assert made == [("right.png", None), ("ball/left.png", "right.png"), ("ball/right.png", "left.png")]


def test_photos_with_passes_need_no_model_and_draw_albedos_as_the_supplement_does(tmp_path, nothing):
    source = write_photos(tmp_path / "in")
    samples = read(chromeball.relight_dataset(source, tmp_path / "out", size=16, repeats=100, models=nothing))
    shares = {name: count / 300 for name, count in Counter(sample["json"]["albedo"] for sample in samples).items()}
    assert shares == pytest.approx({"original": 0.3, "learned": 0.4, "l1": 0.15, "l0": 0.15}, abs=0.06)
    assert len({sample["degraded.png"].numpy().tobytes() for sample in samples}) == 300
    assert all((sample["degraded.png"][sample["mask.png"] == 0] == 127).all() for sample in samples)
    for sample in samples[::100]:
        truth = conditioning_map(lamp(Path(sample["json"]["source"]).stem))
        assert (sample["map.npy"] - truth).abs().mean() < 0.05 * truth.mean()
    right = samples[100]["map.npy"]
    assert samples[100]["json"]["source"] == "right.png" and right[:, 16:].mean() > 2 * right[:, :16].mean()


def test_a_users_shadows_are_used_and_are_not_taken_for_photos(run, tmp_path):
    source = write_photos(tmp_path / "in", ["top"])
    levels = {}
    for colour in ("black", "white"):
        (source / "masks").mkdir(exist_ok=True)
        Image.new("L", (8, 8), colour).save(source / "masks/even.png")
        arguments = ["--size", 16, "--shadows", source / "masks"]
        assert run("dataset", "relight", source, "-o", tmp_path / colour, *arguments)[0] == 0
        (sample,) = read(tmp_path / colour)
        levels[colour] = sample["degraded.png"][sample["mask.png"] == 255]
    assert (levels["black"] < levels["white"]).all()


def test_three_in_ten_photos_take_the_chrome_ball():
    settings = Pairing(), chromeball.Settings()
    drawn = [uses_ball(Files(Path(), f"{number}.jpg", {}, None), *settings) for number in range(3000)]
    assert np.mean(drawn) == pytest.approx(0.3, abs=0.025)


def test_a_resumed_or_divided_job_gives_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("chromeball.training.pairs.dataset.PER_SHARD", 2)
    write_subject(write_photos(tmp_path / "in", ["left", "top"]) / "ball")
    whole = chromeball.relight_dataset(tmp_path / "in", tmp_path / "whole", size=16)
    parts = chromeball.relight_dataset(tmp_path / "in", tmp_path / "parts", size=16, shard="1/2")
    assert not (parts / "contact-sheet.png").exists()
    chromeball.relight_dataset(shutil.move(tmp_path / "in", tmp_path / "moved"), parts, size=16)
    assert len(list(whole.glob("*.tar"))) == 3
    for path in whole.iterdir():
        assert path.read_bytes() == (parts / path.name).read_bytes()
    with pytest.raises(chromeball.ChromeballError, match="size was 16"):
        chromeball.relight_dataset(tmp_path / "moved", parts, size=32)


def test_bare_photos_take_their_matte_normals_and_albedo_from_models(tmp_path, hub):
    source = write_photos(tmp_path / "in", ["right"], passes=False)
    Image.new("RGB", (40, 32), "blue").save(source / "empty.png")
    samples = read(chromeball.relight_dataset(source, tmp_path / "out", size=32, ball_share=0, models=hub))
    assert [sample["json"]["source"] for sample in samples] == ["right.png"]
    for sample in samples:
        assert ((sample["mask.png"] > 127) == (sample["target.png"][..., 0] > 182)).float().mean() > 0.95
        assert sample["map.npy"].isfinite().all() and sample["map.npy"].min() > 0


def test_the_downloads_are_announced_at_once(tmp_path, hub, monkeypatch, caplog):
    caplog.set_level("INFO", "chromeball")
    source = write_photos(tmp_path / "in", ["right"], passes=False)
    with serving(hub, tmp_path / "cache", monkeypatch):
        chromeball.relight_dataset(source, tmp_path / "out", size=16, ball_share=0)
    (announcement,) = [message for message in caplog.messages if message.startswith("downloading")]
    assert all(each.repo in announcement for each in (table.MATTE, table.MARIGOLD_NORMALS, table.MARIGOLD_ALBEDO))


def test_the_chrome_balls_map_is_that_of_estimate(tmp_path, quick):
    source = write_photos(tmp_path / "in", ["right"])
    (sample,) = read(chromeball.relight_dataset(source, tmp_path / "out", size=16, ball_share=1, **quick))
    assert sample["json"]["map"] == "turbo"
    truth = conditioning_map(chromeball.estimate(source / "right.png", "turbo", **quick).tensor)
    assert torch.allclose(sample["map.npy"], truth, rtol=1e-3)


def test_a_missing_model_ends_the_job_and_skips_nothing(run, tmp_path, nothing):
    source = write_photos(tmp_path / "in", passes=False)
    status, _, messages = run("dataset", "relight", source, "-o", tmp_path / "out", "--models", nothing)
    assert status == 1 and "BiRefNet" in messages and "skipped" not in messages
    assert not list((tmp_path / "out").glob("shard*"))


def test_a_pass_is_no_photo_in_whatever_case_its_role_is_spelled(tmp_path):
    for name in ("vase.png", "vase.Mask.png", "vase.NORMALS.exr"):
        (tmp_path / name).write_bytes(b"unread")
    (files,) = find_files(tmp_path)
    assert (files.name, set(files.beside)) == ("vase.png", {"mask", "normals"})
