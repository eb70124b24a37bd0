"""The meshes and textures that scenes are furnished with: a user's folder of them, and some of our own.

What a file shows is read from the words in its name, so that a tree stands outdoors and is metres high.
"""

import math
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image

from chromeball.errors import cause
from chromeball.light.colour import luminance
from chromeball.progress import log
from chromeball.synthetic.meshes import COLOUR, REFLECTANCE, SHININESS, SUPPORT, Material, Mesh, merge
from chromeball.synthetic.textures import TextureAtlas, as_texture, mottled, printed, random_colour
from chromeball.synthetic.things import SHAPES

MESH_SUFFIXES = (".glb",)
TEXTURE_SUFFIXES = (".jpg", ".jpeg", ".png")

_MESH_ROLES = {
    "fitting": "ceiling|chandelier|window|door|curtain|carpet|smoke|path|lilypad|mirror",
    "building": "story|tower|house(?!plant)",
    "tree": "tree(?!stump)|willow",
    "vehicle": "car_|truck|bus_",
    "person": "person|casual|suit",
    "animal": "alpaca|animal|dog|horse|cow",
    "street": "street|traffic|sign_|market|column|fence|pole",
    "bush": "bush|cactus|grass|flower|corn|wheat|plant|rock|stump|log",
    "table": "(?<!lamp_)table",
    "large furniture": "bed|sofa|couch|shel|fridge|fireplace|bath(?=tub)|screen",
    "furniture": "chair|stool|bench|commode|ottoman|drawer|kitchen|nightstand|sink|washing|lamp_standing|television",
    "container": "barrel|crate|trash|dumpster|hydrant|bucket|box|chalkboard|floorsign",
    "prop": "",
}
"""The first pattern that is found in a file's name gives its role."""
_TEXTURE_ROLES = {
    "fabric": "fabric|carpet|paper",
    "wall": "wall|plaster|planks|ceiling|shutter|sheet",
    "soil": "grass|rock|mud|dirt|ground|gravel|snow|sand",
    "road": "asphalt|road|paving|brick|concrete|playground",
    "floor": "floor|tiles|marble|veneer",
    "other": "",
}
_OWN_SHAPES = {
    "building": ("crate",),
    "tree": ("tree", "tree"),
    "vehicle": ("crate",),
    "person": ("person", "person"),
    "animal": ("animal",),
    "street": ("pole", "fence"),
    "bush": ("bush", "lump"),
    "table": ("table",),
    "large furniture": ("crate",),
    "furniture": ("crate", "table"),
    "container": ("vessel", "crate", "lump"),
    "prop": ("vessel", "bowl", "lump", "crate"),
}
_METRES = {
    "building": (6, 14),
    "tree": (3.5, 12),
    "vehicle": (3.5, 6),
    "person": (1.4, 1.9),
    "animal": (0.8, 2.4),
    "street": (2, 5),
    "bush": (0.4, 2),
    "table": (0.9, 1.7),
    "large furniture": (1.7, 2.3),
    "furniture": (0.7, 1.2),
    "container": (0.4, 1.2),
    "prop": (0.1, 0.4),
}
"""The range of a thing's longest side."""
_VARIANTS = 12
"""Of each of our own shapes and textures."""


class Assets:
    def __init__(self, files: Sequence[Path] = (), seed: int = 0) -> None:
        """A file that cannot be read is named and left out. The seed shapes our own things and textures."""
        rng = random.Random(seed)
        self._pictures = [Image.new("RGB", (1, 1), "white")]
        self.textures: dict[str, list[int]] = defaultdict(list)
        self.meshes: dict[str, list[Mesh]] = defaultdict(list)
        for _ in range(3 * _VARIANTS):
            self.textures["mottled"].append(self._add(mottled(rng)))
            self.textures["printed"].append(self._add(printed(rng)))
        self.shapes = {name: [make(rng) for _ in range(_VARIANTS)] for name, make in SHAPES.items()}
        for path in files:
            try:
                self._read(path)
            except (OSError, ValueError, KeyError, IndexError, Image.DecompressionBombError) as error:
                log.warning("skipped %s: %s", path, cause(error))
        self.atlas = TextureAtlas(self._pictures)

    def material(self, role: str, rng: random.Random, colour: torch.Tensor | None = None) -> Material:
        """A texture in that role, in its own colours unless given a mean colour."""
        texture = rng.choice(self.textures[role] or self.textures["mottled"])
        mean = self.atlas.means[texture].clamp(min=0.01)
        if colour is None and not self.textures[role]:
            colour = random_colour(rng, 0.1, 0.3)
        tint = torch.full((3,), math.exp(rng.gauss(0, 0.25))) if colour is None else colour / mean
        return Material(tint.minimum(0.85 / mean), texture, math.exp(rng.uniform(0, 1.3)))

    def mean_albedo(self, material: Material) -> torch.Tensor:
        return (self.atlas.means[material.texture] * torch.as_tensor(material.colour)).clamp(max=0.85)

    def paint(self, rng: random.Random, size: float, darkest: float = 0.03) -> Material:
        """Any surface that a thing of this size might have."""
        colour = random_colour(rng, darkest)
        role = rng.choice(["", "", "mottled", "printed", "fabric", "floor", "other", "wall"])
        material = self.material(role, rng, rng.choice([colour, None])) if role else Material(colour)
        return replace(material, tile_metres=size * rng.uniform(0.4, 1.5), **random_gloss(rng, 0.45))

    def thing(self, role: str, rng: random.Random, metres: float | None = None) -> Mesh:
        """Standing on the origin, at a size that suits its role."""
        metres = metres or rng.uniform(*_METRES[role])
        own_share = 0.65 if role in ("tree", "person", "animal") else 0.25
        if self.meshes[role] and rng.random() > own_share:
            mesh = self._restyled(rng.choice(self.meshes[role]), rng)
        else:
            mesh = self._own(rng.choice(_OWN_SHAPES[role]), rng)
        if role == "table":
            mesh = replace(mesh, materials=mesh.materials.index_fill(1, torch.tensor(SUPPORT), 1))
        return mesh.scaled(metres)

    def _own(self, shape: str, rng: random.Random) -> Mesh:
        parts = rng.choice(self.shapes[shape])
        materials = [self.paint(rng, 1) for _ in parts]
        if shape in ("tree", "bush"):
            materials = [Material(leaf_colour(rng)), self.material("mottled", rng, random_colour(rng, 0.05, 0.2) / 2)]
        return merge([part.painted(material) for part, material in zip(parts, materials, strict=False)]).standing()

    def _restyled(self, mesh: Mesh, rng: random.Random) -> Mesh:
        if rng.random() < 0.2:
            return mesh.painted(self.paint(rng, 1))
        materials = mesh.materials.clone()
        materials[:, COLOUR] *= torch.tensor([rng.gauss(0, 0.15) for _ in range(3)]).add(rng.gauss(0, 0.3)).exp()
        gloss = random_gloss(rng, 0.45)
        materials[:, REFLECTANCE], materials[:, SHININESS] = gloss["reflectance"], gloss["shininess"]
        return replace(mesh, materials=materials)

    def _read(self, path: Path) -> None:
        if path.suffix.lower() in TEXTURE_SUFFIXES:
            with Image.open(path) as picture:
                self.textures[_role(path, _TEXTURE_ROLES)].append(self._add(picture))
        else:
            self.meshes[_role(path, _MESH_ROLES)].append(self._read_mesh(path))

    def _read_mesh(self, path: Path) -> Mesh:
        import trimesh

        parts = []
        for part in trimesh.load_scene(path, process=False).dump():
            if not isinstance(part, trimesh.Trimesh):  # lines or points
                continue
            faces = torch.tensor(part.faces)
            mesh = Mesh.flat(torch.tensor(part.vertices, dtype=torch.float32)[faces])
            source = getattr(part.visual, "material", None)
            picture = getattr(source, "baseColorTexture", None)
            if picture and (uvs := getattr(part.visual, "uv", None)) is not None:
                uvs = torch.tensor(uvs, dtype=torch.float32)[faces] * torch.tensor([1, -1])
                mesh = replace(mesh.painted(Material((1, 1, 1), self._add(picture))), uvs=uvs)
            elif (factor := getattr(source, "baseColorFactor", None)) is not None:
                mesh = mesh.painted(Material(_lifted(torch.tensor(factor[:3] / 255, dtype=torch.float32))))
            parts.append(_smoothed(mesh, torch.tensor(part.vertex_normals, dtype=torch.float32)[faces]))
        if not parts:
            raise ValueError("it holds no triangles")
        return merge(parts).standing()

    def _add(self, picture: Image.Image) -> int:
        self._pictures.append(as_texture(picture))
        return len(self._pictures) - 1


def random_gloss(rng: random.Random, share: float) -> dict:
    """`Material`'s keywords. That share of the surfaces is glossy, and a few of those are metal."""
    reflectance = rng.choices([0.04, 0.3, 0], [0.9 * share, 0.1 * share, 1 - share])[0]
    return {"reflectance": reflectance, "shininess": math.exp(rng.uniform(2, 6))}


def leaf_colour(rng: random.Random) -> torch.Tensor:
    return torch.tensor([rng.uniform(0.35, 1.15), 1, rng.uniform(0.1, 0.45)]) * rng.uniform(0.05, 0.22)


def _role(path: Path, roles: dict[str, str]) -> str:
    return next(role for role, pattern in roles.items() if re.search(pattern, path.stem.lower()))


def _lifted(colour: torch.Tensor) -> torch.Tensor:
    """Plain-coloured game meshes are often far darker than real things."""
    return colour / luminance(colour).clamp(min=0.01) ** 0.3


def _smoothed(mesh: Mesh, vertex_normals: torch.Tensor) -> Mesh:
    """Takes a vertex's normal only where it is near the triangle's own, so that edges stay sharp."""
    near = (vertex_normals * mesh.normals).sum(-1, keepdim=True) > 0.8
    return replace(mesh, normals=vertex_normals.where(near, mesh.normals))
