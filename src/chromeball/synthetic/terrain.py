"""Open ground: its hills, and the patches, litter and water that lie on it."""

import math
import random
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.light.frame import direction, sample
from chromeball.synthetic.assets import Assets, leaf_colour
from chromeball.synthetic.meshes import Material, Mesh, block, smooth_surface, triangulate
from chromeball.synthetic.textures import fractal_noise, generator_from

_LEVEL_METRES = 4
"""The ground is level within this distance of the origin."""


class Terrain:
    def __init__(self, rng: random.Random, slope: float) -> None:
        """`slope` is about how much the hills rise for each metre from the middle."""
        self.slope = slope
        self.radius = rng.uniform(25, 70) if slope < 0.05 else 300
        self.noise = fractal_noise(128, rng, rng.uniform(1.6, 2.2))[..., None]

    def heights(self, places: Tensor) -> Tensor:
        """At `(..., 2)` places, given as X and Z."""
        distances = places.norm(dim=-1)
        warped = places / (distances[..., None] * self.radius + 1).sqrt()  # finer detail near the middle
        relief = (sample(self.noise, warped)[..., 0] + 0.3) / 1.5
        return self.slope * (distances - _LEVEL_METRES).clamp(min=0) * relief

    def at(self, x: float, z: float) -> tuple[float, float, float]:
        height = float(self.heights(torch.tensor([[x, z]]))) if self.slope else 0.0
        return x, height, z

    def mesh(self) -> Mesh:
        rings, spokes = (44, 96) if self.slope else (2, 24)
        outward = direction(torch.linspace(0, -2 * math.pi, spokes + 1), torch.zeros(1))
        radii = self.radius * torch.linspace(0.001, 1, rings) ** 2.5
        grid = radii[:, None, None] * outward
        grid[..., 1] = self.heights(grid[..., ::2])
        return smooth_surface(grid)


def ground_patches(assets: Assets, rng: random.Random) -> list[Mesh]:
    """Lawns, paths and repairs on level ground: edges that are not shadows."""
    patches = []
    for layer in range(rng.randint(0, 5)):
        material = replace(assets.material(rng.choice(["road", "soil"]), rng), support=True)
        patch = block(rng.uniform(1, 8), 0.006 + 0.002 * layer, rng.uniform(2, 30)).painted(material)
        turn = rng.choice([0, 90, rng.uniform(0, 180)])
        patches.append(patch.turned(turn).moved((rng.gauss(0, 7), 0, rng.gauss(0, 7))))
    return patches


def litter(terrain: Terrain, rng: random.Random, ground_colour: Tensor) -> Mesh:
    """Thousands of blades, leaves or stones, whose tiny shadows make ground look different towards the sun."""
    generator = generator_from(rng)
    count = rng.choice([500, 5000, 25000])
    places = 6 * torch.randn(count, 2, generator=generator)
    feet = torch.stack([places[:, 0], terrain.heights(places), places[:, 1]], -1)
    sizes = rng.uniform(0.008, 0.028) * (0.35 * torch.randn(count, 1, 1, generator=generator)).exp()
    corners = torch.randn(count, 3, 3, generator=generator) * torch.tensor([1.0, 0, 1])
    corners[:, 2, 1] = rng.uniform(0.7, 5)  # one corner of each stands up
    colour = rng.choice([leaf_colour(rng), ground_colour, ground_colour])
    return Mesh.flat(feet[:, None] + sizes * corners).painted(Material(colour))


def water(assets: Assets, rng: random.Random) -> Mesh:
    """From a shore a few metres along X, to the horizon. Only its normals are rippled."""
    colour = torch.tensor([rng.uniform(0.005, 0.04), rng.uniform(0.03, 0.08), rng.uniform(0.03, 0.1)])
    material = assets.material("mottled", rng, colour)
    material = replace(material, reflectance=0.02, shininess=rng.uniform(25, 200))
    ticks = torch.linspace(-1, 1, 90)
    outward = rng.uniform(3, 12) + 900 * ((ticks + 1) / 2) ** 4
    along_shore = 900 * ticks**5 + 30 * ticks
    x, z = torch.meshgrid(outward, along_shore, indexing="ij")
    calm = smooth_surface(torch.stack([x, torch.full_like(x, 0.02), z], -1))
    ripples = rng.uniform(0.02, 0.12) * torch.randn(90, 90, 3, generator=generator_from(rng))
    return replace(calm, normals=calm.normals + triangulate(ripples)).painted(material)
