"""The scene model's maps."""

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from chromeball.estimators.instant.edges import enlarge_along_edges
from chromeball.estimators.instant.scene import scene_maps
from chromeball.files.photos import read_photo
from chromeball.synthetic.example import CAMERA, example_photo


@given(st.integers(20, 44))
def test_an_edge_moves_to_the_picture_s(column):
    truth = (torch.arange(64) >= column).float().expand(16, 64)
    coarse = (F.avg_pool2d(truth[None], 8)[0] > 0.5).float()
    fine = enlarge_along_edges(coarse[..., None], truth[..., None].expand(-1, -1, 3))[..., 0]
    assert ((fine > 0.5) == truth).all()


@given(st.integers(1, 40), st.integers(1, 40))
def test_enlarged_maps_stay_within_their_range(height, width):
    random = torch.Generator().manual_seed(height)
    coarse = 2 + torch.rand(6, 8, 2, generator=random)
    fine = enlarge_along_edges(coarse, torch.rand(height, width, 3, generator=random))
    assert fine.shape == (height, width, 2) and fine.min() >= 2 and fine.max() <= 3


def test_the_example_s_paving_is_level_sunlit_ground_and_its_sky_is_not():
    maps = scene_maps(read_photo(example_photo(), 320), torch.device("cpu"))
    paving, sky = (slice(200, 230), slice(130, 190)), slice(0, 10)
    assert maps.ground.shape == maps.sunlit.shape == maps.log_shading.shape == (240, 320)
    assert maps.ground[paving].mean() > 0.9 > 0.1 > maps.ground[sky].mean()
    assert maps.sunlit[paving].mean() > 0.7
    assert (maps.normals[paving] @ CAMERA.to_level()[1]).mean() > 0.95
