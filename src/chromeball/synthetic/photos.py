"""Rendered photos of random scenes, each with its true light and what each pixel shows."""

import math
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.frame import angles, resize, solid_angles
from chromeball.light.measures import Source
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.outdoors import outdoor_scene
from chromeball.synthetic.raycaster import Hits, dot
from chromeball.synthetic.renderer import Renderer, Rendering
from chromeball.synthetic.rooms import room_scene
from chromeball.synthetic.scene import Scene, Viewpoint
from chromeball.synthetic.skies import Sky, random_daylight
from chromeball.synthetic.tabletops import cut_out_scene, tabletop_scene

HEIGHT, WIDTH = 240, 320
LIGHT_HEIGHT = 16
KINDS = {"day": 47, "night": 4, "room": 33, "tabletop": 12, "cut-out": 4}
"""Each with its share of the scenes."""
_LEAST_SUNLIT = 0.06
"""With less of a view in sunlight than this, it is a photo of open shade, and its light has no sun."""

PanoramaPicker = Callable[[random.Random, bool], tuple[Sky, bool] | None]
"""Draws a panorama, an outdoor one if asked, and says whether it is outdoors. None if there is no such one."""


class RenderedPhoto(NamedTuple):
    """Directions are in the level frame of its camera."""

    camera: Camera
    rendering: Rendering
    fill: Tensor
    """A map, `LIGHT_HEIGHT` high, of all the light but the sun's."""
    sun: Source
    """The sun or the one hard lamp. Its energy is zero where there is none."""
    outdoors: bool


def random_scene(pick: PanoramaPicker, assets: Assets, rng: random.Random, kind: str | None = None) -> Scene:
    kind = kind or rng.choices(list(KINDS), list(KINDS.values()))[0]
    needs_open_sky = kind in ("day", "night", "room")
    picked = pick(rng, needs_open_sky) if rng.random() < 0.6 or not needs_open_sky else None
    sky, outdoors = picked or (random_daylight(rng), True)
    sky = _varied(sky.normalised(), rng) if picked and outdoors else sky.normalised()
    if kind == "day":
        return outdoor_scene(sky, assets, rng)
    if kind == "night":
        return outdoor_scene(Sky(sky.radiance).scaled(math.exp(rng.uniform(-4.5, -0.5))), assets, rng, night=True)
    if kind == "room":
        return room_scene(sky, assets, rng)
    if kind == "tabletop":
        return tabletop_scene(sky, assets, rng, outdoors)
    return cut_out_scene(sky, assets, rng)


def take_photos(scene: Scene, assets: Assets, rng: random.Random, count: int) -> Iterator[RenderedPhoto]:
    renderer = Renderer(scene, assets.atlas, rng)
    for _ in range(count):
        viewpoint, position = clear_viewpoint(renderer, rng)
        rendering = renderer.photograph(viewpoint, HEIGHT, WIDTH)
        fill, sun = _light_at(position, viewpoint.to_world(), renderer, rendering)
        rendering = rendering._replace(normals=rendering.normals @ viewpoint.to_world())
        yield RenderedPhoto(viewpoint.camera, rendering, fill, sun, scene.outdoors)


def _varied(sky: Sky, rng: random.Random) -> Sky:
    """Moves a panorama's sun up or down and changes its strength, so that a few skies give many lights."""
    if sky.sun is None or sky.sun.towards[1] < 0.1:
        return sky
    elevation = float(angles(sky.sun.towards)[1]) + math.radians(rng.gauss(3, 14))
    moved = sky.with_sun_at(min(max(elevation, math.radians(6)), math.radians(80)))
    return moved.scaled(1, math.exp(rng.gauss(0, 0.25)))


def clear_viewpoint(renderer: Renderer, rng: random.Random) -> tuple[Viewpoint, Tensor]:
    """One that is not inside a thing or up against it, and the point a little ahead of it whose light is wanted."""
    for _ in range(20):
        viewpoint = renderer.scene.viewpoint(rng)
        rays = viewpoint.rays(5, 7).flatten(0, 1)
        hits = renderer.caster.trace(viewpoint.position, rays)
        if _is_worth_taking(viewpoint, hits, renderer):
            break
    centre = len(rays) // 2
    ahead = min(0.3 * float(hits.distances[centre]), 1.0)
    return viewpoint, viewpoint.position + ahead * rays[centre]


def _is_worth_taking(viewpoint: Viewpoint, hits: Hits, renderer: Renderer) -> bool:
    outdoors = renderer.scene.outdoors
    overhead = renderer.caster.trace(viewpoint.position, torch.tensor([[0.0, 1, 0]])).distances[0]
    if overhead < 0.3 or (outdoors and hits.found.all() and overhead < 20):
        return False
    near, far = hits.distances.quantile(torch.tensor([0.15, 0.9])).tolist()
    least_near = 0.12 * min(far, 8) if outdoors else 0.15
    least_far = 0.4 if viewpoint.camera.pitch_degrees < -12 else 2
    central_normal = hits.normals[len(hits.normals) // 2]
    off_its_plane = (dot(hits.normals, central_normal) < 0.95).sum() + (~hits.found).sum()
    return near > least_near and far > least_far and bool(off_its_plane > 5)


def _light_at(position: Tensor, to_world: Tensor, renderer: Renderer, rendering: Rendering) -> tuple[Tensor, Source]:
    fill = resize(renderer.surroundings(position, to_world), LIGHT_HEIGHT)
    sun = Source(torch.tensor([0.0, 1, 0]), torch.zeros(3))
    sunlit_share = rendering.sunlit.sum() / rendering.found.sum().clamp(min=1)
    is_room = renderer.scene.is_room
    for lamp in renderer.lamps:
        towards, distances, share = lamp.arriving(position, lamp.points)
        clear = renderer.caster.is_clear(position, towards, distances)
        if lamp.hard and distances.min() > 1000:
            # What matters is whether the sun is on the scene, not whether the photographer stands in it.
            in_open = bool(clear.any()) and not is_room
            clear = (sunlit_share > (4 if is_room else 1) * _LEAST_SUNLIT) | torch.tensor(in_open)
        energies = (share * clear)[:, None] * lamp.intensity / len(towards)
        if lamp.hard and luminance(energies.sum(0)) > luminance(sun.energy):
            sun = Source(F.normalize(towards.mean(0), dim=0) @ to_world, energies.sum(0))
        else:
            fill = fill + _binned(towards @ to_world, energies)
    return fill, sun


def _binned(towards: Tensor, energies: Tensor) -> Tensor:
    """The map that holds these point sources."""
    azimuth, elevation = angles(towards)
    columns = ((azimuth / math.pi + 1) * LIGHT_HEIGHT).long() % (2 * LIGHT_HEIGHT)
    rows = ((0.5 - elevation / math.pi) * LIGHT_HEIGHT).long().clamp(max=LIGHT_HEIGHT - 1)
    sums = torch.zeros(LIGHT_HEIGHT, 2 * LIGHT_HEIGHT, 3).index_put_((rows, columns), energies, accumulate=True)
    return sums / solid_angles(LIGHT_HEIGHT)[..., None]
