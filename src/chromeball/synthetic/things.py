"""Things of our own making, so that scenes need no asset folder. Each is made `Mesh.standing`, and still unpainted."""

import random
from collections.abc import Callable

import torch
import torch.nn.functional as F

from chromeball.synthetic.meshes import Mesh, block, box, cylinder, lathe, merge, sphere
from chromeball.synthetic.textures import generator_from

Parts = list[Mesh]
"""The pieces of one thing, each to be painted in its own way."""


def vessel(rng: random.Random) -> Parts:
    """A vase, cup, bottle or bollard."""
    knots = torch.tensor([[[rng.uniform(0.08, 0.5) for _ in range(rng.randint(2, 5))]]])
    profile = F.interpolate(knots, 10, mode="linear", align_corners=True).flatten()
    radii = (profile * rng.uniform(0.4, 1.3)).tolist()
    heights = torch.linspace(1, 0, 10).tolist()
    hollow = rng.choice([0, 0.6])
    return [lathe((0, 0.85 * radii[0], *radii), (1 - hollow, 1 - hollow / 9, *heights))]


def bowl(rng: random.Random) -> Parts:
    depth = rng.uniform(0.08, 0.5)
    return [lathe((0, 0.3, 0.48, 0.5, 0.42, 0.25), (0.02, 0.03, depth, depth, depth / 3, 0), 20)]


def lump(rng: random.Random) -> Parts:
    """A rock, fruit, loaf or cushion."""
    corners = sphere(12).corners
    waves = torch.randn(3, 8, generator=generator_from(rng)) * rng.uniform(1, 4)
    bumps = (corners @ waves + torch.arange(8)).sin().mean(-1, keepdim=True)
    corners = corners * (1 + rng.uniform(0, 0.7) * bumps)
    mesh = Mesh.flat(corners) if rng.random() < 0.4 else Mesh.smooth(corners, F.normalize(corners, dim=-1))
    return [mesh.scaled([rng.uniform(0.5, 1) for _ in range(3)])]


def crate(rng: random.Random) -> Parts:
    """One box, or a stack of boxes or books."""
    parts, top = [], 0.0
    for _ in range(rng.choice([1, 1, 3])):
        height = rng.uniform(0.1, 1)
        parts.append(
            block(rng.uniform(0.4, 1), height, rng.uniform(0.3, 1)).turned(rng.gauss(0, 10)).moved((0, top, 0))
        )
        top += height
    return parts


def table(rng: random.Random) -> Parts:
    width, depth, leg = rng.uniform(0.4, 1), rng.uniform(0.3, 0.55), rng.uniform(0.04, 0.08)
    legs = [block(leg, 0.7, leg).moved((0.9 * x, 0, 0.9 * z)) for x in (-width, width) for z in (-depth, depth)]
    return [box((-width, 0.7, -depth), (width, 0.75, depth)), merge(legs)]


def pole(rng: random.Random) -> Parts:
    """Bare, or with a sign."""
    post = cylinder(rng.uniform(0.01, 0.05), 1)
    sign = block(rng.uniform(0.15, 0.5), rng.uniform(0.1, 0.3), 0.02).moved((0, 0.7, 0.04))
    return [post, sign][: rng.randint(1, 2)]


def fence(rng: random.Random) -> Parts:
    posts, height = rng.randint(5, 24), rng.uniform(0.12, 0.3)
    width = rng.uniform(0.1, 0.7) / posts
    uprights = [block(width, height, 0.01).moved((index / posts, 0, 0)) for index in range(posts + 1)]
    rails = [box((0, share * height, 0), (1, share * height + 0.012, 0.012)) for share in (0.4, 0.85)]
    return [merge([*uprights, *rails])]


def person(rng: random.Random) -> Parts:
    """Skin, a top and trousers."""

    def limb(radius: float, length: float, joint: tuple[float, float, float], swing: float) -> Mesh:
        hanging = sphere(5).scaled((radius, length / 2, radius)).moved((0, -0.42 * length, 0))
        return hanging.turned(rng.uniform(0, 360), rng.gauss(0, swing)).moved(joint)

    girth = rng.uniform(0.9, 1.4)
    head = sphere().scaled((0.085, 0.115, 0.1)).moved((0, 1.62, 0))
    trunk = sphere().scaled((0.19 * girth, 0.38, 0.13 * girth)).moved((0, 1.17, 0))
    arms = [limb(0.055 * girth, 0.72, (side * 0.19 * girth, 1.42, 0), 30) for side in (-1, 1)]
    legs = [limb(0.09 * girth, 1.08, (side * 0.09, 0.98, 0), 12) for side in (-1, 1)]
    return [head, merge([trunk, *arms]), merge(legs)]


def animal(rng: random.Random) -> Parts:
    back, girth = rng.uniform(0.5, 1), rng.uniform(0.2, 0.36)
    body = sphere().scaled((0.75, girth * 1.15, girth)).moved((0, back, 0))
    neck = sphere(5).scaled((0.14, 0.4, 0.16)).turned(90, 45).moved((0.7, back + 0.2, 0))
    head = sphere(5).scaled((0.24, 0.14, 0.12)).moved((1, back + 0.42, 0))
    legs = [cylinder(0.04, back, 0.1).moved((x, 0, z * girth)) for x in (-0.5, 0.45) for z in (-0.5, 0.5)]
    return [merge([body, neck, head, *legs])]


def leaves(rng: random.Random, count: int) -> Mesh:
    """Clumps of small triangles within about 1 of the origin, which cast dappled shade."""
    generator = generator_from(rng)
    clumps = F.normalize(torch.randn(rng.randint(6, 30), 3, generator=generator), dim=-1) * 0.65
    centres = clumps[torch.arange(count) % len(clumps)] + 0.17 * torch.randn(count, 3, generator=generator)
    corners = centres[:, None] + rng.uniform(0.03, 0.055) * torch.randn(count, 3, 3, generator=generator)
    return Mesh.flat(corners)


def tree(rng: random.Random) -> Parts:
    """Leaves, and wood. One in five is bare."""
    height, width = rng.uniform(1.1, 2.6), rng.uniform(0.5, 1.1)
    wood = [cylinder(rng.uniform(0.04, 0.11), height + 0.4, 0.02)]
    for _ in range(9):
        branch = cylinder(0.025, rng.uniform(0.5, 1.1) * width, 0.006).turned(rng.uniform(0, 360), rng.uniform(20, 75))
        wood.append(branch.moved((0, rng.uniform(0.5, 1.1) * height, 0)))
    crown = leaves(rng, 20 if rng.random() < 0.2 else 3000)
    return [crown.scaled((width, rng.uniform(0.7, 1.3), width)).moved((0, height, 0)), merge(wood)]


def bush(rng: random.Random) -> Parts:
    return [leaves(rng, 1800).scaled((1, rng.uniform(0.5, 1), 1))]


SHAPES: dict[str, Callable[[random.Random], Parts]] = {
    maker.__name__: maker for maker in (vessel, bowl, lump, crate, table, pole, fence, person, animal, tree, bush)
}
