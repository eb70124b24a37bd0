"""Renders a scene in tens of milliseconds, with no noise.

Rays only decide what is visible. Shading is the unshadowed light, which has a closed form, times the share of it that
arrives. Hard lamps are tested at every pixel. Soft light is tested at every fourth, and then smoothed.
"""

import math
import random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.ball import reflect
from chromeball.light.colour import luminance
from chromeball.light.frame import directions, energy, lookup, lookup_in, resize, solid_angles
from chromeball.light.shading import grazing, irradiance, wrapped_cosine
from chromeball.synthetic.meshes import COLOUR, EMISSION, REFLECTANCE, SHININESS, SUPPORT, TEXTURE
from chromeball.synthetic.raycaster import FAR, Hits, RayCaster, dot
from chromeball.synthetic.scene import LAMP_POINTS, Lamp, Scene, Viewpoint
from chromeball.synthetic.smoothing import CoarseGrid
from chromeball.synthetic.textures import TextureAtlas, generator_from

_STRATA = 1024
_BOUNCE = 0.17
"""The share of the ambient light that is left where all of it is blocked: what the blockers send back."""
_ROOM_REACH, _GROUND_REACH = 0.9, 0.25
"""Metres within which a surface blocks light from a room's walls, and from the ground."""


class Rendering(NamedTuple):
    """Each is `(height, width, ...)`, in the scene's frame."""

    radiance: Tensor
    found: Tensor
    """False where the sky shows."""
    distances: Tensor
    normals: Tensor
    support: Tensor
    shading: Tensor
    """The luminance that a white matte surface would have."""
    sunlit: Tensor
    """1 where a hard lamp shines."""


class Renderer:
    def __init__(self, scene: Scene, atlas: TextureAtlas, rng: random.Random, samples: int = 12) -> None:
        """`samples` is the number of shadow rays for each soft light."""
        self.scene, self.atlas, self.samples = scene, atlas, samples
        self.caster, self.generator = RayCaster(scene.mesh), generator_from(rng)
        self.sky = lookup_in(scene.sky.radiance)
        self.lamps = [*([Lamp.sun(scene.sky.sun, rng)] if scene.sky.sun else []), *scene.lamps]
        self._set_ambient(self._bounced(rng) if scene.ground_albedo is None else self._over_ground(scene.ground_albedo))

    def photograph(self, viewpoint: Viewpoint, height: int, width: int) -> Rendering:
        """The height and the width are multiples of 4."""
        rays = viewpoint.rays(height, width)
        pixel_radians = math.radians(viewpoint.camera.fov_degrees) / width
        rendering = self._render(viewpoint.position, rays, pixel_radians, emitters=True)
        background = self.sky(rays)
        if self.scene.backdrop is not None and rendering.found.any():
            background = self.scene.backdrop * rendering.shading[rendering.found].quantile(0.9)
        radiance = torch.where(rendering.found[..., None], rendering.radiance, background)
        return rendering._replace(radiance=radiance + self._glare(viewpoint.position, rays))

    def surroundings(self, position: Tensor, to_world: Tensor) -> Tensor:
        """A small map of the light at a point, without that which comes straight from the sun and the lamps."""
        rays = directions(32) @ to_world.T
        rendering = self._render(position, rays, math.pi / 32, emitters=False)
        # A room's windows are among its lamps.
        background = torch.zeros(3) if self.scene.is_room else lookup(resize(self.scene.sky.radiance, 32), rays)
        return torch.where(rendering.found[..., None], rendering.radiance, background)

    def _render(self, origin: Tensor, rays: Tensor, pixel_radians: float, emitters: bool) -> Rendering:
        shape, rays = rays.shape[:2], rays.flatten(0, 1)
        hits = self.caster.trace(origin, rays)
        grid = CoarseGrid(hits, shape)
        facing = -dot(hits.normals, rays)
        albedo = self._albedo(hits, pixel_radians / facing.clamp(min=0.02).sqrt())
        glossy = (hits.found & (hits.materials[:, REFLECTANCE] > 0)).nonzero()[:, 0]
        gloss = _Gloss(hits.normals[glossy], -rays[glossy], hits.materials[glossy])

        openness = grid.enlarge(grid.smooth(*self._openness(grid)))
        light = self._ambient_irradiance(hits.normals) * openness
        shine = gloss.mirrored(self._reflections) * openness[glossy]
        sunlit = torch.zeros(len(rays))
        for lamp in self.lamps:
            flux, total = self._hard_light(lamp, hits) if lamp.hard else self._soft_light(lamp, grid)
            received = _received(flux, total, hits.normals)
            light.addcmul_(received[:, None], lamp.intensity)
            shine.addcmul_(gloss.highlight(flux[glossy], total[glossy])[:, None], lamp.intensity)
            if lamp.hard:
                sunlit = sunlit.maximum((total > 0).float())

        light /= math.pi
        radiance = albedo * (light + hits.materials[:, EMISSION, None] * emitters)
        radiance.index_add_(0, glossy, shine)
        support = hits.found & (hits.materials[:, SUPPORT] > 0) & (hits.normals[:, 1] > 0.93)
        parts = (radiance, hits.found, hits.distances, hits.normals, support, luminance(light), sunlit)
        return Rendering(*(part.unflatten(0, shape) for part in parts))

    def _albedo(self, hits: Hits, pixel_radians: Tensor) -> Tensor:
        textures = hits.materials[:, TEXTURE].long()
        footprints = hits.distances * pixel_radians * hits.tiles_per_metre
        texels = self.atlas.sample(textures, hits.uvs, footprints)
        # The same texture again, far larger, hides its tiling.
        stains = self.atlas.sample(textures, hits.uvs.flip(-1) / 7.3, footprints / 7.3 + 1 / 128)[:, 1:2]
        stains = ((stains + 0.02) / (self.atlas.means[textures, 1:2] + 0.02)).clamp(0.5, 1.5)
        tiled = hits.materials[:, SUPPORT, None]
        return (texels * hits.materials[:, COLOUR] * (1 + 0.6 * tiled * (stains - 1))).clamp(max=0.92)

    def _hard_light(self, lamp: Lamp, hits: Hits) -> tuple[Tensor, Tensor]:
        """The light that reaches each hit, over the lamp's intensity: as a vector towards it, and as a total."""
        chosen = lamp.points[torch.randint(LAMP_POINTS, (len(hits.points),), generator=self.generator)]
        towards, distances, share = lamp.arriving(hits.points, chosen)
        lit = hits.found & (dot(towards, hits.normals) > 0)
        tested = lit.nonzero()[:, 0]
        lit[tested] = self.caster.is_clear(hits.points[tested], towards[tested], distances[tested])
        total = share * lit
        return towards * total[:, None], total

    def _soft_light(self, lamp: Lamp, grid: CoarseGrid) -> tuple[Tensor, Tensor]:
        """As `_hard_light`. The vector is shorter than the total, by more for a wider lamp."""
        towards, _, share = lamp.arriving(grid.points[:, None], lamp.points[:16])
        unshadowed = torch.cat([(share[:, None] @ towards)[:, 0], share.sum(1, keepdim=True)], -1) / 16
        chosen = lamp.points[self._stratified(len(grid.points), LAMP_POINTS, 2 * self.samples // 3)]
        towards, distances, share = lamp.arriving(grid.points[:, None], chosen)
        weights = share * dot(towards, grid.normals[:, None]).clamp(min=0)
        weights = weights / (weights.mean(1, keepdim=True) + 1e-20)
        clear = self.caster.is_clear(grid.points[:, None], towards, distances * (weights > 0))
        arriving = grid.enlarge(unshadowed * grid.smooth((weights * clear).mean(1), weights.mean(1) + 1e-3))
        return arriving[:, :3], arriving[:, 3]

    def _openness(self, grid: CoarseGrid) -> tuple[Tensor, Tensor]:
        """The ambient light that reaches each point of the grid, and that which would with nothing in the way."""
        rays = self._ambient_rays[self._stratified(len(grid.points), _STRATA, 3 * self.samples // 2)]
        weights = dot(rays, grid.normals[:, None]).clamp(min=0)
        is_room = self.scene.is_room
        reach = torch.tensor(_ROOM_REACH) if is_room else torch.where(rays[..., 1] > 0, FAR, _GROUND_REACH)
        reach = reach * (0.3 + 1.4 * torch.rand(weights.shape, generator=self.generator))
        clear = self.caster.is_clear(grid.points[:, None], rays, reach * (weights > 0))
        floor = 1.4 * _BOUNCE if is_room else _BOUNCE
        return (weights * (floor + (1 - floor) * clear)).mean(1) + 1e-3, weights.mean(1) + 2e-3

    def _stratified(self, points: int, choices: int, samples: int) -> Tensor:
        jitter = torch.rand(points, samples, generator=self.generator)
        return ((torch.arange(samples) + jitter) * (choices / samples)).long().clamp(max=choices - 1)

    def _glare(self, position: Tensor, rays: Tensor) -> Tensor | float:
        """The sun's disc and the lens's veil around it, where nothing hides it."""
        sun = self.scene.sky.sun
        if sun is None or self.scene.backdrop is not None:
            return 0.0
        if not self.caster.is_clear(position[None], sun.towards, torch.tensor(FAR)):
            return 0.0
        squared_angle = 2 * (1 - rays @ sun.towards).clamp(min=0)
        return (1e-3 / (squared_angle + 1e-4) ** 1.2 * (-4 * squared_angle).exp())[..., None] * sun.energy

    def _set_ambient(self, radiance: Tensor) -> None:
        self._ambient_irradiance = lookup_in(irradiance(radiance, directions(12), 16))
        self._reflections = resize(radiance, 32)
        cumulative = ((luminance(radiance) + 1e-12) * solid_angles(len(radiance))).flatten().cumsum(0)
        texels = torch.searchsorted(cumulative, (torch.arange(_STRATA) + 0.5) / _STRATA * cumulative[-1])
        self._ambient_rays = directions(len(radiance)).view(-1, 3)[texels]

    def _over_ground(self, albedo: Tensor) -> Tensor:
        """The sky above, and the lit ground below."""
        ambient, sun = resize(self.scene.sky.radiance, 64).clone(), self.scene.sky.sun
        on_ground = irradiance(ambient, torch.tensor([[0.0, 1, 0]]))[0]
        if sun:
            on_ground = on_ground + 0.7 * sun.energy * sun.towards[1].clamp(min=0)
        for lamp in self.scene.lamps:
            on_ground = on_ground + 0.3 * lamp.intensity * lamp.arriving(torch.zeros(3), lamp.points)[2].mean()
        ambient[32:] = albedo * on_ground / math.pi
        return ambient

    def _bounced(self, rng: random.Random) -> Tensor:
        """A room's light after one bounce, seen from a few places, plus an even light for all later bounces."""
        self._set_ambient(torch.zeros(16, 32, 3))
        views = [self.surroundings(self.scene.viewpoint(rng).position, torch.eye(3)) for _ in range(3)]
        first = torch.stack(views).mean(0)
        mean = energy(first) / (4 * math.pi)
        albedo = 0.45 * (mean / (luminance(mean) + 1e-12)) ** 0.3
        return first + mean * albedo / (1 - albedo.clamp(max=0.7))


class _Gloss:
    """Reflections off the glossy pixels, by Blinn-Phong with Schlick's Fresnel term."""

    def __init__(self, normals: Tensor, views: Tensor, materials: Tensor) -> None:
        self.normals, self.views = normals, views
        self.reflectance, self.shininess = materials[:, REFLECTANCE], materials[:, SHININESS]

    def mirrored(self, surroundings: Tensor) -> Tensor:
        smoothness = self.shininess / (self.shininess + 80)
        at_grazing = smoothness * grazing(dot(self.normals, self.views).clamp(0, 1))
        share = self.reflectance + (1 - self.reflectance) * at_grazing
        return share[:, None] * lookup(surroundings, reflect(self.views, self.normals))

    def highlight(self, flux: Tensor, total: Tensor) -> Tensor:
        length = flux.norm(dim=-1).clamp(min=1e-30)
        spread = (1 - length / total.clamp(min=1e-30)).clamp(min=0)
        exponent = 1 / (1 / self.shininess + spread / 2)
        half = F.normalize(flux / length[:, None] + self.views, dim=-1)
        fresnel = self.reflectance + (1 - self.reflectance) * grazing(dot(half, self.views).clamp(0, 1))
        lobe = (exponent + 8) / (8 * math.pi) * dot(half, self.normals).clamp(1e-6, 1) ** exponent
        return fresnel * lobe * dot(flux, self.normals).clamp(min=0)


def _received(flux: Tensor, total: Tensor, normals: Tensor) -> Tensor:
    """Irradiance from a source of any width: the clamped cosine for a point, and a quarter for a whole sphere."""
    along = dot(flux, normals) / total.clamp(min=1e-30)
    spread = (1 - (flux.norm(dim=-1) / total.clamp(min=1e-30)).square()).clamp(min=0)
    return total * wrapped_cosine(along, spread / 4)
