import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from chromeball.light.ball import BallView, disc, render_ball, surface, unwrap_ball
from chromeball.light.camera import Camera
from chromeball.light.exposure import merge_colour, merge_luminance, percentile
from chromeball.light.frame import angle_between, directions

shares = st.floats(0.2, 0.8)


@given(st.floats(20, 110), shares, shares)
def test_unwrapping_inverts_rendering_outside_the_hidden_cone(fov, across, down):
    view, rays = BallView.in_picture(Camera(fov), 0.25, (across, down)), directions(48)
    error = angle_between(unwrap_ball(render_ball(rays, 384, view), 48, view), rays).rad2deg()
    visible = angle_between(rays, torch.tensor(view.towards)).rad2deg() > view.radius_degrees + 15
    assert error[visible].max() < 1.5


def test_the_surface_is_that_of_a_traced_sphere():
    view = BallView(20, (0.6, 0.0, -0.8))
    normal, eye = (part[disc(33)] for part in surface(33, view))
    points = torch.tensor(view.towards) + math.sin(math.radians(20)) * normal
    assert angle_between(points, -eye).max() < 1e-3


def test_the_balls_right_and_top_show_the_right_and_the_sky():
    ball = render_ball(directions(64), 101, BallView())
    assert ball[50, 50, 2] > 0.99
    assert ball[50, 85, 0] > 0.99
    assert ball[15, 50, 1] > 0.99


def test_the_papers_ball_hides_its_own_width():
    assert BallView.in_picture(Camera(60, 1), 0.25).radius_degrees == pytest.approx(8.2, abs=0.05)


@pytest.mark.parametrize("merge", [merge_luminance, merge_colour])
@given(st.permutations([0, -2.5, -5, -7]), st.integers(1, 4), st.sampled_from([0, 2, -1.5]))
def test_a_true_bracket_merges_to_its_light_in_any_order(merge, evs, count, offset):
    evs = [ev + offset for ev in evs[:count]]
    light = torch.logspace(-3, -min(evs) * math.log10(2), 200)[:, None].expand(-1, 3)
    bracket = torch.stack([(light * 2**ev).clamp(max=1) ** (1 / 2.4) for ev in evs])
    assert torch.allclose(merge(bracket, evs), light * 2 ** max(evs), rtol=1e-3)


def test_only_the_colour_merge_keeps_a_clipped_light_orange():
    light, evs = torch.tensor([20.0, 8.0, 2.0]), [0, -2.5, -5]
    bracket = torch.stack([(light * 2**ev).clamp(max=1) ** (1 / 2.4) for ev in evs])
    assert torch.allclose(merge_colour(bracket, evs), light, rtol=1e-3)
    assert merge_luminance(bracket, evs).std() < 1e-3


@pytest.mark.parametrize("merge", [merge_luminance, merge_colour])
def test_a_light_that_the_darker_ball_lacks_is_kept(merge):
    assert torch.allclose(merge(torch.tensor([[1.0] * 3, [0.05] * 3]), [0, -2.5]), torch.ones(3))


@given(st.integers(1, 50), st.floats(0, 100))
def test_percentile_is_numpys(count, percent):
    values = torch.rand(count, generator=torch.Generator().manual_seed(count))
    assert percentile(values, percent) == pytest.approx(np.percentile(values.numpy(), percent), abs=1e-5)
