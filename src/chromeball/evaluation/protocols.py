"""The protocols: which photos are taken of a panorama, and how the estimates from them are scored."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image
from torch import Tensor

from chromeball.evaluation.scenes import HEIGHT, Scene, SphereArray, ThreeSpheres
from chromeball.evaluation.scorers import CompositeScorer, RenderScorer, Scorer
from chromeball.files.pictures import to_image
from chromeball.light.camera import Camera
from chromeball.light.colour import PAPER_GAMMA, linear_to_srgb, luminance, to_bytes
from chromeball.light.exposure import gain_to, percentile
from chromeball.light.frame import directions, lookup, resize, turn

_PAPER_SIZE = (192, 256)
_COMPOSITE_SIZE = (240, 320)
_COMPOSITE_LENSES = ((68, -12), (55, -5), (75, -22), (68, 3))
"""The field of view and the pitch, in each quarter of a turn."""
_METERED_GREY = 0.2


@dataclass(frozen=True, kw_only=True)
class Protocol(ABC):
    views: int
    """Of each panorama."""
    median: bool = False
    """Scenes are summed up by their median, not their mean."""

    def yaws(self, scene: str, views: int) -> list[int]:
        return [(self.first_yaw(scene) + index * 360 // views) % 360 for index in range(views)]

    @abstractmethod
    def first_yaw(self, scene: str) -> int: ...

    @abstractmethod
    def camera(self, scene: str, yaw: int) -> Camera: ...

    @abstractmethod
    def photo(self, panorama: Tensor, yaw: int, camera: Camera) -> Image.Image:
        """The estimator's input."""

    @abstractmethod
    def truth(self, panorama: Tensor, yaw: int, camera: Camera) -> Tensor:
        """The true map, as the scorer takes it."""

    @abstractmethod
    def scorer(self) -> Scorer: ...


@dataclass(frozen=True, kw_only=True)
class PaperProtocol(Protocol):
    """One of the DiffusionLight paper's three. None of them sees an estimate's exposure."""

    scene: Callable[[], Scene]
    vertical_fov_degrees: float | None
    """None draws a lens, a pitch and a yaw for each view."""

    def first_yaw(self, scene: str) -> int:
        return 0 if self.vertical_fov_degrees else random.Random(scene).randrange(360)

    def camera(self, scene: str, yaw: int) -> Camera:
        if self.vertical_fov_degrees:
            return Camera.from_vertical_fov(self.vertical_fov_degrees, 4 / 3)
        rng = random.Random(f"{scene} {yaw}")
        return Camera(rng.uniform(30, 150), 4 / 3, rng.uniform(-45, 45))

    def photo(self, panorama: Tensor, yaw: int, camera: Camera) -> Image.Image:
        return take_photo(panorama, yaw, camera)

    def truth(self, panorama: Tensor, yaw: int, camera: Camera) -> Tensor:
        return resize(seen_from(panorama, yaw, camera), HEIGHT)

    def scorer(self) -> Scorer:
        return RenderScorer(self.scene())


class CompositeProtocol(Protocol):
    """Photos as a hand-held camera takes them. An estimate must be in its photo's exposure."""

    def first_yaw(self, scene: str) -> int:
        return 45

    def camera(self, scene: str, yaw: int) -> Camera:
        fov, pitch = _COMPOSITE_LENSES[yaw % 360 // 90]
        return Camera(fov, 4 / 3, pitch)

    def photo(self, panorama: Tensor, yaw: int, camera: Camera) -> Image.Image:
        view = camera.photograph(turn(panorama, yaw), *_COMPOSITE_SIZE)
        return to_image(to_bytes(linear_to_srgb(view * metered_gain(view))))

    def truth(self, panorama: Tensor, yaw: int, camera: Camera) -> Tensor:
        """Level, since tilting it would blur its sun."""
        turned = turn(panorama, yaw)
        return resize(turned, HEIGHT) * metered_gain(camera.photograph(turned, *_COMPOSITE_SIZE))

    def scorer(self) -> Scorer:
        return CompositeScorer()


PROTOCOLS: dict[str, Protocol] = {
    "composite": CompositeProtocol(views=4),
    "three-spheres": PaperProtocol(scene=ThreeSpheres, views=4, vertical_fov_degrees=60),
    "sphere-array": PaperProtocol(scene=SphereArray, views=10, vertical_fov_degrees=50, median=True),
    "random-camera": PaperProtocol(scene=ThreeSpheres, views=1, vertical_fov_degrees=None),
}


def metered_gain(view: Tensor) -> float:
    """The exposure that a camera's meter gives a linear picture. Its brightest twentieth does not sway it."""
    brightness = luminance(view).flatten()
    mean = float(brightness.clamp(max=percentile(brightness, 95)).mean())
    return _METERED_GREY / mean if mean > 0 else 1.0


def take_photo(panorama: Tensor, yaw: int, camera: Camera) -> Image.Image:
    """The paper's input: gamma 2.4, with the 99th percentile at 0.9."""
    view = camera.photograph(turn(panorama, yaw), *_PAPER_SIZE) ** (1 / PAPER_GAMMA)
    return to_image(to_bytes(view * gain_to(view, 99, 0.9)))


def seen_from(panorama: Tensor, yaw: int, camera: Camera) -> Tensor:
    """The true map in a camera's own frame, which is the frame of estimates."""
    turned = turn(panorama, yaw)
    return lookup(turned, directions(len(turned)) @ camera.to_level().T) if camera.pitch_degrees else turned
