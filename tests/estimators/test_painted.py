import shutil

import numpy as np
import platformdirs
import pytest
import torch
from PIL import Image

import chromeball
from benchmarks.plain import Plain
from chromeball import ChromeballError, Estimator, Settings
from chromeball.diffusion.painter import Painter
from chromeball.estimators.painted import engine as painting
from chromeball.estimators.painted import prompts
from chromeball.estimators.painted.recipes import _median
from chromeball.models import table

PAINTING = ["turbo", "single", "iterative", "turbo-sdedit", "turbo-pred"]


def stacked(probe):
    return np.stack(list(probe.balls.values())).astype(int)


@pytest.fixture
def paint(quick, picture):
    unfinished = quick | {"finish": False}
    return lambda method="turbo", **settings: stacked(chromeball.estimate(picture, method, **unfinished | settings))


def test_it_equals_the_plain_procedure_on_stock_diffusers(quick, picture, paint):
    plain = Plain(quick["models"], Settings(**quick), torch.device("cpu"))(picture).numpy()
    assert np.abs(paint() - plain).max() <= 1
    assert np.abs(plain[0].astype(int) - plain[2]).mean() > 1


@pytest.mark.parametrize(("fast", "count"), [(False, 50), (True, 4)])
def test_the_last_photo_of_a_run_equals_a_solo_run(quick, picture, fast, count):
    settings = quick | {"canvas": 64, "steps": 2, "ev": [0, -5], "width": 16, "fast": fast}
    run = Estimator("turbo", **settings)([picture.rotate(7 * index) for index in reversed(range(count))])
    assert (run[-1].radiance == chromeball.estimate(picture, "turbo", **settings).radiance).all()
    assert (run[-1].radiance != run[-2].radiance).any()


@pytest.mark.parametrize("method", PAINTING)
def test_refreshing_everything_is_exact_and_fast_is_nearer_than_another_seed(paint, method):
    settings = {"balls_per_round": 2, "ev": [0, -5]}
    exact = paint(method, **settings)
    assert np.abs(paint(method, fast=True, refreshes=4, separate_contexts=True, **settings) - exact).max() <= 2
    by_fast = np.abs(paint(method, fast=True, refreshes=2, **settings) - exact).mean()
    assert 0 < by_fast < 0.5 * np.abs(paint(method, seed=9, **settings) - exact).mean()


def test_the_exposure_that_records_shared_surroundings_is_exact(paint):
    error = np.abs(paint(fast=True, refreshes=4) - paint()).max((1, 2, 3))
    assert error[1] <= 1 < min(error[0], error[2])


def test_an_exposure_does_not_depend_on_the_others(paint):
    assert np.abs(paint(ev=[-5, 1, -1.25])[0] - paint()[2]).max() <= 1


@pytest.mark.parametrize(
    "change",
    [
        {"guidance": 2},
        {"prompt": "a"},
        {"dark_prompt": "b"},
        {"negative_prompt": ""},
        {"control_scale": 0},
        {"turbo_lora_scale": 0},
        {"exposure_lora_scale": 0.2},
        {"swap_timestep": 300},
        {"steps": 3},
    ],
    ids=str,
)
def test_each_option_matters(paint, change):
    assert np.abs(paint(**change) - paint()).mean() > 0.1


def test_other_checkpoints_by_file_or_folder(tiny_hub, tmp_path, paint):
    base = shutil.copytree(tiny_hub / table.SDXL.repo, tmp_path / "base")
    for path in base.rglob("*.fp16.*"):
        path.rename(path.with_name(path.name.replace(".fp16", "")))
    lora = tiny_hub / table.EXPOSURE_LORA.repo / table.LORA_FILE
    own = paint(base=base, controlnet=tiny_hub / table.CONTROLNET.repo, turbo_lora=lora, turbo_lora_scale=0.75)
    assert np.abs(own - paint("single")).max() <= 1


def test_prompts_are_encoded_again_only_when_they_or_their_encoders_change(tiny_hub, tmp_path, monkeypatch):
    base, calls, encode = shutil.copytree(tiny_hub / table.SDXL.repo, tmp_path / "base"), [], prompts.encode_sdxl
    monkeypatch.setattr(prompts, "encode_sdxl", lambda *arguments: calls.append(arguments) or encode(*arguments))
    (base / "text_encoder/deleted.safetensors").symlink_to(tmp_path / "gone")  # as the hub's cache can hold
    first, again, other = (prompts.encoded_prompts(base, [word], torch.device("cpu")) for word in "aab")
    assert len(calls) == 2
    assert all(map(torch.equal, first, again)) and not torch.equal(first.tokens, other.tokens)
    (platformdirs.user_cache_path("chromeball") / "prompts.safetensors").write_bytes(b"cut short")
    assert torch.equal(prompts.encoded_prompts(base, ["b"], torch.device("cpu")).tokens, other.tokens)
    next(base.glob("text_encoder_2/*.safetensors")).write_bytes(b"")
    with pytest.raises(ChromeballError, match="damaged"):
        prompts.encoded_prompts(base, ["b"], torch.device("cpu"))


def test_a_host_programs_mixed_precision_does_not_reach_the_kept_prompts(tiny_hub):
    arguments = (tiny_hub / table.SDXL.repo, ["a"], torch.device("cpu"))
    with torch.autocast("cpu", torch.bfloat16):
        prompts.encoded_prompts(*arguments)
    assert all(map(torch.equal, prompts.encoded_prompts(*arguments), prompts.encode_sdxl(*arguments)))


def test_zero_scales_are_plain_sdxl_and_need_no_lora(tiny_hub, tmp_path, paint):
    hub = shutil.copytree(tiny_hub, tmp_path / "hub", ignore=shutil.ignore_patterns(table.LORA_FILE))
    plain = paint(models=hub, turbo_lora_scale=0, exposure_lora_scale=0)
    assert np.abs(plain - paint(turbo_lora_scale=1e-6, exposure_lora_scale=1e-6)).max() <= 1


def test_several_positions_give_several_probes(quick, picture):
    estimator = Estimator("turbo", ball_size=24, fast=True, **quick)
    left, right = estimator.at(picture, [(0.2, 0.5), (0.8, 0.3)])
    assert right.record.settings["position"] == [0.8, 0.3]
    assert stacked(left).shape == (3, 24, 24, 3)
    assert (left.radiance == estimator(picture, position=(0.2, 0.5)).radiance).all()
    assert (left.radiance != right.radiance).any()


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"position": (0.5, 0.05)}, "not inside the picture"),
        ({"position": (1.5, 0.5)}, "outside the picture"),
        ({"ball_size": 120}, "does not fit"),
        ({"ball_size": 4}, "--ball-size"),
        ({"canvas": 100}, "--canvas"),
        ({"steps": 0}, "--steps"),
        ({"guidance": float("nan")}, "--guidance"),
        ({"strength": 0.1}, "--strength"),
        ({"ev": []}, "--ev"),
        ({"ev": [0, -0.0]}, "repeats"),
        ({"swap_timestep": 900}, "--swap-timestep"),
        ({"width": 33}, "--width"),
        ({"fov": 180}, "--fov"),
        ({"device": "cuda:99"}, "no device"),
    ],
    ids=str,
)
def test_impossible_values_are_refused_before_any_model_loads(paint, monkeypatch, wrong, cause):
    monkeypatch.delattr(painting, "load_painter")
    with pytest.raises(ChromeballError, match=cause):
        paint("turbo-pred", **wrong)


def test_an_interrupted_iterative_run_resumes_from_its_last_round(paint, monkeypatch):
    settings, passes, original = {"balls_per_round": 2, "ev": [0]}, [], Painter.paint
    whole = paint("iterative", **settings)

    def interrupted(*arguments):
        passes.append(arguments[3].strength)
        if len(passes) == 2:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(Painter, "paint", interrupted)
    with pytest.raises(KeyboardInterrupt):
        paint("iterative", **settings)
    paint("iterative", seed=1, **settings)  # another job does not take its rounds
    assert (paint("iterative", **settings) == whole).all()
    paint("iterative", **settings)  # and a finished one leaves none
    assert passes == [1, 0.8] + [1, 0.8, 0.8] + [0.8, 0.8] + [1, 0.8, 0.8]  # noqa: RUF005


@pytest.mark.parametrize("count", [1, 4, 5])
def test_the_median_is_numpys_truncated(count):
    balls = np.random.default_rng(count).integers(0, 256, (count, 50), dtype=np.uint8)
    assert (_median(torch.from_numpy(balls)).numpy() == np.median(balls, 0).astype(np.uint8)).all()


@pytest.mark.parametrize("colour", ["black", "white"])
def test_blank_photos_give_finite_maps(quick, colour):
    assert np.isfinite(chromeball.estimate(Image.new("RGB", (40, 30), colour), "turbo", **quick).radiance).all()
