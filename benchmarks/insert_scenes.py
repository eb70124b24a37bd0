"""Renders scenes with and without an object, for `benchmarks/insert_errors.py`.

    python -m benchmarks.insert_scenes ASSETS PANORAMAS OUTPUT [--scenes 40]

The object is a grey ball or a matte mesh, in turn. It stands at a random place on open support, in sun or in shade.
"""

import argparse
import json
import math
import random
from dataclasses import replace
from pathlib import Path

import torch
import trimesh
from PIL import Image
from torch import Tensor

from benchmarks import unseen
from chromeball.evaluation.protocols import metered_gain
from chromeball.light.camera import pixel_centres
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.meshes import Material, Mesh, merge, sphere
from chromeball.synthetic.raycaster import RayCaster
from chromeball.synthetic.renderer import Renderer
from chromeball.synthetic.scene import Scene, Viewpoint

WIDTH, HEIGHT = 384, 288
_SUPERSAMPLING = 2
_TRIES = 40


def random_thing(assets: Assets, rng: random.Random, file: Path) -> Mesh:
    """A mesh with a longest side of 1 and some bulk, which is also saved."""
    meshes = [mesh.standing() for role in ("prop", "container", "furniture") for mesh in assets.meshes[role]]
    mesh = rng.choice([mesh for mesh in meshes if (mesh.bounds[1] - mesh.bounds[0]).min() > 0.35])
    colour = [rng.uniform(0.1, 0.7) for _ in range(3)]
    saved = trimesh.Trimesh(mesh.corners.view(-1, 3), torch.arange(3 * len(mesh.corners)).view(-1, 3), process=False)
    material = trimesh.visual.material.PBRMaterial(
        baseColorFactor=[*colour, 1.0], metallicFactor=0.0, roughnessFactor=1.0, doubleSided=True
    )
    saved.visual = trimesh.visual.TextureVisuals(material=material)
    saved.export(file)
    return mesh.painted(Material(colour))


def try_to_stand(thing: Mesh, caster: RayCaster, viewpoint: Viewpoint, rng: random.Random) -> tuple | None:
    """The thing at a random place, and `insert`'s options for it. None unless it is supported, whole and in view."""
    point = torch.tensor([[rng.uniform(-0.6, 0.6), rng.uniform(0, 0.8)]])
    to_world = viewpoint.to_world() @ viewpoint.camera.to_level()
    hit = caster.trace(viewpoint.position, viewpoint.camera.rays(point) @ to_world.T)
    foot, distance = hit.points[0], float(hit.distances[0])
    camera_height = float(viewpoint.position[1] - foot[1])
    metres = rng.uniform(0.15, 0.3) * 2 * distance * viewpoint.camera.half_extent[1]
    if not hit.found[0] or metres > camera_height:
        return None

    def visible(points: Tensor) -> tuple[Tensor, Tensor]:
        """How far the camera sees towards each point, as a share of the way, and whether it is in the picture."""
        offsets = points - viewpoint.position
        hits = caster.trace(viewpoint.position, offsets / offsets.norm(dim=-1, keepdim=True))
        return hits.distances / offsets.norm(dim=-1), viewpoint.camera.project(offsets @ to_world).abs().amax(-1) < 1

    base = pixel_centres(7, 7).flatten(0, 1) * 0.7 * metres
    reach, _ = visible(foot + torch.stack([base[:, 0], torch.zeros(49), base[:, 1]], -1))
    placed = thing.scaled(metres).turned(-viewpoint.heading_degrees).moved(foot)
    clear, framed = visible(placed.corners.view(-1, 3)[:: 1 + len(placed.corners) // 300])
    if (reach - 1).abs().max() > 0.01 or clear.min() < 0.99 or not framed.all():
        return None
    at = ((point[0] + 1) / 2 * torch.tensor([WIDTH, HEIGHT])).tolist()
    return placed, {"at": at, "size": metres, "camera_height": camera_height}


def photograph(scene: Scene, assets: Assets, viewpoint: Viewpoint) -> Tensor:
    renderer = Renderer(scene, assets.atlas, random.Random(0), samples=24)
    radiance = renderer.photograph(viewpoint, _SUPERSAMPLING * HEIGHT, _SUPERSAMPLING * WIDTH).radiance
    return radiance.view(HEIGHT, _SUPERSAMPLING, WIDTH, _SUPERSAMPLING, 3).mean((1, 3))


def save_case(scene: Scene, assets: Assets, rng: random.Random, stem: Path, is_ball: bool) -> bool:
    """False if no place was found in the scene."""
    mesh_file = stem.with_suffix(".glb")
    ball = sphere(32).standing().painted(Material((0.18, 0.18, 0.18)))
    thing = ball if is_ball else random_thing(assets, rng, mesh_file)
    caster = RayCaster(scene.mesh)
    for _ in range(_TRIES):
        viewpoint = scene.viewpoint(rng)
        stood = viewpoint.camera.fov_degrees < 100 and try_to_stand(thing, caster, viewpoint, rng)
        if stood:
            break
    else:
        return False
    placed, options = stood
    empty = photograph(scene, assets, viewpoint)
    full = photograph(replace(scene, mesh=merge([scene.mesh, placed])), assets, viewpoint)
    gain = metered_gain(empty)
    if not math.isfinite(gain):
        return False
    for name, radiance in (("empty", empty), ("full", full)):
        Image.fromarray(unseen.as_levels(radiance * gain)).save(f"{stem}_{name}.png")
    camera = {"fov": viewpoint.camera.fov_degrees, "pitch": viewpoint.camera.pitch_degrees}
    case = {"object": "grey" if is_ball else mesh_file.name, "given": options, "camera": camera}
    stem.with_suffix(".json").write_text(json.dumps(case))
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    unseen.add_folders(parser)
    parser.add_argument("output", type=Path)
    parser.add_argument("--scenes", type=int, default=40)
    options = parser.parse_args()
    options.output.mkdir(parents=True)
    rng, assets = random.Random(options.seed), unseen.read_assets(options.assets)
    count = 0
    for kind, scene in unseen.scenes(assets, options.panoramas, rng):
        count += save_case(scene, assets, rng, options.output / f"{count:02}_{kind}", is_ball=count // 2 % 2 == 0)
        if count == options.scenes:
            break


if __name__ == "__main__":
    main()
