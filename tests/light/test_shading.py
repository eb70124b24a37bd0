import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.miniature.shapes import Shape, render_shapes
from chromeball.light.ball import BallView, disc, surface
from chromeball.light.camera import Camera
from chromeball.light.frame import angle_between, direction, directions, spot
from chromeball.light.measures import contrast_stops, key_direction, sun_share
from chromeball.light.rotation import yaws
from chromeball.light.shading import fresnel, ggx, irradiance, shade, transport, wrapped_cosine

UP = torch.tensor([0.0, 1, 0])


def lit(towards, radius, strength, height=128):
    return 1 + spot(towards, radius, height)[..., None].expand(-1, -1, 3) * strength


def test_a_uniform_sky_gives_pi_and_no_contrast():
    sky = torch.ones(32, 64, 3)
    assert torch.allclose(irradiance(sky, directions(5)), torch.tensor(math.pi), rtol=5e-3)
    assert contrast_stops(sky) < 0.03
    assert sun_share(torch.ones(256, 512, 3)) < 0.005


@given(st.floats(0.3, 1))
def test_a_rough_mirror_creates_no_energy(roughness):
    normal, eye = (part[disc(8)] for part in surface(8, BallView()))
    reflected = transport(normal, eye, 64, lambda cosines: ggx(cosines, roughness)).sum(1)
    assert 0.25 < reflected.min() <= reflected.max() < 1.02


def test_glass_reflects_four_percent_head_on_and_everything_edge_on():
    assert fresnel(torch.tensor([1.0, 0.0]), 1.5).tolist() == pytest.approx([0.04, 1])


@given(st.floats(-3.1, 3.1), st.floats(-1.55, 1.55), st.floats(3, 30))
def test_a_sun_sets_the_key_light_contrast_and_share(azimuth, elevation, strength):
    towards = direction(torch.tensor(azimuth), torch.tensor(elevation))
    sunny = lit(towards, 0.3, strength)
    assert angle_between(key_direction(sunny), towards).rad2deg() < 7
    assert contrast_stops(sunny) == pytest.approx(math.log2(1 + strength / math.pi), abs=0.05)
    assert sun_share(sunny) == pytest.approx(strength / (strength + math.pi), abs=0.02)
    assert sun_share(lit(towards, 15, strength)) < 0.05


@pytest.mark.parametrize("roughness", [None, 0.35])
def test_shading_agrees_with_mitsuba(roughness):
    mi = pytest.importorskip("mitsuba")
    mi.set_variant("scalar_rgb")
    radiance = 0.2 * lit(torch.tensor([0.6, 0.6, 0.5]), 25, 20, 64) * torch.tensor([1.0, 0.8, 0.5])
    rough = {"type": "roughconductor", "distribution": "ggx", "material": "none", "alpha": (roughness or 1) ** 2}
    size, transform = 40, mi.ScalarTransform4f
    scene = {
        "type": "scene",
        "integrator": {"type": "direct", "hide_emitters": True},
        "sky": {"type": "envmap", "bitmap": mi.Bitmap(radiance.roll(64, 1).numpy())},
        "ball": {"type": "sphere", "bsdf": rough if roughness else {"type": "diffuse", "reflectance": 1.0}},
        "sensor": {
            "type": "orthographic",
            "to_world": transform().look_at([0, 0, 5], [0, 0, 0], [0, 1, 0]).scale([size / (size - 1)] * 2 + [1]),
            "film": {"type": "hdrfilm", "width": size, "height": size, "rfilter": {"type": "box"}},
        },
    }
    traced = torch.from_numpy(np.array(mi.render(mi.load_dict(scene), spp=400, seed=0)))
    normal, eye = surface(size, BallView())
    inner = normal[..., 2] > 0.5
    material = (lambda cosines: ggx(cosines, roughness)) if roughness else (lambda cosines: 1 / math.pi)
    ours = shade(transport(normal[inner], eye[inner], 64, material), radiance)
    assert (ours - traced[inner]).abs().sum() / traced[inner].sum() < 0.04


def test_a_shape_is_bright_towards_the_sun_and_casts_its_shadow_away():
    sky, camera = lit(torch.tensor([1.0, 0.8, 0]), 1, 30, 64), Camera(60, 1, pitch_degrees=-89.9, height_metres=6)
    ball = Shape(False, (0, 0), (0.8, 0.8, 0.8), (0.5, 0.5, 0.5))
    row = render_shapes(sky, camera, [ball], (48, 48), 8, torch.Generator().manual_seed(0))[24, :, 1]
    assert row[28] > 2 * row[19]
    assert row[13] < 0.3 < 0.9 < row[36]


def test_a_wrapped_cosine_is_the_clamped_one_for_a_point_and_reaches_further_for_a_wide_source():
    cosines = torch.linspace(-1, 1, 9)
    assert torch.equal(wrapped_cosine(cosines, 0), cosines.clamp(min=0))
    assert (wrapped_cosine(cosines, 0.1) > cosines.clamp(min=0)).all()
    assert wrapped_cosine(torch.zeros(()), 0.25) == 0.25


def test_a_batch_of_yaws_moves_what_lies_ahead_to_each_azimuth():
    azimuths, level = torch.linspace(-3, 3, 6).view(2, 3), torch.zeros(())
    assert torch.allclose(yaws(azimuths) @ direction(level, level), direction(azimuths, level), atol=1e-6)
