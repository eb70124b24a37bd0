"""Shadows and reflections from beams, against what is known in closed form."""

import math

import pytest
import torch
import torch.nn.functional as F
import trimesh

from chromeball import Camera
from chromeball.insertion import tracer
from chromeball.insertion.balls.renderer import BallRenderer
from chromeball.insertion.beams import even_beams, sky_beams
from chromeball.insertion.denoising import denoise_object
from chromeball.insertion.ground import adaptive_map, ground_points, on_ground
from chromeball.insertion.illumination import Illumination
from chromeball.insertion.mesh_renderer import MeshRenderer
from chromeball.insertion.objects import Part, PbrMaterial, row_of_balls
from chromeball.insertion.placement import place
from chromeball.insertion.renderer import Surroundings
from chromeball.light.frame import directions, solid_angles, spot
from chromeball.light.lights import Light

POINTS = torch.tensor([[0.0, 0, 0], [0.3, 0, 0], [0, 0, -0.6], [-0.7, 0, 0.7], [2, 0, 0.5]])
HIDDEN = 0.5**3 / (POINTS.square().sum(-1) + 0.5**2) ** 1.5
"""The share of an even sky's light that a ball keeps from each of them."""
WHITE = torch.ones(16, 32, 3)
FURNACE = Surroundings(Illumination(WHITE, [], WHITE, 1.0), torch.ones(9, 9, 3))


@pytest.fixture(params=["ball", "mesh"])
def grey_ball(request):
    if request.param == "ball":
        yield BallRenderer(row_of_balls("grey"))
        return
    normals = torch.tensor(trimesh.creation.icosphere(3).triangles).float().view(-1, 3)
    with tracer.scalar_variant():
        yield MeshRenderer([Part(normals / 2 + torch.tensor([0, 0.5, 0]), normals, PbrMaterial(0.18 * torch.ones(3)))])


def test_a_ball_hides_its_solid_angle(grey_ball):
    assert grey_ball.shadow(sky_beams(WHITE, 256), 32)(POINTS)[:, 0] == pytest.approx(HIDDEN, abs=0.04)


def test_a_ball_in_a_furnace_sends_down_its_albedo(grey_ball):
    reflected = grey_ball.reflection(even_beams(128), 16, FURNACE)(POINTS[1:])
    assert reflected[:, 0] == pytest.approx(0.18 * HIDDEN[1:], abs=0.006)


@pytest.mark.parametrize(("name", "albedo"), [("chrome", 1), ("glass", 1), ("grey", 0.18)])
def test_a_ball_in_a_furnace_shows_its_albedo(name, albedo):
    renderer = BallRenderer(row_of_balls(name))
    view = place(Camera(40, 1, -30), (64, 64), (32, 40), 0.7, torch.ones(3))
    picture = renderer.picture(view, view.window(renderer.outline, 4000), 4, FURNACE)
    assert picture[..., 3].sum() > 100
    torch.testing.assert_close(picture[..., :3], albedo * picture[..., 3:].expand(-1, -1, 3), atol=0.004, rtol=0)


@pytest.mark.parametrize("azimuth_degrees", range(0, 180, 23))
def test_a_small_chrome_ball_shows_all_of_a_small_sun(azimuth_degrees):
    azimuth = math.radians(azimuth_degrees)
    towards = F.normalize(torch.tensor([math.sin(azimuth), 1, math.cos(azimuth)]), dim=0)
    sun, night = Light(tuple(towards.tolist()), (1, 1, 1), 0.53), torch.full((256, 512, 3), 1e-6)
    light = Illumination(night + spot(towards, 0.53, 256)[..., None], [sun], night, 1.0)
    renderer = BallRenderer(row_of_balls("chrome"))
    view = place(Camera(10, 1, -30), (64, 64), (32, 45), 0.2, torch.ones(3))
    picture = renderer.picture(view, view.window(renderer.outline, 4000), 30, Surroundings(light, torch.zeros(9, 9, 3)))
    mean_radiance = float(picture[..., 0].sum() / picture[..., 3].sum())
    assert mean_radiance == pytest.approx(1 / (4 * math.pi), rel=0.25)


def test_a_caustic_holds_the_light_that_passes_through_the_ball():
    sun = spot(F.normalize(torch.tensor([0.2, 1, 0]), dim=0), 3, 64)[..., None].repeat(1, 1, 3)
    points = ground_points(257)
    irradiance = BallRenderer(row_of_balls("glass")).direct_light(Illumination(sun, [], sun, 1.0), points, 40_000)
    (widths,) = torch.gradient(points[0, :, 0])
    passing = 0.83  # two faces, over all angles of incidence
    assert float(widths @ irradiance[..., 0] @ widths) == pytest.approx(passing * math.pi / 4, rel=0.06)


def test_beams_keep_the_direction_and_colour_of_the_light():
    window = spot(F.normalize(torch.tensor([1.0, 0.5, -0.3]), dim=0), 20, 32)[..., None] * torch.tensor([3, 2, 0.5])
    sky = window + torch.tensor([0.1, 0.2, 0.4])
    flux = sky * (solid_angles(32) * directions(32)[..., 1].clamp(min=0))[..., None]
    expected = directions(32).flatten(0, 1).T @ flux.flatten(0, 1) / flux.sum((0, 1))
    beams = sky_beams(sky, 256)
    torch.testing.assert_close(beams.directions.T @ beams.weights, expected, atol=0.02, rtol=0)


def test_an_adaptive_map_finds_an_edge_with_few_points():
    counts = []

    def disc(points):
        counts.append(len(points))
        return ((0.5 - points.norm(dim=-1, keepdim=True)) / 0.05).sigmoid()

    values = adaptive_map(disc, 33, 257)
    assert sum(counts) < 0.1 * 257**2
    points = torch.linspace(0, 1, 50)[:, None] * torch.tensor([0.8, 0, -0.5])
    torch.testing.assert_close(on_ground(values, points), disc(points), atol=0.012, rtol=0)


def test_denoising_keeps_a_texture_and_a_shadow_s_edge():
    generator = torch.Generator().manual_seed(0)
    albedo = 0.2 + 0.6 * torch.rand(40, 40, 3, generator=generator)
    truth = albedo * torch.where(torch.arange(40) < 20, 0.2, 1.0)[:, None]
    first, second = F.pad(truth * (1 + 0.1 * torch.randn(2, 40, 40, 1, generator=generator)), (0, 1), value=1)
    errors = denoise_object(first, second, albedo, torch.zeros(40, 40, 3))[..., :3] / truth - 1
    assert errors.abs().mean() < 0.03 and errors[:, 19:21].abs().mean() < 0.04  # they start at 0.056
