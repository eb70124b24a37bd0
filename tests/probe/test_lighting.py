import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import chromeball
from chromeball import Camera, Probe, Track
from chromeball.light.frame import angle_between, angles, direction, directions, energy, spot
from chromeball.light.harmonics import basis, project, sh_irradiance
from chromeball.light.rotation import yaws
from chromeball.light.shading import irradiance

NORMALS = directions(20).view(-1, 3)
azimuths, elevations = st.floats(-180, 180), st.floats(-90, 90)
sources = st.lists(st.tuples(azimuths, elevations, st.floats(0.3, 50), st.floats(0.1, 30)), min_size=1, max_size=5)


def towards(azimuth, elevation):
    return direction(*torch.tensor([azimuth, elevation]).float().deg2rad())


def degrees(a, b):
    return math.degrees(angle_between(torch.as_tensor(a), b))


def sky_with(spots, height=128, sky=0.2):
    colours = 0.1 + torch.rand(len(spots), 3, generator=torch.Generator().manual_seed(0))
    parts = [spot(towards(*where), radius, height) * strength for *where, radius, strength in spots]
    return sky + torch.stack(parts, -1) @ colours


@given(sources, st.sampled_from([0, 0.2]), st.sampled_from([1e-6, 1, 1e6]))
def test_lights_and_ambient_add_up_to_the_original(spots, sky, scale):
    radiance = sky_with(spots, 96, sky) * scale
    lighting = chromeball.find_lights(Probe(radiance.numpy()))
    total, truth = (irradiance(part, NORMALS, 96) for part in (lighting.ambient.tensor, radiance))
    for light in lighting.lights:
        total += (NORMALS @ torch.tensor(light.direction)).clamp(min=0)[:, None] * torch.tensor(light.irradiance)
    assert (total - truth).abs().max() < 0.02 * truth.max()


@pytest.mark.parametrize("height", [128, 500])
@pytest.mark.parametrize("where", [(180, 20), (-179.8, -5), (0, 90), (70, 89.2), (0, -90), (33, 41)])
def test_a_sun_is_found_anywhere(where, height):
    radiance = 0.3 + spot(towards(*where), 0.27, height)[..., None] * torch.tensor([5.0, 4, 3])
    lighting = chromeball.find_lights(Probe(radiance.numpy()))
    (sun,) = lighting.lights
    assert degrees(sun.direction, towards(*where)) < 1
    assert sun.irradiance == pytest.approx((5, 4, 3), rel=0.01)
    assert sun.angular_diameter_degrees < 3
    assert lighting.ambient.radiance.max() < 0.31


@pytest.mark.parametrize(("window", "lamp"), [(30, 1.0), (8, 1.0), (30, 0.4)])
def test_a_room_with_a_window_and_two_lamps_has_three_lights(window, lamp):
    azimuth, elevation = (angle.rad2deg() for angle in angles(directions(128)))
    panes = ((azimuth - 60).abs() < 18) & ((elevation - 10).abs() < 14) & ((azimuth - 60).abs() > 1)
    lamps = spot(towards(-100, 40), 3, 128) * 1.5 + spot(towards(-75, 30), 2, 128)
    radiance = 0.4 + panes[..., None] * window * torch.tensor([0.8, 0.9, 1]) + lamp * lamps[..., None]
    lights = chromeball.find_lights(Probe(radiance.numpy())).lights
    assert len(lights) == 3
    assert [light.irradiance[1] for light in lights] == sorted((light.irradiance[1] for light in lights), reverse=True)
    for where, diameter in (((60, 10), 36), ((-100, 40), 5), ((-75, 30), 3)):
        found = min(lights, key=lambda light: degrees(light.direction, towards(*where)))
        assert degrees(found.direction, towards(*where)) < 1
        assert found.angular_diameter_degrees == pytest.approx(diameter, rel=0.3)


@pytest.mark.parametrize("ground", [0, 0.1, 1])
def test_an_overcast_sky_has_none(ground):
    up = directions(64)[..., 1:2].expand(-1, -1, 3)
    clouds = 1 + 0.2 * torch.rand(64, 128, 1, generator=torch.Generator().manual_seed(0))
    probe = Probe((torch.where(up > 0, (1 + 2 * up) / 3, ground) * clouds).numpy())
    lighting = chromeball.find_lights(probe)
    assert lighting.lights == []
    np.testing.assert_array_equal(lighting.ambient.radiance, probe.radiance)


def test_real_overcast_skies_have_none(shared):
    paths = sorted((shared / "panoramas/train").glob("*overcast*.exr"))
    assert [chromeball.find_lights(path).lights for path in paths] == [[], []]


@pytest.mark.parametrize("height", [1, 3, 64])
def test_darkness_and_one_lit_texel(height):
    radiance = np.zeros((height, 2 * height, 3), np.float32)
    assert not chromeball.find_lights(Probe(radiance)).sh_total.any()
    radiance[0, 0, 2] = 7
    lighting = chromeball.find_lights(Probe(radiance))
    total = float(energy(lighting.ambient.tensor)[2]) + sum(light.irradiance[2] for light in lighting.lights)
    assert total == pytest.approx(float(energy(torch.from_numpy(radiance))[2]), rel=0.01)


def test_harmonics_are_orthonormal():
    torch.testing.assert_close(project(basis(directions(128))), torch.eye(9), atol=1e-3, rtol=0)


def test_harmonics_of_soft_light_give_its_irradiance():
    radiance = 1 + 0.5 * directions(64)
    sh = torch.from_numpy(chromeball.find_lights(Probe(radiance.numpy())).sh)
    torch.testing.assert_close(sh_irradiance(sh, NORMALS), math.pi * (1 + NORMALS / 3), atol=0.01, rtol=0)


@given(sources)
def test_harmonics_never_give_negative_irradiance_and_keep_energy(spots):
    radiance = sky_with(spots, 64, sky=0)
    lighting = chromeball.find_lights(Probe(radiance.numpy()), max_lights=1)
    for sh, part in ((lighting.sh, lighting.ambient.tensor), (lighting.sh_total, radiance)):
        assert sh_irradiance(torch.from_numpy(sh), directions(150).view(-1, 3)).min() >= 0
        assert sh[0] * math.sqrt(4 * math.pi) == pytest.approx(energy(part).numpy(), rel=1e-3)


@given(azimuths, elevations, st.floats(-90, 90), st.floats(-45, 45), azimuths, st.sampled_from([0.1, 3, 25]))
def test_levelling_and_turning_move_the_light_and_keep_its_energy(azimuth, elevation, pitch, roll, turn, radius):
    camera = Camera(pitch_degrees=pitch, roll_degrees=roll)
    seen = towards(azimuth, elevation) @ camera.to_level()
    probe = Probe((0.1 + 9 * spot(seen, radius, 128))[..., None].repeat(1, 1, 3).numpy(), camera)
    moved = chromeball.level(chromeball.adjust(probe, turn, 2)).tensor
    torch.testing.assert_close(energy(moved), 2 * energy(probe.tensor), rtol=0.01, atol=0)
    assert degrees(energy(moved[..., :1] * directions(128)), towards(azimuth + turn, elevation)) < 1


@pytest.mark.parametrize("width", [256, 1000, 4096])
def test_one_bright_texel_keeps_its_energy_at_every_size(width):
    radiance = torch.full((256, 512, 3), 0.1)
    radiance[0, 7], radiance[100, 511] = 1e7, 1e5
    resized = chromeball.resize(Probe(radiance.numpy(), Camera(pitch_degrees=-31, roll_degrees=4)), width)
    for probe in (resized, chromeball.level(resized)):
        torch.testing.assert_close(energy(probe.tensor), energy(radiance), rtol=0.01, atol=0)


@pytest.mark.parametrize(
    "change", [chromeball.level, lambda probe: chromeball.resize(probe, 32), lambda probe: chromeball.adjust(probe, 40)]
)
def test_a_clips_camera_still_turns_in_the_same_way(sunny, change):
    seconds = torch.arange(3.0)
    clip = replace(sunny, track=Track(seconds, yaws(seconds / 10), torch.zeros(3), torch.ones(3, dtype=bool), 1.0))
    before, after = (each.camera.to_level() @ each.track.rotations for each in (clip, change(clip)))
    assert torch.allclose(after, before, atol=1e-6)
