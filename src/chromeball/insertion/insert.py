"""An object in a photo, from files to file."""

import math
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Unpack

from chromeball.errors import explain_out_of_memory, require, require_extra
from chromeball.estimators.settings import Method
from chromeball.files.inputs import PhotoSource, rereadable
from chromeball.files.outputs import Destination
from chromeball.files.photos import check_not_panorama
from chromeball.files.plates import Plate, read_plate
from chromeball.insertion.beside import probe_beside
from chromeball.insertion.composite import Compositor
from chromeball.insertion.exposure import exposed_light
from chromeball.insertion.film import measure_grain, softened
from chromeball.insertion.masks import Mask, behind_border, read_holdout
from chromeball.insertion.meshes.reading import read_mesh
from chromeball.insertion.objects import BALLS, Shapes, extremes, row_of_balls
from chromeball.insertion.passes import pass_files, save_passes
from chromeball.insertion.placement import Viewpoint, choose_place, place
from chromeball.insertion.quality import QUALITIES
from chromeball.insertion.rendering import render
from chromeball.insertion.shade import find_shade
from chromeball.insertion.site import bare_plane, survey
from chromeball.light.rotation import yaw
from chromeball.probe.edits import EditOptions, Edits
from chromeball.probe.lighting import ProbeSource, as_probe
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
    plane: bool = False,
    quality: str = "normal",
    method: Method = "auto",
    device: str | None = None,
    models: str | os.PathLike[str] | None = None,
    force: bool = False,
    **edits: Unpack[EditOptions],
) -> Plate:
    """Stands an object on the ground in a photo, with its shadows and reflections.

    Parameters
    ----------
    photo
        The photo, as a path, bytes, an open file, a Pillow image, an array or a tensor.
    object
        A `.glb`, `.gltf`, `.obj`, `.ply` or `.stl` file. `chrome`, `grey` and `glass` give one ball, and
        `balls` all three.
    probe
        The light: a `Probe`, or the path of a probe or panorama. By default, the photo's own corrected
        probe if one lies beside its file, and otherwise what `estimate` gives.
    output
        A file or folder to save the picture to. By default it is not saved.
    at
        The pixel that the object stands on, counted right and down. By default, open ground or a table near
        the middle.
    size
        The object's longest side, or a ball's diameter, in metres. By default it suits the picture.
    spin
        The angle in degrees to spin the object by, anticlockwise from above.
    up
        The mesh's up axis, `y` or `z`.
    expose
        Match the light's brightness to the photo. By default this is done only if the probe was not made
        from it.
    holdout
        A mask that is white where the photo is in front of the object.
    passes
        A folder for the object, matte, shadow, reflection and plate, as linear EXR layers.
    clean
        Keep the object sharp and smooth. By default it takes on the photo's softness and grain.
    plane
        Take the whole photo for bare ground, so that the scene model does not run.
    quality
        How many rays to trace: `draft`, `normal` or `best`.
    method
        The method that estimates the light if there is no `probe`. Any but `auto` passes over a probe beside
        the photo. See `Settings.method`.
    device
        The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.
    **edits
        Corrections to the light or the camera: the fields of `Edits`.

    Returns
    -------
    Plate
        The composite, at the photo's own size and depth.
    """
    require_extra("inserting objects", "insert", *_EXTRA_MODULES)
    require(quality in QUALITIES, f"the quality is one of {', '.join(QUALITIES)}, not {quality!r}")
    require(math.isfinite(spin), f"the object's spin must be a number of degrees, not {spin}")
    require(size is None or 0 < size < math.inf, f"the object's size must be above 0 metres, not {size}")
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
    models = None if models is None else Path(models)
    if probe is None and method == "auto" and isinstance(photo, str | os.PathLike):
        probe = probe_beside(Path(photo), plate.photo)
    if probe is None:
        from chromeball.estimators.estimator import estimate  # slow to import

        probe = estimate(photo, method, asked.fov, device=device, models=models)
    probe = as_probe(probe)

    linear = plate.thumbnail(1024)
    light, camera, has_set_contrast = exposed_light(plate, linear, probe, asked, expose)
    site = bare_plane(linear, plate.photo) if plane else survey(linear, plate.photo, light.white, device, models)
    low, high = extremes(shapes)
    if at is None:
        sun = next(iter(light.suns), None)
        at, size = choose_place(camera, plate.size, high - low, size, site.ground, site.sunlit, sun)
    across, down = map(float, at)
    view = place(camera, plate.size, (across, down), size, high - low)
    _announce(view, (across, down))
    site = site.under(view)
    shade = find_shade(site, light.sky_share, match=not has_set_contrast) if light.suns else None
    recipe = {
        "object": Path(object).name,
        "probe": probe.record.source,
        "method": probe.record.method,
        "at": [across, down],
        "size": view.metres,
        "spin": spin,
        "up": up,
        "camera": asdict(camera),
        "edits": asked.given(),
        "expose": expose,
        "quality": quality,
        "holdout": mask is not None,
        "clean": clean,
        "plane": plane,
    }
    with explain_out_of_memory("use a lower --quality, a simpler mesh or a smaller photo"):
        rendering, grain = render(shapes, view, light, linear, site, shade, QUALITIES[quality]), None
        if not clean:
            rendering = softened(rendering, plate, light.white, foot_row=down)
            grain = measure_grain(plate, light.white)
        ground, in_front = Mask(site.ground, plate.size), behind_border(mask, plate, (across, down))
        compositor = Compositor(plate, rendering, ground, shade, in_front, grain)
        if layer_files:
            save_passes(compositor, layer_files, recipe, force)
        compositor.apply()
    plate = replace(plate, recipe=recipe)
    return replace(plate, path=output and plate.save(output, force))


def _announce(view: Viewpoint, at: tuple[float, float]) -> None:
    log.info(
        "the object stands at pixel %g,%g and is %.3g m in size, seen from %g m up; --at and --size change that",
        *at,
        view.metres,
        view.camera.height_metres,
    )


def _load(source: str | os.PathLike[str], up: str, spin_degrees: float) -> Shapes:
    """A name in `BALLS` or a mesh file, standing at the origin and spun anticlockwise as seen from above."""
    if isinstance(source, str) and source in BALLS:
        return [ball.spun(yaw(-spin_degrees)) for ball in row_of_balls(source)]
    with explain_out_of_memory("simplify the mesh", file=source):
        return [part.spun(yaw(-spin_degrees)) for part in read_mesh(Path(source), up)]
