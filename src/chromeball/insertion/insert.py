"""An object in a photo, from files to file."""

import math
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Unpack

from torch import Tensor

import chromeball
from chromeball.errors import require, require_extra
from chromeball.files.inputs import rereadable
from chromeball.files.outputs import Destination
from chromeball.files.photos import Photo, PhotoSource, check_not_panorama
from chromeball.files.plates import Plate, read_plate
from chromeball.insertion.composite import Compositor
from chromeball.insertion.film import measure_grain, measure_softness, softened
from chromeball.insertion.illumination import Illumination
from chromeball.insertion.masks import behind_border, read_holdout
from chromeball.insertion.meshes.reading import read_mesh
from chromeball.insertion.objects import BALLS, Shapes, extremes, row_of_balls
from chromeball.insertion.passes import pass_files, save_passes
from chromeball.insertion.placement import open_ground, place
from chromeball.insertion.quality import QUALITIES
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import luminance
from chromeball.light.rotation import yaw
from chromeball.probe.editing import light_for
from chromeball.probe.edits import EditOptions, Edits
from chromeball.probe.lighting import ProbeSource, as_probe, level, resize, shares_camera
from chromeball.probe.probe import Probe, Record
from chromeball.probe.summary import announce
from chromeball.progress import log

_EXTRA_MODULES = ("mitsuba", "trimesh", "DracoPy", "meshopt", "mapbox_earcut", "charset_normalizer")


def insert(
    photo: PhotoSource,
    object: str | os.PathLike[str] = "balls",
    probe: ProbeSource | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    at: tuple[float, float] | None = None,
    size: float | None = None,
    spin: float = 0.0,
    up: str = "y",
    expose: bool | None = None,
    holdout: PhotoSource | None = None,
    passes: str | os.PathLike[str] | None = None,
    clean: bool = False,
    quality: str = "normal",
    method: str = "auto",
    device: str | None = None,
    models: str | os.PathLike[str] | None = None,
    force: bool = False,
    **edits: Unpack[EditOptions],
) -> Plate:
    """The photo with an object standing in it, saved as well if there is an `output` file or folder.

    `object` is a mesh file, `chrome`, `grey`, `glass`, or `balls` for all three. Its foot is at the pixel `at`, counted
    right and down, and its longest side is `size` metres. Angles are in degrees. Without a `probe`, one is estimated by
    `method`. A probe that was not made from this photo is first exposed to it, unless `expose` says otherwise. Other
    keywords correct the light or the camera, as in `edit`.

    `holdout` is a mask that is white where the photo is in front of the object. `passes` is a folder for the layers as
    linear EXR files. A `clean` object does not take on the photo's softness and grain.
    """
    require_extra("inserting objects", "insert", *_EXTRA_MODULES)
    from chromeball.insertion.rendering import render  # it imports Mitsuba

    require(quality in QUALITIES, f"the quality is one of {', '.join(QUALITIES)}, not {quality!r}")
    require(math.isfinite(spin), f"the object's spin must be a number of degrees, not {spin}")
    asked = Edits.only(edits)
    shapes = _load(object, up, spin)
    photo = rereadable(photo)
    plate = read_plate(photo)
    if asked.fov is None:
        check_not_panorama(plate.photo)
    output = None if output is None else plate.destination(output, force)
    layer_files = [] if passes is None else pass_files(Path(passes), plate)
    Destination(layer_files, {}, force).check()
    mask = None if holdout is None else read_holdout(holdout, plate.size)
    probe = (
        chromeball.estimate(photo, method, asked.fov, device=device, models=models)
        if probe is None
        else as_probe(probe)
    )

    corrected, camera = light_for(plate, probe, asked)
    announce(corrected, camera)
    linear = plate.thumbnail(1024)
    low, high = extremes(shapes)
    across, down = open_ground(camera, plate.size, linear, plate.photo.visible_box) if at is None else map(float, at)
    view = place(camera, plate.size, (across, down), size, high - low)

    is_borrowed = plate.photo.name and probe.record.source not in (None, plate.photo.name)
    if is_borrowed and shares_camera(plate.photo, probe) and asked.pitch is None and not asked.horizon:
        log.warning("using the camera of %s, whose probe this is; --pitch and --fov correct it", probe.record.source)
    if expose is None:
        expose = not _made_from(probe.record, plate.photo)
    if expose:  # by the light as it came, or the exposure would undo its corrections
        uncorrected = corrected if asked == asked.of_camera else light_for(plate, probe, asked.of_camera)[0]
        gain = _exposure(_levelled(uncorrected), camera, _without_border(linear, plate.photo), plate.is_linear)
    else:
        gain = 1.0 if plate.is_linear else 1 / probe.white_in(plate.photo)
    white = plate.photo.scale if plate.is_linear else 1.0
    light = Illumination.of(_levelled(corrected), gain, white)
    rendering = render(shapes, view, light, linear, QUALITIES[quality])
    if not clean and (softness := measure_softness(plate, white, down)):
        rendering = softened(rendering, softness, ceiling=1e6 * white if plate.is_linear else 2.0)
    in_front = behind_border(mask, plate, (across, down))
    compositor = Compositor(plate, rendering, in_front, None if clean else measure_grain(plate, white))

    recipe = {"object": Path(object).name, "probe": probe.record.source, "method": probe.record.method}
    placing = {"at": [across, down], "size": size, "spin": spin, "up": up, "camera": asdict(camera)}
    lighting = {"edits": asked.given(), "expose": expose, "quality": quality}
    recipe |= placing | lighting | {"holdout": mask is not None, "clean": clean}
    if layer_files:
        save_passes(compositor, layer_files, recipe, force)
    compositor.apply()
    plate = replace(plate, recipe=recipe)
    return replace(plate, path=output and plate.save(output, force))


def _load(source: str | os.PathLike[str], up: str, spin_degrees: float) -> Shapes:
    """A name in `BALLS` or a mesh file, standing at the origin and spun anticlockwise as seen from above."""
    if isinstance(source, str) and source in BALLS:
        return [ball.spun(yaw(-spin_degrees)) for ball in row_of_balls(source)]
    return [part.spun(yaw(-spin_degrees)) for part in read_mesh(Path(source), up)]


def _levelled(probe: Probe) -> Probe:
    return level(resize(probe, min(2 * len(probe.radiance), 2048)))


def _made_from(record: Record, photo: Photo) -> bool:
    """A photo in memory has no file to compare, so any probe that was estimated from one is trusted."""
    return record.method is not None and (record.sha256 == photo.sha256 or not (record.source or photo.name))


def _without_border(linear: Tensor, photo: Photo) -> Tensor:
    """A picture of the whole photo, with its border black."""
    if photo.scene is None:
        return linear
    left, top, right, bottom = photo.visible_box
    across, down = ((pixel_centres(*linear.shape[:2]) + 1) / 2).unbind(-1)
    return linear * ((left < across) & (across < right) & (top < down) & (down < bottom))[..., None]


def _exposure(levelled: Probe, camera: Camera, photo: Tensor, unclipped: bool) -> float:
    """The factor that makes the camera's view of a panorama as bright as the photo, at the median pixel."""
    shown, seen = luminance(photo), luminance(camera.photograph(levelled.tensor, *photo.shape[:2]))
    usable = (seen > 0) & (shown > 0) & ((photo.amax(-1) < 0.98) & (shown > 0.002) | unclipped)
    if not usable.any():
        log.warning("the panorama keeps its own exposure: it or the photo is blank where the camera looks")
        return 1.0
    gain = float((shown[usable] / seen[usable]).median())
    log.info("exposed the panorama to the photo by %+.1f stops", math.log2(gain))
    return gain
