import math
import random

import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, direction, energy
from chromeball.light.measures import Source
from chromeball.light.shading import irradiance
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.example import SUN, example_panorama
from chromeball.synthetic.meshes import Material, box, cylinder, merge
from chromeball.synthetic.photos import KINDS, random_scene, take_photos
from chromeball.synthetic.renderer import Renderer
from chromeball.synthetic.scene import Lamp, Scene, Viewpoint
from chromeball.synthetic.skies import Sky, daylight

GROUND = box((-50, -1, -50), (50, 0, 50)).painted(Material((0.4, 0.4, 0.4), support=True))
OVERHEAD = Viewpoint(torch.tensor([0.0, 40, 0]), 0, Camera(2 * math.degrees(math.atan(4 / 40)), 1, -90))
"""It sees 8 metres of ground, with -Z at the top."""
DARK = torch.full((16, 32, 3), 1e-4)


@pytest.fixture(scope="module")
def assets():
    return Assets()


def from_above(assets, mesh, sky, lamps=()):
    scene = Scene(mesh, sky, lambda rng: OVERHEAD, torch.full((3,), 0.4), lamps, outdoors=True)
    return Renderer(scene, assets.atlas, random.Random(0)).photograph(OVERHEAD, 96, 96)


def test_open_ground_under_an_even_sky_shows_its_albedo(assets):
    rendering = from_above(assets, GROUND, Sky(torch.ones(16, 32, 3)))
    assert torch.allclose(rendering.radiance, torch.tensor(0.4), rtol=0.02)
    assert rendering.support.all()


@pytest.mark.parametrize("hard", [True, False])
def test_a_lamp_follows_the_inverse_square_and_the_cosine(assets, hard):
    bulb = Lamp.bulbs([(0, 2, 0)], 0.01, torch.full((3,), 4 * math.pi), random.Random(0))
    shading = from_above(assets, GROUND, Sky(DARK), [Lamp(bulb.points, bulb.intensity, hard=hard)]).shading
    assert shading[48, 48] == pytest.approx(1, rel=0.03)
    assert shading[48, 72] == pytest.approx(0.5**1.5, rel=0.06)


@given(azimuth=st.floats(-math.pi, math.pi), elevation=st.floats(0.6, 1.0))
def test_a_poles_shadow_points_away_from_the_sun_and_is_as_long_as_it_should_be(assets, azimuth, elevation):
    towards = direction(torch.tensor(azimuth), torch.tensor(elevation))
    rendering = from_above(assets, merge([GROUND, cylinder(0.12, 2)]), Sky(DARK, Source(towards, torch.ones(3))))
    shaded = (rendering.support & (rendering.sunlit == 0)).nonzero().flip(1)
    middle = ((shaded + 0.5) / 12 - 4).mean(0)
    assert torch.allclose(middle, -towards[::2] / towards[1], atol=0.2)


def test_taking_a_sun_apart_keeps_the_light():
    panorama = example_panorama(256)
    sky = Sky.from_panorama(panorama)
    assert angle_between(sky.sun.towards, SUN).rad2deg() < 0.5
    assert sky.radiance.max() < 3
    assert torch.allclose(energy(sky.whole()), energy(panorama), rtol=1e-3)
    assert Sky.from_panorama(panorama.clamp(max=1)).sun is None


def test_a_lower_sun_is_warmer_and_the_clear_sky_bluer_than_either():
    def blueness(colour):
        return float(colour[2] / colour[0])

    low, high = (daylight(direction(*torch.tensor([0, up])), 0.05, 0, random.Random(0), 32) for up in (0.1, 1.0))
    shade = irradiance(high.radiance, torch.tensor([[0.0, 1, 0]]))[0]
    assert blueness(low.sun.energy) < blueness(high.sun.energy) < 1.1 < blueness(shade)


@pytest.mark.parametrize("kind", KINDS)
def test_a_photo_follows_from_its_seed_and_its_light_explains_its_shading(assets, kind):
    def photo():
        rng = random.Random(3)
        return next(take_photos(random_scene(lambda *unused: None, assets, rng, kind), assets, rng, 1))

    first = photo()
    assert torch.equal(first.rendering.radiance, photo().rendering.radiance)
    rendering = first.rendering
    normals = rendering.normals[rendering.found][::50]
    sunlit = rendering.sunlit[rendering.found][::50] * (normals @ first.sun.towards).clamp(min=0)
    expected = (luminance(irradiance(first.fill, normals, 16)) + sunlit * luminance(first.sun.energy)) / math.pi
    assert 0.25 < (rendering.shading[rendering.found][::50] / expected).median() < 2.5


def test_a_files_name_says_what_it_shows_and_a_bad_file_is_named(tmp_path, caplog):
    trimesh.creation.cone(1, 2).export(tmp_path / "PineTree_2.glb")
    Image.new("RGB", (8, 8), "red").save(tmp_path / "brick_wall.jpg")
    (tmp_path / "sofa.glb").write_bytes(b"no")
    assets = Assets(sorted(tmp_path.iterdir()))
    assert [role for role, meshes in assets.meshes.items() if meshes] == ["tree"]
    assert assets.atlas.means[assets.textures["wall"]][0].tolist() == pytest.approx([1, 0, 0], abs=0.02)
    assert "sofa.glb" in caplog.text


def test_a_mesh_of_points_is_named_and_a_large_texture_is_not_kept_whole(tmp_path, caplog):
    trimesh.PointCloud(torch.eye(3).numpy()).export(tmp_path / "scan.glb")
    Image.new("RGB", (1024, 600), "red").save(tmp_path / "brick_wall.png")
    assets = Assets(sorted(tmp_path.iterdir()))
    assert "scan.glb: it holds no triangles" in caplog.text
    assert max(max(picture.size) for picture in assets._pictures) == 256
