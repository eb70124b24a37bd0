"""Holdouts, passes, grain, softness and hard shadows."""

import numpy as np
import OpenEXR
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import chromeball
from chromeball import Camera, ChromeballError, Probe
from chromeball.insertion.layers import Layer
from chromeball.insertion.placement import Window
from chromeball.light.colour import linear_to_srgb, srgb_to_linear
from chromeball.light.fields import strips
from chromeball.light.lights import Light
from chromeball.probe.record import Record

CAMERA = Camera(50, 4 / 3, -30)
SUN = Light((0.8, 0.6, 0), (3, 2.7, 2.4), 0.53).rotated(CAMERA.to_level().T)
SUNNY = Probe.from_parts(torch.full((32, 64, 3), 0.2), SUN, CAMERA, Record(method="test"))
GREY = np.full((120, 160, 3), 150, np.uint8)


def insert(photo=GREY, thing="grey", probe=SUNNY, **options):
    height, width = photo.shape[:2]
    settings = {
        "at": (0.6 * width, 0.7 * height),
        "size": 0.7,
        "quality": "draft",
        "expose": False,
        "plane": True,
    } | options
    return chromeball.insert(photo, thing, probe, **settings).pixels


def read_passes(folder):
    """With another reader than the one that wrote them."""
    layers = {}
    for path in folder.glob("*.exr"):
        (channel,) = OpenEXR.File(str(path)).channels().values()
        layers[path.stem.removeprefix("photo_")] = np.atleast_3d(channel.pixels)
    return layers


def tiled(blur=0.0, grain=0.0):
    """Squares of two greys, as a lens and a sensor would record them."""
    squares = 90.0 + 70 * ((np.indices((120, 160)) // 32).sum(0) % 2)
    recorded = ndimage.gaussian_filter(squares, blur)[..., None]
    return np.uint8((recorded + np.random.default_rng(0).normal(0, grain, (120, 160, 3))).round())


@pytest.mark.parametrize("scale", [1, 4])
def test_a_holdout_hides_the_object_and_its_shadow(scale):
    mask = np.zeros((120 // scale, 160 // scale), np.uint8)
    mask[:, 60 // scale : 96 // scale] = 255
    whole, held = insert(), insert(holdout=mask)
    assert np.abs(whole[:, 63:93].astype(int) - 150).max() > 60
    np.testing.assert_array_equal(held[:, 63:93], GREY[:, 63:93])
    np.testing.assert_array_equal(held[:, 99:], whole[:, 99:])


def test_a_holdout_of_another_shape_is_refused():
    with pytest.raises(ChromeballError, match="is 50x50, but the photo is 160x120"):
        insert(holdout=np.zeros((50, 50), np.uint8))


def test_the_passes_recombine_as_the_docs_say(tmp_path):
    photo = tiled(1.5, 4)
    mask = np.uint8(np.linspace(-600, 255, 160).clip(0) * np.ones((120, 1)))
    picture = insert(photo, "balls", size=0.45, holdout=mask, passes=tmp_path)
    layers = read_passes(tmp_path)
    plate = srgb_to_linear(torch.from_numpy(photo) / 255).numpy()
    ground = plate * layers["shadow"] + layers["reflection"]
    combined = layers["object"][..., :3] + (1 - layers["matte"]) * ground
    assert np.abs(255 * linear_to_srgb(torch.from_numpy(combined)).numpy() - picture).max() <= 0.51

    np.testing.assert_allclose(layers["plate"], plate, atol=1e-6)
    np.testing.assert_array_equal(layers["matte"], layers["object"][..., 3:])
    assert 0 <= layers["shadow"].min() < 0.4 and layers["shadow"].max() == 1
    assert layers["reflection"].min() == 0 and layers["reflection"].max() > 0.05
    np.testing.assert_array_equal(picture, insert(photo, "balls", size=0.45, holdout=mask))


def test_the_command_keeps_a_foreign_file_among_the_passes(tmp_path, run):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    Image.new("L", (160, 120)).save(tmp_path / "front.png")
    SUNNY.save(tmp_path / "sun.exr")
    options = ["--probe", tmp_path / "sun.exr", "--holdout", tmp_path / "front.png", "--passes", tmp_path / "layers"]
    assert run("insert", tmp_path / "a.png", *options, "--quality", "draft")[0] == 0
    assert len(list((tmp_path / "layers").glob("a_*.exr"))) == 5
    (tmp_path / "layers" / "a_shadow.exr").write_bytes(b"mine")
    status, _, messages = run("insert", tmp_path / "a.png", *options, "--quality", "draft")
    assert status and "a_shadow.exr" in messages and (tmp_path / "layers" / "a_shadow.exr").read_bytes() == b"mine"


@pytest.mark.parametrize("grain", [0, 3, 9])
def test_the_object_has_the_photo_s_grain(grain):
    added = insert(tiled(grain=grain)).astype(float) - insert(tiled(grain=grain), clean=True)
    assert added[58:76, 88:106].std() == pytest.approx(grain, rel=0.2, abs=0.1)


@pytest.mark.parametrize("blur", [0, 1.5, 3])
def test_the_object_has_the_photo_s_softness(tmp_path, blur):
    insert(tiled(blur), passes=tmp_path)
    slope = np.diff(read_passes(tmp_path)["matte"][67, 60:96, 0])
    spread = np.sqrt(np.cov(np.arange(len(slope)), aweights=slope.clip(0), bias=True))
    assert spread == pytest.approx(np.hypot(blur, 0.4), rel=0.2, abs=0.4)


@pytest.mark.parametrize("probe", [SUNNY, Probe(chromeball.resize(SUNNY, 1024).radiance, CAMERA)], ids=["key", "map"])
def test_a_draft_keeps_a_hard_shadow_hard(probe):
    """The sun's width alone spreads the middle half of this edge over about 5 pixels."""
    row = insert(np.full((900, 1200, 3), 150, np.uint8), probe=probe)[625, :560, 1].astype(float)
    lit, dark = row[:20].mean(), row[-20:].mean()
    share = (row - dark) / (lit - dark)
    assert dark < 90 and ((share > 0.25) & (share < 0.75)).sum() <= 8


@given(st.integers(1, 40), st.integers(0, 300), st.integers(0, 30))
def test_a_layer_s_strips_are_its_bilinear_enlargement(step, left, top):
    values = torch.rand(5, 7, 2, generator=torch.Generator().manual_seed(step))
    values[:, :3] = 0
    layer, (width, height) = Layer(Window(left, top, 7, 5, step), values), (8192, 100)
    expected, found = torch.zeros(2, height + 230, width, 2)
    whole = F.interpolate(values.permute(2, 0, 1)[None], scale_factor=step, mode="bilinear")[0].permute(1, 2, 0)
    expected[top : top + 5 * step, left : left + 7 * step] = whole
    for strip in strips((width, height)):
        if patch := layer.patch(strip, width):
            found[strip][patch.rows, patch.columns] = patch.values
    torch.testing.assert_close(found[:height], expected[:height])
