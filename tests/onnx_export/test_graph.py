"""The graph's twins, held to the code that they stand for. Nothing is converted here."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from benchmarks.onnx_file import beyond_limits, differences
from chromeball import Probe
from chromeball.estimators.instant.inputs import input_size
from chromeball.estimators.instant.light import PredictedLight, node_directions
from chromeball.estimators.instant.model import _evidence
from chromeball.estimators.instant.pixel_head import PredictedPixels
from chromeball.files.photos import Photo
from chromeball.finish.finish import finish
from chromeball.finish.view import PICTURE_SIDE
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import direction
from chromeball.onnx_export.graph import _patch_grid, finished
from chromeball.onnx_export.operators import OnnxOperators, bicubic, lanczos, quantile_among, resampled_levels
from chromeball.onnx_export.view import GraphCamera
from chromeball.probe.record import Record

ANGLES = [70.0, -6.0, 4.0]


def photo_of(ground, lamp):
    """Sky over ground, perhaps with a glowing light at the top right."""
    points = pixel_centres(240, PICTURE_SIDE)
    linear = torch.where(points[..., 1:] < 0, torch.tensor([0.2, 0.3, 0.45]), ground * torch.tensor([1, 0.9, 0.8]))
    if lamp:
        away = ((points - torch.tensor([0.4, -0.6])) * torch.tensor([4 / 3, 1])).norm(dim=-1, keepdim=True)
        linear = linear + 0.07 / (away + 1e-3)
    return Photo(Image.fromarray(to_bytes(linear_to_srgb(linear)).numpy()), 4 / 3)


def prediction(azimuth, elevation, sunny, outdoors):
    towards = direction(*torch.tensor([azimuth, elevation]).float().deg2rad())
    nodes = node_directions(torch.device("cpu"))
    return PredictedLight(
        ambient=torch.tensor([0.25, 0.3, 0.4]) * (1 + 0.5 * nodes @ towards)[:, None],
        key_log_probabilities=(8 * nodes @ towards).log_softmax(0),
        towards_key=towards,
        sun_log_odds=torch.tensor(3.0 if sunny else -3.0),
        sun=torch.tensor([1.5, 1.8, 2.4]),
        soft_key=torch.tensor([0.9, 0.8, 0.7]),
        soft_radius=torch.tensor(0.4),
        outdoor_log_odds=torch.tensor(3.0 if outdoors else -3.0),
    )


@pytest.mark.parametrize(
    ("azimuth", "elevation", "sunny", "outdoors", "ground", "lamp"),
    [
        pytest.param(-130, 40, True, True, 0.2, False, id="a sun that is too blue"),
        pytest.param(100, 15, True, True, 0.85, False, id="ground that needs more light"),
        pytest.param(-25, 12, True, True, 0.2, False, id="a sun where the photo shows none"),
        pytest.param(-42, 15, False, True, 0.2, False, id="a soft key where the photo is dim"),
        pytest.param(150, 30, False, False, 0.2, False, id="a wide window"),
        pytest.param(25, 25, True, True, 0.2, True, id="a sun in the frame"),
        pytest.param(25, 25, False, False, 0.2, True, id="a lamp in the frame"),
    ],
)
def test_the_finish_step_s_twin(azimuth, elevation, sunny, outdoors, ground, lamp):
    photo, light = photo_of(ground, lamp), prediction(azimuth, elevation, sunny, outdoors)
    is_ground = 9 * pixel_centres(12, 16)[..., 1] - 3
    pixels = PredictedPixels(is_ground, torch.ones(12, 16, 3) / 3**0.5, torch.zeros(12, 16), torch.zeros(12, 16))
    evidence = _evidence(photo, ANGLES, light, pixels, flipped=False)
    with OnnxOperators():
        camera = GraphCamera(torch.tensor(ANGLES), torch.tensor(4 / 3))
        outputs = finished(camera, light, is_ground.sigmoid(), photo.linear(PICTURE_SIDE))._asdict()

    def beyond(shown):
        probe = Probe.from_parts(*finish(evidence, shown, 256), evidence.camera, Record(method="instant"))
        return beyond_limits(differences(outputs, probe))

    assert not beyond(photo)
    assert beyond(None).keys() & {"key°", "key%", "size°"}, "the case must need the finish step"
    to_level = Camera(ANGLES[0], 4 / 3, *ANGLES[1:]).to_level()
    assert outputs["camera_forward"].allclose(-to_level[:, 2]) and outputs["camera_up"].allclose(to_level[:, 1])


def test_every_shape_gets_the_engine_s_patches():
    for width in range(101, 900, 7):
        assert (14 * _patch_grid(torch.tensor(width / 300))).tolist() == list(input_size(width / 300))[::-1]


@pytest.mark.parametrize(("kernel", "name"), [(lanczos, "LANCZOS"), (bicubic, "BICUBIC")])
@pytest.mark.parametrize("size", [(11, 7), (50, 31)])
def test_resampling_is_pillow_s(kernel, name, size):
    values = np.random.default_rng(0).integers(0, 256, (31, 29), np.uint8)
    expected = Image.fromarray(values).resize(size, Image.Resampling[name])
    ours = resampled_levels(torch.tensor(values).float(), size[::-1], kernel)
    assert (ours.numpy() != np.array(expected)).mean() < 0.01


def test_the_substitutes_equal_torch_s_own_operators():
    values = torch.randn(2, 3, 10, generator=torch.Generator().manual_seed(0))
    holed = values.where(values > 0, torch.nan).index_fill(1, torch.tensor(0), torch.nan)

    def results():
        medians = values.median(), values.median(-1, keepdim=True).values, holed.nanmedian(-1).values
        solved = torch.linalg.solve(values[..., :3], values[..., 3:4])
        return *medians, holed.nanmean(1), solved, F.adaptive_avg_pool2d(values, (2, 4))

    with OnnxOperators():
        ours = results()
    torch.testing.assert_close(ours, results(), equal_nan=True, atol=1e-4, rtol=1e-4)
    row = values.flatten()
    assert quantile_among(row, row > 0, 0.9).allclose(row[row > 0].quantile(0.9))
    assert quantile_among(row, row > 99, 0.9) == 0
