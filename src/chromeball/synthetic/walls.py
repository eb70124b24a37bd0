"""One wall of a room, with its windows and what hangs on it. It is built around the origin, facing +Z."""

import math
import random
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.rotation import yaw
from chromeball.light.shading import irradiance
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.meshes import Material, Mesh, box, cylinder, merge
from chromeball.synthetic.scene import LAMP_POINTS, Lamp
from chromeball.synthetic.skies import Sky
from chromeball.synthetic.textures import generator_from, random_colour

THICKNESS = 0.2
_BAR = 0.025
"""Half the width of a window's glazing bars."""


class Placing(NamedTuple):
    """Where a wall stands: it is moved back from the room's centre, and then turned."""

    length: float
    height: float
    distance: float
    turn_degrees: float

    def put(self, mesh: Mesh) -> Mesh:
        return mesh.moved((0, 0, -self.distance)).turned(self.turn_degrees)


class Wall:
    def __init__(self, placing: Placing, glazed: bool, assets: Assets, rng: random.Random) -> None:
        self.placing, self.assets, self.rng = placing, assets, rng
        self.sill = rng.choice([0.05, rng.uniform(0.6, 1.1)])
        self.lintel = placing.height * rng.uniform(0.72, 0.93)
        self.openings = self._random_openings() if glazed else []
        """The left and right edge of each window."""
        self.trim = Material(random_colour(rng, 0.2, 0.15))

    def build(self, material: Material, sky: Sky, may_have_curtains: bool) -> tuple[Mesh, list[Lamp]]:
        """The wall in its place, and the daylight that all its windows let in, as one lamp."""
        half = self.placing.length / 2
        parts = [piece.painted(material) for piece in self._masonry()]
        parts.append(box((-half, 0, 0), (half, 0.09, 0.02)).painted(self.trim))
        for left, right in self._piers():
            parts += self._hangings(left + 0.3, right - 0.3)
        lamps = []
        if self.openings:
            points = self._points_in_windows()
            veiled = self.rng.random() < 0.25
            lamp, outside = self._daylight(points, sky, veiled)
            parts += self._windows(outside if veiled else None, may_have_curtains)
            lamps.append(lamp)
        return self.placing.put(merge(parts)), lamps

    def _random_openings(self) -> list[tuple[float, float]]:
        length, rng = self.placing.length, self.rng
        bays = max(1, round(length / rng.uniform(2, 6)))
        width = length / bays * rng.uniform(0.22, 0.75)
        offset = rng.uniform(0.05, 0.95) * (length / bays - width)
        lefts = [length * (bay / bays - 0.5) + offset for bay in range(bays)]
        return [(left, left + width) for left in lefts]

    def _piers(self) -> list[tuple[float, float]]:
        """The solid stretches between the windows."""
        end = self.placing.length / 2 + THICKNESS
        edges = [edge for opening in self.openings for edge in opening]
        return list(pairwise([-end, *edges, end]))[::2]

    def _masonry(self) -> list[Mesh]:
        top = self.placing.height
        pieces = [box((left, 0, -THICKNESS), (right, top, 0)) for left, right in self._piers()]
        for left, right in self.openings:
            pieces.append(box((left, 0, -THICKNESS), (right, self.sill, 0)))
            pieces.append(box((left, self.lintel, -THICKNESS), (right, top, 0)))
        return pieces

    def _hangings(self, left: float, right: float) -> list[Mesh]:
        rng, parts = self.rng, []
        for _ in range(rng.randint(0, 3) if right - left > 1 else 0):
            x = rng.uniform(left, right - 0.9)
            low, height = rng.uniform(1.1, 1.7), rng.uniform(0.25, 0.7)
            (kind,) = rng.choices(["picture", "door", "cupboard"], [5, 2, 2])
            if kind == "door":
                shape = box((x, 0, 0), (x + 0.9, 2.05, 0.05))
            else:
                depth = 0.03 if kind == "picture" else 0.3
                shape = box((x, low, 0), (x + rng.uniform(0.3, 0.9), low + height, depth))
            parts.append(shape.painted(self.assets.paint(rng, 1)))
        return parts

    def _points_in_windows(self) -> Tensor:
        """Spread evenly over them, in the room's frame."""
        order = torch.randperm(LAMP_POINTS, generator=generator_from(self.rng))
        shares = torch.quasirandom.SobolEngine(2, True, self.rng.getrandbits(31)).draw(LAMP_POINTS)
        lefts, rights = torch.tensor(self.openings)[order % len(self.openings)].T
        across = torch.lerp(lefts, rights, shares[:, 0])
        up = self.sill + (self.lintel - self.sill) * shares[:, 1]
        back = torch.full_like(up, 0.03 - self.placing.distance)
        return torch.stack([across, up, back], -1) @ yaw(self.placing.turn_degrees)

    def _daylight(self, points: Tensor, sky: Sky, veiled: bool) -> tuple[Lamp, Tensor]:
        """The lamp, and the radiance outside. The sky shines downwards into a room, unless a veil scatters it."""
        dip = 0 if veiled else self.rng.uniform(0.1, 0.6)
        inward = F.normalize(torch.tensor([0, -dip, 1.0]), dim=0) @ yaw(self.placing.turn_degrees)
        outside = irradiance(sky.radiance, -inward[None], 16)[0] / math.pi
        whitening = self.rng.uniform(0.2, 0.8)  # by light from sunlit ground
        outside = outside * (outside[1] / (outside + 1e-12)) ** whitening
        area = sum(right - left for left, right in self.openings) * (self.lintel - self.sill)
        return Lamp(points, outside * area, inward, spill=0.04, softening=area / 30 + 0.05), outside

    def _windows(self, veil: Tensor | None, may_have_curtains: bool) -> list[Mesh]:
        """Their bars and curtains, and a veil of that radiance."""
        rng, bottom, top = self.rng, self.sill, self.lintel
        panes = rng.randint(1, 4)
        cloth = self.assets.paint(rng, 1, 0.1)
        curtain = merge([cylinder(0.05, top + 0.1).moved((0.1 * fold + 0.05, 0, 0.07)) for fold in range(4)])
        parts = []
        for left, right in self.openings:
            for x in torch.linspace(left, right, panes + 1).tolist():
                parts.append(box((x - _BAR, bottom, -0.1), (x + _BAR, top, -0.05)).painted(self.trim))
            for y in torch.linspace(bottom, top, rng.randint(2, 4)).tolist():
                parts.append(box((left, y - _BAR, -0.1), (right, y + _BAR, -0.05)).painted(self.trim))
            if veil is not None:
                parts.append(box((left, bottom, -0.13), (right, top, -0.12)).painted(Material.glowing(veil)))
            if may_have_curtains and panes % 2:
                parts += [curtain.moved((x, 0, 0)).painted(cloth) for x in (left - 0.4, right)]
        return parts
