"""The paper's three protocols: which photos are taken of a panorama, and what is rendered under the estimates."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image
from torch import Tensor

from chromeball.evaluation.scenes import Scene, SphereArray, ThreeSpheres
from chromeball.files.pictures import to_image
from chromeball.light.camera import Camera
from chromeball.light.colour import PAPER_GAMMA, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import directions, lookup, turn

_HEIGHT, _WIDTH = 192, 256


@dataclass(frozen=True)
class Protocol:
    scene: Callable[[], Scene]
    views: int
    """Of each panorama."""
    vertical_fov_degrees: float | None
    """None draws a lens, a pitch and a yaw for each view."""
    median: bool = False
    """Scenes are summed up by their median, not their mean."""

    def yaws(self, scene: str, views: int) -> list[int]:
        start = 0 if self.vertical_fov_degrees else random.Random(scene).randrange(360)
        return [(start + index * 360 // views) % 360 for index in range(views)]

    def camera(self, scene: str, yaw: int) -> Camera:
        if self.vertical_fov_degrees:
            return Camera.from_vertical_fov(self.vertical_fov_degrees, _WIDTH / _HEIGHT)
        chance = random.Random(f"{scene} {yaw}")
        return Camera(chance.uniform(30, 150), _WIDTH / _HEIGHT, chance.uniform(-45, 45))


PROTOCOLS = {
    "three-spheres": Protocol(ThreeSpheres, 4, 60),
    "sphere-array": Protocol(SphereArray, 10, 50, median=True),
    "random-camera": Protocol(ThreeSpheres, 1, None),
}


def take_photo(panorama: Tensor, yaw: int, camera: Camera) -> Image.Image:
    """The estimator's input: gamma 2.4, with the 99th percentile at 0.9."""
    view = camera.photograph(turn(panorama, yaw), _HEIGHT, _WIDTH) ** (1 / PAPER_GAMMA)
    return to_image(to_bytes(view * gain_to(view, 99, 0.9)))


def seen_from(panorama: Tensor, yaw: int, camera: Camera) -> Tensor:
    """The true map in a camera's own frame, which is the frame of estimates."""
    turned = turn(panorama, yaw)
    return lookup(turned, directions(len(turned)) @ camera.to_level().T) if camera.pitch_degrees else turned
