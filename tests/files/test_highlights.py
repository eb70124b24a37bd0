"""Photos that hold more light than they show."""

import math
import struct

import numpy as np
import OpenImageIO as oiio
import pytest
import torch
from PIL import Image

import chromeball
from chromeball.errors import ChromeballError
from chromeball.files.hdr import write_hdr
from chromeball.files.photos import read_photo
from chromeball.files.plates import read_plate
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.finish import finish
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import srgb_to_linear
from chromeball.light.frame import directions, energy, lookup
from chromeball.probe.preview import preview
from chromeball.probe.record import Record
from tests.files.samples import ISO, STORED, app2, display_p3, dng, iso, jpeg, two_jpegs, ultra_hdr, xmp

GREY = float(srgb_to_linear(torch.tensor(118 / 255)))
LAMP = np.s_[24:40, 104:128]
INSIDE = np.s_[28:36, 108:124]
CAMERA = Camera(60)
TOWARDS = CAMERA.rays(pixel_centres(120, 160)[32, 116])


def lit(lamp, rest, dtype=np.float32):
    pixels = np.full((120, 160, 3), rest, dtype)
    pixels[LAMP] = lamp
    return pixels


BASE = Image.fromarray(lit(255, 118, np.uint8))
LEVELS = Image.fromarray(lit(255, 0, np.uint8)[::4, ::4, 0])


def write(path, lamp=8):
    """A grey wall, and a lamp that is `lamp` times its white; in a gain map, 8 times."""
    if path.suffix == ".jpg":
        path.write_bytes(ultra_hdr(BASE, LEVELS))
    elif path.suffix == ".dng":
        path.write_bytes(dng(lit(lamp, GREY) / 16))
    else:
        write_hdr(path, lit(lamp, GREY), path.suffix)
    return path


def light(path):
    photo = read_photo(path, 160)
    return (photo.linear(160) * photo.scale).numpy()


def apple_note(first, second):
    entries = struct.pack(">HHHIIHHII4x", 2, 33, 10, 1, 44, 48, 10, 1, 52)
    return b"Apple iOS\0\0\1MM" + entries + struct.pack(">4i", first, 1000, second, 1000)


SEQUENCE = (
    "<hdrgm:GainMapMax><rdf:Seq><rdf:li>3</rdf:li><rdf:li>2</rdf:li><rdf:li>1</rdf:li></rdf:Seq></hdrgm:GainMapMax>"
)
HALF = 128 / 255
APPLE_HALF = ((HALF + 0.099) / 1.099) ** (1 / 0.45)


@pytest.mark.parametrize(
    ("about", "note", "expected"),
    [
        ({"xmp": xmp("hdrgm", Version="1.0", GainMapMax=4)}, None, (GREY + 1 / 64) * 16**HALF - 1 / 64),
        (
            {"xmp": xmp("hdrgm", Version="1.0", GainMapMin=-1, GainMapMax=3, Gamma=2, OffsetSDR=0.1, OffsetHDR=0.05)},
            None,
            (GREY + 0.1) * 2 ** (-1 + 4 * HALF**0.5) - 0.05,
        ),
        (
            {"xmp": xmp("hdrgm", SEQUENCE, Version="1.0", OffsetSDR=0, OffsetHDR=0)},
            None,
            GREY * np.array([8, 4, 2]) ** HALF,
        ),
        ({"extra": iso(-1, 3, 2, 0.1)}, None, (GREY + 0.1) * 2 ** (-1 + 4 * HALF**0.5) - 0.1),
        ({"extra": iso(short=True)}, None, GREY * 8**HALF),
        (
            {"xmp": xmp("HDRGainMap", HDRGainMapVersion=131072, HDRGainMapHeadroom=5)},
            None,
            GREY * (1 + 4 * APPLE_HALF),
        ),
        ({"xmp": xmp("HDRGainMap", HDRGainMapVersion=65536)}, apple_note(1500, 1000), GREY * (1 + 3 * APPLE_HALF)),
    ],
)
def test_each_layout_follows_its_formula(tmp_path, caplog, about, note, expected):
    base, levels = Image.new("RGB", (32, 24), (118,) * 3), Image.new("L", (8, 6), 128)
    (path := tmp_path / "a.jpg").write_bytes(two_jpegs(base, levels, about, maker_note=note))
    np.testing.assert_allclose(light(path), np.broadcast_to(expected, (24, 32, 3)), rtol=0.002)
    assert (read_photo(path, 160).image, caplog.text) == (base, "")


def test_another_decoder_agrees(picture, tmp_path):
    levels = picture.transpose(Image.Transpose.ROTATE_180).convert("L")
    content = ultra_hdr(picture, levels, GainMapMin=-0.5, GainMapMax=2.5, HDRCapacityMax=2.5, Gamma=1.3)
    (path := tmp_path / "a.jpg").write_bytes(content)
    theirs = oiio.ImageBuf(str(path)).get_pixels(oiio.FLOAT)[..., :3]
    assert theirs.max() > 1.2
    assert np.abs(light(path) - theirs).mean() < 0.02 * theirs.mean()


def test_a_wide_gamut_base_keeps_its_colours(picture, tmp_path):
    about = {"extra": iso(1, 1)}
    (path := tmp_path / "a.jpg").write_bytes(two_jpegs(picture, LEVELS, about, icc_profile=display_p3()))
    shown = srgb_to_linear(torch.tensor(np.asarray(read_photo(path, 160).image)) / 255).numpy()
    assert np.abs(light(path) / 2 - shown).mean() < 0.002


@pytest.mark.parametrize("orientation", STORED)
def test_gain_maps_and_raws_turn_with_the_photo(tmp_path, orientation):
    flat = Image.new("RGB", BASE.size, (118,) * 3)
    (tmp_path / "a.jpg").write_bytes(ultra_hdr(flat, LEVELS, orientation))
    (tmp_path / "a.dng").write_bytes(dng(lit(0.4, 0.05), orientation))
    for path in tmp_path.iterdir():
        for pixels in (light(path), read_plate(path, highlights=True).pixels):
            assert pixels.shape == (120, 160, 3)
            np.testing.assert_allclose(pixels[INSIDE], 8 * GREY, rtol=0.03)
            np.testing.assert_allclose(pixels[60:], GREY, rtol=0.03)


def test_a_small_lamp_in_a_large_photo_keeps_its_gain(tmp_path):
    pixels = np.full((1536, 2048), 60, np.uint8)
    pixels[800:808, 1000:1008] = 255
    levels = Image.fromarray((pixels == 255) * np.uint8(255))
    (tmp_path / "a.jpg").write_bytes(ultra_hdr(Image.fromarray(pixels).convert("RGB"), levels))
    small = light(tmp_path / "a.jpg")[..., 1]
    assert (small - small[0, 0]).sum() * 12.8**2 == pytest.approx(64 * 8, rel=0.1)


WHOLE = ultra_hdr(BASE, LEVELS)
UNKNOWN = {
    "another maker's": two_jpegs(BASE, LEVELS, {"xmp": xmp("other", Boost=3)}),
    "newer XMP": ultra_hdr(BASE, LEVELS, Version="2.0"),
    "newer ISO": two_jpegs(BASE, LEVELS, {"extra": iso(version=1)}),
    "short ISO": two_jpegs(BASE, LEVELS, {"extra": app2(ISO + bytes(9))}),
    "HDR base": ultra_hdr(BASE, LEVELS, BaseRenditionIsHDR="True"),
    "no limit": ultra_hdr(BASE, LEVELS, GainMapMax=""),
    "not a number": ultra_hdr(BASE, LEVELS, GainMapMax="nan"),
    "absurd": ultra_hdr(BASE, LEVELS, GainMapMax=500),
    "no headroom": two_jpegs(BASE, LEVELS, {"xmp": xmp("HDRGainMap", HDRGainMapVersion=65536)}),
    "bad XML": two_jpegs(BASE, LEVELS, {"xmp": b"<hdrgm:"}),
    "stripped": WHOLE[: WHOLE.rindex(b"\xff\xd8\xff")],
    "truncated": WHOLE[:-30],
}


@pytest.mark.parametrize("case", UNKNOWN)
def test_an_unknown_layout_gives_the_base_picture_and_says_so(tmp_path, caplog, case):
    (tmp_path / "a.jpg").write_bytes(UNKNOWN[case])
    (tmp_path / "base.jpg").write_bytes(jpeg(BASE))
    np.testing.assert_array_equal(light(tmp_path / "a.jpg"), light(tmp_path / "base.jpg"))
    (message,) = caplog.messages
    assert "a.jpg: unknown HDR layout" in message and "base picture" in message


def test_a_raw_has_its_colours_its_lens_and_a_white_sun(tmp_path):
    linear = lit(5, (0.06, 0.04, 0.02))
    (tmp_path / "a.DNG").write_bytes(dng(linear))
    for longest in (80, 160):  # developed at half and at full size
        photo = read_photo(tmp_path / "a.DNG", longest)
        assert photo.fov_degrees == pytest.approx(67.3, abs=0.05)
        np.testing.assert_allclose(photo.hdr[-10, 10], (0.27, 0.18, 0.09), rtol=0.02)
        np.testing.assert_allclose(photo.hdr[longest // 5, longest * 29 // 40], [photo.ceiling] * 3, rtol=0.01)


@pytest.mark.parametrize("fault", ["truncated", "text", "no extra"])
def test_a_raw_that_cannot_be_read_gets_one_line(tmp_path, monkeypatch, fault):
    content = dng(lit(1, 0.1), declared=(160, 400) if fault == "truncated" else None)
    (tmp_path / "a.dng").write_bytes(b"not a picture" * 99 if fault == "text" else content)
    if fault == "no extra":
        monkeypatch.setattr("chromeball.errors.find_spec", lambda name: None)
    with pytest.raises(
        ChromeballError, match=r"chromeball\[raw\]" if fault == "no extra" else r"^.*a\.dng: damaged.*$"
    ):
        read_photo(tmp_path / "a.dng", 50)


def sun_from(towards):
    return KeyEvidence(sun_probability=1.0, sun=chromeball.Light(tuple(towards.tolist()), (1, 1, 1), 0.53))


@pytest.mark.parametrize("fov", [30, 65, 120])
@pytest.mark.parametrize("pixel", [(300, 400), (123, 677), (3, 250), (590, 9)])
def test_a_sun_of_one_pixel_keeps_its_energy_and_gets_no_rival(tmp_path, fov, pixel):
    camera, linear = Camera(fov), np.full((600, 800, 3), 0.2, np.float32)
    towards = camera.rays(pixel_centres(600, 800)[pixel])
    linear[pixel] = 5 / ((camera.half_extent[0] / 400) ** 2 * float(-towards[2]) ** 3)
    write_hdr(tmp_path / "a.exr", linear, ".exr")
    evidence = Evidence(torch.ones(128, 256, 3), camera, sun_from(torch.tensor([0.0, 1, 0])), smooth=True)
    photo = read_photo(tmp_path / "a.exr", 320)
    radiance = finish(evidence, photo).times(photo.scale).radiance
    near = (directions(128) @ towards > math.cos(0.06))[..., None]
    assert energy(radiance * near).tolist() == pytest.approx([5] * 3, rel=0.08)
    assert (radiance * ~near).max() < 0.3


@pytest.mark.parametrize(
    ("name", "lamp", "sun"), [("a.exr", 99, 0), ("a.dng", 8, 0), ("a.dng", 99, 1), ("a.jpg", 8, 1)]
)
def test_a_sun_may_be_guessed_only_where_the_photo_ran_out(tmp_path, name, lamp, sun):
    photo = read_photo(write(tmp_path / name, lamp), 160)
    key = finish(Evidence(torch.ones(64, 128, 3), CAMERA, sun_from(TOWARDS), smooth=True), photo).key
    assert bool(key and torch.tensor(key.direction) @ TOWARDS > math.cos(0.04)) == sun


@pytest.mark.parametrize("method", ["instant", "turbo"])
def test_highlights_reach_the_probe(tmp_path, quick, method):
    estimator = chromeball.Estimator(method, **quick | {"width": 256} if method == "turbo" else {})
    for name in ("a.exr", "a.hdr", "a.dng", "a.jpg"):
        probe = estimator(write(tmp_path / name), fov=CAMERA.fov_degrees).tensor
        lamp, wall = lookup(probe, torch.stack([TOWARDS, torch.tensor([0.0, -0.2, -1])]))[:, 1].tolist()
        assert wall == pytest.approx(GREY, rel=0.03)
        assert lamp > 7.7 if name == "a.jpg" else lamp == pytest.approx(8, rel=0.04)


def test_highlights_reach_a_probe_from_shading(tmp_path):
    normals = np.broadcast_to(np.float32([0, 0, 1]), (120, 160, 3)).copy()
    normals[LAMP] = (0.8, 0, 0.6)
    estimator = chromeball.Estimator("shading", normals=normals, albedo=np.ones_like(normals), width=64)
    BASE.save(tmp_path / "base.png")
    base, exr, *others = (
        float(energy(estimator(path).tensor)[1])
        for path in (tmp_path / "base.png", *(write(tmp_path / name) for name in ("a.exr", "a.dng", "a.jpg")))
    )
    assert exr > 4 * base
    assert others == pytest.approx([exr] * 2, rel=0.25)


def test_an_object_matches_the_base_picture_however_far_the_map_lifts_it(tmp_path):
    results = []
    for stops in (0, 2):
        (path := tmp_path / f"{stops}.jpg").write_bytes(ultra_hdr(BASE, LEVELS, GainMapMin=stops, GainMapMax=stops))
        probe = chromeball.Probe(np.full((16, 32, 3), 0.5 * 2**stops))
        results.append(chromeball.insert(path, "grey", probe, tmp_path, expose=False, quality="draft", plane=True))
    assert results[1].path.name == "2_insert.png"
    assert np.abs(results[0].pixels - results[1].pixels.astype(int)).max() <= 1 < results[0].pixels[60:].std()
    np.testing.assert_array_equal(results[1].pixels[:20], read_plate(path).pixels[:20])


def test_a_blender_scene_is_lit_to_match_its_backdrop(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(ultra_hdr(BASE, LEVELS, GainMapMin=2, GainMapMax=2))
    probe = chromeball.Probe(
        np.full((16, 32, 3), 2.0), record=Record(path.name, read_photo(path, 16).sha256, "instant")
    )
    _, ambient, _ = chromeball.export(probe, "blender", tmp_path, photo=path)
    np.testing.assert_allclose(chromeball.Probe.load(ambient).radiance, 0.5, rtol=0.02)


def test_a_linear_photos_units_change_neither_its_blender_scene_nor_its_preview(tmp_path):
    made = []
    for name, gain in (("dark", 1 / 16), ("bright", 16)):
        write_hdr(path := tmp_path / f"{name}.exr", lit(8, GREY) * gain, ".exr")
        record = Record(path.name, read_photo(path, 16).sha256, "instant")
        probe = chromeball.Probe(np.full((16, 32, 3), GREY * gain), record=record)
        _, ambient, _ = chromeball.export(probe, "blender", tmp_path, photo=path)
        np.testing.assert_allclose(chromeball.Probe.load(ambient).radiance, 0.18, rtol=0.02)
        made.append(np.asarray(preview(probe, path)))
    np.testing.assert_array_equal(*made)


@pytest.mark.parametrize("name", ["a.dng", "a.jpg"])
def test_they_can_be_inserted_into_and_relit(tmp_path, name):
    path, probe = write(tmp_path / name), chromeball.Probe(np.ones((16, 32, 3)))
    normals = np.broadcast_to(np.float32([0, 0, 1]), (120, 160, 3))
    inserted = chromeball.insert(path, "grey", probe, quality="draft", plane=True)
    assert np.asarray(inserted.image)[5, 5].tolist() == pytest.approx([118] * 3, abs=1)
    options = {"method": "physical", "normals": normals, "matte": np.ones((120, 160)), "probe": probe}
    assert chromeball.relight(path, albedo=np.full((120, 160, 3), 0.5), **options).size == (160, 120)


def test_folders_find_them_all(tmp_path, run):
    for name in ("a.dng", "b.jpg", "c.hdr"):
        write(tmp_path / name)
    assert run("estimate", tmp_path, "--method", "instant", "-o", tmp_path / "out")[0] == 0
    assert sorted(path.name for path in (tmp_path / "out").glob("*.exr")) == ["a.exr", "b.exr", "c.exr"]
