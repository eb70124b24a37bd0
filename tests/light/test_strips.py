"""Large maps are worked on a strip at a time, and without copies. That must not show."""

import pytest
import torch

from chromeball.light import fields, frame
from chromeball.light.ball import BallView, unwrap_ball
from chromeball.light.camera import Camera
from chromeball.light.rotation import rotate

TILT = Camera(pitch_degrees=25, roll_degrees=-10).to_level()


@pytest.fixture
def radiance():
    return torch.rand(40, 80, 3, generator=torch.Generator().manual_seed(0)) ** 12


@pytest.mark.parametrize(
    "operation",
    [
        frame.energy,
        lambda radiance: rotate(radiance, TILT),
        lambda radiance: frame.enlarge(radiance, 120),
        lambda radiance: frame.lookup(radiance, frame.directions(100)),
        lambda radiance: unwrap_ball(torch.stack(radiance.split(40, 1)), 40, BallView(8.0)),
    ],
    ids=["energy", "rotate", "enlarge", "lookup", "unwrap"],
)
def test_the_way_for_large_maps_gives_what_the_plain_one_does(radiance, operation, monkeypatch):
    plain = operation(radiance)
    monkeypatch.setattr(fields, "_STRIP_PIXELS", 1)
    for limit in ("_MOST_ROWS_BY_MATRIX", "_MOST_TEXELS_TO_COPY", "_MOST_ROWS_BY_ARCSINE", "_KEPT_HEIGHT"):
        monkeypatch.setattr(frame, limit, 0)
    torch.testing.assert_close(operation(radiance), plain, atol=1e-4, rtol=1e-4)


def test_turning_in_place_is_turning(radiance, monkeypatch):
    monkeypatch.setattr(fields, "_STRIP_PIXELS", 1)
    turned = frame.turn(radiance, 90)
    assert torch.equal(frame.turn_in_place(radiance, 90), turned)
