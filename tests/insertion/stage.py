"""A level camera far from the object, so that a card fills a known square of the picture."""

import numpy as np
import torch
import torch.nn.functional as F

import chromeball
from chromeball import Camera, Probe
from chromeball.light.frame import spot
from chromeball.probe.record import Record

BACKDROP = 150


def sky(radiance=1.0, sun=None, irradiance=3.0):
    texels = np.full((32, 64, 3), radiance, np.float32)
    if sun is not None:
        texels += irradiance * spot(F.normalize(torch.tensor(sun), dim=0), 3, 32)[..., None].numpy()
    return Probe(texels, Camera(10, 1), Record(method="test"))


def front_view(path, side=32, probe=None, **options):
    """The render of a unit square that stands on the ground, `side` pixels wide."""
    photo = np.full((2 * side, 2 * side, 3), BACKDROP, np.uint8)
    at = (side, 1.5 * side)
    settings = {"size": 3, "quality": "draft", "expose": False, "clean": True} | options
    picture = chromeball.insert(photo, path, probe or sky(), at=at, **settings).pixels
    return picture[side // 2 : 3 * side // 2, side // 2 : 3 * side // 2].astype(int)
