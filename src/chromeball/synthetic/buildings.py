"""Random buildings, and the streets that they line."""

import random
from dataclasses import replace

import torch

from chromeball.synthetic.assets import Assets
from chromeball.synthetic.meshes import Material, Mesh, block, box, merge, triangulate
from chromeball.synthetic.textures import random_colour

_STOREY_METRES = 3.0
_GLASS = Material((0.02, 0.025, 0.03), reflectance=0.08, shininess=400)


def building(assets: Assets, rng: random.Random, width: float, depth: float) -> Mesh:
    """Storeys of windows with sills on every side, under a flat or a gabled roof with eaves."""
    (storeys,) = rng.choices([1, 2, 3, 5], [3, 4, 2, 1])
    height = _STOREY_METRES * storeys + 0.4
    eaves = rng.uniform(0.1, 0.7)
    role = rng.choice(["wall", "wall", "mottled"])
    wall = assets.material(role, rng, rng.choice([None, random_colour(rng, 0.25, 0.3)]))
    trim = Material(random_colour(rng, 0.1, 0.3))
    ridge = rng.choice([0.2, rng.uniform(0.2, 0.45) * depth])
    roof = _gable(width / 2 + eaves, ridge, depth / 2 + eaves).moved((0, height, 0))
    parts = [block(width, height, depth).painted(wall), roof.painted(assets.paint(rng, 3))]

    window = _window(trim, rng)
    spacing = rng.uniform(2, 3.5)
    for side in range(4):
        along, across = (width, depth) if side % 2 == 0 else (depth, width)
        bays = max(1, int(along / spacing))
        places = [((bay + 0.5) / bays - 0.5) * along for bay in range(bays)]
        row = merge([window.moved((x, 0, across / 2)) for x in places]).turned(90 * side)
        parts += [row.moved((0, _STOREY_METRES * storey, 0)) for storey in range(storeys)]
    return merge(parts)


def street(half_width: float, assets: Assets, rng: random.Random) -> list[Mesh]:
    """Pavements, houses and road markings, along Z."""
    meshes = []
    pavement = replace(assets.material("road", rng), support=True)
    for side in (-1, 1):
        kerb = side * (half_width - 1.8)
        meshes.append(box((kerb, -1, -60), (side * 30, 0.04, 60)).painted(pavement))
        empty_share = rng.choice([0.1, 0.3, 0.8])
        along = -45.0
        while along < 45:
            width, depth = rng.uniform(6, 16), rng.uniform(6, 10)
            if rng.random() > empty_share:
                house = building(assets, rng, width, depth).turned(90)
                set_back = half_width + depth / 2 + rng.uniform(0.3, 2)
                meshes.append(house.moved((side * set_back, 0, along + width / 2)))
            along += width + rng.choice([0, 2])
    white_or_yellow = Material((0.7, 0.7, rng.choice([0.7, 0.1])), support=True)
    if rng.random() < 0.6:
        dash = box((-0.07, -1, 0), (0.07, 0.004, 3))
        meshes += [dash.moved((0, 0, start)).painted(white_or_yellow) for start in range(-42, 42, 7)]
    return meshes


def _gable(half_length: float, ridge: float, half_depth: float) -> Mesh:
    outline = [(0, -half_depth), (ridge, 0), (0, half_depth), (0, -half_depth)]
    ends = torch.tensor([[(x, y, z) for y, z in outline] for x in (-half_length, half_length)])
    return Mesh.flat(torch.cat([triangulate(ends), ends[:, :3]]))


def _window(trim: Material, rng: random.Random) -> Mesh:
    half = rng.uniform(0.35, 0.8)
    sill_depth = rng.choice([0.1, 0.2, 0.7])
    pane = box((-half, 1, 0), (half, 2.4, 0.03))
    sill = box((-half - 0.1, 0.88, 0), (half + 0.1, 1, sill_depth))
    lintel = box((-half - 0.1, 2.4, 0), (half + 0.1, 2.5, 0.12))
    return merge([pane.painted(_GLASS), sill.painted(trim), lintel.painted(trim)])
