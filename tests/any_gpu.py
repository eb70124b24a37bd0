"""A CUDA GPU for a test: the real one, or else the CPU playing one.

The stand-in computes on the CPU, but marks the memory that would be on the card. So the code takes its CUDA branches,
with half precision and graphs, and fails where CUDA would for a tensor on the wrong device. It knows nothing of
kernels, streams or the card's memory, and holds only in the thread that entered it.
"""

import gc
import weakref
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from tests.cuda_graphs import Graph, imitate_graphs

CUDA = torch.device("cuda", 0)
_TAKE_BOTH_DEVICES = {Tensor.data.__set__, Tensor.expand_as, torch._has_compatible_shallow_copy_type}
_MAKE_ON_THE_HOST = {torch.tensor, torch.as_tensor, Tensor.new_tensor}


@contextmanager
def any_gpu():
    """Inside it, the device "cuda" works."""
    if torch.cuda.is_available():
        yield
        return
    answers = {
        "device_count": 1,
        "get_device_name": "imitation",
        "get_device_capability": (9, 0),
        "is_bf16_supported": True,
        "mem_get_info": (80 * 10**9, 80 * 10**9),
        "get_per_process_memory_fraction": 1.0,
        "memory_reserved": 0,
        "memory_allocated": 0,
        "synchronize": None,
    }
    autocast = torch.autocast
    with pytest.MonkeyPatch.context() as patch:
        imitate_graphs(patch)
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *unused, answer=answer, **options: answer)
        patch.setattr(torch, "autocast", lambda kind, *others, **options: autocast("cpu", *others, **options))
        with _TwoDevices():
            yield


@contextmanager
def models_left():
    """Gives a list, and fills it with the kinds of the block's models that only the garbage collector would free."""
    left, used = [], weakref.WeakSet()
    hook = torch.nn.modules.module.register_module_forward_pre_hook(lambda module, inputs: used.add(module))
    gc.disable()
    try:
        yield left
        left += sorted({type(module).__name__ for module in used})
    finally:
        gc.enable()
        hook.remove()


class _TwoDevices(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        tensors = _tensors((arguments, keywords))
        on_card = any(map(_is_on_card, tensors))
        if function == Tensor.device.__get__ and on_card:
            return CUDA
        if function == Tensor.is_cuda.__get__:
            return on_card
        if function is Tensor.pin_memory:
            return arguments[0].clone()
        if function is Tensor.cpu:
            return _moved(arguments[0], "cpu")
        if function is Tensor.to:
            return _moved(*arguments, **keywords)
        if function is Tensor.copy_:
            assert _is_on_card(tensors[0]) == _is_on_card(tensors[1]) or not Graph.capturing, "a copy in a capture"
            return function(*arguments, **keywords)
        if function in _TAKE_BOTH_DEVICES or function is torch._C._nn._parse_to:
            return function(*arguments, **keywords)

        if on_card:
            assert function not in (Tensor.numpy, Tensor.__array__), "NumPy cannot read the card"
            operands = tensors[:1] if function is Tensor.__getitem__ else tensors  # an index may be on the host
            assert all(_is_on_card(each) or each.ndim == 0 for each in operands), f"{function} mixes devices"
        if keywords.get("device") is not None:
            on_card = torch.device(keywords["device"]).type == "cuda"
            keywords = keywords | {"device": "cpu"} if on_card else keywords
        assert not (on_card and Graph.capturing and function in _MAKE_ON_THE_HOST), "a copy in a capture"
        results = function(*arguments, **keywords)
        for result in _tensors(results) if on_card else ():
            result.untyped_storage().is_on_card = True
        return results


def _moved(tensor, *arguments, copy=False, **keywords):
    device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **keywords)
    to_card = _is_on_card(tensor) if device is None else device.type == "cuda"
    if arguments and isinstance(arguments[0], Tensor):
        to_card = _is_on_card(arguments[0])
    crosses = to_card != _is_on_card(tensor)
    assert not (crosses and Graph.capturing), "a copy in a capture"
    result = tensor.to("cpu" if to_card else device, dtype, copy=copy or crosses, memory_format=layout)
    if to_card:
        result.untyped_storage().is_on_card = True
    return result


def _is_on_card(tensor):
    return tensor.layout == torch.strided and getattr(tensor.untyped_storage(), "is_on_card", False)


def _tensors(values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]
