"""Random rooms and halls, with furniture, laid tables, windows and lamps."""

import math
import random
from dataclasses import replace
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.shading import irradiance
from chromeball.synthetic.assets import Assets, random_gloss
from chromeball.synthetic.meshes import Material, Mesh, block, box, cylinder, lathe, merge, sphere
from chromeball.synthetic.scene import LAMP_POINTS, Lamp, Scene, Viewpoint, close_up, lamp_colour, snapshot_from
from chromeball.synthetic.skies import Sky
from chromeball.synthetic.tabletops import scatter_props
from chromeball.synthetic.textures import generator_from, random_colour

_WALL_METRES = 0.2


def room_scene(sky: Sky, assets: Assets, rng: random.Random) -> Scene:
    return _Room(sky, assets, rng).scene()


class _Room:
    """Its floor is centred on the origin. Each wall is built facing +Z at the back, and then turned into place."""

    def __init__(self, sky: Sky, assets: Assets, rng: random.Random) -> None:
        self.assets, self.rng = assets, rng
        self.is_hall = rng.random() < 0.27
        sides, heights = ((6, 22), (3, 7)) if self.is_hall else ((3, 7), (2.4, 3.2))
        self.width, self.depth, self.height = rng.uniform(*sides), rng.uniform(*sides), rng.uniform(*heights)
        self.daylit = rng.random() < 0.72
        sky = sky if self.daylit else sky.scaled(0.002)
        self.sky = sky if self.daylit and rng.random() < 0.3 else Sky(sky.radiance)
        self.meshes: list[Mesh] = []
        self.lamps: list[Lamp] = []
        self.furniture: list[Mesh] = []
        self.props: list[Mesh] = []

    def scene(self) -> Scene:
        rng = self.rng
        self._floor_and_ceiling()
        paint = self._wall_material()
        glazed = rng.sample(range(4), rng.choices([1, 2, 3], [6, 3, 1])[0] if self.daylit else rng.randrange(2))
        for side in range(4):
            self._wall(side, self._wall_material() if rng.random() < 0.15 else paint, side in glazed)
        self._furnish()
        area = self.width * self.depth + (self.width + self.depth) * self.height
        daylight = sum(float(lamp.intensity[1]) for lamp in self.lamps) if self.daylit else 0.03 * area
        if not self.daylit or rng.random() < 0.35:
            for add_lamps in rng.sample(
                [self._ceiling_lamps, self._shaded_lamp, self._ceiling_lamps], rng.randint(1, 2)
            ):
                add_lamps(lamp_colour(rng) * daylight * math.exp(rng.uniform(-2.8, 0)))
        mesh = merge(self.meshes + self.furniture + self.props)
        return Scene(mesh, self.sky, self._viewpoint, None, self.lamps)

    def _viewpoint(self, rng: random.Random) -> Viewpoint:
        limit = torch.tensor([self.width / 2 - 0.25, self.height - 0.3, self.depth / 2 - 0.25])
        for _ in range(rng.choices([0, 5], [7, 3])[0]):
            subjects, pitches = rng.choice(
                [(self.props, (-55, -5)), (self.props, (-55, -5)), (self.furniture, (-35, -5))]
            )
            if subjects and ((view := close_up(rng.choice(subjects), rng, pitches)).position.abs() < limit).all():
                return view
        x, z = self._anywhere(0.85)
        view = snapshot_from((x, rng.uniform(0.9, 1.8), z), rng, -9)
        if rng.random() < 0.7:  # people mostly look into a room, not at the nearest wall
            view = view._replace(heading_degrees=math.degrees(math.atan2(-x, z)) + rng.gauss(0, 35))
        return view

    def _anywhere(self, share: float) -> tuple[float, float]:
        return self.rng.uniform(-share, share) * self.width / 2, self.rng.uniform(-share, share) * self.depth / 2

    def _wall_material(self) -> Material:
        rng = self.rng
        pale = random_colour(rng, 0.55 if rng.random() < 0.7 else 0.08, 0.15)
        if rng.random() < 0.55:
            return Material(pale)
        return self.assets.material(
            rng.choice(["wall", "wall", "wall", "wall", "mottled", "floor"]), rng, rng.choice([pale, None])
        )

    def _floor_and_ceiling(self) -> None:
        rng, assets = self.rng, self.assets
        x, z = self.width / 2 + _WALL_METRES, self.depth / 2 + _WALL_METRES
        floor = assets.material(rng.choice(["floor", "floor", "floor", "fabric", "road"]), rng)
        floor = replace(floor, support=True, **random_gloss(rng, 0.6))
        ceiling = Material(random_colour(rng, 0.65, 0.05)) if rng.random() < 0.7 else self._wall_material()
        self.meshes.append(box((-x, -0.2, -z), (x, 0, z)).painted(floor))
        self.meshes.append(box((-x, self.height, -z), (x, self.height + 0.2, z)).painted(ceiling))
        if rng.random() < 0.35:
            rug = replace(assets.material(rng.choice(["fabric", "printed"]), rng), support=True)
            self.meshes.append(block(rng.uniform(1, 2.5), 0.012, rng.uniform(1, 2.5)).painted(rug))
        if rng.random() < (0.7 if self.is_hall else 0.15):
            beam, spacing = assets.paint(rng, 1, 0.1), rng.uniform(1, 4)
            pillared = self.is_hall and rng.random() < 0.5
            for along in torch.arange(-z, z, spacing)[1:].tolist():
                self.meshes.append(box((-x, self.height - 0.25, along), (x, self.height, along + 0.2)).painted(beam))
                for side in (-0.5, 0.5) if pillared else ():
                    self.meshes.append(block(0.35, self.height, 0.35).moved((side * x, 0, along)).painted(beam))

    def _wall(self, side: int, material: Material, glazed: bool) -> None:
        rng = self.rng
        length, back = (self.width, -self.depth / 2) if side % 2 == 0 else (self.depth, -self.width / 2)
        bottom, top = rng.choice([0.05, rng.uniform(0.6, 1.1)]), self.height * rng.uniform(0.72, 0.93)
        openings = self._openings(length) if glazed else []
        edges = [
            -length / 2 - _WALL_METRES,
            *(edge for opening in openings for edge in opening),
            length / 2 + _WALL_METRES,
        ]
        piers = list(pairwise(edges))[::2]
        solid = [(left, right, 0.0, self.height) for left, right in piers]
        solid += [(left, right, *span) for left, right in openings for span in ((0.0, bottom), (top, self.height))]
        parts = [
            box((left, low, -_WALL_METRES), (right, high, 0)).painted(material) for left, right, low, high in solid
        ]
        trim = Material(random_colour(rng, 0.2, 0.15))
        parts.append(box((-length / 2, 0, 0), (length / 2, 0.09, 0.02)).painted(trim))
        for left, right in piers:
            parts += self._hangings(left + 0.3, right - 0.3)
        if openings:
            parts += self._windows(openings, bottom, top, trim, side, back)
        self.meshes.append(merge(parts).moved((0, 0, back)).turned(90 * side))

        for _ in range(rng.randint(1, 3) + 2 * self.is_hall):
            role = rng.choice(["large furniture", "furniture", "furniture", "container"])
            thing = self.assets.thing(role, rng)
            place = (rng.uniform(-0.4, 0.4) * length, 0, back - float(thing.bounds[0][2]) + 0.04)
            self.furniture.append(thing.moved(place).turned(90 * side))

    def _openings(self, length: float) -> list[tuple[float, float]]:
        rng = self.rng
        bays = max(1, round(length / rng.uniform(2, 6)))
        width = length / bays * rng.uniform(0.22, 0.75)
        offset = rng.uniform(0.05, 0.95) * (length / bays - width)
        lefts = [length * (bay / bays - 0.5) + offset for bay in range(bays)]
        return [(left, left + width) for left in lefts]

    def _hangings(self, left: float, right: float) -> list[Mesh]:
        """Pictures, doors and shelves on a stretch of wall."""
        rng, parts = self.rng, []
        for _ in range(rng.randint(0, 3) if right - left > 1 else 0):
            x, low, height, depth = rng.uniform(left, right - 0.9), rng.uniform(1.1, 1.7), rng.uniform(0.25, 0.7), 0.03
            low, height, depth = rng.choices([(low, height, depth), (0, 2.05, 0.05), (low, height, 0.3)], [5, 2, 2])[0]
            width = 0.9 if low == 0 else rng.uniform(0.3, 0.9)
            parts.append(box((x, low, 0), (x + width, low + height, depth)).painted(self.assets.paint(rng, 1)))
        return parts

    def _windows(
        self, openings: list[tuple[float, float]], bottom: float, top: float, trim: Material, side: int, back: float
    ) -> list[Mesh]:
        """Their frames and curtains. The daylight that they let in becomes one lamp."""
        rng, generator = self.rng, generator_from(self.rng)
        shares = torch.quasirandom.SobolEngine(2, True, rng.getrandbits(31)).draw(LAMP_POINTS)
        lefts, rights = torch.tensor(openings)[torch.randperm(LAMP_POINTS, generator=generator) % len(openings)].T
        across, up = torch.lerp(lefts, rights, shares[:, 0]), bottom + (top - bottom) * shares[:, 1]
        cos, sin = math.cos(side * math.pi / 2), math.sin(side * math.pi / 2)
        rotation = torch.tensor([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        points = torch.stack([across, up, torch.full_like(up, back + 0.03)], -1) @ rotation.T
        veiled = rng.random() < 0.25
        inward = rotation @ F.normalize(torch.tensor([0, 0 if veiled else -rng.uniform(0.1, 0.6), 1.0]), dim=0)
        outside = irradiance(self.sky.radiance, -inward[None], 16)[0] / math.pi
        outside = outside * (outside[1] / (outside + 1e-12)) ** rng.uniform(0.2, 0.8)  # sunlit ground whitens it
        area = sum(right - left for left, right in openings) * (top - bottom)
        self.lamps.append(Lamp(points, outside * area, inward, 0.04, area / 30 + 0.05))

        parts, panes, curtain = [], rng.randint(1, 4), self.assets.paint(rng, 1, 0.1)
        for left, right in openings:
            for x in torch.linspace(left, right, panes + 1).tolist():
                parts.append(box((x - 0.025, bottom, -0.1), (x + 0.025, top, -0.05)).painted(trim))
            for y in torch.linspace(bottom, top, rng.randint(2, 4)).tolist():
                parts.append(box((left, y - 0.025, -0.1), (right, y + 0.025, -0.05)).painted(trim))
            if veiled:
                glow = Material(outside / outside.max(), emission=float(outside.max()))
                parts.append(box((left, bottom, -0.13), (right, top, -0.12)).painted(glow))
            for x in (left - 0.4, right) if not self.is_hall and panes % 2 else ():
                folds = [cylinder(0.05, top + 0.1).moved((x + 0.1 * fold + 0.05, 0, 0.07)) for fold in range(4)]
                parts.append(merge(folds).painted(curtain))
        return parts

    def _furnish(self) -> None:
        rng = self.rng
        for _ in range(rng.randint(1, 5) + rng.randint(0, 8) * self.is_hall):
            role = rng.choices(["furniture", "large furniture", "person", "container", "bush"], [6, 1.5, 1.5, 1, 1])[0]
            x, z = self._anywhere(0.8)
            thing = self.assets.thing(role, rng, rng.uniform(0.5, 1.2) if role == "bush" else None)
            self.furniture.append(thing.turned(rng.choice([0, 90, 180, rng.uniform(0, 360)])).moved((x, 0, z)))
        for _ in range(rng.randint(1, 2)):
            table = self.assets.thing("table", rng).turned(rng.choice([0, 90]))
            x, z = self._anywhere(0.7)
            self.furniture.append(table.moved((x, 0, z)))
            low, high = self.furniture[-1].bounds
            half_extent = 0.38 * (high - low)[::2]
            self.props += [prop.moved((x, float(high[1]), z)) for prop in scatter_props(half_extent, self.assets, rng)]

    def _ceiling_lamps(self, intensity: Tensor) -> None:
        rng = self.rng
        rows, columns = (rng.randint(2, 4), rng.randint(1, 4)) if self.is_hall or rng.random() < 0.3 else (1, 1)
        drop, radius, (x, z) = rng.choice([0.03, rng.uniform(0.2, 0.7)]), rng.uniform(0.06, 0.2), self._anywhere(0.5)
        centres = [
            (
                self.width * ((row + 0.5) / rows - 0.5) + x / rows,
                self.height - drop - 2.2 * radius,
                self.depth * ((column + 0.5) / columns - 0.5) + z / columns,
            )
            for row in range(rows)
            for column in range(columns)
        ]
        rng.shuffle(centres)
        stretch = rng.choice([1, 1, 5]) if len(centres) > 1 else 1
        glow = Material(intensity / intensity.max(), emission=float(intensity.max()) / len(centres) / radius**2 / 3)
        shade = sphere(5).scaled((radius * stretch, radius / 2, radius)).painted(glow)
        self.meshes += [shade.moved((x, y + 1.6 * radius, z)) for x, y, z in centres]
        lamp = Lamp.bulbs(centres, radius, intensity, rng)
        hard = len(centres) == 1 and radius < 0.09
        self.lamps.append(replace(lamp, spill=0.05 if drop < 0.1 else rng.uniform(0.2, 1), hard=hard))

    def _shaded_lamp(self, intensity: Tensor) -> None:
        rng = self.rng
        places = [self._anywhere(0.88) for _ in range(rng.randint(1, 2))]
        height, intensity = rng.uniform(0.9, 1.7), intensity / 3
        glow = Material(intensity / intensity.max(), emission=float(intensity.max()) * 3)
        for x, z in places:
            self.meshes.append(cylinder(0.02, height - 0.1).moved((x, 0, z)))
            self.meshes.append(lathe((0.11, 0.17), (0.14, -0.14)).painted(glow).moved((x, height, z)))
        self.lamps.append(Lamp.bulbs([(x, height, z) for x, z in places], 0.24, intensity, rng))
