"""An object among the photo's own shadows and things. The scene model is stood in for by true maps."""

import logging

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import chromeball
from chromeball import Camera, ChromeballError, Probe
from chromeball.errors import DownloadError
from chromeball.estimators.instant.scene import SceneMaps
from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_bytes
from chromeball.light.lights import Light
from chromeball.probe.probe import Record

HEIGHT, WIDTH = 150, 200
CAMERA = Camera(50, 4 / 3, -30)
SUN = Light((0.8, 0.6, 0), (3, 3, 3), 0.53).rotated(CAMERA.to_level().T)
SUNNY = Probe.from_parts(torch.full((32, 64, 3), 0.2), SUN, CAMERA, Record(method="test"))
NAVY = torch.tensor([0.06, 0.09, 0.18])
"""The photo's shadows, over its sunlit ground. The probe's are grey, and three times as light."""
FOOT, IN_SHADOW = (130, 105), (102, 85)
"""The first is X Y. The second is the row and column of a pixel near the tip of the ball's shadow."""


def box(rows=slice(None), columns=slice(None)):
    mask = torch.zeros(HEIGHT, WIDTH)
    mask[rows, columns] = 1
    return mask


NOTHING = 0 * box()


@pytest.fixture
def scene(monkeypatch):
    """Makes a photo of grey ground with shadows and red upright things, and has the model see just those."""

    def scene(shadows=NOTHING, things=NOTHING, seen_shadows=None):
        ground = 0.35 * torch.lerp(torch.ones(3), NAVY, shadows[..., None])
        ground = ground * (1 + 0.03 * torch.randn(HEIGHT, WIDTH, 1, generator=torch.Generator().manual_seed(0)))
        photo = torch.lerp(ground, torch.tensor([0.6, 0.1, 0.1]), things[..., None])
        normals = torch.lerp(torch.tensor([0.0, 1, 0]), torch.tensor([0.0, 0, 1]), things[..., None])
        sunlit = 1 - (shadows if seen_shadows is None else seen_shadows)
        maps = SceneMaps(1 - things, normals @ CAMERA.to_level(), NOTHING, sunlit, CAMERA)
        monkeypatch.setattr("chromeball.insertion.site.scene_maps", lambda *given: maps)
        return to_bytes(linear_to_srgb(photo)).numpy()

    return scene


def insert(photo, thing="grey", **options):
    settings = {"at": FOOT, "size": 0.6, "quality": "draft", "expose": False, "clean": True} | options
    return chromeball.insert(photo, thing, SUNNY, **settings)


def factors(photo, **options):
    """What the composite multiplies the photo's light by."""
    after, before = (srgb_to_linear(torch.tensor(each) / 255) for each in (insert(photo, **options).pixels, photo))
    return after / before


def test_a_new_shadow_has_the_depth_and_colour_of_the_photo_s(scene):
    photo = scene(shadows=box(slice(20, 50)))
    assert factors(photo)[IN_SHADOW] == pytest.approx(NAVY, rel=0.3)
    assert factors(photo, plane=True)[IN_SHADOW].min() > 0.2


def test_a_fill_that_the_user_sets_is_kept(scene):
    red, _, blue = factors(scene(shadows=box(slice(20, 50))), fill=1.5)[IN_SHADOW].tolist()
    assert red > 0.25 and blue == pytest.approx(red, rel=0.1)


@pytest.mark.parametrize("shift", [0, -1, 1])
def test_old_and_new_shadows_join_without_darkening_or_a_seam(scene, shift):
    post = box(columns=slice(88, 98))
    photo = scene(shadows=post, seen_shadows=F.avg_pool2d(post.roll(shift, 1)[None], 3, 1, 1)[0])
    row = insert(photo).pixels[IN_SHADOW[0], 84:102, 1].astype(int)
    assert np.abs(row - photo[IN_SHADOW[0], 92, 1]).max() < 15
    assert factors(photo, plane=True)[IN_SHADOW[0], 92, 1] < 0.35


def test_a_shadow_that_the_model_missed_is_not_darkened_either(scene):
    photo = scene(shadows=box(slice(20, 50)) + box(slice(80, 130), slice(86, 96)), seen_shadows=box(slice(20, 50)))
    assert factors(photo)[IN_SHADOW[0], 91].min() > 0.7


def test_an_object_in_shade_is_not_sunlit_and_casts_no_hard_shadow(scene):
    photo = scene(shadows=box(slice(60, None)))
    shaded, sunlit = (insert(photo, plane=plane).pixels[72:80, 135:145].mean() for plane in (False, True))
    assert shaded < 0.6 * sunlit
    assert factors(photo)[IN_SHADOW].min() > 0.8


def test_the_edge_of_a_shadow_crosses_the_object(scene):
    photo = scene(shadows=box(columns=slice(95, None)))
    partly, wholly = (insert(photo, plane=plane).pixels[..., 1].astype(float) for plane in (False, True))
    top, low_on_sunny_side = (68, 132), (94, 148)
    assert partly[top] > 0.9 * wholly[top] and partly[low_on_sunny_side] < 0.8 * wholly[low_on_sunny_side]


def test_a_sun_that_the_photo_lacks_still_shines(scene):
    assert factors(scene(seen_shadows=box()))[IN_SHADOW].max() < 0.35


def test_a_shadow_does_not_cross_things(scene):
    post = box(slice(60, 125), slice(88, 98))
    changed = factors(scene(things=post))
    assert (changed[post > 0] == 1).all() and changed[IN_SHADOW].max() < 0.35


def test_a_place_that_the_user_chose_gets_a_shadow_whatever_the_model_says(scene):
    assert factors(scene(things=box(slice(30, None))))[IN_SHADOW][0] < 0.35


def test_the_ground_s_colour_is_not_taken_from_things(scene):
    photo = scene(things=box(slice(0, 138)))
    red, green, _ = insert(photo, "chrome", at=(100, 148), size=0.3).pixels[141, 100].astype(int)
    assert abs(red - green) < 15


@pytest.mark.parametrize("side", [slice(0, 110), slice(90, None)])
def test_by_default_it_stands_on_open_ground_and_says_where(scene, side, caplog):
    things = box(columns=side)
    with caplog.at_level(logging.INFO, "chromeball"):
        result = insert(scene(things=things), "balls", at=None, size=None)
    across, down = result.recipe["at"]
    assert f"pixel {across:g},{down:g} and is {result.recipe['size']:g} m" in caplog.text
    assert (result.pixels == scene(things=things))[things > 0].all()
    again = insert(scene(things=things), "balls", at=(across, down), size=result.recipe["size"])
    np.testing.assert_array_equal(again.pixels, result.pixels)


def test_by_default_it_stands_in_the_sun(scene):
    assert insert(scene(shadows=box(columns=slice(0, 110))), at=None, size=None).recipe["at"][0] > 125


def test_without_support_it_asks_for_a_place(scene):
    with pytest.raises(ChromeballError, match=r"no open ground.*--at X,Y.*200x150"):
        insert(scene(things=1 - box(slice(0, 6))), at=None, size=None)


def test_a_given_probe_needs_no_download(scene, monkeypatch, caplog):
    def offline(*given):
        raise DownloadError("offline mode is on")

    photo = scene(shadows=box(slice(20, 50)))
    monkeypatch.setattr("chromeball.insertion.site.scene_maps", offline)
    np.testing.assert_array_equal(insert(photo).pixels, insert(photo, plane=True).pixels)
    assert "offline mode is on" in caplog.text
