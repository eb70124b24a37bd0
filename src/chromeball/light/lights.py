"""A map as a few distant lights and the ambient light that remains.

A source is a connected patch far brighter than the rest of the map. Its light is what rises above a floor, and the
floor stays in the ambient map. A wide window does not shade quite like one direction, so its floor is raised until
the difference fits `TOLERANCE`. The split therefore holds even in renderers whose lights have no size.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.checks import finite, finite_tuple
from chromeball.errors import require
from chromeball.light.colour import luminance
from chromeball.light.frame import angle_between, directions, energy, resize, solid_angles, texel_direction
from chromeball.light.measures import SUN_DEGREES
from chromeball.light.shading import cosine_transport, shade

Triple = tuple[float, float, float]

TOLERANCE = 0.018
"""The most that all lights together may change irradiance, as a share of its peak."""
_HEIGHT = 64
"""Sources are told apart at this size, so by gaps of about 8 degrees."""
_CONTRAST = 6.0
"""A source is this many times as bright as the mean of the rest."""
_LEAST_SHARE = 0.02
"""A source gives at least this share of the peak irradiance."""
_RING = torch.stack([wave(torch.arange(24) * (math.pi / 12)) for wave in (torch.cos, torch.sin)], -1)


@dataclass(frozen=True)
class Light:
    """A distant light in the shape of an even disc, such as the sun."""

    direction: Triple
    """A unit vector towards the light."""
    irradiance: Triple
    """What a surface that faces the light receives, as linear RGB in the map's radiance times steradians."""
    angular_diameter_degrees: float
    """The width of the disc. The sun's is 0.53."""

    def __post_init__(self) -> None:
        towards = finite_tuple(self.direction, 3, "a light's direction")
        irradiance = finite_tuple(self.irradiance, 3, "a light's irradiance")
        diameter = finite(self.angular_diameter_degrees, "a light's size")
        require(min(irradiance) >= 0, f"a light's irradiance cannot be negative, as {irradiance} is")
        require(0 <= diameter <= 180, f"a light's size must lie between 0 and 180 degrees, not {diameter:g}")
        require(abs(math.hypot(*towards) - 1) < 1e-3, f"a light's direction must be a unit vector, not {towards}")
        object.__setattr__(self, "direction", towards)
        object.__setattr__(self, "irradiance", irradiance)
        object.__setattr__(self, "angular_diameter_degrees", diameter)

    @property
    def strength(self) -> float:
        """The largest channel of `irradiance`."""
        return max(self.irradiance)

    @property
    def colour(self) -> Triple:
        """Linear RGB whose largest channel is 1: `irradiance` over `strength`."""
        red, green, blue = (channel / self.strength for channel in self.irradiance)
        return red, green, blue

    @property
    def illuminance(self) -> float:
        """The luminance of `irradiance`."""
        return float(luminance(torch.tensor(self.irradiance)))

    def rotated(self, rotation: Tensor) -> "Light":
        """The same light, coming from `rotation @ direction`.

        Parameters
        ----------
        rotation
            A 3x3 rotation matrix.
        """
        x, y, z = (rotation.double() @ torch.tensor(self.direction, dtype=torch.float64)).tolist()
        return replace(self, direction=(x, y, z))

    def scaled(self, factor: float) -> "Light":
        """The same light, brighter or dimmer.

        Parameters
        ----------
        factor
            The factor on its irradiance.
        """
        red, green, blue = (channel * factor for channel in self.irradiance)
        return replace(self, irradiance=(red, green, blue))


def split(
    radiance: Tensor, max_lights: int, key: Light | None = None, tolerance: float = TOLERANCE, in_place: bool = False
) -> tuple[list[Light], Tensor]:
    """The lights of one map, strongest first, and the map without them.

    `key` is a light that is known already, and is not in the map. Its glow is not taken for another light.
    With an infinite `tolerance`, even a wide source is taken out whole.
    """
    small = resize(radiance, _HEIGHT)
    received, level = shade(_facing(), small), small.amax(-1)
    if key:
        cosines = directions(16).view(-1, 3) @ torch.tensor(key.direction)
        received = received + cosines.clamp(min=0)[:, None] * torch.tensor(key.irradiance)
    peak = received.amax(0)
    patches = _patches(level, _LEAST_SHARE * float(peak.max()))
    if key:
        behind_key = (directions(_HEIGHT) @ torch.tensor(key.direction)).argmax()
        patches = [patch for patch in patches if not _spread(patch).flatten()[behind_key]]
    patches = patches[:max_lights]
    owner = torch.full(small.shape[:2], -1)
    for index, patch in reversed(list(enumerate(patches))):
        owner[_spread(patch)] = index
    sources = []
    for index, patch in enumerate(patches):
        around = level[_spread(patch) & ~patch]
        source = _Source(
            radiance, _texels_under(owner == index, len(radiance)), peak.clamp(min=0.1 * float(peak.max()))
        )
        if len(source.level) and source.level.max() > around.median():
            sources.append((source, float(around.median())))

    lights, ambient, allowance = [], radiance if in_place else radiance.clone(), tolerance
    sources.sort(key=lambda pair: pair[0].error(pair[1]), reverse=True)
    while sources:  # the narrowest go first, and leave what they do not need of the tolerance to the rest
        source, floor = sources.pop()
        floor = source.lowest_floor(floor, allowance / (len(sources) + 1))
        allowance -= source.error(floor)
        if source.level.max() > floor:
            lights.append(source.light(floor))
            ambient[source.texels] *= source.kept(floor)
    return sorted(lights, key=lambda light: -light.illuminance), ambient


def tangents(towards: Tensor) -> Tensor:
    """Two unit vectors, `(2, 3)`, that make a right-handed frame with the unit vector `towards`."""
    reference = towards.new_tensor([0, 1, 0] if towards[1].abs() < 0.999 else [0, 0, -1])
    first = F.normalize(torch.linalg.cross(reference, towards), dim=0)
    return torch.stack([first, torch.linalg.cross(towards, first)])


def half_energy_diameter(radiance: Tensor, towards: Tensor) -> float:
    """In degrees, of the even disc that has half its energy as near to `towards` as this map has."""
    flux = radiance * solid_angles(len(radiance))[..., None]
    return _half_energy_diameter(directions(len(radiance)).flatten(0, 1), flux.flatten(0, 1), towards)


def _half_energy_diameter(rays: Tensor, flux: Tensor, towards: Tensor) -> float:
    """A faint halo does not change it."""
    offsets, order = angle_between(rays, towards).sort()
    within = flux.sum(-1)[order].cumsum(0)
    radius = offsets[torch.searchsorted(within, within[-1] / 2)]
    return min(max(2 * math.sqrt(2) * math.degrees(radius), SUN_DEGREES), 180)


@cache
def _facing() -> Tensor:
    return cosine_transport(directions(16).view(-1, 3), 32).T.contiguous().T  # the layout that `shade` is quick on


class _Source:
    """The texels of one patch, at the map's own size."""

    def __init__(self, radiance: Tensor, texels: tuple[Tensor, Tensor], peak: Tensor) -> None:
        self.texels = rows, columns = texels
        self.rays = texel_direction(rows + 0.5, columns + 0.5, len(radiance))
        values = radiance[self.texels]
        self.level = values.amax(-1)
        self.flux = values * solid_angles(len(radiance))[self.texels][:, None]
        self.peak = peak
        self.errors: dict[float, float] = {}

    def kept(self, floor: float) -> Tensor:
        return torch.where(self.level > floor, floor / self.level, 1)[:, None]

    def error(self, floor: float) -> float:
        """The largest irradiance error of treating it as one direction, which is on surfaces that it grazes."""
        if floor not in self.errors:
            flux = self.flux * (1 - self.kept(floor))
            normals = _RING @ tangents(self._centre(flux))
            self.errors[floor] = float(((normals @ self.rays.T).clamp_(min=0) @ flux / self.peak).max())
        return self.errors[floor]

    def lowest_floor(self, floor: float, allowance: float) -> float:
        if self.error(floor) <= allowance:
            return floor
        high = float(self.level.max())
        low = max(floor, high * 1e-7)
        for _ in range(12):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.error(middle) <= allowance else (middle, high)
        return high

    def light(self, floor: float) -> Light:
        flux = self.flux * (1 - self.kept(floor))
        towards = self._centre(flux)
        diameter = _half_energy_diameter(self.rays, flux, towards)
        return Light(tuple(towards.tolist()), tuple((self.rays @ towards @ flux).clamp(min=0).tolist()), diameter)

    def _centre(self, flux: Tensor) -> Tensor:
        return F.normalize((flux.sum(-1) @ self.rays).double(), dim=0, eps=1e-300).float()


def _texels_under(mask: Tensor, height: int) -> tuple[Tensor, Tensor]:
    """The rows and columns of the texels, in a map `height` high, whose centres lie in a mask of another size."""
    in_mask = (torch.arange(2 * height) * 2 + 1) * len(mask) // (2 * height)
    rows = mask.any(1)[in_mask[:height]].nonzero()[:, 0]
    columns = mask.any(0)[in_mask].nonzero()[:, 0]
    down, across = mask[:, in_mask[columns]][in_mask[rows]].nonzero().T
    return rows[down], columns[across]


def _patches(level: Tensor, least_flux: float) -> list[Tensor]:
    """Masks of the sources in a small one-channel map, strongest first."""
    areas = solid_angles(_HEIGHT)

    def within(region: Tensor, threshold: float) -> list[Tensor]:
        bright = region & (level > threshold)
        if not bright.any():
            return []
        labels = _components(_spread(bright)) * bright  # spreading joins the panes of a window
        flux = torch.bincount(labels.flatten(), ((level - threshold) * areas).flatten())
        found: list[Tensor] = []
        for label in (flux[1:] > least_flux).nonzero() + 1:
            parts = within(labels == label, 2 * threshold)  # lamps that only their glow joins come apart higher up
            found += parts if len(parts) > 1 else [labels == label]
        return found

    threshold = math.inf
    for _ in range(3):
        threshold = _CONTRAST * float(energy(level.clamp(max=threshold)[..., None])) / (4 * math.pi)
    patches = within(level > 0, threshold) if threshold > 0 else []
    return sorted(patches, key=lambda patch: -float((level * areas)[patch].sum()))


def _components(mask: Tensor) -> Tensor:
    """One positive label for each connected part of a mask, and 0 outside it."""
    labels = torch.arange(1, mask.numel() + 1, dtype=torch.int32).view_as(mask) * mask
    while True:
        grown = _spread(labels) * mask
        if torch.equal(grown, labels):
            return labels
        pointers = F.pad(grown.flatten(), (1, 0))
        for _ in range(3):  # a label names a texel, which may have heard of a larger one
            pointers = pointers.index_select(0, pointers)
        labels = pointers[1:].view_as(mask)


def _spread(values: Tensor) -> Tensor:
    """The largest of each texel and its eight neighbours, across the seam too."""
    across = values.maximum(values.roll(1, 1)).maximum(values.roll(-1, 1))
    padded = torch.cat([across[:1], across, across[-1:]])
    return across.maximum(padded[2:]).maximum(padded[:-2])
