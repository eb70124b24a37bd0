"""The exception that users are meant to see, and the explanations that several packages share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_ALLOCATOR_FAILURES = ("DefaultCPUAllocator:", "MPS backend out of memory")
"""torch has an exception type only for CUDA's memory. These two allocators raise a plain RuntimeError."""


class ChromeballError(Exception):
    """A failure with a cause outside the program, such as a bad file or option, or a lack of memory.

    Its message is one line that says what failed, why, and the way out.
    """


class OutOfMemory(ChromeballError):
    """A job does not fit in the memory of the host or of a device."""


class DownloadError(ChromeballError):
    """A model is not on this machine, and cannot be fetched."""


class PhotoError(ChromeballError):
    """One photo is at fault, and not the models or the machine, so the rest of a job can go on."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ChromeballError(message)


def require_extra(purpose: str, extra: str, *modules: str, alternative: str = "") -> None:
    """Refuses `purpose` unless these modules, which `chromeball[extra]` brings, are installed. It imports none."""
    missing = [module for module in modules if find_spec(module) is None]
    message = f"{purpose} needs an extra: install chromeball[{extra}] (for {', '.join(missing)})"
    require(not missing, f"{message}, or {alternative}" if alternative else message)


def cause(error: BaseException) -> str:
    """The gist of another library's exception, fit for the middle of a one-line message."""
    without_number = getattr(error, "strerror", None)  # the system's errors have it, and FFmpeg's
    text = without_number or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed: in Python, in NumPy, or in torch on any device."""
    torch = sys.modules.get("torch")  # if it was never imported, it raised nothing
    if isinstance(error, MemoryError) or (torch and isinstance(error, torch.OutOfMemoryError)):
        return True
    return isinstance(error, RuntimeError) and any(failure in str(error) for failure in _ALLOCATOR_FAILURES)


def out_of_memory(remedy: str, *, device: object = None, file: object = None) -> OutOfMemory:
    """The error, as `FILE: out of memory on DEVICE; REMEDY`."""
    prefix = "" if file is None else f"{file}: "
    place = "" if device is None else f" on {device}"
    return OutOfMemory(f"{prefix}out of memory{place}; {remedy}")


@contextmanager
def explain_out_of_memory(remedy: str, *, device: object = None, file: object = None) -> Iterator[None]:
    """Turns a failed allocation into `out_of_memory`'s error. Where these nest, the innermost speaks."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise out_of_memory(remedy, device=device, file=file) from error
        raise
