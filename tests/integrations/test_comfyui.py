"""The nodes, run as ComfyUI runs them. ComfyUI itself is not here: the few calls that they make into it are mocked."""

import importlib.util
import json
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import chromeball
from chromeball import ChromeballError, Probe
from chromeball.synthetic.example import example_photo
from tests.exports.chart import chart
from tests.relighting.standins import QUICK, write_hub

FOLDER = Path(__file__).parents[2] / "integrations" / "comfyui"
WORKFLOW = json.loads((FOLDER / "example_workflows" / "insert_an_object.json").read_text())


@pytest.fixture
def nodes(tmp_path, monkeypatch, light_hub):
    folder_paths = SimpleNamespace(
        get_input_directory=lambda: str(tmp_path / "input"),
        get_output_directory=lambda: str(tmp_path / "output"),
        get_save_image_path=lambda prefix, output, *_: (output, Path(prefix).name, 7, "", prefix),
    )
    comfy = Mock(**{"model_management.get_torch_device.return_value": torch.device("cpu")})
    spec = importlib.util.spec_from_file_location("custom_node", FOLDER / "__init__.py")
    package = importlib.util.module_from_spec(spec)
    modules = {"folder_paths": folder_paths, "comfy": comfy, "comfy.utils": comfy.utils, "custom_node": package}
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    estimator = partial(chromeball.Estimator, models=light_hub, head=light_hub)
    monkeypatch.setitem(vars(chromeball), "Estimator", Mock(wraps=estimator))
    spec.loader.exec_module(package)
    yield {name: node() for name, node in package.NODE_CLASS_MAPPINGS.items()}
    for name in [name for name in sys.modules if name.startswith("custom_node.")]:
        del sys.modules[name]


@pytest.fixture
def images():
    one = torch.tensor(np.array(example_photo(80))) / 255
    return torch.stack([one, one.flip(1)])


def widgets(node):
    return {name: spec for name, spec in node.INPUT_TYPES()["required"].items() if "default" in spec[1]}


def call(node, **inputs):
    defaults = {name: options["default"] for name, (_, options) in widgets(node).items()}
    with torch.inference_mode():
        result = getattr(node, node.FUNCTION)(**defaults | inputs)
    assert isinstance(result, dict) or len(result) == len(node.RETURN_TYPES)
    return result


def saved_widgets(node, values):
    """By name. A workflow lists them in order, with a seed's mode after the seed."""
    values, named = list(values), {}
    for name, (kind, options) in widgets(node).items():
        named[name] = values.pop(0)
        assert not isinstance(kind, list) or named[name] in kind
        assert "min" not in options or options["min"] <= named[name] <= options["max"]
        if "control_after_generate" in options:
            assert values.pop(0) == "fixed"
    assert not values
    return named


def test_the_example_workflow_takes_two_images_to_two_results(nodes, images, tmp_path):
    links, results, shown = {link[0]: link for link in WORKFLOW["links"]}, {1: (images,)}, {}
    for saved in WORKFLOW["nodes"][1:]:
        linked = {each["name"]: links[each["link"]] for each in saved["inputs"] if each["link"]}
        inputs = {name: results[source][slot] for name, (_, source, slot, *_) in linked.items()}
        if node := nodes.get(saved["type"]):
            assert tuple(each["type"] for each in saved["outputs"]) == node.RETURN_TYPES
            results[saved["id"]] = call(node, **inputs, **saved_widgets(node, saved["widgets_values"]))
        else:
            shown[saved["type"]] = inputs["images"]
    composites, sheets = shown["SaveImage"], shown["PreviewImage"]
    assert composites.shape == images.shape and composites.dtype == torch.float32
    assert 0 < (composites - images).abs().mean() < 0.1
    assert len(sheets) == 2 and 0 <= sheets.min() < sheets.max() <= 1
    for number, image in enumerate(images, 7):
        saved = Probe.load(tmp_path / "output" / f"light_{number:05}_.exr")
        np.testing.assert_allclose(saved.radiance, chromeball.Estimator("instant", device="cpu")(image).radiance, 1e-3)


def test_models_stay_loaded_only_when_asked(nodes, images):
    for keep, made in [(False, 1), (True, 2), (True, 2), (False, 2), (False, 3)]:
        call(nodes["ChromeballEstimate"], images=images[:1] * 1.2, width=64, keep_loaded=keep)
        assert chromeball.Estimator.call_count == made


def test_edit_changes_only_what_is_set_and_leaves_its_input(nodes):
    probe = chart()
    assert call(nodes["ChromeballEdit"], probes=[probe]) == ([probe],)
    ((edited,),) = call(nodes["ChromeballEdit"], probes=[probe], move_key=True, azimuth=-100, fill=0)
    np.testing.assert_array_equal(edited.radiance, chromeball.edit(chart(), key=(-100, 45), fill=0).radiance)
    np.testing.assert_array_equal(probe.radiance, chart().radiance)


def test_one_probe_serves_a_batch_and_other_lengths_are_refused(nodes, images, tmp_path):
    result = call(nodes["ChromeballSave"], probes=[chart()], images=images, format="three")
    names = {file["filename"] for file in result["ui"]["files"]}
    assert {"light_00007_.js", "light_00008_.js"} <= names and len(names) == 6
    assert names == {path.name for path in (tmp_path / "output").iterdir()}
    with pytest.raises(ChromeballError, match="probes has 3, images has 2"):
        call(nodes["ChromeballPreview"], probes=[chart()] * 3, images=images)


def test_meshes_come_only_from_the_input_folder(nodes, images, tmp_path):
    insert, mesh = nodes["ChromeballInsert"], tmp_path / "input" / "3d" / "sail.obj"
    mesh.parent.mkdir(parents=True)
    for path in (mesh, tmp_path / "outside.obj"):
        path.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    inputs = {"images": images[:1], "probes": [chart()], "quality": "draft", "find_ground": False}
    assert "3d/sail.obj" in widgets(insert)["object"][0] and insert.IS_CHANGED(object="3d/sail.obj")
    assert not call(insert, object="3d/sail.obj", **inputs)[0].equal(images[:1])
    assert call(insert, object="3d/sail.obj", holdout=torch.ones(1, 60, 80), **inputs)[0].equal(images[:1])
    with pytest.raises(ChromeballError, match="neither a ball nor a mesh"):
        call(insert, object="../outside.obj", **inputs)


def test_relight_gives_the_library_s_picture_for_each_image(nodes, images, tmp_path, monkeypatch):
    relighter = chromeball.Relighter("cpu", write_hub(tmp_path / "hub"))
    monkeypatch.setitem(vars(chromeball), "Relighter", lambda device: partial(relighter, size=QUICK["size"]))
    matte = torch.zeros(1, 60, 80)
    matte[:, 10:50, 20:60] = 1
    (relit,) = call(nodes["ChromeballRelight"], images=images, matte=matte, prompt="vase", light="left", steps=2)
    expected = relighter(images[1], "vase", matte=matte[0], light="left", steps=2, size=QUICK["size"])
    assert relit.shape == images.shape
    np.testing.assert_allclose(relit[1] * 255, expected.pixels, atol=0.01)
