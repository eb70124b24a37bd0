import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import chromeball
from benchmarks.checkpoints import FULL
from chromeball.diffusion.memory import Plan, plan_memory
from chromeball.diffusion.painter import Painter
from chromeball.estimators import estimator
from chromeball.estimators.painted import setup
from chromeball.models.devices import GB

CUDA = torch.device("cuda", 0)
GUIDE_GB = 0.35
"""The most that the finish step's model takes of the card, before the painter makes its plan."""


@pytest.fixture(scope="module")
def footprints():
    with torch.device("meta"):
        models = FULL.unet(), FULL.controlnet(), FULL.vae(), FULL.depth()
    lora = {
        layer: None for name, layer in models[0].named_modules() if name.endswith(("to_q", "to_k", "to_v", "to_out.0"))
    }
    return [setup.measure(chromeball.Settings(fast=fast), CUDA, *models, [lora]) for fast in (False, True)]


def balls(picture, **settings):
    return np.stack(list(chromeball.estimate(picture, "turbo", **settings).balls.values())).astype(int)


def test_plans_for_real_cards(footprints):
    for footprint in footprints:
        small, middling, large = (plan_memory(free * GB, footprint) for free in (7 - GUIDE_GB, 12, 40))
        assert small.streamed and not small.tiled and not small.roomy
        assert not middling.streamed
        assert large.roomy and large.batch >= 3
    assert plan_memory(5 * GB, footprints[0]).tiled
    assert plan_memory(3 * GB, footprints[0]) is None


@given(st.floats(1, 100), st.integers(0, 1))
def test_a_plan_fits_and_one_exists_from_the_stated_least(footprints, gigabytes, fast):
    footprint, free = footprints[fast], int(gigabytes * GB)
    plan = plan_memory(free, footprint)
    assert (plan is not None) == (free >= footprint.least)
    if plan:
        assert plan.batch >= 1
        assert (
            footprint.weights - plan.streamed + max(plan.batch * footprint.frame, footprint.decode * (not plan.tiled))
            < free
        )


@pytest.mark.parametrize("fast", [False, True])
def test_splitting_and_streaming_change_nothing(quick, picture, monkeypatch, fast):
    whole = balls(picture, fast=fast, refreshes=2, **quick)
    monkeypatch.setattr(setup, "plan_memory", lambda *unused: Plan(batch=1, streamed=10**9))
    assert np.abs(balls(picture, fast=fast, refreshes=2, **quick) - whole).max() <= 1


def test_too_little_memory_names_what_is_free_what_is_needed_and_the_way_out(quick, picture, monkeypatch):
    def exhausted(*unused):
        raise torch.OutOfMemoryError

    message = r"[\d.]+ GB was free.*needs about [\d.]+ GB.*--method instant"
    for target, name, fault in ((Painter, "paint", exhausted), (setup, "free_memory", lambda device: GB // 10)):
        monkeypatch.setattr(target, name, fault)
        with pytest.raises(chromeball.ChromeballError, match=message):
            balls(picture, **quick)


@pytest.mark.parametrize(
    ("device", "free", "method"), [("cuda", 7.4, "turbo"), ("cuda", 5, "instant"), ("mps", 60, "instant")]
)
def test_auto_follows_the_device(monkeypatch, device, free, method):
    monkeypatch.setattr(estimator, "free_memory", lambda device: free * GB)
    assert estimator.choose_method(torch.device(device))[0] == method
