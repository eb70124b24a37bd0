"""Where models run, in what precision, and with how much memory."""

from contextlib import AbstractContextManager

import psutil
import torch

from chromeball.errors import explain_out_of_memory, require

GB = 10**9


def choose_device(name: str | None) -> torch.device:
    """The named device, or else the first of CUDA, Apple's MPS and the CPU that is here."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    kind, _, index = (name or next(kind for kind, count in counts.items() if count)).partition(":")
    require(kind in counts and (index or "0").isdigit(), f"unknown device {name!r}; use cpu, cuda, cuda:N or mps")
    require(int(index or 0) < counts[kind], f"there is no device {name!r} here, or this build of torch cannot use it")
    return torch.device(kind, int(index or 0)) if kind == "cuda" else torch.device(kind)


def describe(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def precision(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "cpu" else torch.float16


def free_memory(device: torch.device) -> int:
    """Bytes that this process could still allocate, within any cap set by `set_per_process_memory_fraction`."""
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        cap = int(total * torch.cuda.get_per_process_memory_fraction(device))
        return min(free + torch.cuda.memory_reserved(device), cap) - torch.cuda.memory_allocated(device)
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return psutil.virtual_memory().available


def memory_advice(free: int, needed: int) -> str:
    """What to tell a user whose painting job does not fit. Both sizes are in bytes."""
    return (
        f"{free / GB:.1f} GB was free and this job needs about {needed / GB:.1f} GB: "
        "close other programs that use it, choose another --device, or use --method instant"
    )


def needing(device: torch.device, needed: int) -> AbstractContextManager[None]:
    return explain_out_of_memory(memory_advice(free_memory(device), needed), device=device)
