"""The file itself, with the real DINOv2 and the shipped head: in ONNX Runtime, and in Chromium."""

import base64
import io
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps

import chromeball
from benchmarks import onnx_file
from chromeball import ChromeballError
from chromeball.files.outputs import Status, status_of
from chromeball.onnx_export.weights import pack_weights
from chromeball.synthetic.example import example_photo
from tests.exports.chart import degrees
from tests.programs import NODE_MODULES, chromium_page, node_package


@contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def check_in_python(model, photo, estimator):
    session = onnx_file.open_session(model)
    upright = ImageOps.mirror(photo).crop((photo.width // 4, 0, 3 * photo.width // 4, photo.height))
    for picture, fov in [(photo, None), (upright.convert("RGBA"), 50)]:
        outputs = onnx_file.run(session, np.array(picture), fov or 0)
        assert not onnx_file.beyond_limits(onnx_file.differences(outputs, estimator(picture, fov)))
    for shape, level in [((1, 1, 3), 0), ((20, 900, 3), 255)]:
        outputs = onnx_file.run(session, np.full(shape, level, np.uint8))
        assert all(np.isfinite(values).all() for values in outputs.values())


def check_in_chromium(html, photo, estimator):
    node_package("three"), node_package("onnxruntime-web")
    (html.parent / "node_modules").symlink_to(NODE_MODULES)
    photo.save(html.with_name("photo.png"))
    with served(html.parent) as address, chromium_page() as (page, outside):
        page.goto(f"{address}/{html.name}")
        page.set_input_files("input", html.with_name("photo.png"))
        page.wait_for_function("/Click|did not/.test(document.querySelector('[role=status]').innerText)", timeout=240e3)
        assert "Click" in page.inner_text("[role=status]")
        lighting = page.evaluate("lighting")
        drawn = page.evaluate("document.querySelector('canvas').toDataURL()")
    assert not outside

    expected = chromeball.find_lights(estimator(photo), 1)
    assert degrees(lighting["lights"][0]["direction"], expected.lights[0].direction) < 2
    assert lighting["lights"][0]["irradiance"] == pytest.approx(expected.lights[0].irradiance, rel=0.05)
    assert lighting["sh"][:3] == pytest.approx(expected.sh[0], rel=0.05)

    shown = np.array(Image.open(io.BytesIO(base64.b64decode(drawn.partition(",")[2]))).convert("RGB")).astype(float)
    original, foot = np.array(photo).astype(float), round(0.825 * photo.height)
    assert np.abs(shown - original)[: photo.height // 2].max() <= 2
    body = shown[foot - photo.height // 7 : foot, photo.width // 2 - 10 : photo.width // 2 + 10]
    assert (body.max(-1) < 5).mean() < 0.02, "the harmonics light its shaded side"
    is_darker = (shown.sum(-1) < 0.85 * original.sum(-1))[foot - photo.height // 10 :]
    beside = np.abs(np.arange(photo.width) - photo.width / 2) > 0.09 * photo.height  # the object is narrower
    offsets = np.nonzero(is_darker & beside)[1] - photo.width / 2
    assert len(offsets) > 20 and offsets.mean() * expected.lights[0].direction[0] < 0, "a shadow, away from the key"


def test_the_file_agrees_with_python_and_lights_an_object_in_a_browser(tmp_path, run):
    """One test, since converting is slow."""
    status, output, _ = run("onnx", "-o", tmp_path / "site", "--page")
    model, html = map(Path, output.splitlines())
    assert status == 0 and model.stat().st_size < 110e6
    assert status_of(model) == status_of(html) == Status.OURS
    assert str(Path(chromeball.__file__).parent).encode() not in model.read_bytes()
    photo, estimator = example_photo(400), chromeball.Estimator("instant", device="cpu")
    check_in_python(model, photo, estimator)
    check_in_chromium(html, photo, estimator)


def test_a_bad_destination_is_refused_before_the_work(tmp_path):
    (tmp_path / "mine.onnx").write_text("mine")
    for name, message in [("mine.onnx", "not chromeball's"), ("model.pt", "give an .onnx file")]:
        with pytest.raises(ChromeballError, match=message):
            chromeball.save_onnx(tmp_path / name, models=tmp_path / "no models")


def test_packed_weights_are_small_and_close(tmp_path):
    weights = np.random.default_rng(0).normal(size=(1024, 512)).astype(np.float32)
    text = '<ir_version: 10, opset_import: ["": 20]> main () => (float[1024, 512] out) { out = Identity(weights) }'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    pack_weights(model.graph)
    assert model.ByteSize() < 0.27 * weights.nbytes
    (unpacked,) = onnx_file.open_session(model.SerializeToString()).run(None, {})
    assert np.abs(unpacked - weights).max() < np.abs(weights).max() / 240
