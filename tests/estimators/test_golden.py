"""Against what the authors' code outputs on tiny random checkpoints."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import chromeball
from chromeball import Probe
from chromeball.diffusion.painter import Painter

METHODS = {"turbo_swapping": "turbo", "normal": "single", "turbo_sdedit": "turbo-sdedit", "turbo_pred": "turbo-pred"}
SLOW = ["turbo_swapping", "normal", "iterative", "turbo_sdedit", "turbo_pred"]


def assert_within(found, expected, mean, most):
    error = np.abs(np.asarray(found, float) - np.asarray(expected, float))
    assert error.mean() <= mean
    assert error.max() <= most


def map_error(found, golden):
    ours, theirs = (Probe.load(path).radiance.reshape(16, 16, 32, 16, 3).mean((1, 3)) for path in (found, golden))
    return np.abs(ours - theirs).sum() / theirs.sum()


def spy(monkeypatch, name):
    results, original = [], getattr(Painter, name)
    monkeypatch.setattr(Painter, name, lambda *arguments: results.append(original(*arguments)) or results[-1])
    return results


@pytest.mark.parametrize(
    "case", ["turbo_swapping_quick", *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW)]
)
def test_case(shared, run, tmp_path, monkeypatch, case):
    golden = shared / "reference/golden"
    folder, settings = golden / "cases" / case, json.loads((golden / "cases" / case / "settings.json").read_text())
    latents, controls = spy(monkeypatch, "latents"), spy(monkeypatch, "control_picture")
    status, _, messages = run(
        *("estimate", folder / "input.png", "-o", tmp_path / "map.exr", "--no-finish", "--keep-balls", tmp_path),
        *("--method", METHODS.get(settings["algorithm"], case), "--models", golden / "tiny-hub", "--device", "cpu"),
        *("--seed", settings["seed"], "--steps", settings["steps"], "--ev", *settings["evs"]),
        *("--rounds", settings.get("iterations", 2), "--balls-per-round", settings.get("balls_per_iteration", 30)),
    )
    assert status == 0, messages
    control = (controls[-1][0, 0] * 255).round()
    assert_within(control, Image.open(folder / "control.png"), 1.5, 8)
    for index, ev in enumerate(settings["evs"]):
        label = f"ev-{round(-10 * ev):02}"
        assert_within(Image.open(tmp_path / f"input_ev{ev:g}.png"), Image.open(folder / f"ball_{label}.png"), 0.75, 4)
        if (folder / f"latents_{label}.npy").exists():
            window = torch.cat(latents)[index, 0, :, 44:84, 44:84]
            assert_within(window, np.load(folder / f"latents_{label}.npy"), 0.002, 0.01)
    if (folder / "envmap.exr").exists():
        assert map_error(tmp_path / "map.exr", folder / "envmap.exr") <= 0.05


def test_unwrapping_the_authors_balls_gives_their_map(shared, tmp_path):
    folder = shared / "reference/golden/cases/turbo_swapping"
    chromeball.unwrap(sorted(folder.glob("ball_*.png")), finish=False).save(tmp_path / "map.exr")
    assert map_error(tmp_path / "map.exr", folder / "envmap.exr") <= 0.05
