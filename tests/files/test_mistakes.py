"""A panorama given as a photo, and a photo given as a probe."""

import numpy as np
import OpenEXR
import pytest
import torch
from PIL import Image, ImageOps

import chromeball
from chromeball.files.hdr import read_hdr, write_hdr
from chromeball.files.photos import read_photo
from chromeball.files.pictures import to_image
from chromeball.light.camera import Camera
from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import directions
from chromeball.synthetic.example import example_panorama
from tests.files.samples import dng, ultra_hdr, xmp

MARK = xmp("GPano", ProjectionType="equirectangular")


def shown(linear):
    return to_image(to_bytes(linear_to_srgb(linear * gain_to(linear[::8, ::8], 50, 0.18))))


@pytest.fixture(scope="module")
def panorama():
    waves = torch.randn(3, 24, generator=torch.Generator().manual_seed(0)) * 4
    return (directions(200) @ waves).sin().unflatten(-1, (3, 8)).mean(-1).mul(3).exp()


@pytest.fixture
def wide(panorama):
    """An 18:9 photo, in linear light."""
    return Camera(70, 2).photograph(panorama, 180, 360)


@pytest.mark.parametrize("case", ["seam.jpg", "seam.exr", "marked.jpg", "marked.webp", "marked.exr"])
def test_a_panorama_given_as_a_photo_is_named(panorama, wide, tmp_path, run, case):
    path, linear = tmp_path / case, panorama if "seam" in case else wide
    if path.suffix == ".exr":
        header = {"envmap": OpenEXR.ENVMAP_LATLONG} if "marked" in case else {}
        OpenEXR.File(header, {"RGB": linear.contiguous().numpy()}).write(str(path))
    else:
        shown(linear).save(path, xmp=MARK if "marked" in case else b"")
    for command in ("estimate", "insert"):
        status, _, messages = run(command, path, "--method", "instant")
        assert (status, f"{case}: looks like a 360-degree panorama" in messages) == (1, True)
        assert ("edges meet" if "seam" in case else "metadata") in messages


@pytest.mark.parametrize("kind", ["turbo", "relight"])
def test_a_dataset_of_photos_skips_a_panorama(panorama, tmp_path, run, tiny_hub, kind):
    (tmp_path / "in").mkdir()
    shown(panorama).save(tmp_path / "in/round.jpg")
    status, _, messages = run("dataset", kind, tmp_path / "in", "-o", tmp_path / "out", "--models", tiny_hub)
    assert (status, "round.jpg: looks like a 360-degree panorama" in messages) == (1, True)


def test_a_field_of_view_says_that_it_is_a_photo(panorama):
    with pytest.raises(chromeball.ChromeballError, match="--fov"):
        chromeball.estimate(shown(panorama), "instant")
    assert chromeball.estimate(shown(panorama), "instant", fov=80).camera.aspect == 2


def test_wide_photos_are_fine(wide, panorama, tmp_path):
    photo, sky = shown(wide), Image.linear_gradient("L").resize((360, 180)).convert("RGB")
    framed = [
        ImageOps.expand(photo.resize((360 - 2 * bar, 180)), (bar, 0), fill) for bar in (2, 8, 60) for fill in (0, "tan")
    ]
    mirrored, before_sky = photo.copy(), sky.copy()
    mirrored.paste(ImageOps.mirror(photo.crop((0, 0, 180, 180))), (180, 0))
    before_sky.paste(photo.resize((240, 120)), (60, 30))
    barred = sky.copy()
    barred.paste(photo.resize((344, 180)), (8, 0))
    noise = np.random.default_rng(0).integers(0, 256, (180, 360, 3), np.uint8)
    grainy = np.asarray(before_sky) // 2 + noise // 16
    others = [Image.new("RGB", (360, 180)), Image.new("RGB", (2, 1)), shown(panorama).resize((320, 180))]
    for each in (photo, *framed, sky, mirrored, before_sky, barred, noise, grainy, *others):
        assert read_photo(each, 320).panorama is None
    photo.resize((360, 100)).save(tmp_path / "part.jpg", xmp=MARK)
    assert read_photo(tmp_path / "part.jpg", 320).panorama is None


def test_real_panoramas_are_told_from_views_of_them(shared):
    found = []
    for path in sorted((shared / "panoramas" / "test").glob("*.exr")):
        linear = read_hdr(path)
        found.append(
            [
                bool(read_photo(shown(each), 320).panorama)
                for each in (linear, Camera(70, 2).photograph(linear, 160, 320))
            ]
        )
    panoramas, views = np.mean(found, 0)
    assert panoramas > 0.9 and views == 0


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.heic", "a.avif", "a.tif", "gain.jpg", "a.dng", "a.exr"])
def test_a_photo_given_as_a_probe_is_named(wide, tmp_path, run, name):
    path = tmp_path / name
    if name == "a.exr":
        write_hdr(path, wide[:, :240].numpy(), ".exr")
    elif name in ("gain.jpg", "a.dng"):
        path.write_bytes(dng(wide.numpy()) if name == "a.dng" else ultra_hdr(shown(wide), shown(wide)))
    else:
        shown(wide).save(path)
    status, _, messages = run("export", path, "--to", "json")
    assert (status, "photo" in messages.partition(name)[2], "`chromeball estimate`" in messages) == (1, True, True)


def test_a_wide_linear_photo_given_as_a_probe_gets_a_warning(wide, panorama, tmp_path, caplog):
    for name, linear in {"photo": wide, "waves": panorama, "example": example_panorama(64)}.items():
        write_hdr(tmp_path / f"{name}.exr", linear.numpy(), ".exr")
        chromeball.Probe.load(tmp_path / f"{name}.exr")
    (message,) = caplog.messages
    assert "photo.exr: its left and right edges do not meet, so it may be a photo" in message


def test_a_panorama_with_a_gain_map_is_a_probe(panorama, tmp_path, run):
    (path := tmp_path / "a.jpg").write_bytes(ultra_hdr(shown(panorama), Image.new("L", (8, 4), 255)))
    base = srgb_to_linear(torch.tensor(np.asarray(shown(panorama))) / 255)
    assert chromeball.Probe.load(path).radiance.mean() == pytest.approx(8 * float(base.mean()), rel=0.02)
    assert run("export", path, "--to", "json")[0] == 0
    assert "it is a probe already" in run("estimate", path, "--method", "instant")[2]


def test_an_eight_bit_panorama_is_named_as_such(panorama, tmp_path, run):
    shown(panorama).save(path := tmp_path / "a.jpg")
    for command in (("export", path, "--to", "json"), ("estimate", path, "--method", "instant")):
        status, _, messages = run(*command)
        assert (status, "360-degree panorama, but an 8-bit one" in messages) == (1, True)
