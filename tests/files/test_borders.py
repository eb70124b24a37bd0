"""Letterbox bars, side bars and plain frames."""

import io
import math

import numpy as np
import pytest
import torch
from PIL import ImageDraw, ImageOps

import chromeball
from chromeball.files.hdr import write_hdr
from chromeball.files.photos import read_photo
from chromeball.finish.finish import Finished
from chromeball.finish.framing import for_whole_file
from chromeball.light.camera import Camera
from chromeball.light.frame import angle_between, lookup, spot
from chromeball.light.lights import Light
from tests.files.samples import exif, ultra_hdr

BORDERS = {
    "letterbox": ((0, 30, 0, 30), "black"),
    "side bars": ((101, 0, 100, 0), "#101010"),
    "frame": ((13, 13, 13, 13), "white"),
    "instant print": ((12, 12, 12, 50), "#faf6eb"),
}


@pytest.fixture
def scene(picture):
    return picture.resize((320, 240))


def as_jpeg(image, **options):
    image.save(buffer := io.BytesIO(), "JPEG", **options)
    return buffer.getvalue()


def degrees_between(first, second):
    return math.degrees(angle_between(torch.as_tensor(first), torch.as_tensor(second)))


@pytest.mark.parametrize("kind", BORDERS)
def test_a_border_is_found(scene, kind):
    (left, top, *_), framed = BORDERS[kind][0], ImageOps.expand(scene, *BORDERS[kind])
    photo = read_photo(framed, 100)
    assert (photo.scene, photo.size) == ((left, top, left + 320, top + 240), framed.size)
    assert photo.image == read_photo(scene, 100).image
    assert read_photo(as_jpeg(framed, quality=80), 100).scene == pytest.approx(photo.scene, abs=2)
    assert read_photo(framed, 100, trim=False).scene is None


def test_subtitles_a_dark_sky_and_a_second_frame_do_not_hide_a_border(scene):
    subtitled = ImageOps.expand(scene, (0, 40))
    ImageDraw.Draw(subtitled).text((20, 290), "Whatever was said, it took a whole line", "white", font_size=16)
    night = ImageOps.expand(scene, (0, 40))
    ImageDraw.Draw(night).polygon([(0, 0), (320, 0), (320, 130), (150, 70), (0, 100)], "black")
    assert read_photo(subtitled, 100).scene == read_photo(night, 100).scene == (0, 40, 320, 280)
    assert read_photo(ImageOps.expand(night, 10, "white"), 100).scene == (10, 50, 330, 290)


def test_dark_or_plain_edges_of_a_scene_stay(scene):
    pixels = np.asarray(scene, float)
    down, across = np.mgrid[-1:1:240j, -1:1:320j][..., None]
    grain = np.random.default_rng(0).normal(4, 2.5, pixels.shape)
    scenes = {
        "a white sky over a level horizon": np.where(down < -0.3, 255, pixels),
        "a night sky and a black ground": pixels * (abs(down) < 0.5 + 0.1 * np.sin(9 * across)),
        "a doorway": np.where(abs(across) > 0.7, grain, pixels),
        "a vignette": pixels * np.clip(1.6 - 1.9 * np.hypot(across, down), 0, 1),
        "a fade": pixels * np.clip((0.8 - abs(down)) * 4, 0, 1),
        "a window at night": pixels * ((abs(across) < 0.4) & (abs(down) < 0.6)),
        "a dome on a backdrop": np.where((np.hypot(across, down - 0.7) < 0.95) & (down < 0.7), pixels, 255),
        "nothing": pixels * 0,
    }
    assert [name for name, each in scenes.items() if read_photo(each.clip(0, 255) / 255, 100).scene] == []


def test_highlights_are_trimmed_alike(scene, tmp_path):
    linear = np.asarray(scene, np.float32) / 10
    write_hdr(tmp_path / "plain.exr", linear, ".exr")
    write_hdr(tmp_path / "framed.exr", np.pad(linear, ((32, 32), (0, 0), (0, 0))), ".exr")
    (tmp_path / "plain.jpg").write_bytes(ultra_hdr(scene, scene))
    (tmp_path / "framed.jpg").write_bytes(ultra_hdr(*[ImageOps.expand(scene, (0, 32))] * 2))
    for suffix in (".exr", ".jpg"):
        plain, framed = (read_photo(tmp_path / f"{name}{suffix}", 100) for name in ("plain", "framed"))
        torch.testing.assert_close(framed.hdr * framed.scale, plain.hdr * plain.scale)


def test_the_lens_in_exif_took_the_scene_and_the_field_of_view_spans_the_file(scene):
    photo = read_photo(as_jpeg(ImageOps.expand(scene, (160, 0)), exif=exif(FocalLengthIn35mmFilm=26)), 100)
    assert photo.visible_camera().fov_degrees == pytest.approx(67.3, abs=0.05)
    assert photo.whole_camera(photo.visible_camera()).half_extent == pytest.approx((1.331, 0.499), abs=0.002)


def test_a_light_stays_at_its_pixel_when_the_border_is_uneven(scene):
    photo = read_photo(ImageOps.expand(scene, (10, 10, 40, 60), "white"), 100)
    visible, pixel = Camera(60, 4 / 3, pitch_degrees=-10, roll_degrees=4), torch.tensor([200.0, 90.0])
    towards = visible.rays(pixel / torch.tensor([160, 120]) - 1)
    light = Finished(spot(towards, 4, 64)[..., None].expand(-1, -1, 3), Light(tuple(towards.tolist()), (1, 1, 1), 1))
    (ambient, key), camera = for_whole_file(light, visible, photo)
    assert camera.size == (370, 310)
    assert degrees_between(camera.rays((pixel + 10) / torch.tensor([185, 155]) - 1), key.direction) < 0.5
    assert float(camera.to_level()[1] @ torch.tensor(key.direction)) == pytest.approx(
        float(visible.to_level()[1] @ towards), abs=1e-3
    )
    assert lookup(ambient, torch.tensor([key.direction]))[0, 0] > 0.5 * ambient.max()


@pytest.mark.parametrize("method", ["instant", "turbo"])
def test_an_estimate_is_that_of_the_scene_and_says_so(scene, quick, caplog, method):
    caplog.set_level("INFO", "chromeball")
    estimator = chromeball.Estimator(method, **quick if method == "turbo" else {"width": 128})
    plain = estimator(scene)
    assert "border" not in caplog.text
    barred = estimator(ImageOps.expand(scene, (80, 0)))
    assert "trimmed a plain border before estimating (in pixels: left 80, right 80)" in caplog.text
    np.testing.assert_allclose(barred.radiance, plain.radiance, rtol=1e-3, atol=1e-5)
    assert barred.camera.size == (480, 240)
    assert barred.camera.half_extent[1] == pytest.approx(plain.camera.half_extent[1])


def test_shading_leaves_the_border_out(picture):
    def light(image):
        normals = np.broadcast_to(np.float32([0, 0, 1]), (image.height, image.width, 3))
        return chromeball.estimate(image, "shading", normals=normals, albedo=np.ones_like(normals), width=32).radiance

    np.testing.assert_allclose(light(ImageOps.expand(picture, (0, 30))), light(picture), rtol=1e-3)


def test_an_object_stands_in_the_scene_and_leaves_the_border_alone(picture):
    framed, probe = ImageOps.expand(picture, (6, 40), "white"), chromeball.Probe(np.ones((16, 32, 3)))
    pixels = chromeball.insert(framed, "grey", probe, quality="draft", size=1.5, plane=True).pixels
    changed = (pixels != np.asarray(framed)).any(-1)
    assert changed[40:160, 6:166].sum() == changed.sum() > 100
