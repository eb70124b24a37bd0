"""The light that leaves a ball. A ray that meets glass is split and not drawn by lot, so there is no noise."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from chromeball.insertion.balls.geometry import cover, dot, first_hits
from chromeball.insertion.balls.glints import Sky
from chromeball.insertion.beams import draw_from_sky, spread_points, sun_beams
from chromeball.insertion.ground import REACH, on_ground
from chromeball.insertion.objects import BALL_RADIUS, GLASS_IOR, Sphere
from chromeball.insertion.renderer import Surroundings
from chromeball.light.frame import directions, lookup, lookup_in, resize, solid_angles, texel_direction
from chromeball.light.shading import fresnel

_GREY = 0.18
_BOUNCES = 4
"""From ball to ball."""
_RAYS_AT_ONCE = 2**15
_SUN_BEAMS, _SKY_BEAMS = 16, 1024
_NORMALS_HEIGHT = 16
"""Of the map, by its normal, of the soft light on a grey ball."""
_SKY_BLUR_DEGREES = 25.0
"""Of the sky as a matte surface sees it in a ball. A sharp sun would speckle that surface."""
_BOUNCE_BLUR_DEGREES = 9.0


class BallOptics:
    """Balls in their surroundings. Origins, rays and normals are all `(rays, 3)`."""

    def __init__(self, balls: Sequence[Sphere], surroundings: Surroundings, sharp_sky: Sky | None = None) -> None:
        """`sharp_sky` is what the camera sees in the balls. Without it, the light is on its way to a matte surface: the
        sky is blurred, and glass only reflects, as a caustic has the rest.

        At first, only the sky and the suns light a grey ball.
        """
        light = surroundings.light
        self._balls, self._ground, self._is_blurred = balls, surroundings.ground, sharp_sky is None
        self._sky = sharp_sky or lookup_in(_blurred(light.radiance, _SKY_BLUR_DEGREES))
        self._suns = [(sun_beams(sun, _SUN_BEAMS).directions, torch.tensor(sun.irradiance)) for sun in light.suns]
        greys = [index for index, ball in enumerate(balls) if ball.material == "grey"]
        self._soft_light = {index: self._from_sky(index, light.sky) for index in greys}

    def add_bounced_light(self, source: "BallOptics", count: int) -> None:
        """Lights each grey ball by the ground and the other balls too, as `source` shows them in `count` directions."""
        for index, irradiance in self._soft_light.items():
            self._soft_light[index] = irradiance + _blurred(source._bounced(index, count), _BOUNCE_BLUR_DEGREES)

    def seen(self, origins: Tensor, rays: Tensor) -> Tensor:
        """`(rays, 4)`: the radiance of the first ball along `rays` from `origins` and a cover of 1, or else zeros."""
        batches = zip(origins.split(_RAYS_AT_ONCE), rays.split(_RAYS_AT_ONCE), strict=True)
        return torch.cat([self._seen(*batch, _BOUNCES) for batch in batches])

    def _seen(self, origins: Tensor, rays: Tensor, bounces: int) -> Tensor:
        distances, indices = first_hits(self._balls, origins, rays)
        seen = torch.zeros(len(rays), 4)
        seen[:, 3] = indices >= 0
        for index, ball in enumerate(self._balls):
            chosen = (indices == index).nonzero()[:, 0]
            if len(chosen):
                arriving = rays.index_select(0, chosen)
                points = origins.index_select(0, chosen).addcmul_(arriving, distances.index_select(0, chosen)[:, None])
                normals = (points - ball.centre) / BALL_RADIUS
                seen[:, :3].index_copy_(0, chosen, self._leaving(index, normals, arriving, bounces))
        return seen

    def _leaving(self, index: int, normals: Tensor, rays: Tensor, bounces: int) -> Tensor:
        """The radiance that a ball sends back along the rays that meet it."""
        ball = self._balls[index]
        if ball.material == "grey":
            return (lookup(self._soft_light[index], normals) + self._from_suns(index, normals)) * (_GREY / math.pi)
        cosines = -dot(normals, rays).clamp(-1, 0)
        mirrored = self._arriving(ball, normals, rays + 2 * cosines * normals, bounces)
        if ball.material == "chrome":
            return mirrored
        reflectance = fresnel(cosines, GLASS_IOR)
        radiance = reflectance * mirrored
        if self._is_blurred and bounces == _BOUNCES:
            return radiance

        # Inside a sphere, a ray meets the surface at the same angle every time. All that is left leaves at the second.
        inner_cosines = (1 - (1 - cosines.square()) / GLASS_IOR**2).sqrt()
        inside = rays / GLASS_IOR + (cosines / GLASS_IOR - inner_cosines) * normals
        for share in ((1 - reflectance).square(), (1 - reflectance) * reflectance):
            normals = normals + 2 * inner_cosines * inside
            outside = GLASS_IOR * inside + (cosines - GLASS_IOR * inner_cosines) * normals
            radiance += share * self._arriving(ball, normals, outside, bounces)
            inside = inside - 2 * inner_cosines * normals
        return radiance

    def _arriving(self, ball: Sphere, normals: Tensor, rays: Tensor, bounces: int) -> Tensor:
        """The radiance that rays find as they leave a ball."""
        origins = ball.centre + BALL_RADIUS * normals
        return self._past_others(origins, rays, self._sky(rays), bounces)

    def _past_others(self, origins: Tensor, rays: Tensor, sky: Tensor, bounces: int) -> Tensor:
        """The radiance of the other balls, or else of the ground, or else `sky`."""
        distances = origins[:, 1:2] / -rays[:, 1:2].clamp(max=-1e-9)
        ground = on_ground(self._ground, origins.addcmul(rays, distances.clamp(max=REACH)))
        radiance = torch.where((distances < REACH) & (rays[:, 1:2] < 0), ground, sky)
        if not bounces or len(self._balls) == 1:
            return radiance
        others, is_hidden = self._seen(origins, rays, bounces - 1).split([3, 1], -1)
        return others.addcmul(radiance, 1 - is_hidden)

    def _from_suns(self, index: int, normals: Tensor) -> Tensor:
        irradiance = torch.zeros_like(normals)
        for towards, facing in self._suns:
            irradiance += self._lit(index, normals, towards).mean(-1, keepdim=True) * facing
        return irradiance

    def _from_sky(self, index: int, sky: Tensor) -> Tensor:
        """The map, by a ball's normal, of the irradiance that comes straight from the sky."""
        flux = resize(sky, 64) * solid_angles(64)[..., None]
        towards, irradiances = draw_from_sky(flux, spread_points(_SKY_BEAMS))
        normals = directions(_NORMALS_HEIGHT)
        return (self._lit(index, normals.flatten(0, 1), towards) @ irradiances).view(normals.shape)

    def _bounced(self, index: int, count: int) -> Tensor:
        """The same map of the irradiance from the ground and the other balls."""
        heights, turns = spread_points(count).unbind(-1)
        all_around = texel_direction((1 - 2 * heights).acos() / math.pi, 2 * turns, 1)
        normals = directions(_NORMALS_HEIGHT).flatten(0, 1)
        cosines = (normals @ all_around.T).clamp(min=0)
        weights = cosines * math.pi / cosines.sum(-1, keepdim=True)
        texels, chosen = cosines.nonzero().T
        origins = self._balls[index].centre + BALL_RADIUS * normals[texels]
        radiance = self._past_others(origins, all_around[chosen], torch.zeros(3), 2)
        irradiance = torch.zeros_like(normals).index_add_(0, texels, radiance * weights[texels, chosen, None])
        return irradiance.view(_NORMALS_HEIGHT, -1, 3)

    def _lit(self, index: int, normals: Tensor, towards: Tensor) -> Tensor:
        """`(normals, directions)`: the cosine at which each direction lights a ball, or 0 behind another ball."""
        others = [*self._balls[:index], *self._balls[index + 1 :]]
        points = self._balls[index].centre + BALL_RADIUS * normals
        return (normals @ towards.T).clamp_(min=0) * (1 - cover(others, points, towards, 0.01))


def _blurred(values: Tensor, degrees: float) -> Tensor:
    """A map, made small, under a bell curve of this deviation."""
    texels = directions(_NORMALS_HEIGHT).flatten(0, 1)
    weights = ((texels @ texels.T - 1) / math.radians(degrees) ** 2).clamp(min=-30).exp()
    weights = weights * solid_angles(_NORMALS_HEIGHT).flatten()
    small = resize(values, _NORMALS_HEIGHT)
    return (weights @ small.flatten(0, 1) / weights.sum(-1, keepdim=True)).view(small.shape)
