import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from chromeball.light.camera import Camera, pixel_centres, tilt_degrees
from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_rec709
from chromeball.light.frame import (
    angle_between,
    angles,
    direction,
    directions,
    energy,
    enlarge,
    lookup,
    resize,
    solid_angles,
    spot,
    turn,
)
from chromeball.light.rotation import rotate, yaw

azimuths, elevations = st.floats(-3.14, 3.14), st.floats(-1.57, 1.57)


def noise(height):
    return torch.rand(height, 2 * height, 3, generator=torch.Generator().manual_seed(height)) ** 8


def test_the_centre_column_is_ahead_and_three_quarters_is_right():
    rays = directions(64)
    assert torch.allclose(rays[31:33, 63:65].mean((0, 1)), torch.tensor([0.0, 0, -1]), atol=1e-3)
    assert torch.allclose(rays[31:33, 95:97].mean((0, 1)), torch.tensor([1.0, 0, 0]), atol=1e-3)
    assert rays[0, :, 1].min() > 0.999


@given(azimuths, elevations)
def test_angles_invert_direction(azimuth, elevation):
    found = angles(3 * direction(torch.tensor(azimuth), torch.tensor(elevation)))
    assert [float(angle) for angle in found] == pytest.approx([azimuth, elevation], abs=1e-4)


@given(st.integers(1, 100))
def test_solid_angles_cover_the_sphere(height):
    assert solid_angles(height).sum() == pytest.approx(4 * math.pi, rel=1e-5)


@given(st.integers(1, 60), st.integers(1, 60))
def test_resizing_keeps_energy_and_a_constant(old, new):
    assert torch.allclose(energy(resize(noise(old), new)), energy(noise(old)), rtol=1e-4)
    assert torch.allclose(resize(torch.ones(old, 2 * old, 3), new), torch.tensor(1.0), atol=1e-5)


def test_lookup_returns_texels_and_wraps_across_the_seam():
    radiance = noise(8)
    assert torch.allclose(lookup(radiance, directions(8)), radiance, atol=1e-5)
    assert torch.allclose(lookup(radiance, torch.tensor([0.0, 0, 1])), radiance[3:5, [0, -1]].mean((0, 1)), atol=1e-5)


def test_turning_right_brings_what_was_on_the_right_ahead():
    assert lookup(turn(directions(32), 90), torch.tensor([0.0, 0, -1]))[0] > 0.99


@given(azimuths, elevations, st.floats(0.1, 20))
def test_a_spot_has_unit_energy_and_lies_where_asked(azimuth, elevation, radius):
    towards = direction(torch.tensor(azimuth), torch.tensor(elevation))
    light = spot(towards, radius, 64)[..., None]
    assert energy(light) == pytest.approx(1, rel=1e-4)
    assert angle_between(energy(light * directions(64)), towards).rad2deg() < 1.5


@given(st.floats(5, 150), st.floats(0.3, 3))
def test_projection_inverts_rays_and_the_field_spans_the_longer_side(fov, aspect):
    camera, points = Camera(fov, aspect), pixel_centres(5, 7)
    assert torch.allclose(camera.project(camera.rays(points)), points, atol=1e-4)
    assert camera.project(-camera.rays(points)).abs().amax(-1).min() > 1
    edge = torch.tensor([1.0, 0] if aspect >= 1 else [0, 1.0])
    assert angle_between(camera.rays(edge), camera.rays(-edge)).rad2deg() == pytest.approx(fov, abs=1e-2)


def test_pitch_looks_up_and_roll_lowers_the_right():
    assert (Camera(pitch_degrees=30).to_level() @ torch.tensor([0.0, 0, -1]))[1] == pytest.approx(0.5)
    assert (Camera(roll_degrees=30).to_level() @ torch.tensor([1.0, 0, 0]))[1] == pytest.approx(-0.5)
    rotation = Camera(pitch_degrees=-50, roll_degrees=20).to_level()
    assert torch.allclose(rotation @ rotation.T, torch.eye(3), atol=1e-6)


def test_srgb_round_trips_and_aces_converts_as_published():
    ramp = torch.linspace(0, 1, 256)
    assert torch.allclose(linear_to_srgb(srgb_to_linear(ramp)), ramp, atol=1e-5)
    acescg = (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767)
    assert to_rec709(torch.eye(3), acescg)[0].tolist() == pytest.approx([1.705, -0.130, -0.024], abs=2e-3)


def test_a_sun_is_rotated_in_inference_mode_too():
    radiance = torch.ones(7, 14, 3)
    radiance[2, 3] = 500
    expected = rotate(radiance, yaw(40))
    with torch.inference_mode():
        assert rotate(radiance.clone(), yaw(40)).equal(expected)


def test_a_large_map_is_enlarged_as_its_parts_are():
    radiance = torch.rand(520, 1040, 1, generator=torch.Generator().manual_seed(0))
    whole = enlarge(radiance, 1040)
    for rows in (slice(0, 3), slice(-3, None)):
        torch.testing.assert_close(whole[rows], enlarge(radiance, 1040, (rows, slice(None))), atol=1e-3, rtol=0)


@given(st.floats(-89, 89), st.floats(-179, 179))
def test_a_cameras_tilt_comes_back_from_the_vertical_that_it_sees(pitch, roll):
    up = Camera(pitch_degrees=pitch, roll_degrees=roll).to_level(torch.float64)[1]
    assert tilt_degrees(3 * up) == pytest.approx((pitch, roll), abs=1e-9)
