"""Stores a graph's weights in about a quarter of the bytes. A runtime unpacks them as it loads the file."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

_GROUP = 32
"""Weights that share a scale."""
_LARGE = 500_000
"""Elements. DINOv2's matrices have more."""
_SMALL = 1_000


def pack_weights(graph: onnx.GraphProto) -> None:
    """In place. What float16 holds exactly, as it does the heads, is stored so. Other large matrices become int8.

    `Cast` and `Mul` unpack them. With `DequantizeLinear`, a runtime may also round the activations.
    """
    tensors, unpacking = [], []
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype != np.float32 or values.size < _SMALL:
            tensors.append(numpy_helper.from_array(values, name))
        elif values.size >= _LARGE and values.ndim == 2 and values.size % _GROUP == 0 and not _is_half(values):
            tensors += _as_int8(name, values)
            unpacking += [
                _to_float(f"{name}.levels", f"{name}.float_levels"),
                _to_float(f"{name}.scales", f"{name}.float_scales"),
                helper.make_node("Mul", [f"{name}.float_levels", f"{name}.float_scales"], [f"{name}.groups"]),
                helper.make_node("Reshape", [f"{name}.groups", f"{name}.shape"], [name]),
            ]
        elif values.size >= _LARGE or _is_half(values):
            tensors.append(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            unpacking.append(_to_float(f"{name}.half", name))
        else:
            tensors.append(numpy_helper.from_array(values, name))
    nodes = [*unpacking, *graph.node]
    del graph.initializer[:], graph.node[:]
    graph.initializer.extend(tensors)
    graph.node.extend(nodes)


def _is_half(values: np.ndarray) -> bool:
    return bool(np.abs(values).max() < 65504 and (values.astype(np.float16) == values).all())


def _as_int8(name: str, values: np.ndarray) -> list[onnx.TensorProto]:
    groups = values.reshape(-1, _GROUP)
    scales = (np.abs(groups).max(1, keepdims=True) / 127).clip(min=1e-7).astype(np.float16)
    levels = (groups / scales).round().clip(-127, 127).astype(np.int8)
    parts = {"levels": levels, "scales": scales, "shape": np.array(values.shape, np.int64)}
    return [numpy_helper.from_array(part, f"{name}.{label}") for label, part in parts.items()]


def _to_float(source: str, result: str) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [result], to=onnx.TensorProto.FLOAT)
