import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from chromeball.finish.evidence import KeyEvidence, PixelMaps
from chromeball.finish.finish import finish
from chromeball.finish.key import combine_keys, is_sunny, likeliest
from chromeball.light.camera import pixel_centres
from chromeball.light.frame import angle_between, directions, lookup, solid_angles
from chromeball.light.shading import irradiance

FEW = settings(max_examples=5)


def error_degrees(stage, light, towards):
    return float(angle_between(stage.camera.to_level() @ torch.tensor(light.direction), towards).rad2deg())


def on_ground(stage, radiance):
    return irradiance(radiance, stage.camera.to_level()[1:2], 64)[0]


def blueness(colour):
    return math.log(colour[2] / colour[0])


def test_a_calibrated_map_keeps_its_brightness_and_another_takes_the_photos(stage):
    photo, overhead = stage.photo(stage.field()), torch.tensor([0.0, 1, 0.3])
    for calibrated, expected in ((True, 4), (False, 1)):
        dim, bright = (finish(stage.evidence(gain=gain, calibrated=calibrated), photo) for gain in (1, 4))
        assert bright.key.illuminance / dim.key.illuminance == pytest.approx(expected, rel=0.01)
        assert (lookup(bright.ambient, overhead) / lookup(dim.ambient, overhead))[1] == pytest.approx(expected, rel=0.1)


@FEW
@given(st.floats(0.1, 1), st.floats(-7, -3), st.booleans())
def test_lit_ground_needs_no_albedo_over_one(stage, brightness, stops, outdoors):
    ground = brightness * torch.tensor([1, 0.9, 0.7])
    linear = torch.where(stage.rays()[..., 1:2] < -0.1, ground, 0.02)
    evidence = stage.evidence(gain=2**stops, outdoors=float(outdoors), sunny=float(outdoors))
    albedo = math.pi * ground / on_ground(stage, finish(evidence, stage.photo(linear)).radiance)
    assert albedo.max() <= 1


def test_a_bright_thing_that_is_not_ground_does_not_raise_the_light(stage):
    linear = torch.where(stage.points[..., :1] > 0, 0.9, 0.02).expand(-1, -1, 3)
    on_left = (pixel_centres(48, 64)[..., 0] < -0.1).float()
    evidence = stage.evidence(gain=0.1)
    told, guessing = (
        finish(replace(evidence, pixels=pixels), stage.photo(linear)).key for pixels in (PixelMaps(on_left), None)
    )
    assert told.illuminance == pytest.approx(evidence.key.sun.illuminance)
    assert guessing.illuminance > 3 * told.illuminance


@FEW
@given(st.floats(-28, 28), st.floats(12, 16), st.floats(0.0005, 0.01), st.sampled_from([0.1, 0.4, 0.9]))
def test_a_sun_in_the_frame_is_the_key(stage, azimuth, elevation, glare, sunny):
    towards = stage.towards(azimuth, elevation)
    photo = stage.photo(0.5 * stage.field() + stage.glow(towards, glare))
    key = finish(stage.evidence(sun=(30, 35), sunny=sunny), photo).key
    assert (key.angular_diameter_degrees == 0.53) == (sunny > 0.3)  # or else it is veiled
    assert error_degrees(stage, key, towards) < 3


@FEW
@given(st.floats(-25, 25), st.floats(3, 14))
def test_a_warm_lamp_in_the_frame_is_a_warm_key(stage, azimuth, elevation):
    towards = stage.towards(azimuth, elevation)
    photo = stage.photo(0.3 * stage.room() + stage.glow(towards) * torch.tensor([1, 0.6, 0.3]))
    key = finish(stage.evidence(sun=(30, 35), sunny=0.05, outdoors=0.0, colour=(1, 1, 1.2)), photo).key
    assert error_degrees(stage, key, towards) < 3
    assert blueness(key.irradiance) < -0.5


@pytest.mark.parametrize("lights_the_room", [True, False])
def test_a_shaded_lamp_is_the_key_if_the_room_darkens_away_from_it(stage, lights_the_room):
    lamp = stage.towards(-12, 4)
    offsets = stage.rays() - lamp
    lighting = 0.06 / (offsets.square().sum(-1, keepdim=True) + 0.015) if lights_the_room else 1
    is_shade = (offsets.abs() < torch.tensor([0.04, 0.03, 1])).all(-1, keepdim=True)
    photo = stage.photo((stage.room() * lighting).masked_fill(is_shade, 1))
    evidence = stage.evidence(sun=(60, 35), sunny=0.05, outdoors=0.0)
    key = finish(replace(evidence, key=replace(evidence.key, distribution=None)), photo).key
    assert (error_degrees(stage, key, lamp) < 3) == lights_the_room


@pytest.mark.parametrize("thing", ["wall", "clouds", "window", "glints", "ball"])
def test_other_white_things_are_not_the_key(stage, thing):
    right, down = stage.points.unbind(-1)
    white = {
        "wall": (right > 0.2) & (down < 0.1),
        "clouds": (stage.noise(12, 3)[..., 0] > 0.6) & (down < -0.45),
        "window": ((right + 0.4).abs() < 0.12) & ((down + 0.5).abs() < 0.35),
        "glints": (stage.noise(70, 4)[..., 0] > 0.85) & (down > 0),
        "ball": torch.hypot(right, 0.75 * (down - 0.4)) < 0.1,
    }[thing]
    key = finish(stage.evidence(), stage.photo(stage.field().masked_fill(white[..., None], 1))).key
    assert error_degrees(stage, key, stage.towards(100, 40)) < 0.1


def test_no_sun_stands_where_the_photo_shows_plain_sky(stage):
    key = finish(stage.evidence(sun=(0, 12)), stage.photo(stage.field())).key
    assert stage.camera.project(torch.tensor(key.direction)).abs().max() > 0.97
    assert error_degrees(stage, key, stage.towards(0, 12)) < 10


def test_a_soft_key_moves_onto_the_window_that_the_photo_shows(stage):
    window = stage.towards(-10, 5)
    linear = stage.room().masked_fill(((stage.rays() - window).abs() < torch.tensor([0.1, 0.3, 1])).all(-1, True), 1)
    key = finish(stage.evidence(sun=(-2, 3), sunny=0.0, outdoors=0.0), stage.photo(linear)).key
    assert ((stage.camera.to_level() @ torch.tensor(key.direction) - window).abs() < torch.tensor([0.03, 0.2, 1])).all()
    assert key.angular_diameter_degrees < 20


def test_a_sun_is_warmer_when_low_and_than_its_shade_but_follows_the_white_balance(stage):
    def finished(elevation, balance):
        evidence = stage.evidence(sun=(100, elevation), colour=(2.0, 2.8, 4.5))
        return finish(replace(evidence, radiance=evidence.radiance * balance), stage.photo(stage.field() * balance))

    cold = torch.tensor([0.4, 0.7, 1.2])
    low, high, under_a_cast = finished(4, 1), finished(50, 1), finished(50, cold)
    assert blueness(low.key.irradiance) < -0.5 < blueness(high.key.irradiance) < math.log(1.1)
    assert blueness(under_a_cast.key.irradiance) > blueness(high.key.irradiance) + 0.2
    for light in (low, high, under_a_cast):
        assert blueness(on_ground(stage, light.ambient)) > blueness(light.key.irradiance) + 0.2


def test_a_sun_that_is_warm_enough_is_left_as_it_is(stage):
    evidence = stage.evidence(colour=(3.0, 2.0, 1.0))
    assert finish(evidence, stage.photo(stage.field())).key.irradiance == pytest.approx((3, 2, 1))


def test_distributions_and_odds_multiply(stage):
    def believing(*places):
        densities = sum((40 * (directions(24) @ stage.towards(*place) - 1)).exp() for place in places)
        return densities * solid_angles(24) / (densities * solid_angles(24)).sum()

    either_side = replace(stage.evidence(sunny=0.4).key, distribution=believing((80, 30), (80, 30), (-80, 50)))
    assert angle_between(likeliest(either_side.distribution), stage.towards(80, 30)).rad2deg() < 2
    both = combine_keys([either_side, None, KeyEvidence(believing((-80, 50), (170, 50)), 0.75)])
    assert angle_between(torch.tensor(both.sun.direction), stage.towards(-80, 50)).rad2deg() < 2
    assert both.sun_probability == pytest.approx(2 / 3)
    assert not is_sunny(combine_keys([KeyEvidence(sun_probability=0.0), replace(either_side, sun_probability=1.0)]))
