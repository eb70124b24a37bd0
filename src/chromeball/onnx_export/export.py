"""Writes the ONNX file, and the page that runs it."""

import hashlib
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import torch

from chromeball.errors import require, require_extra
from chromeball.estimators.instant.heads import backbone_for, head_format, head_path
from chromeball.estimators.instant.model import InstantModel
from chromeball.exports.scripts import template
from chromeball.files.marks import BLANK_MARK
from chromeball.files.outputs import Destination, names_a_folder
from chromeball.models.dinov2 import Dinov2
from chromeball.models.fetch import fetch
from chromeball.onnx_export.graph import InstantGraph, Outputs
from chromeball.progress import log

if TYPE_CHECKING:
    from onnx import ModelProto

OptionalPath = str | os.PathLike[str] | None
_OPSET = 20
_LARGEST_FOLDED = 4096
"""Elements. A runtime works out larger constants as it loads the file."""
_CREDIT = (
    "chromeball's instant: a photo's camera, key light and spherical harmonics. "
    "It holds the weights of Meta's DINOv2, changed and rounded. Both are under the Apache License 2.0."
)


def save_onnx(
    output: OptionalPath = None,
    *,
    page: bool = False,
    head: OptionalPath = None,
    models: OptionalPath = None,
    force: bool = False,
) -> list[Path]:
    """Writes `instant` as one ONNX file, from a picture to its camera, key light and spherical harmonics.

    Parameters
    ----------
    output
        An `.onnx` file, or a folder. By default, `instant.onnx`.
    page
        Also write `NAME.html`, which runs the file in a browser.
    head
        A head from `train_instant`, to use in place of the shipped one.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.

    Returns
    -------
    list[Path]
        The files that were written.
    """
    require_extra("writing an ONNX file", "onnx", "onnx", "onnxscript")
    path = Path(output or "instant.onnx")
    if output and names_a_folder(output):
        path /= "instant.onnx"
    require(path.suffix.lower() == ".onnx", f"{path}: give an .onnx file, or a folder")
    head_file = head_path(Path(head) if head else None)
    require(head_format(head_file) > 1, f"{head_file}: a head from chromeball 0.1.0 has no ONNX form; train it again")
    files = [path, path.with_suffix(".html")] if page else [path]
    Destination(files, {}, force).check()

    graph = instant_graph(head_file, Path(models) if models else None)
    log.info("converting instant, which takes about a minute")
    content = _converted(graph).SerializeToString()
    recipe = {"onnx": hashlib.sha256(content).hexdigest()}
    with Destination(files, recipe, force).writing() as staged:
        staged[path].write_bytes(content)
        if page:
            staged[files[1]].write_bytes(_page(path.name).encode())
    return files


def instant_graph(head: Path, models: Path | None) -> InstantGraph:
    (folder,) = fetch([backbone_for(head)], models)
    cpu = torch.device("cpu")
    model = InstantModel(head, Dinov2(folder, cpu), cpu, torch.float32)
    return InstantGraph(model.network, model.backbone).eval()


def _converted(graph: InstantGraph) -> "ModelProto":
    from onnxscript import optimizer

    from chromeball.onnx_export.weights import pack_weights  # it imports onnx

    example = (torch.zeros(300, 400, 4, dtype=torch.uint8), torch.zeros(1))
    any_size = dict.fromkeys(range(3), torch.export.Dim.DYNAMIC)
    with torch.no_grad(), _quiet_exporter():
        graph(*example)  # fills the library's caches, which would otherwise keep the exporter's stand-in tensors
        program = torch.export.export(graph, example, dynamic_shapes=(any_size, None))
        converted = torch.onnx.export(
            program, output_names=Outputs._fields, opset_version=_OPSET, optimize=False, verbose=False
        )
        assert converted
        # The optimizer's other passes are slow, and runtimes have their own.
        optimizer.fold_constants(converted.model, output_size_limit=_LARGEST_FOLDED)
    optimizer.remove_unused_nodes(converted.model)
    model = converted.model_proto
    pack_weights(model.graph)
    _relabel(model)
    return model


def _relabel(model: "ModelProto") -> None:
    """The exporter notes each node's line of source, with this computer's paths."""
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output]
    for part in parts:
        del part.metadata_props[:]
    for axis, name in zip(graph.input[0].type.tensor_type.shape.dim, ("height", "width", "channels"), strict=True):
        axis.dim_param = name
    model.producer_name, model.producer_version = "chromeball", version("chromeball")
    model.doc_string = f"{_CREDIT} {BLANK_MARK}"


def _page(model_name: str) -> str:
    slots = {"%SEAL%": BLANK_MARK, "%STAGE%": template("three_stage.js").strip(), "%MODEL%": quote(model_name)}
    text = template("onnx_page.html")
    for slot, value in slots.items():
        text = text.replace(slot, value)
    return text


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It remarks on its own deprecations, and on torchvision's absence."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
