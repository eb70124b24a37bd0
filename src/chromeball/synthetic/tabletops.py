"""Things seen from close by under any distant light: on a table or a floor, or cut out against a plain background."""

import math
import random
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.light.frame import direction
from chromeball.synthetic.assets import Assets, random_gloss
from chromeball.synthetic.meshes import Material, Mesh, box, merge
from chromeball.synthetic.scene import Lamp, Scene, close_up, lamp_colour
from chromeball.synthetic.skies import Sky
from chromeball.synthetic.textures import random_colour


def scatter_props(half_extent: Tensor, assets: Assets, rng: random.Random) -> list[Mesh]:
    """Small things on a level rectangle around the origin."""
    half_width, half_depth = half_extent.tolist()
    props = []
    for _ in range(rng.randint(2, 9)):
        prop = assets.thing(rng.choices(["prop", "container", "bush"], [8, 1, 1])[0], rng, rng.uniform(0.08, 0.35))
        place = (rng.uniform(-half_width, half_width), 0, rng.uniform(-half_depth, half_depth))
        props.append(prop.turned(rng.uniform(0, 360)).moved(place))
    return props


def tabletop_scene(sky: Sky, assets: Assets, rng: random.Random, outdoors: bool) -> Scene:
    """A table's worth of props, or a floor's worth of furniture, with the panorama behind."""
    if rng.random() < 0.55:
        half, pitches = rng.uniform(0.5, 1.5), (-65, -8)
        things = scatter_props(torch.tensor([0.45, 0.45]), assets, rng)
    else:
        half, pitches = rng.uniform(3, 6), (-30, 0)
        roles = rng.choices(["furniture", "person", "container", "table", "large furniture"], k=rng.randint(2, 7))
        things = [assets.thing(role, rng).turned(rng.uniform(0, 360)) for role in roles]
        things = [thing.moved((rng.gauss(0, 1.4), 0, rng.gauss(0, 1.4))) for thing in things]
    surface = replace(assets.paint(rng, half, 0.1), support=True, **random_gloss(rng, 0.4))
    mesh = merge([box((-half, -0.04, -half), (half, 0, half)).painted(surface), *things])
    albedo = assets.mean_albedo(surface)
    return Scene(mesh, sky, lambda rng: close_up(rng.choice(things), rng, pitches), albedo, outdoors=outdoors)


def cut_out_scene(sky: Sky, assets: Assets, rng: random.Random) -> Scene:
    """One subject on seamless paper or on nothing, under the panorama or a studio's softbox."""
    role = rng.choice(["prop", "prop", "furniture", "person", "vehicle", "container", "animal"])
    subject = assets.thing(role, rng, 1).turned(rng.uniform(0, 360))
    lamps = []
    if rng.random() < 0.5:
        sky = Sky(torch.ones(16, 32, 3))
        place = 4 * direction(torch.tensor(rng.uniform(-math.pi, math.pi)), torch.tensor(rng.uniform(0.15, 1.2)))
        intensity = lamp_colour(rng) ** 0.3 * 16 * math.exp(rng.uniform(1, 3.5))
        lamps.append(Lamp.bulbs([place], rng.uniform(0.3, 1.3), intensity, rng))
    paper = rng.choices([torch.full((3,), 0.9), random_colour(rng, 0.005)], [3, 2])[0]
    meshes = [subject]
    if rng.random() < 0.4:
        meshes.append(box((-60, -1, -60), (60, 0, 60)).painted(Material(paper, support=True)))
    else:
        paper = paper * rng.uniform(1, 2.5)
    return Scene(
        merge(meshes), sky, lambda rng: close_up(subject, rng, (-35, 3)), paper.clamp(max=0.5), lamps, backdrop=paper
    )
