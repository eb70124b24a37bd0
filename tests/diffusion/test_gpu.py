"""Estimating on a CUDA GPU, or on the CPU playing one. These tests need no download."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch

import chromeball
from chromeball.diffusion.compiling import CudaGraph
from chromeball.diffusion.memory import Plan
from chromeball.estimators.painted import setup
from tests.any_gpu import any_gpu, models_left
from tests.cuda_graphs import Graph, imitate_graphs

ROOMY, STREAMED = Plan(10, roomy=True), Plan(1, streamed=10**9)


@pytest.fixture
def settings(quick):
    small = {"canvas": 64, "steps": 3, "width": 32, "finish": False, "refreshes": 2}
    return {name: value for name, value in (quick | small).items() if name != "device"}


def balls(probe):
    return np.stack(list(probe.balls.values())).astype(int)


def test_a_tensor_on_the_wrong_device_is_caught():
    with any_gpu(), pytest.raises((AssertionError, RuntimeError), match="devices"):
        torch.ones(2).to("cuda").sin() + torch.ones(2)


@pytest.mark.parametrize(("plan", "fast"), [(ROOMY, False), (ROOMY, True), (STREAMED, True)])
def test_it_agrees_with_the_cpu_photo_after_photo(settings, picture, monkeypatch, plan, fast):
    expected = balls(chromeball.estimate(picture, "turbo", device="cpu", fast=fast, **settings))
    monkeypatch.setattr(setup, "plan_memory", lambda *unused: plan)
    with any_gpu():
        probes = chromeball.Estimator("turbo", device="cuda", fast=fast, **settings)([picture.rotate(180), picture])
    other, same = (np.abs(balls(probe) - expected).mean() for probe in probes)
    assert 0 < same < 1 < other


def test_passes_of_several_shapes(settings, picture):
    settings |= {"fast": True, "balls_per_round": 2, "rounds": 1, "ev": (0, -5)}
    cpu = chromeball.estimate(picture, "iterative", device="cpu", **settings).radiance
    with any_gpu():
        cuda = chromeball.estimate(picture, "iterative", device="cuda", **settings).radiance
    assert np.abs(cpu - cuda).sum() < 0.05 * cpu.sum()


def test_instant(light_hub, picture):
    settings = {"models": light_hub, "head": light_hub, "width": 32, "finish": False}
    cpu = chromeball.estimate(picture, "instant", device="cpu", **settings).radiance
    with any_gpu():
        cuda = chromeball.estimate(picture, "instant", device="cuda", **settings).radiance
    assert np.abs(cpu - cuda).sum() < 0.05 * cpu.sum()


@pytest.mark.parametrize("plan", [ROOMY, STREAMED])
def test_the_models_are_freed_once_an_estimate_returns(settings, picture, monkeypatch, plan):
    """Or the next estimate would plan for a card that is still full, and `auto` would take another method."""
    monkeypatch.setattr(setup, "plan_memory", lambda *unused: plan)
    with any_gpu(), models_left() as left:
        chromeball.estimate(picture, "turbo", device="cuda", fast=True, **settings | {"steps": 1})
    assert not left


def test_threads_capture_in_turn_while_the_garbage_collector_waits(monkeypatch):
    imitate_graphs(monkeypatch)
    tried, both_capturing, collecting = threading.Barrier(2), threading.Barrier(2), []

    def capture(value):
        def double(values):
            if Graph.capturing:
                collecting.append(gc.isenabled())
                with suppress(threading.BrokenBarrierError):
                    both_capturing.wait(0.3)  # leaves the other thread time to begin
            return 2 * values

        return CudaGraph()(double, torch.tensor(value), release=tried.wait).item()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(capture, [1, 2])) == [2, 4]
    assert collecting == [False, False] and gc.isenabled()
