"""The table of targets, and the one way that their files are named and written."""

import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import psutil
import torch

from chromeball.errors import explain_out_of_memory, out_of_memory, require
from chromeball.exports import documents, scene_files, scripts, web
from chromeball.exports.ground import ground_albedo
from chromeball.exports.scene import ExportScene, Frame
from chromeball.files.hashes import array_hash, digest
from chromeball.files.hdr import write_hdr
from chromeball.files.inputs import PhotoSource
from chromeball.files.numbering import side_stem
from chromeball.files.outputs import Destination, names_a_folder
from chromeball.files.photos import Photo, fitted_size
from chromeball.files.plates import Plate, read_plate
from chromeball.files.png_writing import png_bytes
from chromeball.light.camera import Camera
from chromeball.light.cube import FACES, cube_face
from chromeball.light.frame import enlarge, turn_in_place
from chromeball.probe.editing import apply_edits, light_for, needs_photo, photo_beside
from chromeball.probe.edits import EditOptions, Edits
from chromeball.probe.lighting import MAX_WIDTH, ProbeSource, as_probe, resize, take_apart
from chromeball.probe.probe import Probe
from chromeball.probe.track import Track, clip_source
from chromeball.progress import log


@dataclass(frozen=True)
class Target:
    write: Callable[[ExportScene], str]
    suffix: str
    frame: Frame
    map_suffix: str = ".exr"
    cube_signs: tuple[int, int, int] = (1, 1, 1)
    """What the program multiplies a direction by before it looks up a cube."""
    backdrop_suffix: str | None = None
    """Of the copy of the photo that it shows, if it shows one."""
    animates: bool = False
    """It carries the camera of each frame of a clip."""


_BYTES_A_TEXEL, _BYTES_WITH_CUBE = 35, 80
"""An export's peak memory, as measured."""
_FINE_WIDTH = 2048
_SMALLER_MAP = "give a smaller --width"
_THREE = Frame("+X", "+Y", "-Z", 3 / 4, "atan2(z, x)")
_OPENEXR = Frame("+X", "+Y", "-Z", 1 / 2, "-atan2(x, z)")
_BLENDER = Frame("+X", "+Z", "+Y", 3 / 4, "-atan2(y, x)")
_USD_Z_UP = Frame("+X", "+Z", "+Y", 1 / 2, "-atan2(x, -y)")
TARGETS = {
    "json": Target(documents.plain, ".json", Frame("+X", "+Y", "-Z", 0, "atan2(x, -z)"), animates=True),
    "blender": Target(scripts.blender, ".py", _BLENDER, backdrop_suffix=".png", animates=True),
    "usd": Target(scene_files.usd, ".usda", _OPENEXR, animates=True),
    "gltf": Target(documents.gltf, ".gltf", _THREE),
    "three": Target(scripts.three, ".js", _THREE, cube_signs=(-1, 1, 1), backdrop_suffix=".jpg"),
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
    transparent: bool = False,
    force: bool = False,
    **edits: Unpack[EditOptions],
) -> list[Path]:
    """Writes a probe's lights, ambient map and camera for another program, levelled to the horizon.

    Parameters
    ----------
    probe
        A `Probe`, or the path of a probe or of any 2:1 `.exr` or `.hdr` panorama.
    to
        The program or format: `json`, `blender`, `usd`, `gltf`, `three`, `mitsuba`, `unity` or `unreal`.
    output
        The main file, or a folder. By default the files go beside the probe's file.
    photo
        The photo, which gives the picture's size and any backdrop. It is found unaided if it lies beside
        the probe.
    up
        The up axis of a USD stage, `y` or `z`.
    cube
        Also write the map as six cube faces.
    width
        The width of the map in texels. By default it is the probe's own, but three.js gets a compressed map
        of under 100 KB.
    max_lights
        The most key lights to take out of the map. With 0, the map holds all the light.
    transparent
        Set Blender to render the object and its shadow on a transparent film.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.
    **edits
        Corrections to the light or the camera: the fields of `Edits`. The probe itself stays as it is.

    Returns
    -------
    list[Path]
        The files that were written, the main one first.
    """
    require(to in TARGETS, f"cannot export to {to!r}; choose from {', '.join(TARGETS)}")
    require(up == "y" or (up == "z" and to == "usd"), "only usd has a choice of up axis, which is y or z")
    require(not transparent or to == "blender", "only blender has a transparent film")
    require(  # so that a quarter turn is a whole number of texels
        width is None or (0 < width <= MAX_WIDTH and width % 4 == 0),
        f"an exported map's width must be a multiple of 4, up to {MAX_WIDTH}, not {width}",
    )
    target = TARGETS[to]
    frame = _USD_Z_UP if up == "z" else target.frame
    named = Path(probe.record.source or "probe").name if isinstance(probe, Probe) else probe
    main, stem = _names(Path(named), to, output)
    source = None if isinstance(probe, Probe) else Path(probe)
    asked = Edits.only(edits)
    with ThreadPoolExecutor(1) as helper:  # it reads and encodes the photo, while this thread works on the map
        reading = None if photo is None else helper.submit(read_plate, photo)
        probe = as_probe(probe)
        Destination([main], {}, force).check()
        track = _track_for(to, probe)
        plate = reading.result() if reading else _plate_beside(source, probe, target, asked)
        if plate is None and target.backdrop_suffix and not track:
            log.info("the scene has no backdrop, since its photo is not beside the probe; --photo names it")
        backdrop = helper.submit(_backdrop_file, plate, target) if plate and target.backdrop_suffix else None

        probe, camera = _corrected(probe, source, plate, target, asked)
        is_small = to == "three" and width is None
        width, working_width = _widths(2 * len(probe.radiance), width, is_small)
        with explain_out_of_memory(_SMALLER_MAP):
            _check_memory(width, cube)
            if working_width != 2 * len(probe.radiance):
                probe = resize(probe, working_width)
            lighting = take_apart(probe, max_lights, in_place=source is not None)
            del probe  # its map may be large, and `lighting` may hold a levelled copy
            scene = ExportScene(
                lighting=lighting,
                camera=camera,
                frame=frame,
                size=plate.size if plate else (track and camera.size) or fitted_size(camera.aspect, 1, 1920),
                map_name=f"{stem}_ambient{target.map_suffix}",
                map_width=width,
                cube_names={face: f"{stem}_{face}{target.map_suffix}" for face in FACES if cube},
                backdrop_name=f"{stem}_backdrop{target.backdrop_suffix}" if backdrop else None,
                transparent_film=transparent,
                ground_albedo=ground_albedo(lighting, camera, plate if backdrop else None),
                track=track,
            )
            return _write(scene, to, main, stem, plate, backdrop, force, is_small)


def _plate_beside(source: Path | None, probe: Probe, target: Target, edits: Edits) -> Plate | None:
    """The probe's own photo, if the export needs it and it lies beside the probe's file."""
    photo = photo_beside(source, probe) if target.backdrop_suffix or needs_photo(probe, edits) else None
    return read_plate(photo) if photo else None


def _backdrop_file(plate: Plate, target: Target) -> bytes:
    if target.backdrop_suffix == ".png":
        return png_bytes(plate.as_srgb().pixels)
    return web.small_backdrop(plate.srgb_image())


def _corrected(
    probe: Probe, source: Path | None, plate: Plate | None, target: Target, edits: Edits
) -> tuple[Probe, Camera]:
    """The light with its edits, in the units of the picture that it will be seen with, and that picture's camera."""
    if plate is None:
        probe = apply_edits(probe, edits)
        return probe.for_rendering(_photo_for_white(source, probe)), probe.camera
    probe, camera = light_for(plate, probe, edits)
    if target.backdrop_suffix:  # its backdrop is an 8-bit picture
        return probe.as_shown(plate.photo), camera
    return probe.for_rendering(plate.photo), camera


def _widths(own_width: int, asked: int | None, is_small: bool) -> tuple[int, int]:
    """In texels, of the exported map and of the one in which lights are looked for."""
    width = 4 * math.ceil(own_width / 4) if asked is None else asked
    if is_small:
        width = min(width, web.MAP_WIDTH)
        return width, max(width, min(own_width, _FINE_WIDTH))  # a sun found in a shrunken panorama would be too wide
    return width, min(width, max(2 * own_width, _FINE_WIDTH))  # finer texels would add time, and no detail


def _track_for(to: str, probe: Probe) -> Track | None:
    """Says what becomes of a clip's motion."""
    if not clip_source(probe.record):
        return None
    if not TARGETS[to].animates:
        log.info("the camera is that of the shot's first frame; only json, blender and usd carry its motion")
        return None
    if probe.track:
        log.info("the camera turns and changes its exposure as in the clip; its translation is not tracked")
    else:
        log.warning("the camera stands still, since the probe has lost its track; keep NAME_track.json beside NAME.exr")
    return probe.track


def _check_memory(width: int, cube: bool) -> None:
    """Ahead of the work, since a system that overcommits its memory ends the process without an error."""
    needed = (_BYTES_WITH_CUBE if cube else _BYTES_A_TEXEL) * width**2 // 2
    if needed > psutil.virtual_memory().available + psutil.swap_memory().free:
        raise out_of_memory(f"a map {width} wide takes about {needed / 1e9:.0f} GB, so {_SMALLER_MAP}")


def _write(
    scene: ExportScene,
    to: str,
    main: Path,
    stem: str,
    plate: Plate | None,
    backdrop: Future[bytes] | None,
    force: bool,
    is_small: bool,
) -> list[Path]:
    """It uses up the scene's map."""
    target, ambient = TARGETS[to], scene.lighting.ambient
    text = target.write(scene)
    radiance = enlarge(ambient.tensor, scene.map_width // 2)
    cube_axes = torch.tensor(target.cube_signs)[:, None] * scene.frame.axes
    faces = {main.with_name(name): cube_face(radiance, face, cube_axes) for face, name in scene.cube_names.items()}
    maps = {main.with_name(scene.map_name): turn_in_place(radiance, -360 * scene.frame.map_roll), **faces}
    backdrops = {main.with_name(scene.backdrop_name): backdrop} if backdrop and scene.backdrop_name else {}

    map_hashes = [array_hash(texels.numpy()) for texels in maps.values()]
    content = digest(text, map_hashes, plate and plate.photo.sha256, is_small)
    recipe = {"source": ambient.record.source, "sha256": ambient.record.sha256, "export": to, "content": content}
    optional = [f"{stem}_{face}{target.map_suffix}" for face in FACES]
    if target.backdrop_suffix:
        optional.append(f"{stem}_backdrop{target.backdrop_suffix}")
    destination = Destination([main, *maps, *backdrops], recipe, force, list(map(main.with_name, optional)))
    with destination.writing() as staged:
        staged[main].write_bytes(text.encode())
        for path, texels in maps.items():
            if is_small and path.name == scene.map_name:
                web.write_small_map(staged[path], texels, destination.exr_attributes)
            else:
                write_hdr(staged[path], texels.numpy(), path.suffix, destination.exr_attributes)
        for path, encoding in backdrops.items():
            staged[path].write_bytes(encoding.result())
    return list(destination.files)


def _names(source: Path, to: str, output: str | os.PathLike[str] | None) -> tuple[Path, str]:
    """The main file, and a stem for the others that needs no quoting in any scene language."""
    suffix, label = TARGETS[to].suffix, "_lights" if to == "json" else f"_{to}"
    main = source.parent if output is None else Path(output)
    if output is None or names_a_folder(output):
        main /= source.stem + label + suffix
    require(main.suffix.lower() == suffix, f"{main}: an export to {to} is a {suffix} file; give that, or a folder")
    return main, side_stem(main, label)


def _photo_for_white(source: Path | None, probe: Probe) -> Photo | None:
    """A format 1 probe does not know how far a gain map lifted it, but its photo does."""
    path = photo_beside(source, probe) if probe.white is None else None
    return read_plate(path).photo if path and path.suffix.lower() in (".jpg", ".jpeg") else None
