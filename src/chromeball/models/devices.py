"""Where models run, in what precision, and with how much memory."""

import gc
import os
import shutil
import timeit
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import psutil
import torch
import torch.nn.functional as F

from chromeball.errors import cause, is_out_of_memory, require
from chromeball.progress import log

GB = 10**9
_CPU = torch.device("cpu")
_TRIAL_SIDE = 768
_INSTALL = 'see "Choose your torch" in docs/install.md'


def choose_device(name: str | None) -> torch.device:
    """The named device, or else the first of the CUDA GPUs, Apple's GPU and the CPU that works.

    A GPU is tried first, since torch also lists those that it has no code or no driver for.
    """
    if name:
        device = _parse(str(name))
        fault = _fault(device)
        require(fault is None, f"cannot use --device {name}: {fault}; or give --device cpu")
        return device
    first_fault = None
    for device in _gpus():
        if (fault := _fault(device)) is None:
            return device
        first_fault = first_fault or fault
    if first_fault:
        log.warning("using the CPU, not the GPU: %s; --device cpu skips this check", first_fault)
    return _CPU


def describe(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def precision(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "cpu" else torch.float16


@contextmanager
def without_autocast() -> Iterator[None]:
    """Shields light and geometry, which need float32, from a host program's mixed precision. It also decorates."""
    with ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def has_bfloat16(device: torch.device) -> bool:
    """In hardware, so that it is faster than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and (cpu_has("avx512_bf16") or cpu_has("amx_bf16"))


def cpu_has(instructions: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(instructions))


def free_memory(device: torch.device) -> int:
    """Bytes that this process could still allocate, within any cap set by `set_per_process_memory_fraction`."""
    gc.collect()  # compiled blocks refer to themselves, so an earlier job's may still hold their weights
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        cap = int(total * torch.cuda.get_per_process_memory_fraction(device))
        return min(free + torch.cuda.memory_reserved(device), cap) - torch.cuda.memory_allocated(device)
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return psutil.virtual_memory().available


@cache
def cpu_flops() -> float:
    """Operations a second in a matrix product on this CPU, from which a slow job's time can be foretold."""
    matrix = torch.ones(_TRIAL_SIDE, _TRIAL_SIDE)
    seconds = min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))
    return 2 * _TRIAL_SIDE**3 / seconds


def _parse(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    is_known = kind in ("cpu", "cuda", "mps") and (index or "0").isdecimal()
    require(is_known, f"unknown device {name!r}; use cpu, cuda, cuda:N or mps")
    present = [_CPU] if kind == "cpu" else [gpu for gpu in _gpus() if gpu.type == kind]
    matching = [device for device in present if not index or (device.index or 0) == int(index)]
    require(matching, f"there is no device {name!r} here, or this build of torch cannot use it")
    return matching[0]


def _gpus() -> list[torch.device]:
    """Those that seem to be here, in the order to try them."""
    with warnings.catch_warnings(action="ignore"):  # about the driver, which `_fault` reports in one line
        count = torch.cuda.device_count()
    if not count and "CUDA_VISIBLE_DEVICES" not in os.environ and shutil.which("nvidia-smi"):
        count = 1  # NVIDIA's driver is installed, so the user will want to know why torch sees no card
    # Each process of a launcher has a GPU of its own, and trying another would leave memory taken there.
    own = int(os.environ.get("LOCAL_RANK", 0))
    indices = sorted(range(count), key=lambda index: index != own)
    gpus = [torch.device("cuda", index) for index in indices]
    return [*gpus, torch.device("mps")] if torch.backends.mps.is_available() else gpus


def _fault(device: torch.device) -> str | None:
    """Why models cannot run on the device, and what to do about it."""
    if device.type == "cpu":
        return None
    if device.type == "cuda" and not torch.backends.cuda.is_built() and not torch.cuda.device_count():
        return f"there is an NVIDIA driver here, but torch {torch.__version__} is built without CUDA; {_INSTALL}"
    try:
        with warnings.catch_warnings(action="ignore"):
            _try_kernels(device)
    except Exception as error:  # CUDA's start-up alone raises three unrelated types
        if is_out_of_memory(error):
            return f"{device} has no memory free; close the programs that use it"
        gist = cause(error).partition(". ")[0]
        remedy = f"update the driver, or install a torch that suits the card: {_INSTALL}"
        return f"torch {torch.__version__} fails on {device} ({gist}); {remedy}"
    return None


def _try_kernels(device: torch.device) -> None:
    """torch's own kernels, the matrix library and the convolution library each support their own range of cards."""
    ones = torch.ones(1, 1, 4, 4, device=device)
    F.conv2d(ones @ ones, ones).item()
