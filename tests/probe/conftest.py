import pytest
import torch

from chromeball import Camera, Light, Probe
from chromeball.light.frame import direction, directions
from chromeball.probe.record import Record


@pytest.fixture(scope="session")
def make_probe():
    """An estimate of a tilted photo: a sun with its glow, over a ground with a pattern and a dark tower."""

    def make(height=64, size=0.53, sun=(4.0, 3.6, 3.0), white=1.0):
        camera = Camera(60, 4 / 3, -15, 4, size=(160, 120))
        towards = direction(*torch.tensor([110.0, 40]).deg2rad())
        rays = directions(height) @ camera.to_level().T
        glow = 3 * (40 * (rays @ towards - 1)).exp()[..., None] * (sun is not None)
        ground = torch.tensor([0.3, 0.25, 0.2]) * (1 + 0.4 * (25 * rays[..., :1]).sin())
        ambient = torch.where(rays[..., 1:2] > 0, torch.tensor([0.2, 0.3, 0.5]) + glow, ground)
        ambient[((rays[..., 0] - 0.3).abs() < 0.08) & (rays[..., 2] < 0) & (rays[..., 1].abs() < 0.3)] = 0.02
        key = sun and Light(tuple((towards @ camera.to_level()).tolist()), sun, size).scaled(white)
        record = Record("room.png", "00ff", "instant", 0, {"finish": True}, 0.4)
        return Probe.from_parts(ambient * white, key, camera, record, white=white)

    return make


@pytest.fixture
def sunny(make_probe):
    return make_probe()
