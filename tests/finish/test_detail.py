from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from chromeball.files.photos import Photo
from chromeball.finish.detail.detail import add_detail
from chromeball.finish.evidence import PixelMaps
from chromeball.finish.finish import finish
from chromeball.finish.view import project_photo, show_photo
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import luminance
from chromeball.light.frame import directions, energy, lookup, resize, rotated
from chromeball.light.shading import irradiance

BOTH = pytest.mark.parametrize("outdoors", [True, False])


def scene(stage, outdoors, seed=0):
    evidence = stage.evidence(outdoors=float(outdoors), sunny=float(outdoors))
    return stage.field(seed) if outdoors else stage.room(seed), replace(evidence, key=None)


def behind(stage, radiance):
    """The level log luminance of the half that is behind the camera."""
    return luminance(rotated(radiance, stage.camera.to_level())).roll(128, 1)[:, :256].log()


@BOTH
@settings(max_examples=4)
@given(seed=st.integers(0, 999), pitch=st.floats(-50, 25), fov=st.floats(30, 110))
def test_detail_changes_no_surfaces_irradiance(stage, outdoors, seed, pitch, fov):
    linear, evidence = scene(stage, outdoors, seed)
    view = project_photo(stage.photo(linear), Camera(fov, 4 / 3, pitch), 256)
    plain, detailed = resize(evidence.radiance, 256), add_detail(evidence.radiance, None, view, None, outdoors)
    for radiance in (plain, detailed):
        show_photo(radiance, view, radiance[view.texels])
    before, after = (luminance(irradiance(each, directions(9), 64)) for each in (plain, detailed))
    assert (after / before - 1).abs().max() < 0.02
    assert (detailed / plain).log().std() > 0.1


def test_behind_the_camera_there_is_a_sharp_skyline_and_rough_ground(stage):
    linear, evidence = scene(stage, True)
    logs = behind(stage, finish(evidence, stage.photo(linear), 256).ambient)
    assert (logs[80:130] - logs[82:132]).amax(0).median() > 0.7
    assert logs[150:200].diff().std() > 4 * logs[20:70].diff().std()


def test_the_ground_is_like_the_part_that_the_ground_map_points_to(stage):
    linear, evidence = scene(stage, True)
    linear[130:, :160] = torch.tensor([0.2, 0.17, 0.1])  # as smooth as a car's door
    on_left = (pixel_centres(48, 64)[..., 0] < 0).float()
    roughness = [
        behind(stage, finish(replace(evidence, pixels=PixelMaps(ground)), stage.photo(linear), 256).ambient)[150:200]
        .diff()
        .std()
        for ground in (on_left, 1 - on_left)
    ]
    assert roughness[1] > 2 * roughness[0]


@BOTH
def test_no_seam_pinch_or_rectangle_shows(stage, outdoors):
    linear, evidence = scene(stage, outdoors)
    radiance = finish(evidence, stage.photo(linear), 256).ambient
    logs = luminance(radiance).log()
    assert (logs[:, 0] - logs[:, -1]).abs().mean() < 2 * logs[:, :40].diff().abs().mean()
    level = luminance(rotated(radiance, stage.camera.to_level())).log()
    assert level[[0, -1]].std(1).max() < 0.12

    def step_across(scale):
        along = torch.linspace(-0.9, 0.9, 50)
        frame = torch.cat([torch.stack([along, torch.ones(50)], -1) * sign for sign in (1, -1)])
        frame = torch.cat([frame, frame.flip(1)]) * scale
        inner, outer = (luminance(lookup(radiance, stage.camera.rays(frame * each))).log() for each in (0.94, 1.06))
        return (inner - outer).abs().mean()

    assert step_across(1.0) < 1.3 * step_across(0.7)


@BOTH
def test_a_mirrored_photo_gets_the_mirrored_map_and_the_same_photo_the_same(stage, outdoors):
    linear, evidence = scene(stage, outdoors)
    evidence = replace(evidence, radiance=evidence.radiance * (0.5 * directions(32)[..., :1]).exp())
    photo = stage.photo(linear)
    mirrored = replace(evidence, radiance=evidence.radiance.flip(1), camera=replace(stage.camera, roll_degrees=-2))
    radiance = finish(evidence, photo, 256).ambient
    other = finish(mirrored, replace(photo, image=ImageOps.mirror(photo.image)), 256).ambient
    assert (other.flip(1) / radiance - 1).abs().mean() < 1e-3
    assert torch.equal(finish(evidence, photo, 256).ambient, radiance)


@BOTH
def test_a_light_in_the_photo_is_not_copied(stage, outdoors):
    linear, evidence = scene(stage, outdoors)
    lit = linear + stage.glow(stage.towards(24, 8), 0.001)
    without, with_light = (finish(evidence, stage.photo(each), 256).ambient for each in (linear, lit))
    outside = stage.camera.project(directions(256)).abs().amax(-1) > 1.05
    assert luminance(with_light)[outside].max() < 1.2 * luminance(without)[outside].max() < 0.95


@BOTH
def test_energy_does_not_depend_on_the_width(stage, outdoors):
    photo = stage.photo(scene(stage, outdoors)[0])
    evidence = stage.evidence(outdoors=float(outdoors), sunny=float(outdoors), calibrated=False)
    small, *others = (energy(finish(evidence, photo, height).radiance) for height in (8, 101, 256, 600))
    assert all(torch.allclose(other, small, rtol=0.003) for other in others)


@BOTH
@pytest.mark.parametrize(
    ("size", "colour", "camera"),
    [
        ((1, 1), "black", Camera(1, 1, 90)),
        ((300, 100), "white", Camera(170, 3, -90)),
        ((2, 6), "red", Camera(65, 1 / 3, 60, 180)),
    ],
)
def test_blank_photos_and_odd_cameras_give_finite_maps(stage, outdoors, size, colour, camera):
    evidence = replace(stage.evidence(outdoors=float(outdoors), gain=float(colour != "black")), camera=camera)
    radiance = finish(evidence, Photo(Image.new("RGB", size, colour), camera.aspect), 64).radiance
    assert radiance.isfinite().all()
    assert radiance.min() >= 0
