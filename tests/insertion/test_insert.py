import functools
import logging
import sys

import numpy as np
import OpenImageIO as oiio
import pytest
import torch
import trimesh
from PIL import Image, ImageCms

import chromeball
from chromeball import Camera, ChromeballError, Probe
from chromeball.files.hdr import read_hdr, write_hdr
from chromeball.files.marks import is_output
from chromeball.files.outputs import read_recipe
from chromeball.insertion.placement import Window
from chromeball.light.frame import spot
from chromeball.probe.probe import Record
from chromeball.synthetic.example import example_photo

SKY = Probe(np.ones((8, 16, 3)), Camera(60, 4 / 3, -20), Record(method="test"))
GREY = np.full((90, 120, 3), 150, np.uint8)


def insert(photo=GREY, thing="grey", probe=SKY, output=None, **options):
    return chromeball.insert(
        photo, thing, probe, output, **{"quality": "draft", "expose": False, "plane": True, **options}
    )


def noise(dtype=np.uint8, channels=3):
    top = np.iinfo(dtype).max
    return np.random.default_rng(0).integers(top // 4, top, (90, 120, channels), dtype)


@functools.cache  # a profile holds the time at which it was made
def swapped_profile():
    """sRGB with red and green swapped, so that ignoring it cannot go unseen."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"?XYZ", b"gXYZ")


def test_only_the_object_s_surroundings_change():
    photo = noise()
    changed = (insert(photo, at=(90, 70), size=0.15).pixels != photo).any(-1)
    assert changed[66:69, 89:91].all()
    assert not changed[:40].any() and not changed[:, :45].any()
    np.testing.assert_array_equal(photo, noise())


@pytest.mark.parametrize(("turn", "side"), [(0, -1), (180, 1)])
def test_the_shadow_falls_away_from_the_sun(turn, side):
    sun = spot(torch.tensor([1.0, 0.6, 0]) @ SKY.camera.to_level(), 2, 64)[..., None].repeat(1, 1, 3)
    result = insert(probe=Probe((0.05 + 4 * sun).numpy(), SKY.camera), at=(60, 65), size=0.4, turn=turn).pixels
    assert result[65, 60 + 16 * side].max() < 70 and result[65, 60 - 16 * side].min() > 145


def test_size_and_camera_height_set_the_scale():
    def width(**options):
        return (insert(GREY * 0, at=(60, 45), **options).pixels.max(-1) > 40).any(0).sum()

    expected = 60 / np.tan(np.radians(30)) / (1.5 / np.sin(np.radians(20)) - 0.17)
    assert width(size=1) == pytest.approx(expected, abs=2)
    assert width(size=1) == width(size=2, camera_height=3)


def test_only_a_probe_from_elsewhere_is_exposed_to_the_photo():
    def brightness(record):
        return insert(thing="chrome", probe=Probe(SKY.radiance, SKY.camera, record), expose=None).pixels.max()

    assert brightness(Record(method="test")) == 255
    assert brightness(Record("other.jpg", "0" * 64, "test")) < 200


def test_exposing_a_probe_keeps_the_corrections_stored_in_it(tmp_path):
    SKY.save(tmp_path / "sky.exr")
    chromeball.edit(tmp_path / "sky.exr", strength=2)
    stored = insert(probe=tmp_path / "sky.exr", expose=True).pixels
    np.testing.assert_allclose(stored, insert(strength=2, expose=True).pixels, atol=1)
    assert stored.mean() > insert(expose=True).pixels.mean() + 0.1


def test_a_larger_photo_adds_only_the_object_s_own_pixels(monkeypatch):
    cells, centres = [], Window.centres
    monkeypatch.setattr(Window, "centres", lambda window: cells.append(window.columns * window.rows) or centres(window))
    insert(np.full((1500, 2000, 3), 150, np.uint8), size=0.1)
    assert 0 < sum(cells) < 0.02 * 1500 * 2000


def test_a_profile_and_orientation_are_kept(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(noise())).save(tmp_path / "a.png", exif=exif, icc_profile=swapped_profile())
    red = Probe(SKY.radiance * [4, 0.02, 0.02], SKY.camera)
    path = insert(tmp_path / "a.png", probe=red, output=tmp_path, at=(60, 75), size=0.5).path
    saved = Image.open(path)
    assert path.name == "a_insert.png" and read_recipe(path) and not saved.getexif().get(0x0112, 1) > 1
    assert saved.info["icc_profile"] == swapped_profile() and "srgb" not in saved.info
    np.testing.assert_array_equal(np.array(saved)[:25], noise()[:25])
    assert np.array(saved)[60, 60].argmax() == 1, "this profile holds red in its second channel"


@pytest.mark.parametrize(("suffix", "channels"), [(".png", 3), (".png", 4), (".tif", 3), (".png", 1)])
def test_sixteen_bits_and_alpha_are_kept(tmp_path, suffix, channels):
    photo, straight = noise(np.uint16, channels), oiio.ImageSpec(120, 90, channels, "uint16")
    straight.attribute("oiio:UnassociatedAlpha", 1)
    file = oiio.ImageOutput.create(suffix[1:])
    assert file.open(str(tmp_path / f"a{suffix}"), straight) and file.write_image(photo) and file.close()
    saved = oiio.ImageInput.open(str(insert(tmp_path / f"a{suffix}", output=tmp_path).path), straight).read_image(
        "uint16"
    )
    assert (saved[:25] == photo[:25]).all() and (saved != photo).any()


def test_a_linear_photo_stays_linear(tmp_path):
    photo = noise().astype(np.float32)
    write_hdr(tmp_path / "a.exr", photo, ".exr")
    path = insert(tmp_path / "a.exr", "chrome", output=tmp_path, expose=True, at=(60, 75), size=0.5).path
    assert path.name == "a_insert.exr" and is_output(path)
    np.testing.assert_array_equal(read_hdr(path)[:25], photo[:25])
    assert read_hdr(path)[56:61, 58:63].mean() == pytest.approx(photo.mean(), rel=0.15)


@pytest.mark.parametrize("name", ["out.png", "out.jpg"])
def test_only_its_own_results_are_replaced(tmp_path, name):
    Image.fromarray(GREY).save(tmp_path / name)
    mine = (tmp_path / name).read_bytes()
    with pytest.raises(ChromeballError, match="already exists"):
        insert(tmp_path / name, output=tmp_path / name)
    assert (tmp_path / name).read_bytes() == mine
    insert(output=tmp_path / name, force=True)
    assert Image.open(insert(output=tmp_path / name).path).size == (120, 90)


def two_colour_card(kind):
    """Upright and facing the camera: red above, blue below."""
    heights = np.array([0, 0.5, 0.5, 1]).repeat(2)
    vertices = np.stack([np.tile([0, 1], 4), heights, np.zeros(8)], -1)
    card = trimesh.Trimesh(vertices, [[0, 1, 3], [0, 3, 2], [4, 5, 7], [4, 7, 6]], process=False)
    if kind == "vertex":
        card.visual.vertex_colors = np.repeat([[0, 0, 255], [255, 0, 0]], 4, 0)
    elif kind == "face":
        card.visual.face_colors = np.repeat([[0, 0, 255], [255, 0, 0]], 2, 0)
    else:
        texture = Image.fromarray(np.uint8([[[255, 0, 0]] * 8] * 4 + [[[0, 0, 255]] * 8] * 4))
        card.visual = trimesh.visual.TextureVisuals(uv=vertices[:, :2], image=texture)
    return card


@pytest.mark.parametrize(
    ("suffix", "kind", "up"),
    [
        ("glb", "texture", "y"),
        ("glb", "vertex", "y"),
        ("obj", "texture", "y"),
        ("obj", "vertex", "y"),
        ("ply", "vertex", "z"),
        ("ply", "face", "y"),
    ],
)
def test_meshes_keep_their_colours(tmp_path, suffix, kind, up):
    card = two_colour_card(kind).apply_scale(250).apply_translation([1e5, 7, 0])
    card.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 2 * (up == "z"), [1, 0, 0]))
    card.export(tmp_path / f"card.{suffix}")
    result = insert(thing=tmp_path / f"card.{suffix}", at=(60, 75), size=1, up=up).pixels.astype(int)
    (red, _, not_blue), (not_red, _, blue) = result[45, 60], result[68, 60]
    assert red > not_blue + 60 and blue > not_red + 60


def test_a_missing_texture_is_named(tmp_path, caplog):
    two_colour_card("texture").export(tmp_path / "card.obj")
    next(tmp_path.glob("*.png")).unlink()
    insert(thing=tmp_path / "card.obj")
    assert ".png', which is not in its folder" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.obj", b"", "is empty"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\n", "no triangles"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "no area"),
        ("a.obj", b"v 0 0 0\nv 0 0 0\nv 0 0 0\nf 1 2 3\n", "no area"),
        ("a.obj", b"v 0 0 0\nv 1 nan 0\nv 2 1 0\nf 1 2 3\n", "not numbers"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 2 1 0\nf 1 2 9\n", "damaged"),
        ("a.glb", trimesh.creation.box().export(file_type="glb")[:-40], "damaged"),
        ("a.ply", b"ply\nnonsense", "damaged"),
        ("a.fbx", b"Kaydara", "mesh file"),
    ],
    ids=range(9),
)
def test_broken_meshes_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ChromeballError, match=f"{name}: .*{message}"):
        insert(thing=tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": (60, 3)}, "above the horizon"),
        ({"at": (130, 80)}, "outside the photo, which is 120x90"),
        ({"pitch": 40}, "no ground is in view"),
        ({"size": 0}, "above 0 metres"),
        ({"size": 50}, "would hold the camera"),
        ({"camera_height": -1}, "above 0 metres"),
        ({"strength": float("nan")}, "finite number"),
        ({"output": "a.gif"}, "saved as .png"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(ChromeballError, match=message):
        insert(**options)


@pytest.mark.parametrize("options", [{"pitch": -90}, {"at": (0, 90)}, {"size": 1e-4}, {"size": 2.5}, {"fov": 170}])
def test_extreme_placements_render(options):
    assert insert(thing="balls", **options).pixels.mean() == pytest.approx(150, abs=60)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(ChromeballError, match=r"chromeball\[insert\]"):
        insert()


def test_the_command_needs_only_a_photo(tmp_path, run):
    assert run("example", "-o", tmp_path / "a.png")[0] == 0
    status, output, _ = run("insert", tmp_path / "a.png", "--quality", "draft")
    assert (status, output) == (0, f"{tmp_path / 'a_insert.png'}\n")
    before, after = (np.array(Image.open(tmp_path / name)) for name in ("a.png", "a_insert.png"))
    assert 0.02 < (before != after).any(-1).mean() < 0.6


def test_a_point_is_spelled_with_a_comma_or_a_space(tmp_path, run):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    SKY.save(tmp_path / "sky.exr")
    options = "--probe", tmp_path / "sky.exr", "--object", "chrome", "--quality", "draft", "--plane"
    for point in (["--at", "60,70.5"], ["--at", "60", "70.5"], ["--at", "60,", "70.5"], ["--at=60,70.5"]):
        assert "pixel 60,70.5 " in run("insert", *point, tmp_path / "a.png", *options)[2]
    status, _, messages = run("insert", tmp_path / "a.png", "--at", "60", *options)
    assert status and "--at takes two numbers" in messages


def test_its_light_is_that_of_estimate_unless_a_corrected_probe_lies_beside_the_photo(tmp_path, run, caplog):
    photo, probe = tmp_path / "a.png", tmp_path / "a.exr"
    example_photo(96).save(photo)

    def inserted(probe=None, **options):
        return insert(photo, "chrome", probe, expose=None, at=(48, 64), **options).pixels

    estimated = inserted()
    assert run("estimate", photo)[0] == 0
    np.testing.assert_array_equal(inserted(probe), estimated)

    chromeball.edit(probe, turn=90)
    with caplog.at_level(logging.INFO, "chromeball"):
        corrected = inserted()
    assert "using the corrected probe a.exr" in caplog.text and (corrected != estimated).any()
    np.testing.assert_array_equal(corrected, inserted(probe))
    np.testing.assert_array_equal(inserted(method="instant"), estimated)

    example_photo(96).save(photo, compress_level=0)  # another file of the same name
    np.testing.assert_array_equal(inserted(), estimated)
