"""Two ways to spend less time a step: compiled blocks, and CUDA graphs."""

import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn

from chromeball.diffusion.patching import SpatialTransformer
from chromeball.errors import cause
from chromeball.progress import log

_ONE_CAPTURE = threading.Lock()
"""torch allows a process one at a time, and each of several threads may have a model of its own."""


def compile_blocks(models: Iterable[nn.Module], device: torch.device) -> bool:
    """Compiles the models' repeated blocks at their next use. Where nothing compiles, it says so and gives False.

    Blocks of one shape share their compiled code, which takes a fraction of the time that a whole UNet would.
    """
    if (reason := _why_not_compile(device)) is not None:
        tools = "Triton and a C compiler" if device.type == "cuda" else "a C++ compiler"
        log.warning("running uncompiled, which is slower: compiling needs %s, and failed (%s)", tools, reason)
        return False
    config = torch._dynamo.config
    config.recompile_limit = max(config.recompile_limit, 256)
    config.accumulated_recompile_limit = max(config.accumulated_recompile_limit, 2048)
    for model in models:
        for module in model.modules():
            if isinstance(module, BasicTransformerBlock | ResnetBlock2D | Upsample2D):
                module.compile(dynamic=False)
            elif isinstance(module, SpatialTransformer):
                module.norm.compile(dynamic=False)
    return True


def _why_not_compile(device: torch.device) -> str | None:
    """Compiles one small kernel, since torch finds a missing tool only once it needs it, in the middle of a pass."""
    try:
        torch.compile(_trial, dynamic=False)(torch.ones(8, device=device))
    except Exception as error:  # the type depends on the tool, and on the stage that misses it
        return cause(getattr(error, "inner_exception", error)).partition(". ")[0]
    return None


def _trial(values: Tensor) -> Tensor:
    return values.sin() + 1


class CudaGraph:
    """A function of tensors, captured as a CUDA graph at its first call. Each result is valid until the next call.

    It does not keep the function. That would tie it to its owner in a cycle, which holds the card's memory until the
    garbage collector next runs.
    """

    def __init__(self) -> None:
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(
        self, function: Callable[..., Tensor], *inputs: Tensor, release: Callable[[], None] | None = None
    ) -> Tensor:
        """`release` frees what the function keeps from its trial run, which the capture would allocate once more."""
        with torch.cuda.device(inputs[0].device):
            if self.graph is None:
                self.inputs = [tensor.clone() for tensor in inputs]
                function(*self.inputs)  # compiling and choosing kernels cannot be captured
                if release:
                    release()
                graph = torch.cuda.CUDAGraph()
                with _capturing(graph):
                    self.output = function(*self.inputs)
                self.graph = graph
            for slot, tensor in zip(self.inputs, inputs, strict=True):
                slot.copy_(tensor)
            self.graph.replay()
        return self.output


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """The garbage collector waits meanwhile, since a capture fails if an old graph is destroyed during it."""
    with _ONE_CAPTURE:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
                yield
        finally:
            if was_collecting:
                gc.enable()
