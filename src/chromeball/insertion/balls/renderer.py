"""The balls' pictures and shadows."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from chromeball.insertion.balls.caustics import caustic
from chromeball.insertion.balls.geometry import cover, first_hits
from chromeball.insertion.balls.glints import sky_with_glints
from chromeball.insertion.balls.optics import BallOptics
from chromeball.insertion.beams import Beams, Frames, in_batches, spread_points
from chromeball.insertion.illumination import Illumination
from chromeball.insertion.objects import Sphere, hull
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.insertion.renderer import GroundFunction, Surroundings
from chromeball.progress import track

_BOUNCED_DIRECTIONS = 400
"""In which a grey ball sees the ground and the other balls. An eighth will do for the light that it passes on."""
_NEAR = 4.0
"""The camera's rays start no further from the balls than this, or the balls would be lost in rounding."""


class BallRenderer:
    """A `Renderer` of spheres."""

    def __init__(self, balls: Sequence[Sphere]) -> None:
        self._balls = balls
        self.outline = hull(balls)

    def points_in_view(self, view: Viewpoint, window: Window) -> tuple[Tensor, Tensor]:
        origins, rays = _camera_rays(view, window.centres().flatten(0, 1))
        distances, indices = first_hits(self._balls, origins, rays)
        points = origins + rays * distances.where(indices >= 0, 0)[:, None]
        return points.view(window.rows, window.columns, 3), (indices >= 0).view(window.rows, window.columns)

    def shadow(self, beams: Beams, side: int) -> GroundFunction:
        def blocked(points: Tensor) -> Tensor:
            return cover(self._balls, points, beams.directions, 1 / side) @ beams.weights

        return partial(in_batches, blocked, len(beams))

    def reflection(self, beams: Beams, side: int, surroundings: Surroundings) -> GroundFunction:
        optics = BallOptics(self._balls, surroundings)
        optics.add_bounced_light(optics, _BOUNCED_DIRECTIONS // 8)
        frames = Frames.around(self.outline[::5], beams, 1 / side)
        origins = frames.origins(side)
        rays = beams.directions[:, None, None].expand_as(origins)
        radiance = optics.seen(origins.flatten(0, 2), rays.flatten(0, 2))[:, :3]
        pictures = radiance.view(origins.shape).permute(0, 3, 1, 2).contiguous()
        return partial(frames.gather, pictures, beams.weights)

    def direct_light(self, light: Illumination, points: Tensor, paths: int) -> Tensor | None:
        caustics = [caustic(ball, light.radiance, points, paths) for ball in self._balls if ball.material == "glass"]
        return torch.stack(caustics).sum(0) if caustics else None

    def picture(self, view: Viewpoint, window: Window, samples: int, surroundings: Surroundings) -> Tensor:
        sky = sky_with_glints(surroundings.light, view.pixels_across_object / window.step)
        optics = BallOptics(self._balls, surroundings, sky)
        optics.add_bounced_light(BallOptics(self._balls, surroundings), _BOUNCED_DIRECTIONS)
        centres = window.centres().flatten(0, 1)
        offsets = (spread_points(samples) - 0.5) * window.step
        total = torch.zeros(len(centres), 4)
        together = max(2**16 // len(centres), 1)  # a small window alone would leave most of the time to Python
        for some in track(offsets.split(together), "rendering the object"):
            pixels = (centres + some[:, None]).flatten(0, 1)
            total += optics.seen(*_camera_rays(view, pixels)).view(len(some), -1, 4).sum(0)
        return total.view(window.rows, window.columns, 4) / samples


def _camera_rays(view: Viewpoint, pixels: Tensor) -> tuple[Tensor, Tensor]:
    rays = view.rays(pixels)
    return view.eye + rays * (view.eye.norm() - _NEAR).clamp(min=0), rays
