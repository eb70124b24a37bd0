import math

import numpy as np
import OpenImageIO as oiio
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import chromeball
from benchmarks.relight_truth import MATERIALS, psnr, render
from chromeball import ChromeballError, Probe
from chromeball.files.hdr import write_hdr
from chromeball.files.pictures import to_image
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import angle_between, directions, spot
from tests.relighting.standins import sphere, with_alpha

NORMALS = sphere(32)
INSIDE = NORMALS.any(-1)
BALL = with_alpha(200, INSIDE * 255)
ALBEDO = np.full((32, 32, 3), (0.8, 0.5, 0.2), np.float32)
SUN = spot(torch.tensor([0.6, 0.5, 0.4]), 4, 64)[..., None] * torch.tensor([3.0, 2.6, 2])
SKY = (SUN + torch.tensor([0.2, 0.3, 0.45]) * (1 + 0.7 * directions(64)[..., 1:2])).numpy()


def shade(radiance=SKY, subject=BALL, **options):
    options = {"normals": NORMALS, "albedo": ALBEDO, **options}
    return chromeball.relight(subject, method="physical", probe=Probe(radiance), **options)


@pytest.mark.parametrize("fov", [None, 40])
@pytest.mark.parametrize("material", MATERIALS)
def test_against_mitsuba(material, fov, tmp_path):
    path = tmp_path / "ball.exr"
    truth = render(path, SKY, material, 32, 256, fov)
    result = shade(subject=path, normals=path, albedo=path, fov=fov, **MATERIALS[material][1])
    assert psnr(result.pixels, truth) > 30


@settings(max_examples=5)
@given(st.integers(0, 999), st.sampled_from([None, 50]), st.floats(0, 1))
def test_the_picture_under_two_lights_is_the_mix_of_their_pictures(seed, fov, metallic):
    random = np.random.default_rng(seed)
    (first, second), weights = random.lognormal(0, 3, (2, 8, 16, 3)), random.random((2, 3))
    parts = [shade(each, fov=fov, metallic=metallic) for each in (first, second)]
    together = shade(first * weights[0] + second * weights[1], fov=fov, metallic=metallic).pixels
    assert np.allclose(chromeball.mix(parts, weights).pixels, together, rtol=1e-3, atol=1e-5 * together.max())


@pytest.mark.parametrize(("options", "least"), [({}, 0.995), ({"metallic": 1, "roughness": 0.2}, 0.9)])
def test_white_under_a_white_sky_makes_no_light(options, least):
    pixels = shade(np.ones((4, 8, 3)), albedo=np.ones_like(ALBEDO), **options).pixels
    assert least < pixels.min() and pixels.max() < 1.005


@pytest.mark.parametrize("towards", [(0, 0, 1), (1, 0, 0), (0, 1, 0), (-0.6, -0.6, -0.53)])
def test_lamberts_law_from_any_side(towards):
    towards = torch.tensor(towards).float()
    pixels = shade(spot(towards, 2, 128)[..., None].expand(-1, -1, 3).numpy() * math.pi, specular=0).pixels
    assert np.abs(pixels - ALBEDO * (NORMALS @ towards.numpy()).clip(0)[..., None])[INSIDE].max() < 0.02


def test_passes_give_one_result_however_they_are_saved(tmp_path):
    encoded = (NORMALS + 1) / 2 * INSIDE[..., None]
    write_hdr(tmp_path / "signed.exr", NORMALS, ".exr")
    write_hdr(tmp_path / "encoded.exr", encoded, ".exr")
    to_image(to_bytes(torch.from_numpy(encoded))).save(tmp_path / "eight.png")
    oiio.ImageBuf((encoded * 65535).round().astype(np.uint16)).write(str(tmp_path / "sixteen.tif"))
    to_image(to_bytes(linear_to_srgb(torch.from_numpy(ALBEDO)))).save(tmp_path / "albedo.png")
    clean = shade(cutout=True).pixels
    for name in ("signed.exr", "encoded.exr", "eight.png", "sixteen.tif"):
        saved = shade(subject=BALL[..., :3], normals=tmp_path / name, albedo=tmp_path / "albedo.png", cutout=True)
        assert np.abs(saved.pixels - clean).max() < 0.03


def test_passes_are_found_among_the_layers_and_parts_of_one_file(tmp_path):
    parts = {"View.Combined": (BALL / 255, "RGBA"), "View.DiffCol": (ALBEDO, "RGB"), "View.Normal": (NORMALS, "XYZ")}
    specs, path = [oiio.ImageSpec(32, 32, len(letters), "float") for _, letters in parts.values()], tmp_path / "all.exr"
    for spec, (name, (_, letters)) in zip(specs, parts.items(), strict=True):
        spec.channelnames = [f"{name}.{letter}" for letter in letters]
    file = oiio.ImageOutput.create("exr")
    file.open(str(path), tuple(specs))
    for index, (values, _) in enumerate(parts.values()):
        assert not index or file.open(str(path), specs[index], "AppendSubimage")
        file.write_image(np.ascontiguousarray(values, np.float32))
    file.close()
    assert np.allclose(shade(subject=path, normals=path, albedo=path).pixels, shade().pixels, atol=1e-6)


def test_bad_passes_are_named(tmp_path):
    hidden, shown = NORMALS.copy(), NORMALS.copy()
    hidden[0, 0] = shown[16, 16] = np.nan
    assert np.array_equal(shade(normals=hidden).pixels, shade().pixels)
    write_hdr(tmp_path / "cut.exr", NORMALS, ".exr")
    (tmp_path / "cut.exr").write_bytes((tmp_path / "cut.exr").read_bytes()[:-200])
    faults = [
        ({"normals": shown}, "1 of the subject's pixels are NaN"),
        ({"albedo": shown}, "the albedo: 1 of"),
        ({"normals": sphere(30)}, "is 30x30, but the subject is 32x32"),
        ({"normals": NORMALS[..., [0, 2, 1]]}, "camera's space"),
        ({"normals": 0 * NORMALS}, "no normals"),
        ({"normals": 0.7 * ALBEDO}, "no normals"),
        ({"normals": tmp_path / "cut.exr"}, "cut.exr: .* damaged"),
    ]
    for options, message in faults:
        with pytest.raises(ChromeballError, match=message):
            shade(**options)


def test_a_render_is_not_taken_for_its_own_albedo(tmp_path):
    picture = oiio.ImageBuf(np.dstack([ALBEDO, NORMALS]).astype(np.float32))
    picture.specmod().channelnames = ("R", "G", "B", "Normal.X", "Normal.Y", "Normal.Z")
    assert picture.write(str(tmp_path / "render.exr"))
    with pytest.raises(ChromeballError, match="none of albedo"):
        shade(albedo=tmp_path / "render.exr")


def test_arrays_of_floats_mix_as_linear_light():
    pixels = shade(9 * SKY).pixels
    assert np.allclose(chromeball.mix([pixels, pixels]).pixels, 2 * pixels)


def test_a_lamp_in_a_linear_background_gains_no_black_ring(tmp_path):
    background = np.full((20, 20, 3), 0.2, np.float32)
    background[1, 1] = 500
    write_hdr(tmp_path / "lamp.exr", background, ".exr")
    assert shade(background=tmp_path / "lamp.exr").pixels[~INSIDE].min() > 0.19


def test_the_command_and_mixing_its_files(tmp_path, run):
    Image.fromarray(BALL).save(tmp_path / "ball.png")
    options = [tmp_path / "ball.png", "--method", "physical", "--probe", Probe(SKY).save(tmp_path / "sky.exr")]
    for name, values in (("normals", NORMALS), ("albedo", ALBEDO)):
        write_hdr(tmp_path / f"{name}.exr", values, ".exr")
        options += [f"--{name}", tmp_path / f"{name}.exr"]
    assert run("relight", *options) == (0, f"{tmp_path / 'ball_relit.png'}\n", "")
    assert np.array_equal(Image.open(tmp_path / "ball_relit.png"), shade().image)
    assert run("relight", *options, "--no-cutout", "-o", tmp_path / "behind.png")[0] == 0
    assert np.array_equal(Image.open(tmp_path / "behind.png"), shade(cutout=False).image)
    assert run("relight", *options, "--strength", 0.25, "--cutout", "-o", tmp_path / "dim.exr")[0] == 0
    mixed = chromeball.mix([tmp_path / "dim.exr"] * 2, [1, 3])
    assert np.allclose(mixed.pixels, shade(cutout=True).pixels, atol=1e-5)
    for weights in ([1], [1, math.nan], [1, (1, 2)], 0.5, [1, "half"], [1, None]):
        with pytest.raises(ChromeballError, match="weight"):
            chromeball.mix([mixed, mixed], weights)
    for one in (mixed, mixed.pixels, "dim.exr"):
        with pytest.raises(ChromeballError, match="list of pictures"):
            chromeball.mix(one, 0.5)
    with pytest.raises(ChromeballError, match="picture 2: is 32x8"):
        chromeball.mix([mixed, BALL[8:16]])


@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.exr"])
def test_another_pictures_result_moves_aside(tmp_path, caplog, name):
    for level, announced in ((200, False), (200, False), (100, True)):
        Image.fromarray(with_alpha(level, INSIDE * 255)).save(tmp_path / "ball.png")
        shade(subject=tmp_path / "ball.png", output=tmp_path / name)
        assert ("is now out.old1" in caplog.text) == announced


def test_marigold_supplies_missing_passes_and_the_photo_its_detail(relighter, subject):
    subject[50, 40:50, :3] = 0
    options = {"method": "physical", "probe": Probe(np.ones((4, 8, 3))), "specular": 0, "surfaces": "marigold"}
    first, again, other = (relighter(subject, seed=seed, **options).pixels for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert first.shape == (101, 93, 3) and first[50, 42:48].mean() < 0.2 * first[49, 42:48].mean()
    normals = relighter.physical.surfaces.marigold("normals")(Image.fromarray(subject[..., :3]), 0)
    assert normals.shape == (64, 58, 3) and torch.allclose(normals.norm(dim=-1), torch.ones(()), atol=1e-4)


def test_four_relightings_of_a_sphere_blend_into_normals_with_its_axes():
    sides = torch.tensor([[-1.0, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0]])
    lit = [shade((directions(16) @ side * 0.5 + 0.5)[..., None].repeat(1, 1, 3).numpy()).image for side in sides]
    levels = chromeball.normals(BALL, lit=lit).pixels
    found, truth = levels[INSIDE] / 127.5 - 1, NORMALS[INSIDE]
    assert all(np.corrcoef(found[:, axis], truth[:, axis])[0, 1] > 0.9 for axis in range(3))
    assert angle_between(*(torch.tensor(each * [1, 1, 0]) for each in (found, truth))).rad2deg().median() < 3
    assert tuple(levels[0, 0]) == (128, 128, 255)
