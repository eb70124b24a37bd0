"""CUDA graphs on a CPU. A replay repeats the captured operations on the captured memory, and runs no Python."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
READS_ON_THE_HOST = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten.is_nonzero}


class Graph(TorchDispatchMode):
    capturing = False

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation.overloadpacket not in READS_ON_THE_HOST, f"{operation} cannot be captured"
        results = operation(*arguments, **keywords or {})
        memory = tree_map_only(torch.Tensor, torch.detach, (arguments, keywords or {}, results))
        self.operations.append((operation, *memory))
        return results

    def replay(self):
        with torch._C.DisableTorchFunction():
            for operation, arguments, keywords, results in self.operations:
                fresh = operation(*arguments, **keywords)
                for slot, value in zip(tree_leaves(results), tree_leaves(fresh), strict=True):
                    if isinstance(slot, torch.Tensor) and slot.data_ptr() != value.data_ptr():
                        slot.copy_(value)


def imitate_graphs(monkeypatch):
    """Gives the list that each captured graph joins."""
    captured = []
    stream = SimpleNamespace(wait_stream=lambda other: None)

    @contextmanager
    def capture(graph, **unused):
        assert not Graph.capturing, "a process can capture only one graph at a time"
        captured.append(graph)
        Graph.capturing = True
        try:
            with graph:
                yield
        finally:
            Graph.capturing = False

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    for name in ("Stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, lambda *unused: stream)
    for name in ("device", "stream"):
        monkeypatch.setattr(torch.cuda, name, lambda unused: nullcontext())
    return captured
