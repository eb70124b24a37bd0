"""A made-up place, clips of it, and an engine that needs no model."""

from functools import cache

import pytest
import torch

from benchmarks.filming import AutoExposure, hand_held, views_of
from chromeball.estimators.instant.engine import InstantEngine
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.light.frame import enlarge, solid_angles
from chromeball.light.lights import Light


@pytest.fixture(scope="session")
def place():
    """A panorama of blotches at several sizes, brighter on one side."""

    @cache
    def place(seed=0):
        generator = torch.Generator().manual_seed(seed)
        octaves = [(2, 0.7), (8, 0.4), (32, 0.4), (96, 0.4)]
        layers = [enlarge(size * torch.randn(rows, 2 * rows, 3, generator=generator), 256) for rows, size in octaves]
        logs = sum(layers)
        return 0.2 * (0.3 * logs + logs[..., :1]).exp()

    return place


@pytest.fixture(scope="session")
def pan(place):
    """Frames through a lens of 60 degrees, their true orientations, and their true exposures in stops."""

    @cache
    def pan(seed=0, start=0, turn=60, frames=30):
        orientations, exposure = hand_held(start, turn, -5, frames), AutoExposure()
        pictures = list(map(exposure, views_of(place(seed), orientations, 60, (320, 192))))
        return pictures, orientations, torch.tensor(exposure.stops)

    return pan


@pytest.fixture
def no_model(monkeypatch):
    """`instant` says that the light is even, with a soft key somewhere. Gives the photos that it was shown."""
    shown = []

    def predict(self, photos, positions):
        shown.extend(photos)
        anywhere = solid_angles(16) / solid_angles(16).sum()
        key = KeyEvidence(anywhere, 0.1, soft=Light((0.0, 1.0, 0.0), (0.3, 0.3, 0.3), 30.0))
        even = torch.full((16, 32, 3), 0.3)
        return [Evidence(even, photo.visible_camera(), key, calibrated=True, smooth=True) for photo in photos]

    monkeypatch.setattr(InstantEngine, "predict", predict)
    monkeypatch.setattr(InstantEngine, "prepare", lambda self, photos: None)
    return shown
