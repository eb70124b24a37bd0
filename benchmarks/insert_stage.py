"""Scenes that every renderer can be told in full, and their converged render. For `benchmarks/insert_speed.py`.

An object stands at the origin on matte, tiled ground, under a real panorama. Lengths are in metres, with +Y up. Meshes
are textured and matte, since each renderer has its own model of gloss.
"""

import json
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import mitsuba as mi
import numpy as np
import torch
import trimesh
from PIL import Image
from torch import Tensor

from chromeball import Camera, Probe
from chromeball.files.hdr import write_hdr
from chromeball.insertion import tracer
from chromeball.insertion.beams import spread_points
from chromeball.insertion.illumination import on_level_ground
from chromeball.insertion.meshes.reading import read_mesh
from chromeball.insertion.objects import GLASS_IOR, Part, extremes, row_of_balls
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.light.colour import linear_to_srgb, luminance, to_bytes
from chromeball.light.frame import enlarge, lookup, resize, sample, texel_direction
from chromeball.light.rotation import yaw

SIZE = 640, 480
VIEW = Viewpoint(Camera(60, 4 / 3, -25), SIZE, torch.tensor([0.0, 1.5, 3]))
TILED_REACH = 1.2
"""The tiles fade out this far from the object, well inside the picture. The ground beyond them is plain."""
_BALL_METRES, _MESH_METRES = 0.5, 0.9
_GROUND = torch.tensor([0.33, 0.3, 0.25])
_TRUE_SAMPLES = 1024
_BALL_BSDFS = {
    "chrome": {"type": "conductor", "material": "none"},
    "grey": {"type": "diffuse", "reflectance": 0.18},
    "glass": {"type": "dielectric", "int_ior": GLASS_IOR, "ext_ior": 1.0},
}


@dataclass(frozen=True)
class Stage:
    """Its `folder` holds photo.png, sky.exr, tiles.exr, stage.json and, for a mesh, mesh.obj."""

    name: str
    folder: Path
    sky: Tensor
    has_mesh: bool

    @property
    def metres(self) -> float:
        return _MESH_METRES if self.has_mesh else _BALL_METRES

    @property
    def options(self) -> dict:
        """For `insert`, in any release."""
        return {
            "object": str(self.folder / "mesh.obj") if self.has_mesh else "balls",
            "probe": str(self.folder / "sky.exr"),
            "at": VIEW.pixels(torch.zeros(3)).tolist(),
            "size": self.metres,
            "pitch": VIEW.camera.pitch_degrees,
            "fov": VIEW.camera.fov_degrees,
        }


def stages(assets: Path, panoramas: Path, work: Path, rng: random.Random) -> Iterator[Stage]:
    """The balls and a mesh in turn, each under another panorama."""
    skies, meshes = sorted(panoramas.glob("*.exr")), sorted(assets.rglob("*.glb"))
    rng.shuffle(skies)
    rng.shuffle(meshes)
    suitable = ((file, parts[0]) for file in meshes if _is_suitable(parts := read_mesh(file, "y")))
    for index, panorama in enumerate(skies):
        (folder := work / str(index)).mkdir()
        has_mesh, name = index % 2 == 1, "balls"
        if has_mesh:
            file, part = next(suitable)
            name = file.stem
            _save_matte(part.spun(yaw(rng.uniform(-60, 60))), folder / "mesh.obj")
        stage = Stage(f"{name}, {panorama.stem}", folder, _sky(panorama, soften=not has_mesh), has_mesh)
        _save(stage)
        yield stage


def converged(stage: Stage, pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """The 8-bit levels, unrounded, of the whole scene by plain path tracing, at some (row, column) `pixels`.

    The second result is their own mean error, from two independent halves.
    """
    with tracer.scalar_variant():
        world = tracer.world(_exact_sky(stage.sky), _ground(), *_objects(stage))
        views = [tracer.camera(VIEW, Window(column, row, 1, 1, 1), 1) for row, column in pixels.tolist()]
        film = {"type": "hdrfilm", "width": len(views), "height": 1, "rfilter": {"type": "box"}}
        sensor = {"type": "batch", "film": film, "sampler": {"type": "multijitter", "sample_count": _TRUE_SAMPLES}}
        batch = mi.load_dict(sensor | {f"view{index}": view for index, view in enumerate(views)})
        first, second = (world.trace(batch, seed, 16, hide=False)[0] for seed in (10, 11))

    def levels(linear: Tensor) -> Tensor:
        return 255 * linear_to_srgb(linear.clamp(0, 1))

    return levels((first + second) / 2).numpy(), float((levels(first) - levels(second)).abs().mean() / 2)


def _is_suitable(parts: list[Part]) -> bool:
    """One textured part, with some bulk."""
    return len(parts) == 1 and parts[0].material.colour.ndim == 3 and extremes(parts).diff(dim=0).min() > 0.35


def _save_matte(part: Part, file: Path) -> None:
    texture = Image.fromarray(to_bytes(linear_to_srgb(part.material.colour.clamp(0, 1))).numpy())
    paint = trimesh.visual.material.SimpleMaterial(texture, diffuse=[255] * 4)
    visual = trimesh.visual.TextureVisuals(part.uv.numpy() * [1, -1] + [0, 1], paint)
    low, high = extremes([part])
    corners = (part.corners - torch.lerp(low, high, torch.tensor([0.5, 0, 0.5]))) * _MESH_METRES / (high - low).max()
    faces = np.arange(len(corners)).reshape(-1, 3)
    mesh = trimesh.Trimesh(corners.numpy(), faces, vertex_normals=part.normals.numpy(), visual=visual, process=False)
    mesh.export(file, include_normals=True)


def _sky(panorama: Path, soften: bool) -> Tensor:
    """Exposed so that white ground would be white, with the plain ground in its lower half.

    `soften` spreads its brightest lights over 15 degrees. Path tracing never converges on a sharp sun's caustic.
    """
    sky = resize(Probe.load(panorama).tensor, 512)
    sky = sky * math.pi / luminance(on_level_ground(sky))
    if soften:
        excess = (sky - 10).clamp(min=0)
        sky = sky - excess + enlarge(resize(excess, 24), len(sky))
    sky[len(sky) // 2 :] = _GROUND * on_level_ground(sky) / math.pi
    return sky.contiguous()


def _tiles() -> Tensor:
    """The albedo of the ground up to `TILED_REACH`. It is the same when mirrored or transposed."""
    ticks = torch.linspace(-1, 1, 256)
    stripes = (14 * ticks).cos().sign() * (4 * (0.98 - ticks.abs())).clamp(0, 1)
    return _GROUND * (1 + 0.25 * stripes[:, None] * stripes)[..., None]


def _save(stage: Stage) -> None:
    """The photo of the empty ground is in closed form."""
    centres = Window(0, 0, *SIZE, 1).centres()
    points = VIEW.on_ground(centres + spread_points(16)[:, None, None] - 0.5)[0]
    albedo = sample(_tiles(), points[..., ::2] / TILED_REACH).mean(0)
    photo = to_bytes(linear_to_srgb(albedo * on_level_ground(stage.sky) / math.pi))
    Image.fromarray(photo.numpy()).save(stage.folder / "photo.png")
    write_hdr(stage.folder / "sky.exr", stage.sky.numpy(), ".exr")
    write_hdr(stage.folder / "tiles.exr", _tiles().numpy(), ".exr")
    balls = {ball.material: (stage.metres * ball.centre).tolist() for ball in row_of_balls("balls")}
    facts = {"eye": VIEW.eye.tolist(), "tiled_reach": TILED_REACH, "balls": {} if stage.has_mesh else balls}
    (stage.folder / "stage.json").write_text(json.dumps(stage.options | facts))


def _exact_sky(sky: Tensor) -> object:
    """Mitsuba puts a map's first and last rows on the poles, so it is resampled to that."""
    height = 2 * len(sky)
    rays = texel_direction(torch.arange(height + 1.0)[:, None], torch.arange(2 * height) + 0.5, height)
    half_turn = mi.ScalarTransform4f().rotate([0, 1, 0], 180)
    texels = lookup(sky, rays).contiguous().numpy()
    return mi.load_dict({"type": "envmap", "bitmap": mi.Bitmap(texels), "to_world": half_turn})


def _ground() -> object:
    reach, transform = 100, mi.ScalarTransform4f
    to_uv = transform().translate([0.5, 0.5, 0]).scale(reach / TILED_REACH).translate([-0.5, -0.5, 0])
    tiles = {"type": "bitmap", "bitmap": mi.Bitmap(_tiles().numpy()), "raw": True, "wrap_mode": "clamp", "to_uv": to_uv}
    pose = transform().rotate([1, 0, 0], -90).scale(reach)
    return mi.load_dict({"type": "rectangle", "to_world": pose, "bsdf": {"type": "diffuse", "reflectance": tiles}})


def _objects(stage: Stage) -> list[object]:
    if stage.has_mesh:
        (part,) = read_mesh(stage.folder / "mesh.obj", "y")
        return [tracer.shape(replace(part, corners=stage.metres * part.corners))]
    sphere = {"type": "sphere", "radius": stage.metres / 2}
    return [
        mi.load_dict(sphere | {"center": (stage.metres * ball.centre).tolist(), "bsdf": _BALL_BSDFS[ball.material]})
        for ball in row_of_balls("balls")
    ]
