"""Random streets, yards, fields, woods and shores, by day and by night."""

import math
import random
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.light.frame import direction, sample
from chromeball.synthetic.assets import Assets, leaf_colour, random_gloss
from chromeball.synthetic.meshes import Material, Mesh, block, box, cylinder, merge, smooth_surface, sphere, triangulate
from chromeball.synthetic.scene import Lamp, Scene, Viewpoint, close_up, lamp_colour, snapshot_from
from chromeball.synthetic.skies import Sky
from chromeball.synthetic.textures import fractal_noise, generator_from, random_colour

_CONTENTS = {
    "street": {"vehicle": 5, "person": 7, "street": 8, "container": 7, "tree": 4, "bush": 4, "furniture": 2},
    "yard": {"person": 5, "container": 9, "furniture": 5, "table": 2, "vehicle": 2, "street": 4, "bush": 8, "tree": 5},
    "field": {"person": 4, "animal": 5, "bush": 12, "tree": 6, "street": 2, "container": 3, "vehicle": 1},
    "wood": {"tree": 34, "bush": 18, "person": 2, "animal": 1},
    "shore": {"person": 5, "bush": 4, "container": 3, "street": 1, "furniture": 1},
}
"""About how many of each role a place holds."""
_SAND, _SNOW = (0.45, 0.37, 0.26), (0.8, 0.82, 0.85)


def outdoor_scene(sky: Sky, assets: Assets, rng: random.Random, night: bool = False) -> Scene:
    place = rng.choices(list(_CONTENTS), [3, 3, 3, 1, 1] if not night else [3, 2, 0, 0, 0])[0]
    built_up = place in ("street", "yard")
    terrain = _Terrain(rng, hills=0 if built_up else rng.choice([0, 0, 0.02, 0.06, 0.13]))
    ground = _ground_material(place, assets, rng)
    meshes = [terrain.mesh().painted(ground)]
    half_width = rng.uniform(3, 12)
    if place == "street":
        meshes += _street(half_width, assets, rng)
    elif place == "shore":
        meshes.append(_water(assets, rng))
    else:
        meshes += _far_things(terrain, assets, rng, buildings=rng.randint(1, 7) if built_up else rng.choice([0, 0, 2]))
    if built_up:
        meshes += _ground_patches(assets, rng)
    if rng.random() < 0.6:
        meshes.append(_litter(terrain, rng, assets.mean_albedo(ground)))

    subjects: list[Mesh] = []
    crowding = math.exp(rng.uniform(-1.2, 0.5))
    for role, count in _CONTENTS[place].items():
        for _ in range(round(count * crowding * rng.uniform(0.3, 1.7))):
            reach = 26 if role in ("tree", "vehicle") else 13
            x, z = rng.gauss(0, reach / 2), rng.gauss(0, reach / 2)
            x = rng.uniform(-half_width, half_width) if place == "street" else x
            thing = assets.thing(role, rng).turned(rng.uniform(0, 360)).moved(terrain.at(x, z))
            (meshes if role == "tree" else subjects).append(thing)
    lamps: list[Lamp] = []
    if night:
        posts, lamps = _street_lamps(half_width, rng)
        meshes += posts

    def viewpoint(rng: random.Random) -> Viewpoint:
        if subjects and rng.random() < 0.45:
            return close_up(rng.choice(subjects), rng, rng.choice([(-18, 5), (-18, 5), (-55, -10)]))
        x, y, z = terrain.at(rng.uniform(-0.8, 0.8) * min(half_width, 8), rng.uniform(-10, 10))
        return snapshot_from((x, y + rng.choices([rng.uniform(1, 1.9), rng.uniform(0.3, 8)], [6, 1])[0], z), rng)

    return Scene(merge(meshes + subjects), sky, viewpoint, assets.mean_albedo(ground), lamps, outdoors=True)


class _Terrain:
    """Nearly level in the middle, with hills further out."""

    def __init__(self, rng: random.Random, hills: float) -> None:
        self.radius = rng.uniform(25, 70) if hills < 0.05 else 300
        self.hills, self.noise = hills, fractal_noise(128, rng, rng.uniform(1.6, 2.2))[..., None]

    def heights(self, places: Tensor) -> Tensor:
        distances = places.norm(dim=-1)
        warped = places / (distances[..., None] * self.radius + 1).sqrt()  # finer detail near the middle
        return self.hills * (distances - 4).clamp(min=0) * (sample(self.noise, warped)[..., 0] + 0.3) / 1.5

    def at(self, x: float, z: float) -> tuple[float, float, float]:
        return x, float(self.heights(torch.tensor([[x, z]]))) if self.hills else 0.0, z

    def mesh(self) -> Mesh:
        rings, spokes = (44, 96) if self.hills else (2, 24)
        outward = direction(torch.linspace(0, -2 * math.pi, spokes + 1), torch.zeros(1))
        grid = (self.radius * torch.linspace(0.001, 1, rings) ** 2.5)[:, None, None] * outward
        grid[..., 1] = self.heights(grid[..., ::2])
        return smooth_surface(grid)


def building(assets: Assets, rng: random.Random, width: float, depth: float) -> Mesh:
    """Storeys of windows with sills on every side, under a flat or a gabled roof with eaves."""
    storeys = rng.choices([1, 2, 3, 5], [3, 4, 2, 1])[0]
    height, eaves = 3.0 * storeys + 0.4, rng.uniform(0.1, 0.7)
    wall = assets.material(
        rng.choice(["wall", "wall", "mottled"]), rng, rng.choice([None, random_colour(rng, 0.25, 0.3)])
    )
    trim, glass = Material(random_colour(rng, 0.1, 0.3)), Material((0.02, 0.025, 0.03), reflectance=0.08, shininess=400)
    ridge = rng.choice([0.2, rng.uniform(0.2, 0.45) * depth])
    profile = torch.tensor([[0, -1], [ridge, 0], [0, 1], [0, -1]]) * torch.tensor([1, depth / 2 + eaves])
    ends = [torch.cat([torch.full((4, 1), side * (width / 2 + eaves)), profile], -1) for side in (-1, 1)]
    roof = Mesh.flat(torch.cat([triangulate(torch.stack(ends)), torch.stack(ends)[:, :3]])).moved((0, height, 0))
    parts = [block(width, height, depth).painted(wall), roof.painted(assets.paint(rng, 3))]

    pane, sill, spacing = rng.uniform(0.35, 0.8), rng.choice([0.1, 0.2, 0.7]), rng.uniform(2, 3.5)
    opening = merge(
        [
            box((-pane, 1, 0), (pane, 2.4, 0.03)).painted(glass),
            box((-pane - 0.1, 0.88, 0), (pane + 0.1, 1, sill)).painted(trim),
            box((-pane - 0.1, 2.4, 0), (pane + 0.1, 2.5, 0.12)).painted(trim),
        ]
    )
    for turn, (along, out) in zip((0, 90, 180, 270), [(width, depth), (depth, width)] * 2, strict=True):
        bays = max(1, int(along / spacing))
        row = merge([opening.moved((((bay + 0.5) / bays - 0.5) * along, 0, out / 2)) for bay in range(bays)]).turned(
            turn
        )
        parts += [row.moved((0, 3.0 * storey, 0)) for storey in range(storeys)]
    return merge(parts)


def _ground_material(place: str, assets: Assets, rng: random.Random) -> Material:
    if place == "street" or (place == "yard" and rng.random() < 0.65):
        material = assets.material(rng.choice(["road", "road", "road", "floor"]), rng)
        return replace(material, support=True, **random_gloss(rng, 0.15))
    plain = torch.tensor(rng.choice([_SAND, _SAND, _SNOW])) * rng.uniform(0.6, 1)
    colour = plain if place == "shore" else rng.choices([None, leaf_colour(rng), plain], [4, 5, 1.5])[0]
    role = "soil" if colour is None else rng.choice(["soil", "soil", "mottled"])
    return replace(assets.material(role, rng, colour), support=True)


def _street(half_width: float, assets: Assets, rng: random.Random) -> list[Mesh]:
    meshes = []
    pavement = replace(assets.material("road", rng), support=True)
    for side in (-1, 1):
        meshes.append(box((side * (half_width - 1.8), -1, -60), (side * 30, 0.04, 60)).painted(pavement))
        along, gaps = -45.0, rng.choice([0.1, 0.3, 0.8])
        while along < 45:
            width, depth = rng.uniform(6, 16), rng.uniform(6, 10)
            if rng.random() > gaps:
                house = building(assets, rng, width, depth).turned(90)
                set_back = half_width + depth / 2 + rng.uniform(0.3, 2)
                meshes.append(house.moved((side * set_back, 0, along + width / 2)))
            along += width + rng.choice([0, 2])
    line = Material((0.7, 0.7, rng.choice([0.7, 0.1])), support=True)
    dashes = [box((-0.07, -1, start), (0.07, 0.004, start + 3)).painted(line) for start in range(-42, 42, 7)]
    return meshes + dashes * (rng.random() < 0.6)


def _far_things(terrain: _Terrain, assets: Assets, rng: random.Random, buildings: int) -> list[Mesh]:
    """Buildings and a belt of trees around the open ground."""
    meshes, grid_degrees = [], rng.uniform(0, 90)
    for index in range(buildings + rng.choice([0, 0, 8, 20])):
        if index >= buildings:
            thing, distance = assets.thing("tree", rng, rng.uniform(6, 16)), rng.uniform(20, 55)
        elif rng.random() < 0.25:
            thing, distance = assets.thing("building", rng), rng.uniform(14, 35)
        else:
            thing, distance = building(assets, rng, rng.uniform(6, 22), rng.uniform(5, 10)), rng.uniform(13, 38)
        bearing = rng.uniform(0, 2 * math.pi)
        place = terrain.at(distance * math.cos(bearing), distance * math.sin(bearing))
        meshes.append(thing.turned(grid_degrees + 90 * rng.randrange(4)).moved(place))
    return meshes


def _ground_patches(assets: Assets, rng: random.Random) -> list[Mesh]:
    """Lawns, paths and repairs: edges on the ground that are not shadows."""
    patches = []
    for layer in range(rng.randint(0, 5)):
        material = replace(assets.material(rng.choice(["road", "soil"]), rng), support=True)
        patch = block(rng.uniform(1, 8), 0.006 + 0.002 * layer, rng.uniform(2, 30)).painted(material)
        patches.append(
            patch.turned(rng.choice([0, 90, rng.uniform(0, 180)])).moved((rng.gauss(0, 7), 0, rng.gauss(0, 7)))
        )
    return patches


def _litter(terrain: _Terrain, rng: random.Random, ground_colour: Tensor) -> Mesh:
    """Thousands of blades, leaves or stones, whose tiny shadows make ground look different towards the sun."""
    generator, count = generator_from(rng), rng.choice([500, 5000, 25000])
    places = 6 * torch.randn(count, 2, generator=generator)
    feet = torch.stack([places[:, 0], terrain.heights(places), places[:, 1]], -1)
    size = rng.uniform(0.008, 0.028) * torch.randn(count, 1, 1, generator=generator).mul(0.35).exp()
    corners = torch.randn(count, 3, 3, generator=generator) * torch.tensor([1.0, 0, 1])
    corners[:, 2, 1] = rng.uniform(0.7, 5)
    colour = rng.choice([leaf_colour(rng), ground_colour, ground_colour])
    return Mesh.flat(feet[:, None] + size * corners).painted(Material(colour))


def _water(assets: Assets, rng: random.Random) -> Mesh:
    colour = torch.tensor([rng.uniform(0.005, 0.04), rng.uniform(0.03, 0.08), rng.uniform(0.03, 0.1)])
    material = replace(assets.material("mottled", rng, colour), reflectance=0.02, shininess=rng.uniform(25, 200))
    across = torch.linspace(-1, 1, 90)
    x, z = torch.meshgrid(
        rng.uniform(3, 12) + 900 * ((across + 1) / 2) ** 4, 900 * across**5 + 30 * across, indexing="ij"
    )
    calm = smooth_surface(torch.stack([x, torch.full_like(x, 0.02), z], -1))
    ripples = triangulate(rng.uniform(0.02, 0.12) * torch.randn(90, 90, 3, generator=generator_from(rng)))
    return replace(calm, normals=calm.normals + ripples).painted(material)


def _street_lamps(half_width: float, rng: random.Random) -> tuple[list[Mesh], list[Lamp]]:
    meshes, lamps = [], []
    for count in (1, rng.randint(2, 8)):
        height, colour = rng.uniform(3, 8), lamp_colour(rng)
        heads = [(rng.uniform(-half_width, half_width), height, rng.gauss(0, 4 + 2 * count)) for _ in range(count)]
        for x, _, z in heads:
            meshes.append(cylinder(0.05, height + 0.4).moved((x + 0.5, 0, z)))
            globe = sphere(4).scaled(0.22).painted(Material(colour / colour.max(), emission=4000))
            meshes.append(globe.moved((x, height + 0.4, z)))
        lamp = Lamp.bulbs(heads, 0.12, colour * count * height**2 * math.exp(rng.uniform(2, 4.5)), rng)
        lamps.append(replace(lamp, spill=0.3, hard=count == 1))
    return meshes, lamps
