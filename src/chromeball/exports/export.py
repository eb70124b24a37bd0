"""The table of targets, and the one way that their files are named and written."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.exports import documents, scene_files, scripts
from chromeball.exports.scene import Frame, Scene
from chromeball.files.checksummed import BLANK_SEAL, check_sealed, sealing
from chromeball.files.hdr import write_hdr
from chromeball.files.photos import PhotoSource, fitted_size
from chromeball.files.pictures import write_png
from chromeball.files.plates import read_plate
from chromeball.files.sources import sha256
from chromeball.light.cube import FACES, cube_face
from chromeball.light.frame import turn
from chromeball.probe.lighting import ProbeSource, as_probe, camera_for, find_lights, resize
from chromeball.probe.probe import Probe
from chromeball.progress import log


@dataclass(frozen=True)
class Target:
    write: Callable[[Scene], str]
    suffix: str
    frame: Frame
    map_suffix: str = ".exr"
    cube_signs: tuple[int, int, int] = (1, 1, 1)
    """What the program multiplies a direction by before it looks up a cube."""


_THREE = Frame("+X", "+Y", "-Z", 3 / 4, "atan2(z, x)")
_OPENEXR = Frame("+X", "+Y", "-Z", 1 / 2, "-atan2(x, z)")
_USD_Z_UP = Frame("+X", "+Z", "+Y", 1 / 2, "-atan2(x, -y)")
TARGETS = {
    "json": Target(documents.plain, ".json", Frame("+X", "+Y", "-Z", 0, "atan2(x, -z)")),
    "blender": Target(scripts.blender, ".py", Frame("+X", "+Z", "+Y", 3 / 4, "-atan2(y, x)")),
    "usd": Target(scene_files.usd, ".usda", _OPENEXR),
    "gltf": Target(documents.gltf, ".gltf", _THREE),
    "three": Target(scripts.three, ".js", _THREE, cube_signs=(-1, 1, 1)),
    "mitsuba": Target(scene_files.mitsuba, ".xml", _OPENEXR),
    "unity": Target(documents.unity, ".json", Frame("+X", "+Y", "+Z", 3 / 4, "-atan2(z, x)")),
    "unreal": Target(documents.unreal, ".json", Frame("+Y", "+Z", "+X", 1 / 4, "atan2(x, -y)"), ".hdr"),
}


def export(
    probe: ProbeSource,
    to: str,
    output: str | os.PathLike[str] | None = None,
    *,
    photo: PhotoSource | None = None,
    up: str = "y",
    cube: bool = False,
    width: int | None = None,
    max_lights: int = 4,
    force: bool = False,
) -> list[Path]:
    """Writes a probe's levelled light for another program, and returns the files, the main one first.

    `output` is the main file or a folder; by default the files go beside a probe's file. `photo` gives the picture's
    size and Blender's backdrop, and is found unaided if it lies beside the probe. `up` is USD's up axis. Without
    `force`, only unedited exports of the same source are replaced.
    """
    require(to in TARGETS, f"cannot export to {to!r}; choose from {', '.join(TARGETS)}")
    require(up == "y" or (up == "z" and to == "usd"), "only usd has a choice of up axis, which is y or z")
    target = TARGETS[to]
    frame = _USD_Z_UP if up == "z" else target.frame
    named = Path(probe.record.source or "probe").name if isinstance(probe, Probe) else probe
    main, stem = _names(Path(named), to, output)
    probe = as_probe(probe)
    origin = {**probe.record.origin, "export": to}
    check_sealed(main, origin, force)

    if photo is None and to == "blender":
        photo = _photo_beside(Path(named), probe)
    plate = None if photo is None else read_plate(photo)
    camera = camera_for(plate.photo, probe) if plate else probe.camera
    if plate and to == "blender":
        probe = probe.as_shown(plate.photo)
    width = width if width is not None else 4 * ((len(probe.radiance) + 1) // 2)
    require(
        width % 4 == 0, f"an exported map's width must be a multiple of 4, not {width}"
    )  # so quarter turns are exact
    scene = Scene(
        find_lights(resize(probe, width), max_lights),
        camera,
        frame,
        plate.size if plate else fitted_size(camera.aspect, 1, 1920),
        f"{stem}_ambient{target.map_suffix}",
        {face: f"{stem}_{face}{target.map_suffix}" for face in FACES if cube},
        f"{stem}_backdrop.png" if plate and to == "blender" else None,
    )

    ambient = scene.lighting.ambient.tensor
    maps = {main.with_name(scene.map_name): turn(ambient, -360 * frame.map_roll)}
    cube_axes = torch.tensor(target.cube_signs)[:, None] * frame.axes
    maps |= {main.with_name(name): cube_face(ambient, face, cube_axes) for face, name in scene.cube_names.items()}
    for path in maps:
        check_sealed(path, origin, force)
    written = [main, *maps]
    if plate and scene.backdrop_name:
        written.append(main.with_name(scene.backdrop_name))
        write_png(written[-1], plate.srgb_image(), origin, force)
    for path, radiance in maps.items():
        with sealing(path, origin) as partial:
            _write_map(partial, radiance, path.suffix)
    with sealing(main, origin) as partial:
        partial.write_bytes(target.write(scene).encode())
    return written


def _names(source: Path, to: str, output: str | os.PathLike[str] | None) -> tuple[Path, str]:
    """The main file, and a stem for the others that needs no quoting in any scene language."""
    suffix, label = TARGETS[to].suffix, "_lights" if to == "json" else f"_{to}"
    main = source.parent if output is None else Path(output)
    if output is None or main.is_dir() or not main.suffix or str(output).endswith(("/", os.sep)):
        main /= source.stem + label + suffix
    require(main.suffix.lower() == suffix, f"{main}: an export to {to} is a {suffix} file; give that, or a folder")
    return main, re.sub(r"[^\w.-]", "_", main.stem.removesuffix(label)) + label


def _photo_beside(path: Path, probe: Probe) -> Path | None:
    record = probe.record
    if record.method and record.source:
        photo = path.parent / Path(record.source).name
        if photo.is_file() and sha256(photo) == record.sha256:
            return photo
    log.info("the scene has no backdrop, since its photo is not beside the probe; --photo names it")
    return None


def _write_map(path: Path, radiance: Tensor, suffix: str) -> None:
    write_hdr(path, radiance.numpy(), suffix, {"comments": BLANK_SEAL})
    if suffix == ".hdr":  # OpenImageIO drops attributes here, but the format takes a comment after its first line
        path.write_bytes(path.read_bytes().replace(b"\n", f"\n# {BLANK_SEAL}\n".encode(), 1))
