import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import chromeball
from benchmarks.relight import Plain
from chromeball import ChromeballError, Probe
from chromeball.files.hdr import write_hdr
from chromeball.files.marks import is_output
from chromeball.files.outputs import read_recipe
from chromeball.files.subjects import read_subject
from chromeball.light.frame import spot
from chromeball.models import table
from chromeball.relighting.conditions import glow
from chromeball.relighting.iclight.model import ICLight
from chromeball.relighting.options import ICLightOptions, RelightOptions
from chromeball.relighting.settings import LONGEST_SIDE, ICLightSettings, RelightSettings
from tests.any_gpu import any_gpu, models_left
from tests.cuda_graphs import imitate_graphs
from tests.relighting.standins import QUICK

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def copying(monkeypatch):
    """A model that returns the subject as it is shown, and the backgrounds that it was given."""
    backgrounds = []

    def draw(self, subject, lights, prompt, sizes, sampling):
        backgrounds.extend(np.array(light(sizes[0])) for light in lights if callable(light))
        return torch.from_numpy(np.array(subject(sizes[1])))[None] / 255

    monkeypatch.setattr(ICLight, "__call__", draw)
    return backgrounds


@pytest.mark.parametrize("light", [None, "bottom"])
def test_it_agrees_with_diffusers_pipelines(hub, relighter, subject, light):
    options = {"light": light, "size": "72x64", "steps": 3, "seed": 3}
    plain = Plain(hub, torch.device("cpu"))(Image.fromarray(subject), "vase", **options)
    assert np.abs(relighter(subject, "vase", raw=True, **options).pixels - plain.astype(int)).mean() < 0.05


def test_it_agrees_with_diffusers_pipelines_on_a_gpu(hub, subject):
    options = {"light": "left", "size": "64x64", "steps": 3, "seed": 3}
    with any_gpu():
        plain = Plain(hub, torch.device("cuda"))(Image.fromarray(subject), "vase", **options)
        ours = chromeball.relight(subject, "vase", raw=True, device="cuda", models=hub, **options)
    assert np.abs(ours.pixels - plain.astype(int)).mean() < 3


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_graphs_follow_new_prompts_sizes_and_batches(hub, subject, monkeypatch, device):
    if device == "cpu":
        imitate_graphs(monkeypatch)
    replayed, eager = chromeball.Relighter(device, hub), chromeball.Relighter(device, hub)
    replayed.ic_light.load("fbc").network.graphs = True
    eager.ic_light.load("fbc").network.graphs = False
    options = {"steps": 2, "raw": True}
    for prompt, size in [("a", "64x64"), ("b", "64x64"), ("long " * 40, "64x64"), ("a", "128x64"), ("c", "64x64")]:
        first, second = (
            each(subject, prompt, model="fbc", light="top", size=size, **options).pixels for each in (replayed, eager)
        )
        assert np.abs(first.astype(int) - second).mean() < 0.3
    first, second = (each.normals(subject, size="64x64", **options).pixels for each in (replayed, eager))
    assert np.abs(first.astype(int) - second).mean() < 1


def test_the_model_is_freed_once_a_relighting_on_a_gpu_returns(hub, subject):
    with any_gpu(), models_left() as left:
        chromeball.relight(subject, "vase", light="left", raw=True, device="cuda", models=hub, **QUICK)
    assert not left


def test_every_word_of_a_prompt_counts_and_none_is_needed(relighter, subject):
    prompts = ["", "a", "word " * 40 + "a", "word " * 40 + "b"]
    pictures = [relighter(subject, each, raw=True, negative_prompt="", **QUICK).pixels for each in prompts]
    assert len({picture.tobytes() for picture in pictures}) == len(prompts)
    assert np.array_equal(relighter(subject, None, raw=True, negative_prompt="", **QUICK).pixels, pictures[0])
    with pytest.raises(ChromeballError, match="shorten"):
        relighter(subject, "word " * 2000, **QUICK)


def test_the_result_is_full_size_and_ignores_what_is_transparent(relighter, subject):
    other = subject.copy()
    other[subject[..., 3] == 0, :3] = 255
    for options in ({}, {"cutout": True}):
        first, second = (relighter(each, model="fcon", **options, **QUICK).pixels for each in (subject, other))
        assert first.shape == (101, 93, 3 + len(options)) and np.array_equal(first, second)
    assert np.array_equal(first[..., 3], subject[..., 3])


@given(st.floats(-4, 4))
def test_the_first_pass_follows_the_aspect(stops):
    (width, height), second = ICLightSettings().sizes(2**stops)
    assert max(second) <= LONGEST_SIDE and width % 64 == height % 64 == 0
    assert abs(stops) > 2 or 0.88 < width / height / 2**stops < 1.14


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_unchanged_light_changes_nothing_and_crops_nothing(relighter, subject, copying, depth):
    pixels = subject.astype(depth) * depth(np.iinfo(depth).max // 255)
    background = np.random.default_rng(0).integers(0, np.iinfo(depth).max, (101, 133, 3), depth)
    result = relighter(pixels, background=background, size="64x128").pixels
    assert result.dtype == depth
    inside, outside = subject[..., 3] == 255, subject[..., 3] == 0
    assert np.abs(result.astype(int) - pixels[..., :3])[inside].max() <= 1
    assert np.array_equal(result[outside], background[:, 20:113][outside])


def test_a_linear_render_keeps_its_range_and_its_alpha(relighter, subject, copying, tmp_path):
    alpha = subject[..., 3:] / np.float32(255)
    colour = subject[..., :3] / np.float32(255)
    colour[50, 46] = 30
    write_hdr(tmp_path / "render.exr", np.dstack([colour * alpha, alpha]), ".exr")
    path = relighter(tmp_path / "render.exr", output=tmp_path, light="top", model="fbc", cutout=True).path
    saved = read_subject(path)
    assert path.name == "render_relit.exr" and np.array_equal(saved.alpha, alpha[..., 0])
    assert np.allclose(saved.plate.pixels, colour * (alpha > 0), rtol=0.02, atol=1e-3)


def test_a_turned_and_profiled_file_equals_a_clean_one(relighter, subject, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(np.rot90(subject)).save(tmp_path / "phone.png", exif=exif, icc_profile=profile)
    first, second = (relighter(each, light="left", model="fbc", **QUICK) for each in (subject, tmp_path / "phone.png"))
    assert second.profile == profile and np.abs(first.pixels.astype(int) - second.pixels).max() <= 1


@pytest.mark.parametrize(
    ("towards", "bright", "dark"),
    [((1, 0, 0), (32, 63), (32, 0)), ((-1, 0, 0.5), (32, 0), (32, 63)), ((0, 1, -0.5), (0, 32), (63, 32))],
)
def test_a_probe_becomes_a_background_with_its_side_and_colour(relighter, subject, copying, towards, bright, dark):
    radiance = spot(torch.tensor(towards).float(), 10, 32)[..., None] * torch.tensor([1, 0.5, 0.1])
    relighter(subject, probe=Probe(radiance.numpy()), **QUICK)
    (shown,) = copying
    red, green, blue = shown[bright]
    assert red > 200 and red > green > blue and shown[dark].max() < 30
    assert np.abs(np.array(glow(1000 * radiance, 1), int) - shown).max() <= 1


def test_without_alpha_a_model_finds_the_subject(relighter, copying):
    photo = np.full((60, 90, 3), (172, 0, 250), np.uint8)
    photo[10:40, 20:50] = (192, 200, 0)
    alpha = relighter(photo, cutout=True, model="fbc", light="top").pixels[..., 3]
    assert np.array_equal(alpha > 127, photo[..., 0] == 192) and alpha[25, 35] == 255 and alpha[55, 80] == 0
    given = relighter(photo, cutout=True, model="fbc", light="top", matte=Image.fromarray(photo[..., 1]))
    assert np.array_equal(given.pixels[..., 3], photo[..., 1])


@pytest.mark.parametrize("opaque", [255, 254])
def test_an_opaque_alpha_is_no_matte_and_the_background_shows(relighter, copying, opaque):
    photo, background = np.full((30, 30, 4), opaque, np.uint8), np.full((30, 30, 3), (10, 200, 30), np.uint8)
    photo[:15, :, 0] = 0
    relighter = partial(relighter, method="ic-light")
    result = relighter(photo, background=background).pixels
    assert np.array_equal(result[:14], background[:14])
    assert np.abs(result - relighter(photo[..., :3], background=background).pixels.astype(int)).max() <= 1
    assert relighter(photo, background=background, matte=np.ones((30, 30))).pixels[:14, :, 2].min() > 200


def test_the_model_can_find_the_subject_within_an_alpha(relighter, copying):
    photo, options = np.full((30, 30, 4), 255, np.uint8), {"cutout": True, "model": "fbc", "light": "top"}
    photo[:15, :, 0] = photo[:, :5, 3] = 0
    assert relighter(photo, **options).pixels[:, 5:, 3].min() == 255
    assert relighter(photo, matte="auto", **options).pixels[:14, :, 3].max() == 0


def test_threads_that_share_a_relighter_get_the_serial_result(hub, relighter, subject):
    requests = [{"prompt": "neon"}, {"prompt": "sun", "seed": 1}, {"model": "fbc", "light": "top"}, {"light": "left"}]
    serial = [relighter(subject, **each, **QUICK).pixels for each in requests]
    shared = chromeball.Relighter("cpu", hub)
    with ThreadPoolExecutor(len(requests)) as pool:
        threaded = list(pool.map(lambda each: shared(subject, **each, **QUICK).pixels, requests))
    assert np.array_equal(threaded, serial)


def test_the_api_s_keywords_are_the_settings():
    assert ICLightOptions.__optional_keys__ == {field.name for field in fields(ICLightSettings)}
    assert RelightOptions.__optional_keys__ == {field.name for field in fields(RelightSettings)} - {"prompt"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "100x100"}, "multiples of 8"),
        ({"size": "4096x4096"}, "past 2048"),
        ({"steps": 0}, "--steps"),
        ({"guidance": float("nan")}, "--guidance"),
        ({"light": "aside"}, "--light is one of"),
        ({"light": "front", "prompt": "a vase"}, "need --method physical: --light front"),
        ({"light": "left", "probe": "any.exr"}, "light once"),
        ({"model": "fbc"}, "fbc needs"),
        ({"model": "fc", "probe": "any.exr"}, "only fbc"),
        ({"raw": True, "cutout": True}, "--raw"),
        ({"normals": "any.exr", "method": "ic-light"}, "--method physical"),
        ({"method": "physical"}, "--probe"),
        ({"background": "absent.png"}, "absent.png: no such file"),
        ({"background": np.zeros((8, 8, 4), np.uint8)}, "the background: is wholly transparent"),
        ({"prompt": 3}, "prompt must be text"),
        ({"negative_prompt": None}, "negative_prompt must be text"),
        ({"checkpoint": "any"}, "needs the light as --probe"),
        ({"checkpoint": "any", "probe": "any.exr", "model": "fbc"}, "name the model once"),
        ({"checkpoint": "any", "probe": "any.exr", "method": "physical"}, "runs no relighter"),
        ({"matte": np.ones((5, 4))}, "is 4x5, but the subject is 93x101"),
        ({"matte": np.zeros((101, 93))}, "matte is empty"),
        ({"matte": np.full((101, 93), np.nan)}, "NaN"),
        ({"cutout": True, "output": "cut.jpg"}, "JPEG has no alpha"),
    ],
)
def test_bad_requests_are_refused_before_any_model_loads(subject, tmp_path, options, message):
    with pytest.raises(ChromeballError, match=message):
        chromeball.relight(subject, models=tmp_path / "absent", **options)


def test_an_empty_matte_is_refused(relighter, subject):
    for nothing in (subject * np.uint8([1, 1, 1, 0]), np.zeros((20, 20, 3), np.uint8)):
        with pytest.raises(ChromeballError, match="matte is empty"):
            relighter(nothing)


def test_wrong_offsets_are_named(hub, subject, tmp_path):
    folder = shutil.copytree(hub / table.IC_LIGHT["fc"].repo, tmp_path / table.IC_LIGHT["fc"].repo)
    options = {"models": tmp_path, "base": hub / table.SD15.repo, **QUICK}
    path = (folder / "iclight_sd15_fbc.safetensors").replace(folder / "iclight_sd15_fc.safetensors")
    with pytest.raises(ChromeballError, match=r"fc\.safetensors: does not fit"):
        chromeball.relight(subject, **options)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ChromeballError, match="damaged"):
        chromeball.relight(subject, **options)


def test_the_commands_replace_only_their_own_results(hub, subject, tmp_path, run):
    Image.fromarray(subject).save(tmp_path / "vase.png")
    options = [tmp_path / "vase.png", "--models", hub, "--size", "64x64", "--steps", 1, "--highres-scale", 1]
    for command, name in (("relight", "vase_relit.png"), ("normals", "vase_normals.png")):
        assert run(command, *options)[:2] == (0, f"{tmp_path / name}\n")
        assert is_output(tmp_path / name) and Image.open(tmp_path / name).size == (93, 101)
    assert run("relight", *options, "--prompt", "sunset", "--seed", 7)[0] == 0
    earlier, latest = (read_recipe(tmp_path / f"vase_relit{old}.png") for old in (".old1", ""))
    assert (earlier["prompt"], latest["prompt"], latest["seed"]) == ("", "sunset", 7)
    before = (tmp_path / "vase.png").read_bytes()
    status, _, messages = run("relight", *options, "-o", tmp_path / "vase.png")
    assert status == 1 and "--force" in messages and (tmp_path / "vase.png").read_bytes() == before


def test_a_background_with_the_subjects_profile_keeps_its_levels(relighter, subject, copying):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
    levels, outside = np.full((101, 93, 3), (200, 20, 90), np.uint8), subject[..., 3] == 0
    relighter = partial(relighter, method="ic-light")
    front, behind = Image.fromarray(subject), Image.fromarray(levels)
    front.info["icc_profile"] = behind.info["icc_profile"] = swapped
    assert np.array_equal(relighter(front, background=behind).pixels[outside], levels[outside])
    assert np.abs(relighter(subject, background=behind).pixels[0, 0] - np.array([20, 200, 90])).max() <= 2
