"""STL files, through trimesh."""

from trimesh.exchange.stl import load_stl

from chromeball.insertion.meshes.sidecars import Sidecars
from chromeball.insertion.meshes.surfaces import UNPAINTED, Surface


def read_stl(sidecars: Sidecars) -> list[Surface]:
    with sidecars.mesh.open("rb") as file:
        loaded = load_stl(file)
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return [Surface(solid["vertices"], solid["faces"], UNPAINTED) for solid in solids]
