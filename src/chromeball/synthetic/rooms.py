"""Random rooms and halls, with furniture, laid tables, windows and lamps."""

import itertools
import math
import random
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.synthetic.assets import Assets, random_gloss
from chromeball.synthetic.meshes import Material, Mesh, block, box, cylinder, lathe, merge, sphere
from chromeball.synthetic.scene import Lamp, Scene, Viewpoint, close_up, lamp_colour, snapshot_from
from chromeball.synthetic.skies import Sky
from chromeball.synthetic.tabletops import scatter_props
from chromeball.synthetic.textures import random_colour
from chromeball.synthetic.walls import THICKNESS, Placing, Wall

_LOOSE_THINGS = {"furniture": 6, "large furniture": 1.5, "person": 1.5, "container": 1, "bush": 1}
"""What stands away from the walls, each role with its weight."""


def room_scene(sky: Sky, assets: Assets, rng: random.Random) -> Scene:
    return _Room(sky, assets, rng).scene()


class _Room:
    """Its floor is centred on the origin."""

    def __init__(self, sky: Sky, assets: Assets, rng: random.Random) -> None:
        self.assets, self.rng = assets, rng
        self.is_hall = rng.random() < 0.27
        sides = (6, 22) if self.is_hall else (3, 7)
        self.width, self.depth = rng.uniform(*sides), rng.uniform(*sides)
        self.height = rng.uniform(3, 7) if self.is_hall else rng.uniform(2.4, 3.2)
        self.daylit = rng.random() < 0.72
        sun_shines_in = self.daylit and rng.random() < 0.3
        sky = sky if self.daylit else sky.scaled(0.002)
        self.sky = sky if sun_shines_in else Sky(sky.radiance)
        self.meshes: list[Mesh] = []
        self.lamps: list[Lamp] = []
        self.furniture: list[Mesh] = []
        self.props: list[Mesh] = []

    def scene(self) -> Scene:
        rng = self.rng
        self._add_floor_and_ceiling()
        if rng.random() < (0.7 if self.is_hall else 0.15):
            self._add_beams()
        self._add_walls()
        self._add_loose_things()
        self._add_tables()
        if not self.daylit or rng.random() < 0.35:
            self._add_lamps()
        mesh = merge(self.meshes + self.furniture + self.props)
        return Scene(mesh, self.sky, self._viewpoint, ground_albedo=None, lamps=self.lamps)

    def _viewpoint(self, rng: random.Random) -> Viewpoint:
        limit = torch.tensor([self.width / 2 - 0.25, self.height - 0.3, self.depth / 2 - 0.25])
        (close_up_attempts,) = rng.choices([0, 5], [7, 3])
        for _ in range(close_up_attempts):
            subjects = rng.choice([self.props, self.props, self.furniture])
            steepest_pitch = -55 if subjects is self.props else -35
            view = close_up(rng.choice(subjects), rng, (steepest_pitch, -5))
            if (view.position.abs() < limit).all():
                return view
        x, z = self._anywhere(0.85)
        view = snapshot_from((x, rng.uniform(0.9, 1.8), z), rng, usual_pitch=-9)
        if rng.random() < 0.7:  # people mostly look into a room, not at the nearest wall
            towards_centre = math.degrees(math.atan2(-x, z))
            view = view._replace(heading_degrees=towards_centre + rng.gauss(0, 35))
        return view

    def _anywhere(self, share: float) -> tuple[float, float]:
        """A place on that share of the floor's width and depth."""
        x = self.rng.uniform(-share, share) * self.width / 2
        z = self.rng.uniform(-share, share) * self.depth / 2
        return x, z

    def _wall_material(self) -> Material:
        rng = self.rng
        darkest = 0.55 if rng.random() < 0.7 else 0.08
        colour = random_colour(rng, darkest, saturation=0.15)
        if rng.random() < 0.55:
            return Material(colour)
        role = rng.choice(["wall"] * 4 + ["mottled", "floor"])
        return self.assets.material(role, rng, rng.choice([colour, None]))

    def _slab(self, bottom: float) -> Mesh:
        return block(self.width + 2 * THICKNESS, 0.2, self.depth + 2 * THICKNESS).moved((0, bottom, 0))

    def _add_floor_and_ceiling(self) -> None:
        rng, assets = self.rng, self.assets
        floor = assets.material(rng.choice(["floor"] * 3 + ["fabric", "road"]), rng)
        floor = replace(floor, support=True, **random_gloss(rng, 0.6))
        is_white = rng.random() < 0.7
        ceiling = Material(random_colour(rng, 0.65, 0.05)) if is_white else self._wall_material()
        self.meshes += [self._slab(-0.2).painted(floor), self._slab(self.height).painted(ceiling)]
        if rng.random() < 0.35:
            rug = replace(assets.material(rng.choice(["fabric", "printed"]), rng), support=True)
            self.meshes.append(block(rng.uniform(1, 2.5), 0.012, rng.uniform(1, 2.5)).painted(rug))

    def _add_beams(self) -> None:
        x, z = self.width / 2 + THICKNESS, self.depth / 2 + THICKNESS
        material = self.assets.paint(self.rng, 1, darkest=0.1)
        spacing = self.rng.uniform(1, 4)
        has_pillars = self.is_hall and self.rng.random() < 0.5
        for along in torch.arange(-z, z, spacing)[1:].tolist():
            parts = [box((-x, self.height - 0.25, along), (x, self.height, along + 0.2))]
            if has_pillars:
                parts += [block(0.35, self.height, 0.35).moved((side * x, 0, along)) for side in (-0.5, 0.5)]
            self.meshes.append(merge(parts).painted(material))

    def _add_walls(self) -> None:
        rng = self.rng
        usual = self._wall_material()
        glazed_walls = rng.choices([1, 2, 3], [6, 3, 1])[0] if self.daylit else rng.randrange(2)
        glazed = rng.sample(range(4), glazed_walls)
        for side in range(4):
            length, across = (self.width, self.depth) if side % 2 == 0 else (self.depth, self.width)
            placing = Placing(length, self.height, across / 2, 90 * side)
            material = self._wall_material() if rng.random() < 0.15 else usual
            wall = Wall(placing, side in glazed, self.assets, rng)
            mesh, daylight = wall.build(material, self.sky, may_have_curtains=not self.is_hall)
            self.meshes.append(mesh)
            self.lamps += daylight
            self._add_furniture_against(placing)

    def _add_furniture_against(self, wall: Placing) -> None:
        rng = self.rng
        for _ in range(rng.randint(1, 3) + 2 * self.is_hall):
            role = rng.choice(["large furniture", "furniture", "furniture", "container"])
            thing = self.assets.thing(role, rng)
            its_back = float(thing.bounds[0][2])
            place = (rng.uniform(-0.4, 0.4) * wall.length, 0, 0.04 - its_back)
            self.furniture.append(wall.put(thing.moved(place)))

    def _add_loose_things(self) -> None:
        rng = self.rng
        for _ in range(rng.randint(1, 5) + rng.randint(0, 8) * self.is_hall):
            (role,) = rng.choices(list(_LOOSE_THINGS), list(_LOOSE_THINGS.values()))
            x, z = self._anywhere(0.8)
            metres = rng.uniform(0.5, 1.2) if role == "bush" else None
            thing = self.assets.thing(role, rng, metres)
            turn = rng.choice([0, 90, 180, rng.uniform(0, 360)])
            self.furniture.append(thing.turned(turn).moved((x, 0, z)))

    def _add_tables(self) -> None:
        rng = self.rng
        for _ in range(rng.randint(1, 2)):
            table = self.assets.thing("table", rng).turned(rng.choice([0, 90]))
            low, high = table.bounds
            x, z = self._anywhere(0.7)
            self.furniture.append(table.moved((x, 0, z)))
            props = scatter_props(0.38 * (high - low)[::2], self.assets, rng)
            self.props += [prop.moved((x, float(high[1]), z)) for prop in props]

    def _add_lamps(self) -> None:
        """No brighter than the daylight, or at night than what would suit the room's size."""
        rng = self.rng
        if self.daylit:
            brightest = sum(float(lamp.intensity[1]) for lamp in self.lamps)
        else:
            brightest = 0.03 * (self.width * self.depth + (self.width + self.depth) * self.height)
        kinds = [self._add_ceiling_lamps, self._add_standard_lamps, self._add_ceiling_lamps]
        for add in rng.sample(kinds, rng.randint(1, 2)):
            add(lamp_colour(rng) * brightest * math.exp(rng.uniform(-2.8, 0)))

    def _add_ceiling_lamps(self, intensity: Tensor) -> None:
        rng = self.rng
        is_grid = self.is_hall or rng.random() < 0.3
        rows, columns = (rng.randint(2, 4), rng.randint(1, 4)) if is_grid else (1, 1)
        drop = rng.choice([0.03, rng.uniform(0.2, 0.7)])
        radius = rng.uniform(0.06, 0.2)
        shift_x, shift_z = self._anywhere(0.5)
        centres = []
        for row, column in itertools.product(range(rows), range(columns)):
            x = self.width * ((row + 0.5) / rows - 0.5) + shift_x / rows
            z = self.depth * ((column + 0.5) / columns - 0.5) + shift_z / columns
            centres.append((x, self.height - drop - 2.2 * radius, z))
        rng.shuffle(centres)

        elongation = rng.choice([1, 1, 5]) if is_grid else 1
        glow = Material.glowing(intensity / (3 * len(centres) * radius**2))
        shade = sphere(5).scaled((radius * elongation, radius / 2, radius)).painted(glow)
        self.meshes += [shade.moved((x, y + 1.6 * radius, z)) for x, y, z in centres]
        lamp = Lamp.bulbs(centres, radius, intensity, rng)
        spill = 0.05 if drop < 0.1 else rng.uniform(0.2, 1)
        self.lamps.append(replace(lamp, spill=spill, hard=not is_grid and radius < 0.09))

    def _add_standard_lamps(self, intensity: Tensor) -> None:
        places = [self._anywhere(0.88) for _ in range(self.rng.randint(1, 2))]
        height = self.rng.uniform(0.9, 1.7)
        shade = lathe((0.11, 0.17), (0.14, -0.14)).painted(Material.glowing(intensity))
        for x, z in places:
            self.meshes += [cylinder(0.02, height - 0.1).moved((x, 0, z)), shade.moved((x, height, z))]
        self.lamps.append(Lamp.bulbs([(x, height, z) for x, z in places], 0.24, intensity / 3, self.rng))
