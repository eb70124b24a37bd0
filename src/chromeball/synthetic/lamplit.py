"""Rendered photos of rooms in which a lamp is on, with where that lamp's light comes from."""

import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.meshes import EMISSION
from chromeball.synthetic.photos import HEIGHT, WIDTH, clear_viewpoint
from chromeball.synthetic.renderer import Renderer
from chromeball.synthetic.rooms import room_scene
from chromeball.synthetic.scene import Lamp, Viewpoint
from chromeball.synthetic.skies import random_daylight

_WIDEST_BULB_METRES = 0.5


class LamplitPhoto(NamedTuple):
    camera: Camera
    linear: Tensor
    """Unclipped, `(rows, columns, 3)`."""
    towards: Tensor
    """The direction of each bulb's shade, in the camera's frame, `(n, 3)`. A bulb may be listed several times."""
    shares: Tensor
    """That bulb's share of the direct light at the camera. The rest comes from other bulbs, and windows."""


def lamplit_photos(assets: Assets, rng: random.Random, count: int) -> Iterator[LamplitPhoto]:
    """`count` photos of one random room. All but the first look roughly towards one of its lamps."""
    lamps: list[Lamp] = []
    while not lamps:
        scene = room_scene(random_daylight(rng).normalised(), assets, rng)
        lamps = [lamp for lamp in scene.lamps if lamp.axis[1] == -1]  # a window's light points into the room
    renderer = Renderer(scene, assets.atlas, rng, samples=4)
    points = torch.cat([lamp.points for lamp in lamps])
    is_same_bulb = _are_near(points, points)
    bulbs = _means(is_same_bulb, points)
    glowing = scene.mesh.corners[scene.mesh.materials[:, EMISSION] > 0].mean(1)
    shades = _means(_are_near(bulbs, glowing), glowing)  # a ceiling lamp's light starts below its shade

    for index in range(count):
        viewpoint, _ = clear_viewpoint(renderer, rng)
        position = viewpoint.position
        if index:
            viewpoint = _turned_towards(bulbs[rng.randrange(len(bulbs))], position, rng)
        total = sum(_illuminances(lamp, position, renderer).sum() for lamp in scene.lamps)
        from_bulbs = is_same_bulb @ torch.cat([_illuminances(lamp, position, renderer) for lamp in lamps])
        towards = F.normalize(shades - position, dim=-1) @ viewpoint.to_world() @ viewpoint.camera.to_level()
        linear = renderer.photograph(viewpoint, HEIGHT, WIDTH).radiance
        yield LamplitPhoto(viewpoint.camera, linear, towards, from_bulbs / (total + 1e-20))


def _are_near(places: Tensor, points: Tensor) -> Tensor:
    """1 where a point is within a bulb's width of a place, `(places, points)`."""
    return (torch.cdist(places, points) < _WIDEST_BULB_METRES).float()


def _means(weights: Tensor, points: Tensor) -> Tensor:
    return weights @ points / weights.sum(1, keepdim=True)


def _turned_towards(target: Tensor, position: Tensor, rng: random.Random) -> Viewpoint:
    """With the target in the frame, and more often in its upper half."""
    fov = rng.uniform(50, 90)
    straight = Viewpoint.looking_at(tuple(position.tolist()), tuple(target.tolist()), fov)
    heading = straight.heading_degrees + fov * rng.uniform(-0.4, 0.4)
    pitch = straight.camera.pitch_degrees - fov * rng.uniform(-0.05, 0.3)
    return Viewpoint(position, heading, Camera(fov, pitch_degrees=pitch))


def _illuminances(lamp: Lamp, position: Tensor, renderer: Renderer) -> Tensor:
    """What each of its points gives at a position."""
    towards, distances, share = lamp.arriving(position, lamp.points)
    is_clear = renderer.caster.is_clear(position, towards, distances)
    return share * is_clear * luminance(lamp.intensity) / len(towards)
