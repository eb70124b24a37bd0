"""Paint as the renderer can take it.

Mitsuba gives a mesh one set of texture coordinates and one wrap mode, and cannot multiply a texture by vertex colours.
Most paint needs no more. The rest is baked into an atlas, in which each triangle has a cell of its own.
"""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.insertion.meshes.surfaces import Paint, Texture
from chromeball.insertion.objects import Part, PbrMaterial, Wrap, face_normals

_ATLAS_TEXELS = 6_000_000
"""In all of a mesh's atlases, unless it has so many triangles that four for each are more."""
_FINEST = 2048
"""Texels along the mesh's longest side."""


@dataclass(frozen=True)
class Triangles:
    """Each tensor has a row for each corner of each triangle."""

    corners: Tensor
    normals: Tensor
    uvs: dict[int, Tensor]
    colours: Tensor | None
    """Linear RGBA."""

    @staticmethod
    def joined(group: list["Triangles"]) -> "Triangles":
        colours = [each.colours for each in group if each.colours is not None]
        return Triangles(
            torch.cat([each.corners for each in group]),
            torch.cat([each.normals for each in group]),
            {number: torch.cat([each.uvs[number] for each in group]) for number in group[0].uvs},
            torch.cat(colours) if colours else None,
        )

    def taken(self, rows: Tensor) -> "Triangles":
        uvs = {number: uv[rows] for number, uv in self.uvs.items()}
        colours = None if self.colours is None else self.colours[rows]
        return Triangles(self.corners[rows], self.normals[rows], uvs, colours)

    def coordinates(self, texture: Texture) -> Tensor:
        return self.uvs[texture.uv_set] @ texture.transform[:, :2].T + texture.transform[:, 2]


def as_parts(painted: list[tuple[Paint, Triangles]]) -> list[Part]:
    parts, to_bake = [], []
    for paint, triangles in (_simplified(*pair) for pair in painted):
        if _needs_baking(paint, triangles):
            to_bake.append((paint, _widest_corner_first(triangles)))
        else:
            parts += _unbaked(paint, triangles)
    density = _FINEST
    while density > 1 and sum(_cell_sizes(each, density).prod(-1).sum() for _, each in to_bake) > _ATLAS_TEXELS:
        density = int(0.7 * density)
    for paint, triangles in to_bake:
        sizes, size_of = _cell_sizes(triangles, density).unique(dim=0, return_inverse=True)
        for index, (width, height) in enumerate(sizes.tolist()):
            parts.append(_baked(paint, triangles.taken((size_of == index).repeat_interleave(3)), width, height))
    return parts


def _simplified(paint: Paint, triangles: Triangles) -> tuple[Paint, Triangles]:
    """Without textures that have no coordinates, and with vertex colours that are all alike as a factor."""
    textures = {name: texture for name, texture in paint.textures.items() if texture.uv_set in triangles.uvs}
    factors = paint.factors if "normal" in textures else replace(paint.factors, normal=None)
    if triangles.colours is not None and (triangles.colours == triangles.colours[0]).all():
        factors = _tinted(factors, triangles.colours[0])
        triangles = replace(triangles, colours=None)
    return replace(paint, factors=factors, textures=textures), triangles


def _needs_baking(paint: Paint, triangles: Triangles) -> bool:
    textures = list(paint.textures.values())
    if triangles.colours is not None:
        return bool(textures) or paint.alpha_cutoff is not None
    layouts = {(texture.uv_set, *texture.transform.flatten().tolist()) for texture in textures}
    wraps = {wrap for texture in textures for wrap in texture.wrap}
    return len(layouts) > 1 or len(wraps) > 1


def _unbaked(paint: Paint, triangles: Triangles) -> list[Part]:
    material = _material(paint, {name: each.texels for name, each in paint.textures.items()}, triangles.colours)
    if not paint.textures:
        return [Part(triangles.corners, triangles.normals, material)]
    texture = next(iter(paint.textures.values()))
    uv = triangles.coordinates(texture)
    part = Part(triangles.corners, triangles.normals, material, uv, texture.wrap[0], texture.nearest)
    if material.normal is None:
        return [part]
    # The renderer takes a normal map's up as a quarter turn from its right, which is down where the map is mirrored.
    mirrored = _is_mirrored(uv)
    flipped = replace(part, material=replace(material, normal=material.normal * torch.tensor([1, -1, 1])))
    return [each.taken(chosen) for each, chosen in ((part, ~mirrored), (flipped, mirrored)) if chosen.any()]


def _material(paint: Paint, texels: dict[str, Tensor], colours: Tensor | None) -> PbrMaterial:
    factors = paint.factors.values()
    material = paint.factors.with_values({name: factors[name] * values for name, values in texels.items()})
    if colours is not None:
        material = _tinted(material, colours)
    if material.opacity is not None and paint.alpha_cutoff is not None:
        material = replace(material, opacity=(material.opacity >= paint.alpha_cutoff).float())
    if material.opacity is not None and material.opacity.min() >= 1:
        material = replace(material, opacity=None)
    return material


def _tinted(material: PbrMaterial, rgba: Tensor) -> PbrMaterial:
    opacity = None if material.opacity is None else material.opacity * rgba[..., 3:]
    return replace(material, colour=material.colour * rgba[..., :3], opacity=opacity)


def _widest_corner_first(triangles: Triangles) -> Triangles:
    """That corner becomes the corner of the triangle's cell, so that a sliver gets a thin cell."""
    corners = triangles.corners.view(-1, 3, 3)
    opposite_edges = (corners.roll(1, 1) - corners.roll(2, 1)).norm(dim=-1)
    order = (opposite_edges.argmax(1, keepdim=True) + torch.arange(3)) % 3
    return triangles.taken((order + 3 * torch.arange(len(corners))[:, None]).flatten())


def _cell_sizes(triangles: Triangles, density: int) -> Tensor:
    """Each triangle's width and height in texels: powers of two, so that few sizes occur."""
    corners = triangles.corners.view(-1, 3, 3)
    lengths = (corners[:, 1:] - corners[:, :1]).norm(dim=-1)
    return (2 ** (density * lengths).log2().round().clamp(min=1)).long()


def _baked(paint: Paint, triangles: Triangles, width: int, height: int) -> Part:
    """Cells of one size, in a grid. A triangle's corners are its cell's top left, top right and bottom left."""
    across, down = torch.meshgrid(torch.linspace(0, 1, width), torch.linspace(0, 1, height), indexing="xy")
    weights = torch.stack([1 - across - down, across, down], -1).view(-1, 3)

    def spread(at_corners: Tensor) -> Tensor:
        return weights @ at_corners.view(-1, 3, at_corners.shape[-1])

    texels = {name: _sample(each, spread(triangles.coordinates(each))) for name, each in paint.textures.items()}
    colours = None if triangles.colours is None else spread(triangles.colours).clamp(0, 1)
    material = _material(paint, texels, colours)
    if material.normal is not None:
        uv = triangles.coordinates(paint.textures["normal"])
        material = replace(material, normal=_along_first_edges(material.normal, triangles.corners, uv))

    count = len(triangles.corners) // 3
    columns = min(max(4096 // width, 1), count)
    rows = -(-count // columns)

    def tiled(cells: Tensor) -> Tensor:
        padded = torch.cat([cells, cells[-1:].expand(rows * columns - count, -1, -1)])
        grid = padded.view(rows, columns, height, width, -1).transpose(1, 2)
        return grid.reshape(rows * height, columns * width, -1)

    atlases = {name: tiled(cells) for name, cells in material.values().items() if cells.ndim == 3}
    cell = torch.arange(count)
    cell_origins = torch.stack([cell % columns * width, cell // columns * height], -1)
    centres = cell_origins[:, None] + torch.tensor([[0.5, 0.5], [width - 0.5, 0.5], [0.5, height - 0.5]])
    uv = centres.view(-1, 2) / torch.tensor([columns * width, rows * height])
    return Part(triangles.corners, triangles.normals, material.with_values(atlases), uv, "clamp")


def _sample(texture: Texture, uv: Tensor) -> Tensor:
    grid = torch.stack([_wrapped(along, wrap) for along, wrap in zip(uv.unbind(-1), texture.wrap, strict=True)], -1)
    mode = "nearest" if texture.nearest else "bilinear"
    picture = texture.texels.permute(2, 0, 1)[None]
    return F.grid_sample(picture, 2 * grid[None] - 1, mode, "border", align_corners=False)[0].permute(1, 2, 0)


def _wrapped(coordinate: Tensor, wrap: Wrap) -> Tensor:
    if wrap == "clamp":
        return coordinate.clamp(0, 1)
    return coordinate % 1 if wrap == "repeat" else 1 - (coordinate % 2 - 1).abs()


def _is_mirrored(uv: Tensor) -> Tensor:
    """For each triangle, whether its texture is seen from behind."""
    return face_normals(F.pad(uv, (0, 1)))[:, 2] > 0


def _along_first_edges(normals: Tensor, corners: Tensor, uv: Tensor) -> Tensor:
    """Cells of a normal map, turned so that their right runs along each triangle's first edge, as in the atlas."""
    edges, steps = (values[:, 1:] - values[:, :1] for values in (corners.view(-1, 3, 3), uv.view(-1, 3, 2)))
    handedness = torch.where(_is_mirrored(uv), -1.0, 1.0)[:, None]
    right = handedness * (edges[:, 1] * steps[:, 0, 1:] - edges[:, 0] * steps[:, 1, 1:])
    first_edge = F.normalize(edges[:, 0], dim=-1, eps=1e-30)
    quarter_turn = torch.linalg.cross(F.normalize(face_normals(corners), dim=-1, eps=1e-30), first_edge)
    angle = torch.atan2((right * quarter_turn).sum(-1), (right * first_edge).sum(-1))[:, None]
    x, y = normals[..., 0], normals[..., 1] * handedness
    return torch.stack([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos(), normals[..., 2]], -1)
