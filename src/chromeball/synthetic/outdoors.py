"""Random streets, yards, fields, woods and shores, by day and by night."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch

from chromeball.synthetic.assets import Assets, leaf_colour, random_gloss
from chromeball.synthetic.buildings import building, street
from chromeball.synthetic.meshes import Material, Mesh, cylinder, merge, sphere
from chromeball.synthetic.scene import Lamp, Scene, Viewpoint, close_up, lamp_colour, snapshot_from
from chromeball.synthetic.skies import Sky
from chromeball.synthetic.terrain import Terrain, ground_patches, litter, water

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
    (place,) = rng.choices(list(_CONTENTS), [3, 2, 0, 0, 0] if night else [3, 3, 3, 1, 1])
    built_up = place in ("street", "yard")
    terrain = Terrain(rng, slope=0 if built_up else rng.choice([0, 0, 0.02, 0.06, 0.13]))
    ground = _ground_material(place, assets, rng)
    half_width = rng.uniform(3, 12)

    scenery = [terrain.mesh().painted(ground)]
    if place == "street":
        scenery += street(half_width, assets, rng)
    elif place == "shore":
        scenery.append(water(assets, rng))
    else:
        buildings = rng.randint(1, 7) if built_up else rng.choice([0, 0, 2])
        scenery += _far_things(terrain, assets, rng, buildings)
    if built_up:
        scenery += ground_patches(assets, rng)
    if rng.random() < 0.6:
        scenery.append(litter(terrain, rng, assets.mean_albedo(ground)))

    subjects: list[Mesh] = []
    for role, thing in _near_things(place, terrain, half_width, assets, rng):
        (scenery if role == "tree" else subjects).append(thing)
    posts, lamps = _street_lamps(half_width, rng) if night else ([], [])
    viewpoint = partial(_viewpoint, subjects, terrain, half_width)
    return Scene(merge(scenery + posts + subjects), sky, viewpoint, assets.mean_albedo(ground), lamps, outdoors=True)


def _viewpoint(subjects: list[Mesh], terrain: Terrain, half_width: float, rng: random.Random) -> Viewpoint:
    if subjects and rng.random() < 0.45:
        subject = rng.choice(subjects)
        return close_up(subject, rng, pitches=rng.choice([(-18, 5), (-18, 5), (-55, -10)]))
    x, y, z = terrain.at(rng.uniform(-0.8, 0.8) * min(half_width, 8), rng.uniform(-10, 10))
    in_the_hand, unusual = rng.uniform(1, 1.9), rng.uniform(0.3, 8)
    (height,) = rng.choices([in_the_hand, unusual], [6, 1])
    return snapshot_from((x, y + height, z), rng)


def _ground_material(place: str, assets: Assets, rng: random.Random) -> Material:
    if place == "street" or (place == "yard" and rng.random() < 0.65):
        material = assets.material(rng.choice(["road", "road", "road", "floor"]), rng)
        return replace(material, support=True, **random_gloss(rng, 0.15))
    plain = torch.tensor(rng.choice([_SAND, _SAND, _SNOW])) * rng.uniform(0.6, 1)
    colour = plain if place == "shore" else rng.choices([None, leaf_colour(rng), plain], [4, 5, 1.5])[0]
    role = "soil" if colour is None else rng.choice(["soil", "soil", "mottled"])
    return replace(assets.material(role, rng, colour), support=True)


def _near_things(
    place: str, terrain: Terrain, half_width: float, assets: Assets, rng: random.Random
) -> Iterator[tuple[str, Mesh]]:
    """Each with its role."""
    crowding = math.exp(rng.uniform(-1.2, 0.5))
    for role, count in _CONTENTS[place].items():
        spread = 13 if role in ("tree", "vehicle") else 6.5
        for _ in range(round(count * crowding * rng.uniform(0.3, 1.7))):
            x, z = rng.gauss(0, spread), rng.gauss(0, spread)
            if place == "street":
                x = rng.uniform(-half_width, half_width)
            thing = assets.thing(role, rng).turned(rng.uniform(0, 360))
            yield role, thing.moved(terrain.at(x, z))


def _far_things(terrain: Terrain, assets: Assets, rng: random.Random, buildings: int) -> list[Mesh]:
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


def _street_lamps(half_width: float, rng: random.Random) -> tuple[list[Mesh], list[Lamp]]:
    """One that casts hard shadows, and a group that only gives soft light."""
    meshes, lamps = [], []
    for count in (1, rng.randint(2, 8)):
        height, colour = rng.uniform(3, 8), lamp_colour(rng)
        heads = [(rng.uniform(-half_width, half_width), height, rng.gauss(0, 4 + 2 * count)) for _ in range(count)]
        globe = sphere(4).scaled(0.22).painted(Material.glowing(4000 * colour / colour.max()))
        for x, _, z in heads:
            meshes.append(cylinder(0.05, height + 0.4).moved((x + 0.5, 0, z)))
            meshes.append(globe.moved((x, height + 0.4, z)))
        on_ground = math.exp(rng.uniform(2, 4.5))
        lamp = Lamp.bulbs(heads, 0.12, colour * count * height**2 * on_ground, rng)
        lamps.append(replace(lamp, spill=0.3, hard=count == 1))
    return meshes, lamps
