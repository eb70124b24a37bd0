import csv
import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import DDPMScheduler, UNet2DConditionModel
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import chromeball
from benchmarks.miniature.lit_shapes import write_subjects
from chromeball import ChromeballError, Probe
from chromeball.files.hdr import write_hdr
from chromeball.light.frame import spot
from chromeball.models.loading import load_model
from chromeball.models.table import FLUX, SD15
from chromeball.relighting.trained.checkpoint import FILE, TrainedRelighter
from chromeball.relighting.trained.flux import MappedFlux
from chromeball.relighting.trained.model import MapEncoder, MapModel, MappedUNet
from chromeball.training.relight.losses import Latents, Merger, losses
from chromeball.training.relight.recipe import RelightRecipe
from chromeball.training.relight.settings import RelightTraining, stages
from tests.training.toys import launch_two

RIGHT = (spot(torch.tensor([1.0, 0, 0.3]), 20, 16)[..., None] * torch.tensor([3, 2, 1]) + 0.05).numpy()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    (folder / "skies").mkdir()
    write_hdr(folder / "skies/right.exr", RIGHT, ".exr")
    write_subjects(folder / "shapes", folder / "skies", 2, 2)
    return chromeball.relight_dataset(folder / "shapes", folder / "data", size=32)


@pytest.fixture(scope="module")
def options(hub):
    small = {"batch_size": 2, "encoder_width": 8, "sample_every": 0, "gradient_checkpointing": False}
    return {"models": hub, "device": "cpu", "learning_rate": 1e-3, **small}


@pytest.fixture(scope="module")
def checkpoint(data, options, tmp_path_factory):
    return chromeball.train_relight(data, tmp_path_factory.mktemp("run"), steps=3, **options)


@pytest.fixture
def model(hub):
    torch.manual_seed(0)
    return MappedUNet(load_model(UNet2DConditionModel, hub / SD15.repo / "unet"), 8)


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return Latents(
        torch.randn(2, 4, 8, 8), torch.randn(2, 4, 8, 8), torch.rand(2, 1, 8, 8), torch.rand(3, 2, 32, 32, 3)
    )


def same(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def test_the_defaults_are_the_papers():
    options = RelightTraining()
    with torch.device("meta"):
        encoder, merger = MapEncoder(options.encoder_width, 768), Merger(4)
        assert encoder(torch.empty(2, 32, 32, 3)).shape == (2, 3, 768)
    assert (options.learning_rate, options.consistency) == (1e-5, 0.1)
    assert [layer.in_features for layer in encoder.layers[::2]] == [3072, 4096, 4096, 4096]
    assert [layer.out_features for layer in merger.layers[::2]] == [128, 128, 128, 128, 4]
    plan = [(each.parts, each.size, each.options.batch_size) for each in stages(RelightTraining(family="flux"), 1024)]
    assert plan == [((0,), 512, 4), ((1,), 512, 4), ((2,), 512, 4), ((0, 1, 2), 512, 2), ((0, 1, 2), 1024, 1)]


def test_widening_leaves_the_base_as_it_was_and_noise_follows_its_schedule(hub, model, batch):
    stock = load_model(UNet2DConditionModel, hub / SD15.repo / "unet")
    noisy, times, noise = model.corrupt(batch.target, batch.subject, torch.tensor([0, 1 - 2**-24]))
    scheduler = DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")
    assert times.tolist() == [0, 999] and torch.allclose(noisy, scheduler.add_noise(batch.target, noise, times))
    expected = stock(noisy, times, model.encoder(batch.maps[0])).sample
    assert torch.allclose(model(noisy, batch.subject, batch.maps[0], times), expected, atol=1e-4)


def test_a_perfect_denoiser_samples_its_picture(model, batch):
    def perfect(noisy, subject, maps, times):
        power = model.signal_power[times.long()].view(-1, 1, 1, 1)
        return (noisy - power.sqrt() * subject) / (1 - power).sqrt()

    model.forward = perfect
    assert torch.allclose(model.sample(batch.subject, batch.maps[0], 0), batch.subject, atol=1e-3)


def test_the_losses_are_the_papers(model, batch):
    merger, generator = Merger(4), torch.Generator().manual_seed(0)
    noise = torch.randn(batch.target.shape, generator=generator)
    noisy, times, _ = model.corrupt(batch.target, noise, torch.rand(2, generator=generator))
    whole, first, second = (model(noisy, batch.subject, maps, times) for maps in batch.maps)
    diffusion, consistency = (
        (noise - whole).square().mean(),
        (batch.mask * (noise - merger(first, second))).square().mean(),
    )
    rows = []
    model.denoiser.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    both = losses(model, merger, 0.25, batch, generator.manual_seed(0))
    alone = losses(model, None, 0, batch, generator.manual_seed(0))
    assert rows == [6, 2] and torch.isclose(alone["loss"], diffusion, rtol=1e-4)
    assert torch.isclose(both["loss"], diffusion + 0.25 * consistency, rtol=1e-4)
    ours, expected = (
        torch.autograd.grad(each, model.encoder.layers[0].weight)[0] for each in (both["consistency"], consistency)
    )
    assert expected.any() and (ours - expected).norm() < 1e-2 * expected.norm()


def test_a_run_trains_every_part_and_resumes_to_the_same_weights(hub, data, options, checkpoint, tmp_path):
    first = load_file(chromeball.train_relight(data, tmp_path, steps=1, **options))
    assert same(chromeball.train_relight(data, tmp_path, steps=3, **options), checkpoint)
    last = load_file(checkpoint)
    for name in ("model.encoder.layers.0.weight", "model.denoiser.conv_out.weight"):
        assert not torch.equal(first[name], last[name])
    assert last["model.denoiser.conv_in.weight"][:, 4:].all()
    assert all(torch.equal(first[name], last[name]) for name in last if name.startswith("vae."))
    assert next(csv.reader((tmp_path / "losses.csv").open()))[1:4] == ["loss", "diffusion", "consistency"]


def test_the_commands(hub, data, subject, tmp_path, run):
    small = ["--steps", 1, "--encoder-width", 8, "--consistency", 0, "--models", hub]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MappedUNet, "steps", 2)
        assert run("train", "relight", data, "-o", tmp_path / "run", *small)[:2] == (0, f"{tmp_path / 'run' / FILE}\n")
    assert "consistency" not in (tmp_path / "run/losses.csv").read_text()
    assert Image.open(tmp_path / "run/samples/step-000001.png").size == (128, 128)
    Image.fromarray(subject).save(tmp_path / "vase.png")
    write_hdr(tmp_path / "sky.exr", RIGHT, ".exr")
    light = ["--probe", tmp_path / "sky.exr", "--checkpoint", tmp_path / "run", "--steps", 2, "--prompt", "a vase"]
    status, output, messages = run("relight", tmp_path / "vase.png", *light, "--models", tmp_path / "absent")
    assert (status, output) == (0, f"{tmp_path / 'vase_relit.png'}\n") and "no effect here: --prompt" in messages
    assert Image.open(tmp_path / "vase_relit.png").size == (93, 101)


def test_relight_gives_the_model_the_map_itself(relighter, checkpoint, subject, monkeypatch):
    given, sample = [], MapModel.sample
    monkeypatch.setattr(MapModel, "sample", lambda self, *inputs: given.append(inputs[1][0]) or sample(self, *inputs))
    options = {"probe": Probe(RIGHT), "checkpoint": checkpoint, "steps": 2, "raw": True}
    changes = [{}, {}, {"strength": 4}, {"turn": 180}, {"size": "128x64"}]
    plain, again, brighter, turned, wide = (relighter(subject, **options, **each).pixels for each in changes)
    assert plain.shape == (32, 32, 3) and wide.shape == (64, 128, 3)
    assert np.array_equal(plain, again) and not np.array_equal(plain, brighter) and not np.array_equal(plain, turned)
    assert torch.allclose(given[2], 4 * given[0], rtol=1e-4)
    assert given[0][16, -1, 0] > 5 * given[0][16, 0, 0] and given[3][16, 0, 0] > 5 * given[3][16, -1, 0]


def test_a_saved_relighter_is_the_same_and_a_new_one_is_read_anew(relighter, checkpoint, tmp_path):
    trained = relighter.trained.load(shutil.copy(checkpoint, tmp_path))
    assert relighter.trained.load(tmp_path) is trained
    trained.save(tmp_path / FILE)
    assert same(checkpoint, tmp_path / FILE) and relighter.trained.load(tmp_path) is not trained


def test_wrong_checkpoints_are_named(relighter, checkpoint, tmp_path):
    with safe_open(checkpoint, "pt") as file:
        ((key, text),) = file.metadata().items()
    weights = load_file(checkpoint)
    save_file(weights, tmp_path / "foreign")
    save_file(weights, tmp_path / "newer", {key: json.dumps(json.loads(text) | {"format": 2})})
    save_file(dict(list(weights.items())[1:]), tmp_path / "lacking", {key: text})
    (tmp_path / "cut").write_bytes(checkpoint.read_bytes()[:-8])
    messages = {"": "no such file", "foreign": "not a relighter", "newer": "format 2", "lacking": "damaged"}
    for name, message in (messages | {"cut": "damaged"}).items():
        with pytest.raises(ChromeballError, match=message):
            relighter.trained.load(tmp_path / name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"consistency": -1}, "--consistency"),
        ({"family": "sdxl"}, "--family"),
        ({"stage_steps": 2}, "only --family flux"),
        ({"size": 64}, "are 32 pixels, not 64"),
        ({"size": 24}, "multiple of 16"),
        ({"family": "flux"}, "make it with --size 1024"),
        ({"family": "flux", "size": 32, "steps": 4}, "--steps 5 or more"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(data, options, tmp_path, changes, message):
    with pytest.raises(ChromeballError, match=message):
        chromeball.train_relight(data, tmp_path / "run", **options | changes)
    assert not (tmp_path / "run").exists()


def test_flux_trains_in_stages_resumes_in_any_and_relights(
    hub, data, options, relighter, subject, tmp_path, monkeypatch
):
    options = options | {"family": "flux", "size": 32, "steps": 5, "batch_size": 4}
    seen, forward = [], RelightRecipe.forward

    def watched(self, samples, generator):
        marks = [blocks[0].attn.to_q.weight.detach().clone() for blocks in self.model.parts()]
        seen.append((self.trained.size, len(samples), marks))
        if len(seen) == 8:
            raise KeyboardInterrupt
        return forward(self, samples, generator)

    monkeypatch.setattr(RelightRecipe, "forward", watched)
    whole = chromeball.train_relight(data, tmp_path / "whole", **options)
    assert [each[:2] for each in seen] == [(16, 4), (16, 4), (16, 4), (16, 2), (32, 1)]
    moved = [[not torch.equal(*pair) for pair in zip(seen[n][2], seen[n + 1][2], strict=True)] for n in range(4)]
    assert moved == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]]
    with pytest.raises(KeyboardInterrupt):
        chromeball.train_relight(data, tmp_path / "cut", **options)
    assert not (tmp_path / "cut" / FILE).exists()
    assert same(chromeball.train_relight(data, tmp_path / "cut", **options), whole) and len(seen) == 11
    with pytest.raises(ChromeballError, match="stage-steps was 1, not 2"):
        chromeball.train_relight(data, tmp_path / "cut", **options | {"steps": 10})
    assert not same(chromeball.train_relight(data, tmp_path / "cut", **options | {"steps": 6, "stage_steps": 1}), whole)

    trained = TrainedRelighter.load(whole, torch.device("cpu"))
    assert isinstance(trained.model, MappedFlux) and trained.size == 32
    light = {"probe": Probe(RIGHT), "checkpoint": whole, "steps": 2}
    first, second = (relighter(subject, turn=turn, **light).pixels for turn in (0, 180))
    assert first.shape == (101, 93, 3) and not np.array_equal(first, second)


@pytest.mark.slow
def test_two_processes_train_fluxs_stages_as_one_does_whole_or_sharded(hub, data, relighter, subject, tmp_path):
    options = {"family": "flux", "size": 32, "stage_steps": 2, "steps": 10, "encoder_width": 8, "batch_size": 1}
    options |= {"models": str(hub), "sample_every": 0, "device": "cpu", "accumulation": 2}
    runs = [
        ("whole", False, options),
        ("sharded", True, options),
        ("resumed", True, options | {"steps": 9}),
        ("resumed", True, options | {"sample_every": 2}),
        ("half", True, options | {"stage_steps": 1, "steps": 5, "mixed_precision": "bf16"}),
    ]
    launch_two("-m", "tests.relighting.launched", data, tmp_path, json.dumps(runs))

    one = load_file(chromeball.train_relight(data, tmp_path / "one", **options | {"accumulation": 4}))
    for name in ("whole", "sharded"):
        torch.testing.assert_close(load_file(tmp_path / name / FILE), one, atol=5e-6, rtol=0)
    assert same(tmp_path / "resumed" / FILE, tmp_path / "sharded" / FILE)
    assert (tmp_path / "resumed/5-joint-large/samples/step-000002.png").exists()

    further = options | {"accumulation": 4, "steps": 11}
    alone, after_sharding = (chromeball.train_relight(data, tmp_path / name, **further) for name in ("one", "sharded"))
    torch.testing.assert_close(load_file(after_sharding), load_file(alone), atol=5e-6, rtol=0)
    for name in ("resumed", "half"):
        assert relighter(subject, probe=Probe(RIGHT), checkpoint=tmp_path / name, steps=2).size == (93, 101)


def test_sharding_needs_several_processes(data, options, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(ChromeballError, match="--num_processes 2"):
        chromeball.train_relight(data, tmp_path, **options | {"family": "flux", "size": 32})


@pytest.mark.slow
@pytest.mark.parametrize("family", ["sd15", "flux"])
def test_in_half_precision(data, options, subject, tmp_path, monkeypatch, family):
    # On pictures this small, oneDNN's strided convolution gives NaN gradients in bfloat16 now and then.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    changes = {"mixed_precision": "bf16", "gradient_checkpointing": True, "sample_every": 5, "steps": 5, "size": 32}
    for each in (MappedUNet, MappedFlux):
        monkeypatch.setattr(each, "steps", 2)
    light = {"probe": Probe(RIGHT), "raw": True, "device": "cpu"}
    path = chromeball.train_relight(data, tmp_path, family=family, **options | changes)
    full = chromeball.relight(subject, checkpoint=path, **light).pixels
    for name in ("precision", "vae_precision"):
        monkeypatch.setattr(f"chromeball.relighting.trained.checkpoint.{name}", lambda device: torch.bfloat16)
    assert 0 < np.abs(chromeball.relight(subject, checkpoint=path, **light).pixels - full.astype(int)).mean() < 4


@pytest.mark.parametrize("family", ["sd15", "flux"])
def test_someone_elses_file_is_not_replaced(data, options, tmp_path, family):
    (tmp_path / FILE).write_text("mine")
    with pytest.raises(ChromeballError, match="another -o"):
        chromeball.train_relight(data, tmp_path, family=family, size=32, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_base_of_another_kind_is_refused(hub, tiny_hub, data, options, tmp_path):
    for base, message in ((tiny_hub / "stabilityai/stable-diffusion-xl-base-1.0", "SDXL"), (hub / FLUX.repo, "unet")):
        with pytest.raises(ChromeballError, match=message):
            chromeball.train_relight(data, tmp_path, base=base, **options)
