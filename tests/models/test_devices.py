"""Machines that are not at hand, played by patching torch. The messages are those that torch and CUDA give."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import chromeball
from chromeball import ChromeballError
from chromeball.models import devices
from chromeball.models.devices import choose_device

OLD_DRIVER = RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update your GPU")
OLD_CARD = torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nSearch for")


@pytest.fixture
def machine(monkeypatch):
    """Sets up NVIDIA cards, each with the error that using it raises, or None."""

    def set_up(*faults, built=True, listed=True, driver=True):
        def try_kernels(device):
            if faults[device.index]:
                warnings.warn("Found GPU0, which is not compatible with this PyTorch", stacklevel=1)
                raise faults[device.index]

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(faults) if built and listed else 0)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(devices.shutil, "which", lambda name: name if driver else None)
        monkeypatch.setattr(devices, "_try_kernels", try_kernels)
        for name in ("CUDA_VISIBLE_DEVICES", "LOCAL_RANK"):
            monkeypatch.delenv(name, raising=False)

    return set_up


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("fault", "options", "reason"),
    [
        (OLD_DRIVER, {}, r"driver on your system is too old \(found version 12040\)\); update"),
        (OLD_DRIVER, {"listed": False}, "too old"),
        (OLD_CARD, {}, "no kernel image.*install a torch that suits the card"),
        (torch.OutOfMemoryError(), {}, "no memory free"),
        (None, {"built": False}, "NVIDIA driver here, but torch .* is built without CUDA"),
    ],
)
def test_a_gpu_that_fails_is_passed_over_or_refused_with_the_reason(machine, caplog, fault, options, reason):
    machine(fault, **options)
    assert choose_device("cpu").type == "cpu" and not caplog.messages
    assert choose_device(None).type == "cpu"
    (notice,) = caplog.messages
    with pytest.raises(ChromeballError, match=reason) as caught:
        choose_device("cuda")
    assert "\n" not in notice and str(caught.value).split(": ", 1)[1].removesuffix("; or give --device cpu") in notice


def test_a_machine_with_no_card_or_a_hidden_one_is_told_nothing(machine, monkeypatch, caplog):
    machine(built=False, driver=False)
    assert choose_device(None).type == "cpu"
    machine(None, listed=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device(None).type == "cpu" and not caplog.messages


def test_the_first_gpu_that_works_is_taken_and_a_launched_process_takes_its_own(machine, monkeypatch, caplog):
    machine(OLD_CARD, None, None)
    assert (str(choose_device(None)), str(choose_device("cuda:2"))) == ("cuda:1", "cuda:2")
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert choose_device(None).index == choose_device("cuda").index == 2 and not caplog.messages
    with pytest.raises(ChromeballError, match="no device 'cuda:3'"):
        choose_device("cuda:3")


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_the_real_trial_fails_on_a_card_that_is_only_listed(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert choose_device(None).type != "cuda" and "fails on cuda:0" in caplog.text


@pytest.mark.parametrize("fast", [False, True])
def test_painting_on_apple_silicon_never_asks_for_a_cuda_stream(quick, picture, monkeypatch, fast):
    """There `torch.cuda.stream(None)` asks `torch.mps` for its current device, a function that it lacks."""
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    probe = chromeball.estimate(picture, "turbo", **quick | {"fast": fast, "finish": False, "steps": 2, "ev": 0})
    assert probe.radiance.mean() > 0


def test_a_job_that_cannot_compile_runs_uncompiled_and_says_so_once(quick, picture, monkeypatch, caplog):
    def no_compiler(function, **options):
        def run(*inputs, **keywords):  # torch finds out only at the first call
            raise RuntimeError("Cannot find a working triton installation. Either the package is not installed")

        return run

    settings = quick | {"finish": False, "steps": 2, "ev": 0}
    expected = chromeball.estimate(picture, "turbo", **settings)
    monkeypatch.setattr(torch, "compile", no_compiler)
    probes = chromeball.Estimator("turbo", compile=True, **settings)([picture, picture])
    assert all(np.array_equal(probe.radiance, expected.radiance) for probe in probes)
    assert caplog.text.count("running uncompiled") == 1 and "triton installation)" in caplog.text


@pytest.mark.parametrize("fast", [False, True])
def test_threads_that_share_an_estimator_get_the_serial_result(quick, picture, fast):
    settings = quick | {"fast": fast, "refreshes": 2, "finish": False, "steps": 3, "ev": (0, -5)}
    photos = [picture, picture.rotate(180), picture.rotate(90)]
    serial = chromeball.Estimator("turbo", **settings)(photos)
    with ThreadPoolExecutor(len(photos)) as pool:
        threaded = list(pool.map(chromeball.Estimator("turbo", **settings), photos))
    assert np.array_equal([probe.radiance for probe in threaded], [probe.radiance for probe in serial])


@pytest.mark.parametrize("command", ["estimate", "insert", "relight", "normals", "verify", "studio"])
def test_commands_pass_their_device_on(run, photo, command):
    status, _, messages = run(command, *([] if command == "studio" else [photo]), "--device", "cuda:99")
    assert status == 1 and "no device 'cuda:99'" in messages
