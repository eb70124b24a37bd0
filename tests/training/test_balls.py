import json
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
import torch
from diffusers import StableDiffusionXLPipeline, UNet2DConditionModel
from safetensors.torch import load_file

import chromeball
from benchmarks.checkpoints import FULL
from chromeball.diffusion.canvas import letterbox
from chromeball.diffusion.painter import Painter
from chromeball.estimators.painted import recipes
from chromeball.files.hdr import write_hdr
from chromeball.files.pictures import to_tensor
from chromeball.light.ball import BallView, disc, unwrap_ball
from chromeball.light.camera import Camera
from chromeball.light.exposure import merge_luminance
from chromeball.light.frame import directions, resize, turn
from chromeball.models import table
from chromeball.models.loading import load_model
from chromeball.models.lora import LoraSwitch, read_lora
from chromeball.probe.record import Record
from chromeball.training.balls.recipe import BallRecipe, add_lora, lora_tensors, loss_mask
from chromeball.training.balls.settings import ExposureTraining, TurboTraining
from chromeball.training.balls.staging import centred
from chromeball.training.dataset import Dataset
from tests.training.toys import launch_two


def panorama(seed, height=64):
    """Smooth colours, and finer patches that tell it from any other."""
    generator = torch.Generator().manual_seed(seed)
    smooth = directions(height) @ torch.randn(3, 3, generator=generator) * 0.5
    return (smooth + 0.15 * resize(torch.randn(8, 16, 1, generator=generator), height)).exp()


def save(path, radiance):
    path.parent.mkdir(exist_ok=True, parents=True)
    write_hdr(path, radiance.numpy(), path.suffix)


def samples(folder, kind):
    data = Dataset(folder, kind)
    return [data[index] for index in range(len(data))]


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crops")
    for seed in range(3):
        save(folder / f"panoramas/{seed}.exr", panorama(seed))
    return chromeball.exposure_dataset(folder / "panoramas", folder / "data", canvas=64, ball_size=32, crops=4)


@pytest.fixture(scope="module")
def training(tiny_hub):
    return {"models": tiny_hub, "device": "cpu", "learning_rate": 0.01, "accumulation": 1, "batch_size": 2}


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


@pytest.fixture(scope="module")
def lora(crops, training, tmp_path_factory):
    return chromeball.train_exposure(crops, tmp_path_factory.mktemp("lora"), steps=4, sample_every=0, **training)


def test_a_stored_ball_unwraps_to_its_panorama_darkened_by_its_exposure(tmp_path):
    truth = (directions(64) @ torch.randn(3, 3, generator=torch.Generator().manual_seed(0)) * 0.5).exp()
    save(tmp_path / "in/sky.exr", truth)
    made = samples(
        chromeball.exposure_dataset(tmp_path / "in", tmp_path / "data", canvas=128, ball_size=96), "exposure"
    )
    assert [sample["json"]["yaw_degrees"] for sample in made] == list(range(0, 360, 45))
    assert len({sample["json"]["ev"] for sample in made}) == 8
    for sample in made:
        seen, linear = turn(truth, sample["json"]["yaw_degrees"]), (sample["png"] / 255) ** 2.4
        view = Camera(60, 1).photograph(seen, 128, 128)
        exposure = 0.9**2.4 / np.percentile(view, 99)
        torch.testing.assert_close(linear[:16], (view * exposure).clamp(max=1)[:16], atol=0.01, rtol=0)
        unwrapped = unwrap_ball(centred(128, 96).crop(linear), 64, BallView())
        expected, clear_of_rim = (
            (seen * exposure * 2 ** sample["json"]["ev"]).clamp(max=1),
            directions(64)[..., 2] > -0.7,
        )
        assert -5 <= sample["json"]["ev"] <= 0
        assert (unwrapped / expected - 1)[clear_of_rim].abs().max() < 0.06


def test_duplicates_and_bad_files_are_named_and_skipped(run, tmp_path):
    folder = tmp_path / "in"
    for seed in range(6):
        save(folder / f"scene{seed}.exr", panorama(seed))
    save(folder / "copies/scene0.hdr", resize(panorama(0), 40) * 5)
    save(folder / "noisy.exr", panorama(1, 48) * (1 + 0.02 * torch.randn(48, 96, 3, generator=torch.manual_seed(0))))
    save(folder / "black.exr", torch.zeros(8, 16, 3))
    save(folder / "square.exr", torch.ones(8, 8, 3))
    (folder / "cut.exr").write_bytes((folder / "scene2.exr").read_bytes()[:900])
    status, output, messages = run("dataset", "exposure", folder, "-o", tmp_path / "data", "--canvas=64", "--crops=1")
    assert (status, output) == (0, f"{tmp_path / 'data'}\n")
    kept = [sample["json"]["source"] for sample in samples(tmp_path / "data", "exposure")]
    assert kept == [f"0/scene{seed}.exr" for seed in range(6)]
    assert f"scene0.hdr: a near-duplicate of {folder / 'scene0.exr'}" in messages
    assert all(f"{name}.exr: " in messages for name in ("noisy", "black", "square", "cut"))
    every = chromeball.exposure_dataset(folder, tmp_path / "every", canvas=64, crops=1, duplicate_distance=-1)
    assert len(Dataset(every, "exposure")) == 8


def test_a_worker_makes_the_same_dataset(crops, tmp_path):
    made = chromeball.exposure_dataset(
        crops.parent / "panoramas", tmp_path, canvas=64, ball_size=32, crops=4, workers=1
    )
    assert Dataset(made, "exposure").digest == Dataset(crops, "exposure").digest


@pytest.fixture
def painting(tiny_hub):
    return {"models": tiny_hub, "device": "cpu", "canvas": 64, "steps": 2, "balls_per_round": 2, "strength": 0.5}


def test_the_turbo_dataset_is_the_last_median_merged_and_exposed_anew(painting, photo, picture, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(recipes.PaintJob, "refine", None)
        made = samples(chromeball.turbo_dataset(photo, tmp_path / "data", **painting), "turbo")
    assert [sample["json"]["ev"] for sample in made] == [0, -2.5, -5]
    balls = chromeball.estimate(photo, "iterative", seed=made[0]["json"]["seed"], **painting).balls
    medians = torch.stack([to_tensor(balls[f"ev{ev:g}_median2"]) for ev in (0, -2.5, -5)])
    merged, place = merge_luminance(medians / 255, (0, -2.5, -5)), centred(64, 16)
    for sample in made:
        assert torch.equal(sample["ball.npy"], merged)
        expected = (merged * 2 ** sample["json"]["ev"]).clamp(max=1) ** (1 / 2.4) * 255
        assert (place.crop(sample["png"]) - expected)[disc(16)].abs().max() <= 0.51
        assert torch.equal(place.paste(letterbox(picture, 64), place.crop(sample["png"])), sample["png"])


def test_folders_are_drawn_on_evenly(run, painting, training, picture, lora, tmp_path, monkeypatch):
    def paint(self, balls, place, how, sampling):
        return torch.full((len(balls), place.size, place.size, 3), 99, dtype=torch.uint8)

    monkeypatch.setattr(Painter, "paint", paint)
    for name, count in {"indoor": 6, "outdoor": 2}.items():
        (tmp_path / name).mkdir()
        for index in range(count):
            picture.save(tmp_path / name / f"{index}.png")
    command = ["dataset", "turbo", tmp_path / "indoor", tmp_path / "outdoor", *flags(painting), "-o"]
    assert run(*command, tmp_path / "few", "--photos=4")[0] == 0
    assert Counter(sample["json"]["source"][0] for sample in samples(tmp_path / "few", "turbo")) == {"0": 6, "1": 6}
    status, _, messages = run(*command, tmp_path / "few", "--photos=4", "--exposure-lora", lora)
    assert status == 1 and "other settings (weights was" in messages

    (tmp_path / "indoor/broken.jpg").write_text("no photo")
    status, _, messages = run(*command, tmp_path / "all")
    assert status == 0 and "broken.jpg" in messages
    data = Dataset(tmp_path / "all", "turbo")
    assert len(data) == 24
    assert Counter(data.draw(0, position)["json"]["source"][0] for position in range(36)) == {"0": 18, "1": 18}
    status, output, _ = run("train", "turbo", tmp_path / "all", "-o", tmp_path / "run", "--steps=1", *flags(training))
    assert (status, output) == (0, f"{tmp_path / 'run' / table.LORA_FILE}\n")
    assert json.loads((tmp_path / "run/run.json").read_text())["settings"]["timesteps"] == [500, 999]
    assert (tmp_path / "run/samples/step-000001.png").is_file()


@pytest.mark.parametrize(("kind", "lowest"), [(ExposureTraining, 900), (TurboTraining, 500)])
def test_the_loss_is_the_error_in_the_ball_s_noise_under_its_exposure_s_prompt(crops, tiny_hub, kind, lowest):
    data = Dataset(crops, "exposure")
    recipe = BallRecipe(data, kind(models=tiny_hub), torch.device("cpu"), torch.float32)
    clean = torch.randn(3000, 4, 8, 8, generator=torch.manual_seed(0))
    recipe.autoencoder.encode = lambda canvases: (clean, 0)
    alphas = (1 - torch.linspace(0.00085**0.5, 0.012**0.5, 1000) ** 2).cumprod(0)

    def oracle(noisy, timesteps, text):
        seen.update(timesteps=timesteps, text=text)
        kept = alphas[timesteps].view(-1, 1, 1, 1)
        error = torch.full((8, 8), 100.0)
        error[2:6, 2:6] = 0.5
        return (noisy - kept.sqrt() * clean) / (1 - kept).sqrt() + error * (recipe.mask.bool() | (error > 1))

    seen, recipe._predict = {}, oracle
    batch = [{"png": torch.zeros(1), "json": {"ev": ev}} for ev in (0, -1, -5)] * 1000
    assert recipe(batch, torch.manual_seed(1))["loss"] == pytest.approx(0.25, 1e-3)
    assert (seen["timesteps"].min(), seen["timesteps"].max()) == (lowest, 999)
    for given, (_, normal, dark) in zip(seen["text"], recipe.text, strict=True):
        assert not torch.allclose(normal, dark)
        torch.testing.assert_close(given[:3], torch.stack([normal, 0.8 * normal + 0.2 * dark, dark]))


def test_at_full_size_the_mask_and_the_layers_are_the_published_ones(shared):
    assert loss_mask(centred(1024, 256), 128).sum() == 812
    with torch.device("meta"):
        add_lora(unet := FULL.unet(), 4)
    published = shared / "reference/hub-configs" / table.TURBO_LORA.repo / "pytorch_lora_weights.shapes.json"
    ours = {f"unet.{name}": list(values.shape) for name, values in lora_tensors(unet).items()}
    assert ours == json.loads(published.read_text())


def test_the_lora_has_the_same_effect_in_training_in_estimate_and_in_stock_diffusers(
    lora, crops, tiny_hub, photo, quick
):
    recipe = BallRecipe(
        Dataset(crops, "exposure"), ExposureTraining(models=tiny_hub), torch.device("cpu"), torch.float32
    )
    noisy, text = torch.randn(1, 4, 8, 8, generator=torch.manual_seed(0)), recipe._prompts([-2.0])[1]

    def effect(unet):
        recipe.unet = unet
        return recipe._predict(noisy, 950, text)

    plain = effect(recipe.unet)
    weights = torch.load(lora.with_name("checkpoint.pt"))["weights"]
    assert not recipe.load_state_dict(weights, strict=False).unexpected_keys
    trained = effect(recipe.unet)
    assert (trained - plain).abs().mean() > 0.01

    ours, stock = (
        torch.nn.Module.float(load_model(UNet2DConditionModel, tiny_hub / table.SDXL.repo / "unet")) for _ in range(2)
    )
    LoraSwitch({"new": read_lora(lora, ours, 1.0)}, torch.device("cpu"), torch.float32, False).use("new")
    StableDiffusionXLPipeline(recipe.vae, None, None, None, None, stock, recipe.scheduler).load_lora_weights(
        lora.parent, weight_name=lora.name, local_files_only=True
    )
    for unet in (ours, stock):
        torch.testing.assert_close(effect(unet), trained, atol=1e-4, rtol=0)
    with_it, without = (
        chromeball.estimate(photo, "single", **quick | {"canvas": 64, "steps": 2, "ev": 0}, **choice)
        for choice in ({"exposure_lora": lora.parent}, {"exposure_lora_scale": 0})
    )
    assert not np.allclose(with_it.radiance, without.radiance, atol=1e-3)


def test_mistakes_about_a_run_are_named_and_cost_it_nothing(lora, crops, training, quick, photo, tmp_path):
    for given, message in {
        lora.with_name("checkpoint.pt"): "only for resuming",
        tmp_path: "once it has finished",
    }.items():
        with pytest.raises(chromeball.ChromeballError, match=message) as refusal:
            chromeball.estimate(photo, "single", exposure_lora=given, **quick)
        assert "delete" not in str(refusal.value)
    with pytest.raises(chromeball.ChromeballError, match="holds a dataset"):
        chromeball.train_exposure(crops, crops, steps=1, **training)


def test_an_estimate_is_no_true_panorama(tmp_path):
    chromeball.Probe(panorama(0).numpy(), record=Record("a.jpg", "0", "instant")).save(tmp_path / "in/a.exr")
    with pytest.raises(chromeball.ChromeballError, match="none of the 1 sources"):
        chromeball.exposure_dataset(tmp_path / "in", tmp_path / "out", canvas=64, ball_size=32)


def test_a_resumed_lora_is_the_same_bit_for_bit(run, lora, crops, training, tmp_path):
    """Sample pictures, gradient checkpointing and where the data lies change nothing."""
    chromeball.train_exposure(crops, tmp_path / "run", steps=1, **training)
    moved = shutil.copytree(crops, tmp_path / "moved")
    options = ["--steps=4", "--sample-every=0", "--no-gradient-checkpointing", *flags(training)]
    assert run("train", "exposure", moved, "-o", tmp_path / "run", *options)[0] == 0
    assert (tmp_path / "run" / table.LORA_FILE).read_bytes() == lora.read_bytes()


def test_gradient_checkpointing_stores_less_and_frozen_weights_may_be_half(crops, training, tmp_path, monkeypatch):
    stored, types, forward = Counter(), {}, BallRecipe.forward

    def counted(self, *arguments):
        def count(tensor):
            stored[self.options.gradient_checkpointing] += tensor.numel()
            return tensor

        types.update({each.requires_grad: each.dtype for each in self.parameters()})
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            return forward(self, *arguments)

    monkeypatch.setattr(BallRecipe, "forward", counted)
    for saving in (True, False):
        options = {"gradient_checkpointing": saving, "mixed_precision": "bf16", "sample_every": 0}
        path = chromeball.train_exposure(crops, tmp_path / str(saving), steps=1, **training | options)
    assert stored[True] < stored[False] / 3
    assert types == {False: torch.bfloat16, True: torch.float32}
    assert all(values.dtype == torch.float32 and values.any() for values in load_file(path).values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train exposure {data} --timesteps 999 900", "--timesteps takes"),
        ("train exposure {data} --learning-rate nan", "--learning-rate must be"),
        ("train exposure {data} --steps 0", "--steps must be"),
        ("train exposure {data} --models {empty}/none", "models folder does not exist"),
        ("train turbo {data}", "is a dataset for exposure"),
        ("train exposure {empty}", "not a dataset"),
        ("dataset exposure {empty}", "holds no .exr or .hdr"),
        ("dataset exposure {empty}/none", "no such file or folder"),
        ("dataset exposure {empty} --ball-size 2000", "--ball-size must be"),
        ("dataset turbo {empty}", "holds no photos"),
        ("dataset turbo {empty} --photos 0", "--photos must be"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(run, crops, tmp_path, arguments, message):
    words = [word.format(data=crops, empty=tmp_path) for word in arguments.split()]
    status, output, messages = run(*words, "-o", tmp_path / "out")
    assert (status, output, messages.count("\n")) == (1, "", 1) and message in messages
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_command_survives_a_kill_and_runs_in_two_processes(crops, training, tmp_path):
    def command(name, **settings):
        options = training | {"steps": 30, "checkpoint_every": 4, "sample_every": 0, "learning_rate": 1e-3} | settings
        return ["-m", "chromeball", "train", "exposure", crops, "-o", tmp_path / name, *flags(options)]

    with subprocess.Popen([sys.executable, *command("killed", accumulation=2)]) as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoint.pt").exists():
            time.sleep(0.1)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    for name in ("killed", "whole"):
        subprocess.run([sys.executable, *command(name, accumulation=2)], check=True)
    launch_two(*command("two"))
    killed, whole, two = (tmp_path / name / table.LORA_FILE for name in ("killed", "whole", "two"))
    assert killed.read_bytes() == whole.read_bytes()
    torch.testing.assert_close(load_file(two), load_file(whole), atol=1e-4, rtol=0)
