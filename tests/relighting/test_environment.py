"""`estimate --method shading`, the inverse of relighting by shading."""

import math

import numpy as np
import pytest
import torch

import chromeball
from benchmarks.relight_truth import convolution_error, render
from chromeball import ChromeballError, Probe
from chromeball.estimators.shading import SIDE, facing, inpaint
from chromeball.light.colour import linear_to_srgb
from chromeball.light.frame import directions, spot
from chromeball.light.shading import irradiance
from tests.relighting.standins import sphere

SKY = Probe((0.2 + spot(torch.tensor([-0.7, 0.6, 0.3]), 3, 64)[..., None] * torch.tensor([2.0, 1.6, 1])).numpy())
NORMALS = sphere(64)
SHADING = irradiance(SKY.tensor, torch.from_numpy(NORMALS), 64) / math.pi


def estimate(normals=NORMALS, albedo=(0.8, 0.8, 0.8), shading=SHADING):
    albedo = np.broadcast_to(np.float32(albedo), NORMALS.shape).copy()
    photo = linear_to_srgb(shading * torch.from_numpy(albedo)).numpy()
    return chromeball.estimate(photo, "shading", normals=normals, albedo=albedo, width=128)


def test_a_rendered_sphere_gives_its_half_of_the_light(tmp_path, run):
    path = tmp_path / "ball.exr"
    render(path, SKY.radiance * 40, "lambertian", 64, 256)
    status, output, _ = run(
        "estimate", path, "--method", "shading", "--normals", path, "--albedo", path, "-o", tmp_path / "sky.exr"
    )
    probe = Probe.load(output.strip())
    assert status == 0
    assert probe.record.settings == {"albedo": "ball.exr", "normals": "ball.exr", "width": 512, "linear_photo": True}
    assert convolution_error(probe, Probe(SKY.radiance * 40)) < 0.03


def test_texture_is_divided_out_even_where_it_is_black():
    texture = np.random.default_rng(0).choice([0, 0.3, 0.9], NORMALS.shape)
    assert convolution_error(estimate(albedo=texture), SKY) < 0.03


@pytest.mark.parametrize("part", [np.s_[:, 32:], np.s_[20:30], np.s_[30:32, 30:32]])
def test_a_partial_shape_gives_smooth_positive_light_that_fits_it(part):
    normals = np.zeros_like(NORMALS)
    normals[part] = NORMALS[part]
    probe, seen = estimate(normals), normals.any(-1)
    found = irradiance(probe.tensor, torch.from_numpy(NORMALS[seen])) / math.pi
    assert (found - SHADING[seen]).abs().sum() < 0.03 * SHADING[seen].sum()
    convolved = irradiance(probe.tensor, facing(directions(SIDE)))
    assert probe.radiance.min() > 0 and convolved.min() > 0.05 * convolved.max()
    assert convolved.max() < 1.5 * math.pi * SHADING.max()
    widest_step = max(probe.tensor.diff(dim=axis).abs().max() for axis in (0, 1)) / probe.radiance.max()
    assert widest_step < 0.4 and probe.radiance.max() < 0.2 * SKY.radiance.max()  # one lit texel of the fit gives 0.5


def test_shading_that_no_light_explains_makes_no_spikes():
    blotches = (
        torch.rand(8, 8, 1, generator=torch.Generator().manual_seed(0)).repeat_interleave(8, 0).repeat_interleave(8, 1)
    )
    radiance = estimate(shading=0.2 + 0.6 * blotches).radiance
    assert radiance.min() > 0 and radiance.max() < 6 * radiance.mean()


def test_inpainting_continues_a_slope_and_a_hidden_channel_follows_the_rest():
    slope = torch.arange(SIDE).float()[:, None, None].expand(SIDE, SIDE, 3)
    seen = torch.ones(SIDE, SIDE, 3, dtype=torch.bool)
    seen[5:20, 3:] = seen[..., 2] = False
    assert torch.allclose(inpaint(slope.where(seen, math.nan), seen), slope, atol=1e-4)


def test_marigold_supplies_the_passes(hub, picture):
    probe = chromeball.estimate(picture, "shading", models=hub, device="cpu", width=64)
    assert probe.radiance.shape == (32, 64, 3) and probe.radiance.min() > 0 and probe.record.method == "shading"


def test_what_shows_no_light_is_refused(picture):
    with pytest.raises(ChromeballError, match="shows no light"):
        estimate(albedo=0)
    with pytest.raises(ChromeballError, match="is 64x64, but the subject is 160x120"):
        chromeball.estimate(picture, "shading", normals=NORMALS)
    with pytest.raises(ChromeballError, match="--method shading"):
        chromeball.estimate(picture, normals=NORMALS)
