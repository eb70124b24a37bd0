"""Renders the example photo that ships in the package: a paved square under a known sun.

python -m benchmarks.example_scene
"""

import random

import torch
import torch.nn.functional as F

from chromeball.files.pictures import to_image
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.synthetic import things
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.example import CAMERA, PHOTO_FILE, example_panorama
from chromeball.synthetic.meshes import Material, Mesh, block, box, cylinder, lathe, merge, sphere
from chromeball.synthetic.renderer import Renderer
from chromeball.synthetic.scene import Scene, Viewpoint
from chromeball.synthetic.skies import Sky

HEIGHT, WIDTH, OVERSAMPLING = 960, 1280, 2
PAVING, STONE, TERRACOTTA = (0.32, 0.28, 0.225), (0.46, 0.43, 0.38), (0.42, 0.16, 0.08)
IRON = Material((0.025, 0.035, 0.035), reflectance=0.04, shininess=60)
WHITE = Material((0.72, 0.7, 0.66))


class Square:
    def __init__(self) -> None:
        self.rng, self.assets = random.Random(7), Assets(seed=7)

    def rough(self, colour: tuple[float, float, float], tile_metres: float = 1.0, variation: float = 0.0) -> Material:
        """Plaster or stone: the finest of the mottled textures, in a mean colour."""
        atlas = self.assets.atlas
        texture = min(self.assets.textures["mottled"], key=lambda index: atlas.texels[index, -341:].float().std())
        tint = torch.tensor(colour) * torch.tensor([1 + self.rng.gauss(0, variation / 7), 1, 1])
        return Material(tint * (1 + self.rng.gauss(0, variation)) / atlas.means[texture], texture, tile_metres)

    def paving(self) -> Mesh:
        slabs = [box((-60, -1, -60), (60, -0.006, 20)).painted(self.rough((0.12, 0.11, 0.095)))]
        for row in range(-50, 6):
            for column in range(-22, 22):
                x, z = 0.7 * (column + row % 2 / 2), 0.45 * row
                slab = box((x, -0.02, z), (x + 0.688, self.rng.gauss(0, 0.001), z + 0.438))
                slabs.append(slab.painted(self.rough(PAVING, self.rng.uniform(0.7, 1.1), 0.07)))
        return merge(slabs).turned(-16)

    def house(self, bays: int, storeys: int, plaster: tuple, shutters: tuple) -> Mesh:
        """Its front faces +Z, and its front left corner is the origin."""
        width, height = 2.3 * bays, 2.9 * storeys + 0.5
        parts = [
            box((0, 0, -7), (width, height, 0)).painted(self.rough(plaster, 2.5)),
            box((-0.03, 0, -7), (width + 0.03, 0.5, 0.04)).painted(self.rough(STONE)),
            box((-0.35, height, -7.3), (width + 0.35, height + 0.16, 0.45)).painted(self.rough(TERRACOTTA)),
        ]
        window = [
            box((-0.4, 1.05, 0), (0.4, 2.4, 0.02)).painted(Material((0.015, 0.02, 0.025), reflectance=0.08)),
            box((-0.55, 0.95, 0), (0.55, 1.05, 0.18)).painted(WHITE),
            box((-0.025, 1.05, 0), (0.025, 2.4, 0.05)).painted(WHITE),
            box((-0.4, 1.9, 0), (0.4, 1.95, 0.05)).painted(WHITE),
            *(box((0.42 * side, 1.05, 0), (0.8 * side, 2.4, 0.07)).painted(Material(shutters)) for side in (-1, 1)),
        ]
        door = [
            box((-0.55, 0.15, 0), (0.55, 2.3, 0.06)).painted(Material(shutters)),
            box((-0.8, 0, 0), (0.8, 0.15, 0.5)).painted(self.rough(STONE)),
            box((-0.85, 2.42, 0), (0.85, 2.5, 0.6)).painted(self.rough(TERRACOTTA)),
        ]
        for storey in range(storeys):
            for bay in range(bays):
                opening = door if (storey, bay) == (0, 1) else window
                parts.append(merge(opening).moved((2.3 * (bay + 0.5), 2.9 * storey, 0)))
        return merge(parts)

    def foliage(self, count: int, leaf: float) -> Mesh:
        """Within about a metre of the origin."""
        corners = things.leaves(self.rng, count).corners
        centres = corners.mean(1, keepdim=True)
        shrunk = centres + leaf * (corners - centres)
        greens = ((0.09, 0.16, 0.03), (0.13, 0.2, 0.04), (0.06, 0.12, 0.03))
        return merge([Mesh.flat(shrunk[index::3]).painted(Material(green)) for index, green in enumerate(greens)])

    def tree(self, height: float) -> Mesh:
        trunk = cylinder(0.12, 0.7 * height, 0.07).painted(self.rough((0.13, 0.1, 0.07)))
        return merge([trunk, self.foliage(30_000, 0.4).scaled(0.33 * height).moved((0, 0.72 * height, 0))])

    def planter(self) -> Mesh:
        pot = lathe((0, 0.3, 0.3, 0.3, 0.3, 0.27, 0.2), (0.5, 0.5, 0.5, 0.44, 0.44, 0.43, 0), 48)
        return merge([pot.painted(self.rough(TERRACOTTA)), self.foliage(9000, 0.7).scaled(0.4).moved((0, 0.78, 0))])

    def bollard(self) -> Mesh:
        post = lathe((0.045, 0.06, 0.075, 0.1, 0.1), (0.78, 0.7, 0.12, 0.1, 0), 32)
        return merge([post, sphere(16).scaled(0.075).moved((0, 0.83, 0))]).painted(IRON)

    def bench(self) -> Mesh:
        seat = [box((-0.9, 0.42, z), (0.9, 0.46, z + 0.11)) for z in (-0.2, -0.06, 0.08)]
        back = [box((-0.9, y, -0.26), (0.9, y + 0.11, -0.22)) for y in (0.56, 0.72)]
        legs = [
            block(0.05, top, 0.05).moved((x, 0, z)) for x in (-0.75, 0.75) for z, top in ((-0.28, 0.83), (0.15, 0.42))
        ]
        return merge([merge(seat + back).painted(self.rough((0.33, 0.17, 0.07))), merge(legs).painted(IRON)])

    def cafe_table(self) -> Mesh:
        """With two stools and a parasol."""
        top = lathe((0, 0.42, 0.42, 0.42), (0.75, 0.75, 0.75, 0.71), 48).painted(WHITE)
        stem = lathe((0.02, 0.02, 0.04, 0.22), (2.2, 0.1, 0.04, 0), 24).painted(IRON)
        canopy = Mesh.flat(lathe((0, 1, 1), (2.3, 1.92, 1.82), 8).corners).painted(Material((0.62, 0.1, 0.07)))
        stool = lathe((0, 0.17, 0.17, 0.14, 0.19), (0.45, 0.45, 0.45, 0.2, 0), 32).painted(self.rough(STONE))
        return merge([top, stem, canopy, stool.moved((-0.75, 0, 0.15)), stool.moved((0.6, 0, 0.5))])

    def mesh(self) -> Mesh:
        left_row = [
            self.house(3, 2, (0.62, 0.42, 0.2), (0.05, 0.16, 0.14)),
            self.house(3, 1, (0.66, 0.62, 0.55), (0.06, 0.13, 0.28)).moved((6.9, 0, -0.3)),
            self.house(3, 2, (0.55, 0.27, 0.19), (0.5, 0.48, 0.42)).moved((13.8, 0, 0)),
        ]
        wall = block(30, 1.3, 0.4).painted(self.rough(STONE, 2))
        return merge(
            [
                self.paving(),
                merge(left_row).turned(62).moved((-7.4, 0, -6.5)),
                wall.turned(-16).moved((14, 0, -18)),
                self.tree(5).moved((6.2, 0, -12.5)),
                self.tree(5.5).moved((8, 0, -24)),
                self.bench().turned(50).moved((-2.9, 0, -7.6)),
                self.planter().moved((-2.9, 0, -5.4)),
                self.planter().moved((-1.6, 0, -11.5)),
                self.cafe_table().moved((3.5, 0, -7.3)),
                *(self.bollard().moved((2.35 - 0.3 * index, 0, -4.4 - 1.9 * index)) for index in range(4)),
            ]
        )


def main() -> None:
    square = Square()
    viewpoint = Viewpoint(torch.tensor([0, CAMERA.height_metres, 0]), 0, CAMERA)
    scene = Scene(square.mesh(), Sky.from_panorama(example_panorama(2048)), lambda _: viewpoint, torch.tensor(PAVING))
    renderer = Renderer(scene, square.assets.atlas, square.rng, samples=48)
    linear = renderer.photograph(viewpoint, OVERSAMPLING * HEIGHT, OVERSAMPLING * WIDTH).radiance
    linear = F.avg_pool2d(linear.clamp(max=1.5).movedim(-1, 0), OVERSAMPLING).movedim(0, -1)
    to_image(to_bytes(linear_to_srgb(linear))).save(PHOTO_FILE, quality=90, subsampling=0)


if __name__ == "__main__":
    main()
