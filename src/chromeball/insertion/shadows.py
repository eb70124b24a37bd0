"""What the object does to the light on the ground, as a share of the light that was there."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.detail.swatches import ramp
from chromeball.insertion.beams import even_beams, sky_beams, spread_points, sun_beams
from chromeball.insertion.filters import gaussian_blur
from chromeball.insertion.ground import adaptive_map, ground_points, on_ground, resized_map
from chromeball.insertion.illumination import on_level_ground
from chromeball.insertion.layers import Layer
from chromeball.insertion.placement import Viewpoint
from chromeball.insertion.quality import Quality
from chromeball.insertion.renderer import Renderer, Surroundings
from chromeball.light.lights import Light
from chromeball.progress import track

_LONGEST_SHADOW = 30.0
_UNSEEN = 0.004
"""Smaller changes to the ground's light are under half an 8-bit level, and are left out."""
_FAR = (2.0, 4.0)
"""From the first of these distances to the second, the ground comes to count as far from the object."""
_COARSEST = 65
"""Nodes along the ground, where the light on it changes slowly."""
_CELL_POINTS = 4
"""In each cell of a sun's shadow. Each looks along its own share of the sun's beams."""


class _SunShadow:
    """The share of a sun's light that the object keeps from the ground."""

    def __init__(self, renderer: Renderer, view: Viewpoint, sun: Light, cells: int, rays: int) -> None:
        """The shadow of `sun` is as sharp as the pixels of `view`, as far as so many `cells` and `rays` allow."""
        blur = math.tan(math.radians(sun.angular_diameter_degrees) / 2) / sun.direction[1] ** 2
        outline = _around(_shadow(renderer.outline, sun), 0.02 + min(blur, 2))
        self._view, self._window = view, view.window(outline, cells)
        beams = sun_beams(sun, _CELL_POINTS * min(max(round(4 * sun.angular_diameter_degrees), 4), 16))
        cells_across = 1.4 * view.pixels_across_object / self._window.step
        side = max(int(min(cells_across, math.sqrt(rays / len(beams)))), 16)
        self._parts = [renderer.shadow(beams[start::_CELL_POINTS], side) for start in range(_CELL_POINTS)]

    def ground_map(self, nodes: int) -> Tensor:
        """With `nodes` along each side."""
        return adaptive_map(lambda points: torch.stack([part(points) for part in self._parts]).sum(0), 129, nodes)

    def layer(self, depth: Tensor) -> Layer:
        """The change in the photo, if this sun gives the RGB share `depth` of the light on open ground."""
        window = self._window
        centres = window.centres().flatten(0, 1)
        offsets = (spread_points(_CELL_POINTS) - 0.5) * window.step
        blocked = torch.zeros(len(centres), 3)
        for part, offset in zip(self._parts, offsets, strict=True):
            points, is_ground = self._view.on_ground(centres + offset)
            blocked += part(points) * is_ground
        return Layer(window, _visible(-blocked.view(window.rows, window.columns, 3) * depth))


def sky_shadow(renderer: Renderer, sky: Tensor, quality: Quality) -> Tensor:
    """The ground map of the share of the light of `sky`, a level map, that the object keeps from the ground."""
    blocked = renderer.shadow(sky_beams(sky, quality.beams), quality.silhouette_side)
    shadow = adaptive_map(blocked, _COARSEST, quality.ground_nodes)

    # Detail that is fainter than one beam is only the pattern of the beams.
    smooth = resized_map(gaussian_blur(resized_map(shadow, _COARSEST), 0.8), len(shadow))
    return smooth + F.softshrink(shadow - smooth, 1 / quality.beams)


def sun_shadows(
    renderer: Renderer, view: Viewpoint, suns: list[Light], share: Tensor, quality: Quality
) -> tuple[Tensor, list[Layer]]:
    """The ground map of the light that the object takes from `suns`, and each one's shadow as `view` shows it.

    Together, the suns give the RGB `share` of the light on open ground.
    """
    from_all = sum(map(on_level_ground, suns)) + 1e-20
    taken, layers = torch.zeros(()), []
    for sun in track(suns, "rendering its shadow"):
        shadow = _SunShadow(renderer, view, sun, quality.shadow_cells // len(suns), quality.sun_rays // len(suns))
        depth = share * on_level_ground(sun) / from_all
        taken = taken + depth * shadow.ground_map(quality.ground_nodes)
        layers.append(shadow.layer(depth))
    return taken, layers


def light_from_object(renderer: Renderer, surroundings: Surroundings, quality: Quality) -> Tensor:
    """The ground map of the irradiance that the object reflects, focuses or emits."""
    reflected = renderer.reflection(even_beams(quality.beams), quality.silhouette_side * 3 // 8, surroundings)
    nodes = 3 * quality.ground_nodes // 16
    radiance = reflected(ground_points(nodes).flatten(0, 1)).unflatten(0, (nodes, nodes))
    irradiance = resized_map(gaussian_blur(math.pi * radiance, 0.7), quality.ground_nodes)
    direct = renderer.direct_light(surroundings.light, ground_points(quality.ground_nodes), quality.photons)
    return irradiance if direct is None else irradiance + direct


def soft_layers(view: Viewpoint, changes: list[Tensor], quality: Quality) -> list[Layer]:
    """Ground maps of `changes` as `view` shows them, in one window around all that can be seen of them."""
    nodes = ground_points(quality.ground_nodes)
    # Far from the object, what one stray beam does is no shadow.
    least = (ramp(nodes.norm(dim=-1, keepdim=True), *_FAR) * 1.5 / quality.beams).clamp(min=_UNSEEN)
    stacked = torch.cat([_visible(change, least) for change in changes], -1)
    is_changed = gaussian_blur(stacked.abs().amax(-1, keepdim=True), 0.5)[..., 0] > 0
    changed_points = torch.cat([nodes[is_changed], torch.zeros(1, 3)])
    window = view.window(changed_points, quality.shadow_cells)
    points, is_ground = view.on_ground(window.centres())
    return [Layer(window, values) for values in (on_ground(stacked, points) * is_ground).split(3, -1)]


def _shadow(points: Tensor, light: Light) -> Tensor:
    """Where their shadows fall."""
    towards = torch.tensor(light.direction)
    return points - towards * (points[:, 1:2] / towards[1]).clamp(max=_LONGEST_SHADOW)


def _around(points: Tensor, distance: float) -> Tensor:
    """Ground points at a distance to each side of those under some points."""
    steps = distance * torch.tensor([[1.0, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1]])
    return (points[:, None] * torch.tensor([1, 0, 1]) + steps).view(-1, 3)


def _visible(change: Tensor, least: Tensor | float = _UNSEEN) -> Tensor:
    return change * (change.abs().amax(-1, keepdim=True) / least - 1).clamp(0, 1)
