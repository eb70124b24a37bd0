"""A scene to photograph: its triangles, its light, and where a photographer might stand."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.frame import angles
from chromeball.light.measures import SUN_DEGREES, Source
from chromeball.light.rotation import yaw
from chromeball.synthetic.meshes import Mesh, Triple
from chromeball.synthetic.skies import Sky
from chromeball.synthetic.textures import generator_from

LAMP_POINTS = 48
_SUN_METRES = 1e5


@dataclass(frozen=True)
class Lamp:
    """Any source with a place: a bulb, a row of windows, a ceiling of tubes, or the very distant sun."""

    points: Tensor
    """`(LAMP_POINTS, 3)`, spread over all that emits."""
    intensity: Tensor
    """The RGB irradiance that the whole lamp gives at one metre along its axis."""
    axis: Tensor = field(default_factory=lambda: torch.tensor([0.0, -1, 0]))
    spill: float = 1.0
    """The share of that which it sends in every direction."""
    softening: float = 0.0
    """The area, in square metres, that each point stands for. It keeps surfaces that touch the lamp from burning."""
    hard: bool = False
    """It is small enough to cast sharp shadows."""

    @classmethod
    def bulbs(cls, centres: Sequence[Triple], radius: float, intensity: Tensor, rng: random.Random) -> "Lamp":
        offsets = F.normalize(torch.randn(LAMP_POINTS, 3, generator=generator_from(rng)), dim=-1)
        places = torch.stack([torch.as_tensor(centre, dtype=torch.float32) for centre in centres])
        points = places[torch.arange(LAMP_POINTS) % len(places)] + radius * offsets
        return cls(points, intensity, softening=2 * radius**2)

    @classmethod
    def sun(cls, sun: Source, rng: random.Random) -> "Lamp":
        radius = _SUN_METRES * math.radians(SUN_DEGREES / 2)
        disc = cls.bulbs([sun.towards * _SUN_METRES], radius, sun.energy * _SUN_METRES**2, rng)
        return cls(disc.points, disc.intensity, hard=True)

    def arriving(self, at: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Directions and distances to some of its points, and the share of `intensity` if it were all there."""
        offsets = points - at
        distances = offsets.norm(dim=-1).clamp(min=1e-6)
        towards = offsets / distances[..., None]
        beam = self.spill + (1 - self.spill) * (towards @ -self.axis).clamp(min=0)
        return towards, distances, beam / (distances.square() + self.softening)


class Viewpoint(NamedTuple):
    position: Tensor
    heading_degrees: float
    """To the right of -Z."""
    camera: Camera

    @classmethod
    def looking_at(cls, position: Triple, target: Triple, fov_degrees: float) -> "Viewpoint":
        start, end = (torch.as_tensor(point, dtype=torch.float32) for point in (position, target))
        heading, pitch = (math.degrees(angle) for angle in angles(end - start))
        return cls(start, heading, Camera(fov_degrees, pitch_degrees=pitch))

    def to_world(self) -> Tensor:
        """The rotation from this viewpoint's level frame to the scene's."""
        return yaw(self.heading_degrees)

    def rays(self, height: int, width: int) -> Tensor:
        """Through each pixel of a picture, in the scene's frame."""
        return self.camera.rays(pixel_centres(height, width)) @ (self.to_world() @ self.camera.to_level()).T


@dataclass(frozen=True)
class Scene:
    mesh: Mesh
    sky: Sky
    viewpoint: Callable[[random.Random], Viewpoint]
    """Draws one. It may be blocked."""
    ground_albedo: Tensor | None
    """What the light from below is made of. None for a room, whose walls bounce light from all sides."""
    lamps: Sequence[Lamp] = ()
    outdoors: bool = False
    backdrop: Tensor | None = None
    """A plain RGB that is shown in place of the sky, over the radiance of a white surface."""

    @property
    def is_room(self) -> bool:
        return self.ground_albedo is None


def random_fov(rng: random.Random) -> float:
    """Degrees across a frame that training will crop a little."""
    usual, any_lens, very_wide = rng.gauss(66, 13), rng.uniform(28, 110), rng.uniform(100, 152)
    return max(25, rng.choices([usual, any_lens, very_wide], [62, 26, 12])[0])


def snapshot_from(position: Triple, rng: random.Random, usual_pitch: float = -5) -> Viewpoint:
    """Looking in any direction, at nothing in particular."""
    pitches = (rng.gauss(0, 2), rng.gauss(usual_pitch, 11), rng.uniform(-55, 45))
    camera = Camera(random_fov(rng), pitch_degrees=rng.choices(pitches, [2, 6, 2])[0])
    return Viewpoint(torch.as_tensor(position, dtype=torch.float32), rng.uniform(-180, 180), camera)


def close_up(subject: Mesh, rng: random.Random, pitches: tuple[float, float] = (-45, 0)) -> Viewpoint:
    """With the subject filling much of the frame, a little off its centre."""
    low, high = subject.bounds
    size, fov = float((high - low).max()), max(28, rng.gauss(56, 13))
    distance = size * rng.uniform(0.7, 2.2) / math.tan(math.radians(fov / 2))
    heading, pitch = rng.uniform(-math.pi, math.pi), math.radians(rng.uniform(*pitches))
    away = torch.tensor([math.sin(heading) * math.cos(pitch), -math.sin(pitch), math.cos(heading) * math.cos(pitch)])
    target = (low + high) / 2 + size * torch.tensor([rng.gauss(0, spread) for spread in (0.25, 0.1, 0.25)])
    position = target + distance * away
    position[1] = position[1].clamp(min=float(low[1]) + 0.1 * size)
    return Viewpoint.looking_at(position, target, fov)


def lamp_colour(rng: random.Random) -> Tensor:
    """From cool white to tungsten, as a camera balanced for daylight sees it."""
    warmth = rng.choice([rng.uniform(-0.1, 0.2), rng.uniform(0.2, 0.9)])
    return torch.tensor([0.65 * warmth, rng.gauss(0, 0.04), -1.1 * warmth]).exp()
