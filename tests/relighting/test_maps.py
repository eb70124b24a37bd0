import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from chromeball.light.frame import spot
from chromeball.light.shading import irradiance
from chromeball.relighting.trained.maps import conditioning_map, shading_at, split


@pytest.mark.parametrize(
    ("towards", "row", "column"), [((1, 0, 0), 16, 31), ((-1, 0, 0), 16, 0), ((0, 0, 1), 16, 16), ((0, 1, 1), 8, 16)]
)
def test_a_map_is_bright_where_a_ball_in_the_picture_would_be(towards, row, column):
    light = conditioning_map(spot(torch.tensor(towards).float(), 5, 128)[..., None].expand(-1, -1, 3))
    assert light.shape == (32, 32, 3)
    assert light[row, column, 0] == pytest.approx(1 / math.pi, rel=0.02)


def test_light_from_beyond_the_subject_is_left_out():
    assert (
        conditioning_map(spot(torch.tensor([0.0, 0, -1]), 3, 64)[..., None].expand(-1, -1, 3))[2:-2, 2:-2].max() < 2e-3
    )


@given(st.integers(0, 2**32))
def test_a_map_is_the_colour_of_a_white_surface_and_its_parts_sum_to_it(seed):
    random = torch.Generator().manual_seed(seed)
    radiance, normals = torch.rand(8, 16, 3, generator=random) ** 4 * 9, torch.randn(50, 3, generator=random)
    normals[:, 2] = normals[:, 2].abs() + 0.2
    light, normals = conditioning_map(radiance), F.normalize(normals, dim=-1)
    assert torch.allclose(shading_at(light, normals), irradiance(radiance, normals) / math.pi, rtol=0.02)
    first, second = split(light, random)
    assert torch.equal(first + second, light)
    assert min(first.min(), second.min()) >= 0
    assert (first / light).std() > 0.1
