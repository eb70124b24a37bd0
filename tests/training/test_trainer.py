import csv
import json
import signal
import subprocess
import sys
from functools import partial

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load

from chromeball import ChromeballError
from tests.training import toys
from tests.training.toys import Line, build, fit, launch_two, write_sources


@pytest.fixture
def data(tmp_path):
    return build(tmp_path / "data", write_sources(tmp_path / "sources", [0] * 7))


def losses(folder):
    with (folder / "losses.csv").open() as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def results(folder):
    """All but the checkpoint, whose bytes depend on how its tensors came to be."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "checkpoint.pt"]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_it_learns_and_logs_every_term(data, tmp_path):
    state = torch.get_rng_state()
    fit(data, tmp_path / "run", steps=40, sample_every=25)
    rows = losses(tmp_path / "run")
    assert [row["step"] for row in rows] == list(range(1, 41))
    assert list(rows[0]) == ["step", "loss", "distance", "gradient_norm"]
    assert sum(row["loss"] for row in rows[-5:]) < 0.1 * sum(row["loss"] for row in rows[:5])
    assert sorted(path.name for path in (tmp_path / "run/samples").iterdir()) == ["step-000025.png", "step-000040.png"]
    assert torch.equal(state, torch.get_rng_state())


def test_a_run_killed_while_it_saves_resumes_to_the_same_result(data, tmp_path, caplog):
    killed = subprocess.run([sys.executable, toys.__file__, data, tmp_path / "run", "[{}]", "6"])
    assert killed.returncode == -signal.SIGKILL
    assert len(losses(tmp_path / "run")) == 6 and list((tmp_path / "run").glob(".*.partial"))
    with caplog.at_level("INFO", "chromeball"):
        fit(data, tmp_path / "run")
    assert "resuming after step 3" in caplog.text
    assert fit(data, tmp_path / "whole") != fit(data, tmp_path / "other", seed=1)
    assert results(tmp_path / "run") == results(tmp_path / "whole")


def test_two_processes_do_what_one_does_with_twice_the_accumulation(data, tmp_path):
    launch_two(toys.__file__, data, tmp_path / "two", json.dumps([{"steps": 4}, {"steps": 7}]))
    one, two = fit(data, tmp_path / "one", accumulation=4, steps=7), (tmp_path / "two/line.safetensors").read_bytes()
    torch.testing.assert_close(load(two), load(one))
    torch.testing.assert_close(losses(tmp_path / "two"), losses(tmp_path / "one"), rtol=1e-4, atol=0)
    resumed_alone = fit(data, tmp_path / "two", accumulation=4)
    torch.testing.assert_close(load(resumed_alone), load(fit(data, tmp_path / "one", accumulation=4)))


def test_an_update_is_adamw_on_the_clipped_mean_gradient(data, tmp_path):
    class Plain(Line):
        def __init__(self, *place):
            super().__init__(*place)
            self.layers[1].p = 0

        def forward(self, samples, generator):
            seen.append(torch.stack([sample["x.npy"] for sample in samples]))
            return {"loss": self.layers(seen[-1]).square().mean()}

    seen = []
    trained = load(fit(data, tmp_path / "run", Plain, steps=3, clip=0.05))
    torch.manual_seed(0)
    layers = Plain("cpu", torch.float32).layers
    optimizer = torch.optim.AdamW(layers.parameters(), 0.02)
    for points, row in zip(torch.cat(seen).split(4), losses(tmp_path / "run"), strict=True):
        optimizer.zero_grad()
        layers(points).square().mean().backward()
        assert (
            0.05
            < torch.nn.utils.clip_grad_norm_(layers.parameters(), 0.05)
            == pytest.approx(row["gradient_norm"], 1e-4)
        )
        optimizer.step()
    torch.testing.assert_close(trained, dict(layers.state_dict()))


def test_it_resumes_only_the_same_run(data, tmp_path):
    run = tmp_path / "run"
    fit(data, run, steps=4)
    before = results(run)
    other = build(tmp_path / "other", write_sources(tmp_path / "more", [0] * 8))
    for message, attempt in {
        "learning-rate was 0.02, not 0.01": partial(fit, data, run, learning_rate=0.01),
        "batches-per-step was 2, not 3": partial(fit, data, run, accumulation=3),
        "other data": partial(fit, other, run),
        "other frozen models": partial(fit, data, run, partial(Line, frozen=2.0)),
        "already at step 4": partial(fit, data, run, steps=3),
    }.items():
        with pytest.raises(ChromeballError, match=message):
            attempt()
    with FileLock(run / ".lock"), pytest.raises(ChromeballError, match="another process"):
        fit(data, run)
    assert results(run) == before
    assert fit(data, run, checkpoint_every=100, sample_every=0) == fit(data, tmp_path / "whole")
    (run / "checkpoint.pt").write_bytes((run / "checkpoint.pt").read_bytes()[:500])
    with pytest.raises(ChromeballError, match="is damaged"):
        fit(data, run)


@pytest.mark.parametrize("name", ["line.safetensors", "checkpoint.pt", "losses.csv", "run.json"])
def test_it_replaces_nobody_s_file(data, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ChromeballError, match=name):
        fit(data, tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_divergence_stops_the_run_and_spares_the_checkpoint(data, tmp_path):
    class Diverging(Line):
        calls = 0

        def forward(self, samples, generator):
            self.calls += 1
            return {name: value / (self.calls < 11) for name, value in super().forward(samples, generator).items()}

    with pytest.raises(ChromeballError, match="step 6 gave NaN or infinity"):
        fit(data, tmp_path / "run", Diverging)
    assert not (tmp_path / "run/line.safetensors").exists()
    assert fit(data, tmp_path / "run") == fit(data, tmp_path / "whole")


NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("device", "precision", "half"),
    [("cpu", "bf16", torch.bfloat16), pytest.param("cuda", "auto", torch.float16, marks=NEEDS_CUDA)],
)
def test_mixed_precision_keeps_trained_weights_in_float32(data, tmp_path, device, precision, half):
    class Watched(Line):
        def forward(self, samples, generator):
            seen.add((self.fixed.dtype, self.layers[0].weight.dtype, self.layers[0](self.fixed.float()).dtype))
            return super().forward(samples, generator)

    seen, mixed = set(), partial(fit, data, recipe=Watched, device=device, mixed_precision=precision)
    mixed(tmp_path / "run", steps=5)
    assert mixed(tmp_path / "run") == mixed(tmp_path / "whole")
    assert seen == {(half, torch.float32, half)}
    with pytest.raises(ChromeballError, match="a CPU cannot train in fp16"):
        fit(data, tmp_path / "never", mixed_precision="fp16")
